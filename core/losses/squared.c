#include "core/losses/residual.h"

static inline struct derivatives of_residual([[maybe_unused]] const struct loss *loss,
                                             double residual)
{
    return (struct derivatives){residual * residual, 2 * residual, 2};
}

const struct loss_type SIMD(squared_loss) = {
    .variant = {"squared", .help = "The mean squared error. The default for regression."},
    RESIDUAL_LOSS,
};
