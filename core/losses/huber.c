#include "core/losses/regression.h"

static inline struct derivatives of_output(const struct loss *loss, double output, double target)
{
    const double delta = loss->parameter, residual = output - target, size = fabs(residual);
    if (size > delta)
        return (struct derivatives){delta * (size - delta / 2), copysign(delta, residual), 0};
    return (struct derivatives){residual * residual / 2, residual, 1};
}

/* Iteratively reweighted least squares. */
static double best_output(const struct loss *loss, struct target_values targets)
{
    enum { MAX_ROUNDS = 50 };
    double output = targets_mean(targets);
    for (int round = 0; round < MAX_ROUNDS; round++) {
        double sum = 0, gradient = 0, curvature = 0;
        for (size_t row = 0; row < targets.examples->rows; row++) {
            const double weight = examples_weight(targets.examples, row);
            const double target = target_at(targets, row);
            const struct derivatives at = of_output(loss, output, target);
            sum += weight * at.value;
            gradient += weight * at.first;
            curvature += weight * (output != target ? at.first / (output - target) : at.second);
        }
        output -= gradient / curvature;
        if (!(gradient * gradient / curvature > 1e-9 * sum))
            break;
    }
    return output;
}

const struct loss_type SIMD(huber_loss) = {
    .variant = {"huber",
                "Half the squared error, but linear for large errors, so that outliers pull less.",
                FIELDS({"delta", "The size of error from which it is linear, in the loss's units.",
                        FIELD_NUMBER, offsetof(struct loss, parameter), .min = 1e-12, .max = 1e12,
                        .fallback = 1})},
    REGRESSION_LOSS,
};
