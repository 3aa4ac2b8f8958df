/* The first layer's products, for inputs that come in runs of equal values, as the ramps that
 * encode a number do. By summation by parts,
 *
 *     the sum of x[i] * w[i]  =  the sum of (x[i] - x[i + 1]) * (w[0] + ... + w[i])
 *
 * and nearly all of those differences are zeros, which a sparse product skips. The sums start again
 * with each block of inputs, so that blocks stay independent and rounding errors small. */
#pragma once

#include "core/net/layout.h"

enum { DIFFERENCE_BLOCK = SPARSE_DEPTH };

/* Whether this network's first layer can gain. */
bool differences_suit(const struct layout *layout);

void differences_of_inputs(const float *inputs, size_t count, float *differences);
/* Writes the running sums of a panel's rows to `sums`, which may be the panel itself. */
struct matrix differences_sum_weights(const struct kernels *kernels, struct matrix weights,
                                      float *sums);
/* Turns the gradient of such sums into that of the weights. It must start where a block does. */
void differences_sum_gradient(const struct kernels *kernels, struct matrix gradient);
