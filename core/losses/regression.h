/* Makes a regression loss of one convex function of an output, averaged over the outputs. The file
 * that includes this defines the first two functions, and puts REGRESSION_LOSS in its type. */
#pragma once

#include "core/kernels/vector.h"
#include "core/losses/loss.h"

static inline struct derivatives of_output(const struct loss *loss, double output, double target);
/* The one output that does best on all these targets. */
static double best_output(const struct loss *loss, struct target_values targets);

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
            struct derivatives loss = of_output(batch->loss, outputs.values[at], targets[column]);
            if (direction && fabsf(outputs.values[at] - targets[column]) < batch->bandwidth)
                loss.second += loss_type(batch->loss->kind)->kink / (2 * batch->bandwidth);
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

static double best_constant(const struct loss *loss, const struct examples *examples,
                            size_t outputs, double *constant)
{
    double sum = 0;
    for (size_t i = 0; i < outputs; i++)
        constant[i] = best_output(loss, (struct target_values){examples, i, outputs});
    for (size_t row = 0; row < examples->rows; row++)
        for (size_t i = 0; i < outputs; i++)
            sum += examples_weight(examples, row) *
                   of_output(loss, constant[i], examples->targets[row * outputs + i]).value;
    return sum / (double)(examples->rows * outputs);
}

#define REGRESSION_LOSS                                                                            \
    .task = TASK_REGRESSION, .compute = compute, .multiply_hessian = multiply_hessian,             \
    .best_constant = best_constant, .of_output = of_output
