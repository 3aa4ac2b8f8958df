/* A network planned for one set of kernels, with buffers for a batch's forward and backward. */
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
    uint32_t *rows; /* the current batch, as indices into the examples */

    size_t op_count;
    struct op *ops[MAX_LAYERS];
    struct buffer buffers[]; /* op i reads buffer i and writes the next; 0 has the dense inputs */
};

/* Borrows the architecture. It can pack parameters at once, and needs pass_allocate to run. */
struct pass *pass_new(const struct architecture *architecture, const struct pass_options *options,
                      struct error *error);
void pass_free(struct pass *pass);
/* Takes its buffers from the arena: call it before and after arena_allocate. */
void pass_allocate(struct pass *pass, size_t max_rows, size_t threads, struct arena *arena);

/* Between a network's parameters and the packed ones, whose padding must start as zeros. Gradients
 * and optimizer state are packed alike. */
void pass_pack(const struct pass *pass, const float *parameters, float *packed);
void pass_unpack(const struct pass *pass, const float *packed, float *parameters);

/* Loads the batch and computes its outputs. To go backward after it, first set work.training, and
 * for dropout work.dropout_key and work.first_row. */
void pass_forward(struct pass *pass, const float *packed, struct batch batch);
/* The sum of the rows' losses. Writes `scale` times its gradient to the last buffer. */
double pass_loss(const struct pass *pass, float scale);
/* Hands each layer's gradient to the sink, last layer first, and adds up what that returns. */
double pass_backward(const struct pass *pass, const float *packed,
                     const struct gradient_sink *sink);

static inline struct matrix pass_outputs(const struct pass *pass)
{
    return pass->buffers[pass->op_count].values;
}

/* The current batch, as its loss sees it. */
struct loss_batch pass_loss_batch(const struct pass *pass, float scale);

/* With accumulate_gradient, a sink that keeps the whole gradient. */
struct accumulator {
    const struct kernels *kernels;
    float *gradient;
    bool adds; /* to what is there */
};

double accumulate_gradient(const void *accumulator, const struct gradient_block *block);
