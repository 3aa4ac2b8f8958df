#include "core/layers/elementwise.h"

INLINE struct activated activation(vector x)
{
    vector gate = 1 / (1 + vector_exp(-x));
    return (struct activated){x * gate, gate * (1 + x * (1 - gate)),
                              gate * (1 - gate) * (2 + x * (1 - 2 * gate))};
}

const struct layer_type SIMD(silu_layer) = {
    .variant = {"silu", .help = "x times its sigmoid."},
    .onnx = ONNX_NODES({"Sigmoid", .inputs = {"x"}}, {"Mul", .inputs = {"x", "y"}}),
    ELEMENTWISE_LAYER,
};
