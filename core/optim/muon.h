/* Muon (Jordan et al. 2024): a layer steps along its momentum with every singular value moved close
 * to 1. The step is scaled to the size of AdamW's (Liu et al. 2025), so one rate serves both. */
#pragma once

#include "core/net/layout.h"

/* The arrays are whole networks, in the layout. */
struct muon_step {
    const float *weights;
    float *velocity;
    float *gradient;
    float clip, l2, beta;
    float *scratch;
};

/* In floats, for all the hidden layers in turn. */
size_t muon_scratch_size(const struct architecture *shape);

/* Advances a layer's velocity, and replaces its weights' gradient with the direction to step in. */
void muon_direction(const struct layout *layout, size_t layer, const struct muon_step *step);
