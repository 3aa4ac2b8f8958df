/* Half the Poisson deviance: the negative log-likelihood, less that of a perfect answer. So it is
 * never negative, and can be set against a constant's as a share. */
#include "core/losses/regression.h"

#include <float.h>

static inline struct derivatives of_output([[maybe_unused]] const struct loss *loss, double output,
                                           double target)
{
    const double rate = exp(output);
    const double value = rate - target + (target > 0 ? target * (log(target) - output) : 0);
    return (struct derivatives){value < 0 ? 0 : value, rate - target, rate};
}

static double best_output([[maybe_unused]] const struct loss *loss, struct target_values targets)
{
    return log(fmax(targets_mean(targets), DBL_MIN));
}

const struct loss_type SIMD(poisson_loss) = {
    .variant = {"poisson", .help = "Half the Poisson deviance, with a log link: for counts and "
                                   "other targets that are never negative."},
    REGRESSION_LOSS,
    .log_link = true,
};
