/* A network's shape and weights in the portable layout, which is PyTorch's. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"

#include <stdint.h>

enum { NETWORK_MAX_LAYERS = 33, NETWORK_MAX_WIDTH = 1 << 20 };

enum task { TASK_CLASSIFICATION, TASK_REGRESSION };
enum activation {
    ACTIVATION_RELU,
    ACTIVATION_LEAKY_RELU,
    ACTIVATION_TANH,
    ACTIVATION_SIGMOID,
    ACTIVATION_SILU
};
#define LEAKY_RELU_SLOPE 0.01F

/* The names in the order of the enums, ending with NULL. */
extern const char *const task_names[], *const activation_names[];

/* Layer l takes width[l] inputs to width[l + 1] outputs. */
struct architecture {
    enum task task;
    enum activation activation;
    size_t layers;
    size_t width[NETWORK_MAX_LAYERS + 1];
};

struct network {
    struct architecture shape;
    float parameters[]; /* layer by layer: weights as outputs x inputs, then biases */
};

size_t shape_parameters(const struct architecture *shape);
size_t shape_hidden_units(const struct architecture *shape);
bool shape_equal(const struct architecture *a, const struct architecture *b);
/* Refuses a shape beyond the limits, within which no size can overflow. */
bool shape_check(const struct architecture *shape, struct error *error);

/* A network of zeros. */
struct network *network_new(const struct architecture *shape, struct error *error);
void network_free(struct network *network);
float *network_weights(const struct network *network, size_t layer);
float *network_biases(const struct network *network, size_t layer);
/* Draws fresh weights, scaled to suit the activation (He or Glorot). */
void network_randomize(struct network *network, uint64_t seed);

void network_save(const struct network *network, struct bytes *bytes);
/* Reads what network_save wrote, and refuses anything else. */
struct network *network_load(struct cursor *cursor, struct error *error);
