/* x times the standard normal's CDF: the exact form, and not the one with tanh. */
#include "core/layers/elementwise.h"

INLINE struct activated activation(vector x)
{
    /* The tail beyond |x|, to within 7.5e-8 (Abramowitz and Stegun, 26.2.17). */
    vector density = 0.39894228F * vector_exp(-0.5F * x * x);
    vector t = 1 / (1 + 0.2316419F * vector_max(x, -x));
    vector tail = density * t *
                  (0.31938153F + t * (-0.356563782F +
                                      t * (1.781477937F + t * (-1.821255978F + t * 1.330274429F))));
    vector below = vector_select(x > 0, 1 - tail, tail);
    return (struct activated){x * below, below + x * density, 2 * density - x * (x * density)};
}

const struct layer_type SIMD(gelu_layer) = {
    .variant = {"gelu", .help = "x times the chance that a standard normal is below it."},
    .onnx = ONNX_NODES({"Mul", .inputs = {"x", "0.7071067811865476"}}, {"Erf", .inputs = {"y"}},
                       {"Add", .inputs = {"y", "1"}}, {"Mul", .inputs = {"y", "0.5"}},
                       {"Mul", .inputs = {"y", "x"}}),
    ELEMENTWISE_LAYER,
};
