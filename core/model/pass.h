/* A network planned for one set of kernels, with the buffers that carry rows through it and back.
 */
#pragma once

#include "core/base/arena.h"
#include "core/model/network.h"

/* Positions `first` and on in an order of the examples' rows. A NULL order is their own. */
struct batch {
    const struct examples *examples;
    const uint32_t *order;
    size_t first, count;
};

struct pass {
    const struct architecture *architecture;
    const struct loss_type *loss_type;
    struct workspace work;
    size_t packed_size; /* of all the parameters, in floats */
    size_t max_rows;

    const struct examples *examples;
    uint32_t *rows; /* those in hand, by their place among the examples */

    size_t op_count;
    struct op *ops[MAX_LAYERS];
    struct buffer
        buffers[]; /* op i goes from buffer i to the next; the first has the dense inputs */
};

/* Borrows the architecture. It can pack parameters at once, and needs pass_allocate to run. */
struct pass *pass_new(const struct architecture *architecture, const struct pass_options *options,
                      struct error *error);
void pass_free(struct pass *pass);
void pass_allocate(struct pass *pass, size_t max_rows, size_t threads, struct arena *arena);

/* Between a network's parameters and the packed ones, whose padding must start as zeros. Gradients
 * and optimizer state are packed alike. */
void pass_pack(const struct pass *pass, const float *parameters, float *packed);
void pass_unpack(const struct pass *pass, const float *packed, float *parameters);

/* Takes the batch in hand, and computes its outputs. To go backward after it, first set
 * work.training and what goes with that. */
void pass_forward(struct pass *pass, const float *packed, struct batch batch);
/* The sum of the rows' losses. Sets the outputs' gradient to `scale` times its own. */
double pass_loss(const struct pass *pass, float scale);
/* Hands each layer's gradient to the sink, from the last to the first, and adds up what it returns.
 */
double pass_backward(const struct pass *pass, const float *packed,
                     const struct gradient_sink *sink);

static inline struct matrix pass_outputs(const struct pass *pass)
{
    return pass->buffers[pass->op_count].values;
}

/* The rows in hand, as their loss sees them. */
struct loss_batch pass_loss_batch(const struct pass *pass, float scale);

/* With accumulate_gradient, a sink that keeps the whole gradient. */
struct accumulator {
    const struct kernels *kernels;
    float *gradient;
    bool adds; /* to what is there */
};

double accumulate_gradient(const void *accumulator, const struct gradient_block *block);
