#include "core/model/pass.h"

#include <stdlib.h>
#include <string.h>

enum { LOAD_ROWS = 32, LOSS_ROWS = 64 }; /* in a task */
enum { PREFETCH_FLOATS = 2048 };

static bool plan_ops(struct pass *pass)
{
    const struct pass_options *options = &pass->work.options;
    const struct layer *layer = pass->architecture->layers;
    const struct layer *end = layer + pass->architecture->layer_count;
    for (struct op *previous = nullptr; layer < end; layer++) {
        const struct layer_type *type = layer_type_for(layer->kind, options->kernels->isa);
        if (type->training_only && options->mode != PASS_TRAIN)
            continue;
        struct op *op = calloc(1, type->op_size);
        if (!op)
            return false;
        *op = (struct op){type, layer, &pass->work, .offset = pass->packed_size};
        type->plan(op, previous, end - layer - 1);
        pass->packed_size += op->packed_size;
        previous = pass->ops[pass->op_count++] = op;
        layer += op->fused;
    }
    return true;
}

struct pass *pass_new(const struct architecture *architecture, const struct pass_options *options,
                      struct error *error)
{
    struct pass *pass =
        calloc(1, sizeof *pass + (architecture->layer_count + 1) * sizeof *pass->buffers);
    if (pass) {
        pass->architecture = architecture;
        pass->loss_type = loss_type_for(architecture->loss.kind, options->kernels->isa);
        pass->work.options = *options;
    }
    if ((pass && plan_ops(pass)) || error_no_memory(error))
        return pass;
    pass_free(pass);
    return nullptr;
}

void pass_free(struct pass *pass)
{
    for (size_t i = 0; pass && i < pass->op_count; i++)
        free(pass->ops[i]);
    free(pass);
}

void pass_allocate(struct pass *pass, size_t max_rows, size_t threads, struct arena *arena)
{
    struct workspace *work = &pass->work;
    const struct pass_options *options = &work->options;
    pass->max_rows = max_rows;
    pass->rows = arena_take(arena, max_rows, sizeof *pass->rows);
    work->hot = arena_take(arena, max_rows * options->hot_count, sizeof *work->hot);

    size_t widest = 0, spares = 0;
    for (size_t i = 0; i <= pass->op_count; i++) {
        const struct op *op = i > 0 ? pass->ops[i - 1] : nullptr; /* that writes this buffer */
        const size_t width = op ? shape_size(op->layer[op->fused].output) : options->dense_width;
        const size_t stride = kernels_stride(options->kernels, width), size = max_rows * stride;
        struct buffer *buffer = &pass->buffers[i];
        buffer->values = (struct matrix){arena_take(arena, size, sizeof(float)), 0, width, stride};
        widest = max_size(widest, stride);
        if (!op)
            continue;
        buffer->gradient =
            arena_take(arena, options->mode == PASS_PREDICT ? 0 : size, sizeof(float));
        buffer->saved = arena_take(arena, op->saves ? size : 0, sizeof(float));
        spares = max_size(spares, op->spares);
        work->scratch_size = max_size(work->scratch_size, op->scratch_size);
    }
    const size_t slack = CACHE_LINE / sizeof(float); /* the most that a stride adds to padding */
    for (size_t i = 0; i < spares; i++)
        work->spares[i] =
            arena_take(arena, (max_rows + 2 * slack) * (widest + slack), sizeof(float));
    work->scratch = arena_take(arena, threads * work->scratch_size, sizeof(float));
}

void pass_pack(const struct pass *pass, const float *parameters, float *packed)
{
    for (struct op *const *op = pass->ops; op < pass->ops + pass->op_count; op++)
        if ((*op)->packed_size)
            (*op)->type->pack(*op, parameters + (*op)->layer->first_parameter, packed);
}

void pass_unpack(const struct pass *pass, const float *packed, float *parameters)
{
    for (struct op *const *op = pass->ops; op < pass->ops + pass->op_count; op++)
        if ((*op)->packed_size)
            (*op)->type->unpack(*op, packed, parameters + (*op)->layer->first_parameter);
}

struct batch_loader {
    struct pass *pass;
    struct batch batch;
    size_t lookahead;
};

/* Unless it is inlined first, GCC drops a function that only prefetches. */
[[gnu::always_inline]] static inline void prefetch_row(const struct examples *examples, size_t row)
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

