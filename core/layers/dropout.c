/* Inverted dropout. Every elementwise loop can apply its mask, so that it fuses with an activation;
 * alone, it is that loop around the identity. */
#include "core/layers/elementwise.h"

INLINE struct activated activation(vector x)
{
    return (struct activated){x, vector_splat(1), VECTOR_ZERO};
}

const struct layer_type SIMD(dropout_layer) = {
    .variant = {"dropout", "Zeroes random units in each training step, and scales up the rest.",
                FIELDS({"rate", "The share to drop.", FIELD_NUMBER, offsetof(struct layer, rate),
                        .max = 1, .below_max = true, .fallback = 0.5})},
    .training_only = true,
    ELEMENTWISE_LAYER,
};
