/* Sizing a pass, and filling it with rows. */
#include "core/net/pass.h"

#include "core/net/differences.h"

#include <string.h>

enum {
    CLASHING_STRIDE = 128, /* its multiples send a column to only a few sets of the cache */
    STRIDE_SLACK = CACHE_LINE / sizeof(float),
    TASK_ROWS = 32,
    PREFETCH_FLOATS = 2048,
};

size_t pass_stride(const struct pass *pass, size_t width)
{
    size_t padded = layout_pad(pass->plan.layout, width);
    return padded % CLASHING_STRIDE == 0 ? padded + STRIDE_SLACK : padded;
}

void pass_carve(struct pass *pass, const struct pass_plan *plan, struct arena *arena)
{
    const struct architecture *shape = &plan->layout->shape;
    const struct kernels *kernels = plan->layout->kernels;
    *pass = (struct pass){.plan = *plan};
    pass->rows = arena_take(arena, plan->capacity, sizeof *pass->rows);
    pass->hot = arena_take(arena, plan->capacity * plan->hot_count, sizeof *pass->hot);

    /* ReLU's derivative can be read off its values, unless dropout has scaled them. */
    bool keeps_slopes = plan->learns && (shape->activation != ACTIVATION_RELU || plan->dropout > 0);
    size_t widest = 0;
    for (size_t i = 0; i <= shape->layers; i++) {
        size_t width = i == 0 ? plan->dense_width : shape->width[i];
        size_t stride = pass_stride(pass, width), size = plan->capacity * stride;
        pass->values[i] =
            (struct matrix){arena_take(arena, size, sizeof(float)), plan->capacity, width, stride};
        if (plan->learns && i > 0)
            pass->deltas[i] = arena_take(arena, size, sizeof(float));
        if (keeps_slopes && i > 0 && i < shape->layers)
            pass->slopes[i] = arena_take(arena, size, sizeof(float));
        widest = max_size(widest, stride);
    }
    if (!plan->learns)
        return;
    /* Each holds a layer's rows, either way round. */
    size_t operand_size =
        (plan->capacity + kernels->lanes + STRIDE_SLACK) * (widest + STRIDE_SLACK);
    pass->left_operand = arena_take(arena, operand_size, sizeof(float));
    if (plan->bf16)
        pass->right_operand = arena_take(arena, operand_size, sizeof(float));

    /* Scratch holds a panel of rearranged weights, or a block of the gradient and its transpose. */
    size_t block = max_size(2 * max_size(DENSE_BLOCK, kernels->block_rows),
                            min_size(HOT_BLOCK, shape->width[0] - plan->dense_width));
    pass->scratch_size = kernels->panel * max_size(widest, block);
    pass->scratch = arena_take(arena, plan->threads * pass->scratch_size, sizeof(float));
}

struct loading {
    struct pass *pass;
    struct batch batch;
    size_t lookahead;
};

/* Unless it is inlined first, GCC drops a function that only prefetches. */
static inline __attribute__((always_inline)) void prefetch_row(const struct examples *examples,
                                                               size_t row)
{
    const char *dense = (const char *)(examples->dense + row * examples->dense_width);
    size_t bytes = examples->dense_width * sizeof(float);
    for (size_t at = 0; bytes > 0 && at < bytes + (uintptr_t)dense % CACHE_LINE; at += CACHE_LINE)
        __builtin_prefetch(dense + at);
    if (examples->hot)
        __builtin_prefetch(examples->hot + row * examples->hot_count);
    if (examples->labels)
        __builtin_prefetch(examples->labels + row);
}

static double load_rows(void *context, size_t task, size_t thread)
{
    (void)thread;
    const struct loading *loading = context;
    const struct batch batch = loading->batch;
    const struct examples *examples = batch.examples;
    struct pass *pass = loading->pass;
    const size_t width = examples->dense_width;
    for (size_t i = task * TASK_ROWS; i < min_size((task + 1) * TASK_ROWS, batch.count); i++) {
        size_t position = batch.first + i, row = batch.order ? batch.order[position] : position;
        if (batch.order && position + loading->lookahead < examples->rows)
            prefetch_row(examples, batch.order[position + loading->lookahead]);
        pass->rows[i] = (uint32_t)row;
        if (pass->plan.by_differences)
            differences_of_inputs(examples->dense + row * width, width,
                                  matrix_row(pass->values[0], i));
        else if (width)
            memcpy(matrix_row(pass->values[0], i), examples->dense + row * width,
                   width * sizeof(float));
        if (examples->hot_count)
            memcpy(pass->hot + i * examples->hot_count, examples->hot + row * examples->hot_count,
                   examples->hot_count * sizeof *pass->hot);
    }
    return 0;
}

void pass_load(struct pass *pass, struct batch batch, const struct dropout *dropout)
{
    pass->examples = batch.examples;
    pass->count = batch.count;
    pass->learning = dropout != NULL;
    pass->dropout = dropout ? *dropout : (struct dropout){0};
    /* Shuffled rows come from memory: ask for the next batch's, as far as the cache has room. */
    size_t width = batch.examples->dense_width;
    struct loading loading = {pass, batch,
                              2 + min_size(batch.count, PREFETCH_FLOATS / (width + 1))};
    team_run(pass_team(pass, 16 * batch.count * width), divide_up(batch.count, TASK_ROWS),
             load_rows, &loading);
}