static double load_rows(void *context, size_t task, [[maybe_unused]] size_t thread)
{
    const struct batch_loader *loader = context;
    const struct batch batch = loader->batch;
    const struct examples *examples = batch.examples;
    struct pass *pass = loader->pass;
    const size_t width = examples->dense_width;
    for (size_t i = task * LOAD_ROWS; i < min_size((task + 1) * LOAD_ROWS, batch.count); i++) {
        size_t position = batch.first + i, row = batch.order ? batch.order[position] : position;
        if (batch.order && position + loader->lookahead < examples->rows)
            prefetch_row(examples, batch.order[position + loader->lookahead]);
        pass->rows[i] = (uint32_t)row;
        if (width)
            memcpy(matrix_row(pass->buffers->values, i), examples->dense + row * width,
                   width * sizeof(float));
        if (examples->hot_count)
            memcpy(pass->work.hot + i * examples->hot_count,
                   examples->hot + row * examples->hot_count,
                   examples->hot_count * sizeof *pass->work.hot);
    }
    return 0;
}

void pass_forward(struct pass *pass, const float *packed, struct batch batch)
{
    /* Shuffled rows come from memory: ask for the next batch's, as far as the cache has room. */
    const size_t width = batch.examples->dense_width;
    struct batch_loader loader = {pass, batch,
                                  2 + min_size(batch.count, PREFETCH_FLOATS / (width + 1))};
    parallel_for(thread_pool_for(pass->work.pool, 16 * batch.count * width),
                 divide_up(batch.count, LOAD_ROWS), load_rows, &loader);
    pass->examples = batch.examples;
    for (size_t i = 0; i <= pass->op_count; i++)
        pass->buffers[i].values.rows = batch.count;

    for (size_t i = 0; i < pass->op_count; i++)
        pass->ops[i]->type->forward(pass->ops[i], packed, &pass->buffers[i], &pass->buffers[i + 1]);
}

struct loss_batch pass_loss_batch(const struct pass *pass, float scale)
{
    return (struct loss_batch){&pass->architecture->loss,
                               pass_outputs(pass),
                               pass->examples,
                               pass->rows,
                               scale,
                               pass->buffers[pass->op_count].gradient};
}

struct loss_job {
    const struct pass *pass;
    float scale;
};

static double loss_task(void *context, size_t task, [[maybe_unused]] size_t thread)
{
    const struct loss_job *job = context;
    const size_t first = task * LOSS_ROWS;
    struct loss_batch batch = pass_loss_batch(job->pass, job->scale);
    batch.outputs =
        matrix_rows(batch.outputs, first, min_size(LOSS_ROWS, batch.outputs.rows - first));
    batch.rows += first;
    batch.gradient += first * batch.outputs.stride;
    return job->pass->loss_type->compute(&batch);
}

double pass_loss(const struct pass *pass, float scale)
{
    const struct matrix outputs = pass_outputs(pass);
    return parallel_for(thread_pool_for(pass->work.pool, 32 * outputs.rows * outputs.stride),
                        divide_up(outputs.rows, LOSS_ROWS), loss_task,
                        &(struct loss_job){pass, scale});
}

double pass_backward(const struct pass *pass, const float *packed, const struct gradient_sink *sink)
{
    double sum = 0;
    for (size_t i = pass->op_count; i-- > 0;)
        sum += pass->ops[i]->type->backward(pass->ops[i], packed, &pass->buffers[i],
                                            &pass->buffers[i + 1], sink);
    return sum;
}

double accumulate_gradient(const void *accumulator, const struct gradient_block *block)
{
    const struct accumulator *into = accumulator;
    float *to = into->gradient + block->offset;
    const size_t count = block->value_count;
    if (block->factor_count > 1 || block->factors[0] != 1) /* an outer product has a K of 1 */
        into->kernels->gemm(&(struct gemm){
            .c = {to, block->factor_count, count, count},
            .b = {(float *)block->values, 1, count, count},
            .a = block->factors,
            .a_row_stride = 1,
            .a_k_stride = 1,
            .bias = into->adds ? to : nullptr,
            .bias_stride = count,
        });
    else if (into->adds)
        into->kernels->add(to, to, block->values, count);
    else
        memcpy(to, block->values, count * sizeof *to);
    return 0;
}
