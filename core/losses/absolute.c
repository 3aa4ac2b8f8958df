#include "core/losses/regression.h"

static inline struct derivatives of_output([[maybe_unused]] const struct loss *loss, double output,
                                           double target)
{
    return (struct derivatives){fabs(output - target), (output > target) - (output < target), 0};
}

static double best_output([[maybe_unused]] const struct loss *loss, struct target_values targets)
{
    return targets_quantile(targets, 0.5);
}

const struct loss_type SIMD(absolute_loss) = {
    .variant = {"absolute", .help = "The mean absolute error, which predicts the median."},
    REGRESSION_LOSS,
    .kink = 2,
};
