/* Muon (Jordan et al. 2024): a layer steps along its momentum with every singular value moved close
 * to 1. The step is scaled to the size of AdamW's (Liu et al. 2025), so one rate serves both. */
#pragma once

#include <stddef.h>

/* Advances the momentum of `count` weights, and replaces their gradient, which is first scaled by
 * `clip` and given `l2`, with its Nesterov form. */
void muon_momentum(float beta, float clip, float l2, const float *weights, float *momentum,
                   float *gradient, size_t count);

/* In floats. */
size_t muon_scratch_size(size_t rows, size_t columns);
/* Turns a weight matrix's momentum into the direction to step in. */
void muon_direction(float *matrix, size_t rows, size_t columns, float *scratch);
