#include "core/layers/elementwise.h"

INLINE struct activated activation(vector x)
{
    return (struct activated){vector_max(VECTOR_ZERO, x), vector_keep(x > 0, vector_splat(1)),
                              VECTOR_ZERO};
}

const struct layer_type SIMD(relu_layer) = {
    .variant = {"relu", .help = "max(0, x)."},
    .onnx = ONNX_NODES({"Relu", .inputs = {"x"}}),
    .epilogue = EPILOGUE_RELU,
    ELEMENTWISE_LAYER,
};
