#include "core/losses/regression.h"

static inline struct derivatives of_output([[maybe_unused]] const struct loss *loss, double output,
                                           double target)
{
    const double residual = output - target;
    return (struct derivatives){residual * residual, 2 * residual, 2};
}

static double best_output([[maybe_unused]] const struct loss *loss, struct target_values targets)
{
    return targets_mean(targets);
}

const struct loss_type SIMD(squared_loss) = {
    .variant = {"squared", .help = "The mean squared error. The default for regression."},
    REGRESSION_LOSS,
};
