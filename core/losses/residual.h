/* Makes a regression loss of one convex function of output - target, averaged over the outputs. The
 * file that includes this defines `of_residual`, and puts RESIDUAL_LOSS in its type. */
#pragma once

#include "core/kernels/vector.h"
#include "core/losses/loss.h"

static inline struct derivatives of_residual(const struct loss *loss, double residual);

/* With a direction, writes the Hessian times that in place of the gradient. */
INLINE double differentiate(const struct loss_batch *batch, const float *direction)
{
    const struct matrix outputs = batch->outputs;
    const float scale = batch->scale / (float)outputs.columns;
    double sum = 0;
    for (size_t row = 0; row < outputs.rows; row++) {
        const float *targets = batch->examples->targets + batch->rows[row] * outputs.columns;
        const float weight = loss_row_weight(batch, row);
        for (size_t column = 0; column < outputs.columns; column++) {
            const size_t at = row * outputs.stride + column;
            struct derivatives loss =
                of_residual(batch->loss, outputs.values[at] - targets[column]);
            batch->gradient[at] =
                scale * weight * (float)(direction ? loss.second * direction[at] : loss.first);
            sum += weight * loss.value;
        }
    }
    return sum / (double)outputs.columns;
}

static double compute(const struct loss_batch *batch)
{
    return differentiate(batch, nullptr);
}

static void multiply_hessian(const struct loss_batch *batch, const float *direction)
{
    differentiate(batch, direction);
}

/* Iteratively reweighted least squares, whose first round finds the mean for the squared error. */
static double best_constant(const struct loss *loss, const struct examples *examples,
                            size_t outputs, double *constant)
{
    enum { MAX_ROUNDS = 50 };
    double *gradients = constant + outputs, *curvatures = gradients + outputs, sum = 0;
    for (int round = 0; round < MAX_ROUNDS; round++) {
        sum = 0;
        for (size_t row = 0; row < examples->rows; row++) {
            const double weight = examples_weight(examples, row);
            for (size_t i = 0; i < outputs; i++) {
                const double residual = constant[i] - examples->targets[row * outputs + i];
                const struct derivatives at = of_residual(loss, residual);
                sum += weight * at.value;
                gradients[i] += weight * at.first;
                curvatures[i] += weight * (residual != 0 ? at.first / residual : at.second);
            }
        }
        double gain = 0; /* twice what the step is sure to take off the sum */
        for (size_t i = 0; i < outputs; i++) {
            gain += gradients[i] * gradients[i] / curvatures[i];
            constant[i] -= gradients[i] / curvatures[i];
            gradients[i] = curvatures[i] = 0;
        }
        if (!(gain > 1e-9 * sum))
            break;
    }
    return sum / (double)(examples->rows * outputs);
}

#define RESIDUAL_LOSS                                                                              \
    .task = TASK_REGRESSION, .compute = compute, .multiply_hessian = multiply_hessian,             \
    .best_constant = best_constant, .of_residual = of_residual
