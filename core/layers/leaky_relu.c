#include "core/layers/elementwise.h"

constexpr float NEGATIVE_SLOPE = 0.01F;

INLINE struct activated activation(vector x)
{
    vector slope = vector_select(x > 0, vector_splat(1), vector_splat(NEGATIVE_SLOPE));
    return (struct activated){x * slope, slope, VECTOR_ZERO};
}

const struct layer_type SIMD(leaky_relu_layer) = {
    .variant = {"leaky_relu", .help = "x, or a hundredth of it below 0."},
    .onnx = ONNX_NODES({"LeakyRelu", {"x"}, .float_attribute = "alpha", .value = NEGATIVE_SLOPE}),
    ELEMENTWISE_LAYER,
};
