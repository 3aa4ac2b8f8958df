#include "core/layers/layer.h"

#define NAME_OF(NAME, name) #name,
const char *const activation_names[] = {ACTIVATIONS(NAME_OF) nullptr};

#define DECLARE(NAME, name) SIMD_EXTERN(const struct layer_type, name##_layer);
LAYER_TYPES(DECLARE)

const struct layer_type *layer_type_for(int64_t kind, enum isa isa)
{
#define ADDRESSES(NAME, name) SIMD_ADDRESSES(name##_layer),
    static const struct layer_type *const types[][ISA_COUNT] = {LAYER_TYPES(ADDRESSES)};
    return types[kind][isa];
}

struct activation_block activation_block(const struct workspace *work, const struct layer *layer,
                                         struct matrix in, const struct buffer *out)
{
    struct activation_block block = {in, out->values.values, .first_row = work->first_row};
    if (work->training)
        block.first = out->saved;
    if (work->training && layer->kind == LAYER_DROPOUT) {
        block.dropout = fminf((float)layer->rate, 1 - 0x1p-24F); /* it must not round to 1 */
        block.key = work->dropout_key + layer->ordinal;
    }
    return block;
}

void elementwise_plan(struct op *op, [[maybe_unused]] const struct op *previous,
                      [[maybe_unused]] size_t following)
{
    op->activation = op->type;
    op->saves = op->work->options.mode != PASS_PREDICT;
}

void elementwise_forward(const struct op *op, [[maybe_unused]] const float *packed,
                         const struct buffer *in, const struct buffer *out)
{
    const struct activation_block block = activation_block(op->work, op->layer, in->values, out);
    op->type->activate(&block);
}

double elementwise_backward([[maybe_unused]] const struct op *op,
                            [[maybe_unused]] const float *packed, const struct buffer *in,
                            const struct buffer *out,
                            [[maybe_unused]] const struct gradient_sink *sink)
{
#pragma omp simd
    for (size_t i = 0; i < in->values.rows * in->values.stride; i++)
        in->gradient[i] = out->gradient[i] * out->saved[i];
    return 0;
}
