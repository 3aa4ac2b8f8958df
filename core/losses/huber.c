#include "core/losses/residual.h"

static inline struct derivatives of_residual(const struct loss *loss, double residual)
{
    const double delta = loss->parameter, size = fabs(residual);
    if (size > delta)
        return (struct derivatives){delta * (size - delta / 2), copysign(delta, residual), 0};
    return (struct derivatives){residual * residual / 2, residual, 1};
}

const struct loss_type SIMD(huber_loss) = {
    .variant = {"huber",
                "Half the squared error, but linear for large errors, so that outliers pull less.",
                FIELDS({"delta", "The size of error from which it is linear, in the loss's units.",
                        FIELD_NUMBER, offsetof(struct loss, parameter), .min = 1e-12, .max = 1e12,
                        .fallback = 1})},
    RESIDUAL_LOSS,
};
