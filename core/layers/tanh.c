#include "core/layers/elementwise.h"

INLINE struct activated activation(vector x)
{
    vector grown = vector_expm1(2 * x);
    vector y = grown / (grown + 2), first = 1 - y * y;
    return (struct activated){y, first, -2 * y * first};
}

const struct layer_type SIMD(tanh_layer) = {
    .variant = {"tanh", .help = "The hyperbolic tangent."},
    .onnx = ONNX_NODES({"Tanh", .inputs = {"x"}}),
    .saturates = true,
    ELEMENTWISE_LAYER,
};
