#include "core/net/differences.h"

#include "core/base/vectorized.h"

#include <string.h>

bool differences_suit(const struct layout *layout)
{
    return layout->kernels->multiply_sparse && layout->shape.width[1] > layout->kernels->lanes;
}

VECTORIZED void differences_of_inputs(const float *inputs, size_t count, float *differences)
{
    for (size_t first = 0; first < count; first += DIFFERENCE_BLOCK) {
        size_t last = min_size(first + DIFFERENCE_BLOCK, count) - 1;
#pragma omp simd
        for (size_t i = first; i < last; i++)
            differences[i] = inputs[i] - inputs[i + 1];
        differences[last] = inputs[last];
    }
}

struct matrix differences_sum_weights(const struct kernels *kernels, struct matrix weights,
                                      float *sums)
{
    const struct matrix summed = {sums, weights.rows, weights.columns, weights.stride};
    for (size_t row = 0; row < weights.rows; row++) {
        float *sum = matrix_row(summed, row);
        if (row % DIFFERENCE_BLOCK == 0)
            memmove(sum, matrix_row(weights, row), weights.stride * sizeof *sum);
        else
            kernels->add(sum, sum - summed.stride, matrix_row(weights, row), weights.stride);
    }
    return summed;
}

void differences_sum_gradient(const struct kernels *kernels, struct matrix gradient)
{
    for (size_t row = gradient.rows - 1; row > 0; row--) {
        float *earlier = matrix_row(gradient, row - 1);
        if (row % DIFFERENCE_BLOCK > 0)
            kernels->add(earlier, earlier, matrix_row(gradient, row), gradient.stride);
    }
}
