/* The pinball loss. */
#include "core/losses/regression.h"

static inline struct derivatives of_output(const struct loss *loss, double output, double target)
{
    const double level = loss->parameter;
    const double slope = (1 - level) * (output > target) - level * (output < target);
    return (struct derivatives){slope * (output - target), slope, 0};
}

static double best_output(const struct loss *loss, struct target_values targets)
{
    return targets_quantile(targets, loss->parameter);
}

const struct loss_type SIMD(quantile_loss) = {
    .variant = {"quantile", "The pinball loss, which predicts a quantile of the target.",
                FIELDS({"quantile", "The share of targets that should lie below the prediction.",
                        FIELD_NUMBER, offsetof(struct loss, parameter), .min = 0, .max = 1,
                        .above_min = true, .below_max = true, .fallback = 0.5})},
    REGRESSION_LOSS,
    .kink = 1,
};
