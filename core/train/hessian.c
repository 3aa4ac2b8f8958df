/* Pearlmutter's method: differentiate the forward and backward passes along the direction. R(x) is
 * the derivative of x. It needs nothing of a layer but its own forward and backward:
 *
 *     y = f(x), elementwise       R(y) = f'(x) R(x)
 *                                 R(dx) = f'(x) R(dy) + f''(x) R(x) dy
 *     y = f(x, W), bilinear       R(y) = f(x, R(W)) + f(R(x), W), and backward likewise */
#include "core/train/hessian.h"

#include "core/base/cpu.h"

#include <stdlib.h>
#include <string.h>

struct hessian {
    struct pass *pass;
    double loss, gradient_norm;
    struct arena arena;
    float *weights, *without_biases; /* packed */
    float *direction, *product, *unpacked;
    float *spare; /* holds any buffer */
    /* For each of the pass's buffers: R(values), R(gradient), and f'' as what is saved. */
    struct buffer tangents[MAX_LAYERS + 1];
};

static void allocate(struct hessian *hessian, size_t rows)
{
    struct pass *pass = hessian->pass;
    struct arena *arena = &hessian->arena;
    pass_allocate(pass, rows, 1, arena);
    float **vectors[] = {&hessian->weights, &hessian->without_biases, &hessian->direction,
                         &hessian->product, &hessian->unpacked};
    for (size_t i = 0; i < COUNT_OF(vectors); i++)
        *vectors[i] = arena_take(arena, pass->packed_size, sizeof(float));
    size_t largest = 0;
    for (size_t i = 1; i <= pass->op_count; i++) {
        struct matrix like = pass->buffers[i].values;
        const size_t size = rows * like.stride;
        struct buffer *tangent = &hessian->tangents[i];
        tangent->values = (struct matrix){arena_take(arena, size, sizeof(float)), rows,
                                          like.columns, like.stride};
        tangent->gradient = arena_take(arena, size, sizeof(float));
        tangent->saved = arena_take(arena, pass->ops[i - 1]->saves ? size : 0, sizeof(float));
        largest = max_size(largest, size);
    }
    hessian->spare = arena_take(arena, largest, sizeof(float));
}

static void prepare_op(struct hessian *hessian, size_t index)
{
    const struct op *op = hessian->pass->ops[index];
    const struct buffer *in = &hessian->pass->buffers[index];
    if (op->type->activate)
        op->type->activate(&(struct activation_block){
            in->values, hessian->spare, .second = hessian->tangents[index + 1].saved});
    for (size_t i = 0; i < op->span_count; i++) {
        const struct parameter_span span = op->type->span(op, i);
        if (!span.is_bias)
            memcpy(hessian->without_biases + span.offset, hessian->weights + span.offset,
                   span.count * sizeof(float));
    }
}

static float row_share(const struct hessian *hessian)
{
    return 1 / (float)pass_outputs(hessian->pass).rows;
}

/* Also leaves in the pass the values and gradients that every product needs. */
static void find_gradient(struct hessian *hessian, struct batch batch)
{
    struct pass *pass = hessian->pass;
    const struct accumulator into = {pass->work.options.kernels, hessian->product, false};
    pass->work.training = true;
    pass_forward(pass, hessian->weights, batch);
    hessian->loss = pass_loss(pass, row_share(hessian)) / (double)batch.count;
    pass_backward(pass, hessian->weights, &(struct gradient_sink){accumulate_gradient, &into});
    for (size_t i = 0; i < pass->packed_size; i++)
        hessian->gradient_norm += (double)hessian->product[i] * hessian->product[i];
    hessian->gradient_norm = sqrt(hessian->gradient_norm);
}

struct hessian *hessian_new(const struct network *network, struct batch batch,
                            enum kernel_choice choice, struct error *error)
{
    const struct pass_options options = {PASS_CURVATURE, kernels_to_predict(choice),
                                         batch.examples->dense_width,
                                         .hot_count = batch.examples->hot_count};
    struct hessian *hessian = calloc(1, sizeof *hessian);
    if (!(hessian || error_no_memory(error)) ||
        !(hessian->pass = pass_new(&network->architecture, &options, error)))
        goto failed;
    allocate(hessian, batch.count);
    if (!arena_allocate(&hessian->arena, error))
        goto failed;
    allocate(hessian, batch.count);

