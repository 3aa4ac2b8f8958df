/* Permutation importance: how much worse a model scores when one column's cells come from other
 * rows. The model is a black box. */
#pragma once

#include "core/data/training_data.h"
#include "core/losses/loss.h"
#include "core/model/figures.h"

#include <stdatomic.h>

struct importance_plan {
    const struct encoder *encoder;
    const struct loss *loss;
    const struct held_out *held_out;
    enum sampling sampling;
    size_t rows, repeats;    /* from importance_afford */
    const atomic_bool *stop; /* may be NULL */

    /* Writes the outputs for rows in the form of the held-out ones, with their folds. */
    bool (*predict)(const void *model, const struct examples *examples, float *outputs,
                    struct error *error);
    const void *model;
};

/* Sets how many of the `available` rows are scored, and how often each column is shuffled, so that
 * at most `evaluations` rows go through the model. There may be no rows. */
void importance_afford(struct importance_plan *plan, size_t available, size_t evaluations);

struct importance {
    size_t column;
    double value, low, high;
};

/* Writes one for each of the encoder's columns, greatest first. */
bool importance_measure(const struct importance_plan *plan, struct importance *columns,
                        struct error *error);

/* The figure that gets worse. */
static inline enum figure importance_figure(const struct loss *loss)
{
    return loss->kind == LOSS_CROSS_ENTROPY ? FIGURE_LOG_LOSS
           : loss->kind == LOSS_SQUARED     ? FIGURE_R2
                                            : FIGURE_D2;
}
