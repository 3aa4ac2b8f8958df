#include "core/layers/elementwise.h"

INLINE struct activated activation(vector x)
{
    vector y = 1 / (1 + vector_exp(-x)), first = y * (1 - y);
    return (struct activated){y, first, first * (1 - 2 * y)};
}

const struct layer_type SIMD(sigmoid_layer) = {
    .variant = {"sigmoid", .help = "1 / (1 + exp(-x))."},
    .onnx = ONNX_NODES({"Sigmoid", .inputs = {"x"}}),
    .saturates = true,
    ELEMENTWISE_LAYER,
};
