/* A network: a list of layers under a loss, and their parameters in PyTorch's names and order. */
#pragma once

#include "core/base/archive.h"
#include "core/layers/layer.h"
#include "core/losses/loss.h"

enum { MAX_LAYERS = 100 };

/* Set `input` and `loss`, zero the rest, and add the layers. */
struct architecture {
    struct shape input;
    struct loss loss;
    size_t layer_count, parameter_count;
    struct layer layers[MAX_LAYERS];
};

/* Appends a layer of this kind and settings. There must be room. */
void architecture_add(struct architecture *architecture, struct layer layer);
/* Refuses one beyond the limits, within which no size can overflow. */
bool architecture_check(const struct architecture *architecture, struct error *error);

static inline size_t architecture_outputs(const struct architecture *architecture)
{
    return shape_size(architecture->layers[architecture->layer_count - 1].output);
}

static inline enum task architecture_task(const struct architecture *architecture)
{
    return loss_type(architecture->loss.kind)->task;
}

/* The kind of its first activation, or ReLU if it has none. */
enum layer_kind architecture_activation(const struct architecture *architecture);

/* One tensor of parameters. It is named as in a torch.nn.Sequential without the dropout layers, so
 * that the same weights serve at any rate: "0.weight", "0.bias", "2.weight". */
struct parameter {
    char name[32];
    struct shape shape;
    size_t offset;       /* among the network's parameters */
    size_t layer, index; /* whose it is, and which of that type's */
    size_t module;       /* the number in its name */
};

/* Steps from all zeros to the first, and on to the next. False after the last. */
bool architecture_next_parameter(const struct architecture *architecture,
                                 struct parameter *parameter);
/* Whether they predict alike, given the same parameters: dropout and the loss may differ. */
bool architecture_equal(const struct architecture *a, const struct architecture *b);

struct network {
    struct architecture architecture;
    float parameters[];
};

/* A network of zeros. */
struct network *network_new(const struct architecture *architecture, struct error *error);
void network_free(struct network *network);
/* Draws a new network's first weights. */
void network_initialize(struct network *network, uint64_t seed);

/* Writes or reads, as the archive does, the parameters alone, under its prefix. */
void network_archive_parameters(struct network *network, struct archive *archive);
/* Adds its layers, loss and parameters to an archive, as that member of an ensemble. */
void network_write(const struct network *network, size_t member, struct archive *archive);
/* Reads those, and refuses any that make no sense. */
struct network *network_read(struct archive *archive, size_t member, struct error *error);
/* The same as an archive of its own. */
void network_save(const struct network *network, struct bytes *out);
struct network *network_load(struct cursor bytes, struct error *error);
