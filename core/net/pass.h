/* The buffers that carry some rows through a network and back. */
#pragma once

#include "core/base/arena.h"
#include "core/base/team.h"
#include "core/data/examples.h"
#include "core/net/layout.h"

/* Positions `first` and on in an order of the examples' rows. A NULL order is their own. */
struct batch {
    const struct examples *examples;
    const uint32_t *order;
    size_t first, count;
};

struct pass_plan {
    const struct layout *layout;
    size_t capacity; /* in rows */
    size_t dense_width, hot_count;
    size_t threads;
    bool learns; /* whether it ever goes backward */
    bool bf16;
    /* As in differences.h. A pass that never learns must be given its weights already summed. */
    bool by_differences;
    float dropout;
};

struct pass {
    struct pass_plan plan;
    struct team *team; /* may be NULL */

    /* The rows in hand. */
    const struct examples *examples;
    size_t count;
    uint32_t *rows;
    uint32_t *hot;
    bool learning; /* dropout and bf16 apply, and what going backward needs is kept */
    struct dropout dropout;

    /* Layer l takes values[l] to values[l + 1], and values[0] holds the dense inputs or their
     * differences. Deltas, the loss's gradient before the activation, and slopes are laid out like
     * their values. */
    struct matrix values[NETWORK_MAX_LAYERS + 1];
    float *deltas[NETWORK_MAX_LAYERS + 1], *slopes[NETWORK_MAX_LAYERS + 1];

    float *left_operand, *right_operand; /* a whole layer's, rearranged */
    float *scratch;
    size_t scratch_size; /* for each thread */
};

/* The most inputs in a block of the gradient. */
enum { DENSE_BLOCK = 128, HOT_BLOCK = 1024 };

void pass_carve(struct pass *pass, const struct pass_plan *plan, struct arena *arena);

/* Takes a batch in hand, to learn from if `dropout` is given and else to answer. */
void pass_load(struct pass *pass, struct batch batch, const struct dropout *dropout);
void pass_forward(struct pass *pass, const float *parameters);
/* The sum of the rows' losses. Sets the last deltas to `scale` times its gradient. */
double pass_loss(struct pass *pass, float scale);
/* Sets deltas[layer] from deltas[layer + 1]. */
void pass_backward(struct pass *pass, const float *parameters, size_t layer);

/* Consecutive parameters' gradient: the outer product of `factors` and `values`. */
struct gradient_block {
    size_t offset;
    bool biases;
    const float *factors, *values;
    size_t factor_count, value_count;
};
typedef double gradient_sink(const void *context, const struct gradient_block *block);

/* Hands a layer's gradient to the sink while each block is in the cache, perhaps on several threads
 * at once, and adds up what the sink returns. */
double pass_gradient(struct pass *pass, size_t layer, gradient_sink *sink, const void *context);

/* The rest serves the files that implement a pass. */

static inline struct matrix pass_values(const struct pass *pass, size_t index)
{
    return matrix_rows(pass->values[index], 0, pass->count);
}

static inline struct matrix pass_deltas(const struct pass *pass, size_t index)
{
    struct matrix deltas = pass_values(pass, index);
    deltas.values = pass->deltas[index];
    return deltas;
}

static inline float *pass_scratch(const struct pass *pass, size_t thread)
{
    return pass->scratch + thread * pass->scratch_size;
}

/* The team, if this many multiply-adds repay waking it. Callers count other work as the
 * multiply-adds that take as long. */
static inline struct team *pass_team(const struct pass *pass, size_t multiply_adds)
{
    return multiply_adds >= 1 << 18 ? pass->team : NULL;
}

static inline bool pass_by_differences(const struct pass *pass, size_t layer)
{
    return layer == 0 && pass->plan.by_differences;
}

/* A stride for rows of this width that keeps a column out of any one set of the cache. */
size_t pass_stride(const struct pass *pass, size_t width);