    uint64_t mode = flush_to_zero_begin();
    pass_pack(hessian->pass, network->parameters, hessian->weights);
    find_gradient(hessian, batch);
    for (size_t i = 0; i < hessian->pass->op_count; i++)
        prepare_op(hessian, i);
    flush_to_zero_end(mode);
    return hessian;
failed:
    hessian_free(hessian);
    return nullptr;
}

void hessian_free(struct hessian *hessian)
{
    if (!hessian)
        return;
    pass_free(hessian->pass);
    free(hessian->arena.allocation);
    free(hessian);
}

double hessian_loss(const struct hessian *hessian)
{
    return hessian->loss;
}

double hessian_gradient_norm(const struct hessian *hessian)
{
    return hessian->gradient_norm;
}

static void add_spare(const struct hessian *hessian, struct matrix to)
{
    for (size_t row = 0; row < to.rows; row++)
        hessian->pass->work.options.kernels->add(matrix_row(to, row), matrix_row(to, row),
                                                 hessian->spare + row * to.stride, to.columns);
}

static void tangent_forward(const struct hessian *hessian, size_t index)
{
    const struct op *op = hessian->pass->ops[index];
    const struct buffer *in = &hessian->pass->buffers[index], *out = in + 1;
    const struct buffer *r_in = &hessian->tangents[index], *r_out = r_in + 1;
    if (op->type->activate) {
#pragma omp simd
        for (size_t i = 0; i < out->values.rows * out->values.stride; i++)
            r_out->values.values[i] = out->saved[i] * r_in->values.values[i];
        return;
    }
    op->type->forward(op, hessian->direction, in, r_out);
    if (index == 0) /* the examples don't move */
        return;
    struct buffer spare = *r_out;
    spare.values.values = hessian->spare;
    op->type->forward(op, hessian->without_biases, r_in, &spare);
    add_spare(hessian, r_out->values);
}

/* R(x) has no bearing on the biases' gradient. */
static double accumulate_weights(const void *accumulator, const struct gradient_block *block)
{
    return block->is_bias ? 0 : accumulate_gradient(accumulator, block);
}

static void tangent_backward(const struct hessian *hessian, size_t index)
{
    const struct op *op = hessian->pass->ops[index];
    const struct buffer *in = &hessian->pass->buffers[index], *out = in + 1;
    const struct buffer *r_in = &hessian->tangents[index], *r_out = r_in + 1;
    if (op->type->activate) {
#pragma omp simd
        for (size_t i = 0; i < out->values.rows * out->values.stride; i++)
            r_in->gradient[i] = out->saved[i] * r_out->gradient[i] +
                                r_out->saved[i] * r_in->values.values[i] * out->gradient[i];
        return;
    }
    struct accumulator into = {op->work->options.kernels, hessian->product, false};
    op->type->backward(op, hessian->weights, &(struct buffer){in->values, r_in->gradient, nullptr},
                       r_out, &(struct gradient_sink){accumulate_gradient, &into});
    if (index == 0)
        return;
    into.adds = true;
    op->type->backward(op, hessian->direction,
                       &(struct buffer){r_in->values, hessian->spare, nullptr}, out,
                       &(struct gradient_sink){accumulate_weights, &into});
    add_spare(hessian, buffer_gradient(r_in));
}

void hessian_multiply(struct hessian *hessian, const double *direction, double *sum)
{
    const struct pass *pass = hessian->pass;
    const size_t count = pass->architecture->parameter_count;
    const struct buffer *last = &hessian->tangents[pass->op_count];
    uint64_t mode = flush_to_zero_begin();
    for (size_t i = 0; i < count; i++)
        hessian->unpacked[i] = (float)direction[i];
    pass_pack(pass, hessian->unpacked, hessian->direction);

    for (size_t i = 0; i < pass->op_count; i++)
        tangent_forward(hessian, i);
    struct loss_batch batch = pass_loss_batch(pass, row_share(hessian));
    batch.gradient = last->gradient;
    pass->loss_type->multiply_hessian(&batch, last->values.values);
    for (size_t i = pass->op_count; i-- > 0;)
        tangent_backward(hessian, i);

    pass_unpack(pass, hessian->product, hessian->unpacked);
    for (size_t i = 0; i < count; i++)
        sum[i] += hessian->unpacked[i];
    flush_to_zero_end(mode);
}
