/* Prediction intervals by conformal prediction: a new row's error is taken to be like those of the
 * held-out rows, once each is divided by the spread of the errors near its prediction. */
#pragma once

#include "core/data/encoder.h"

#define CONFORMAL_MAX_LEVEL 0.999

/* All zeros gives no intervals. The arrays are owned, and have one row for each target. */
struct conformal {
    uint64_t rows; /* that it was fitted to */
    size_t knots, points;
    /* The errors' spread is piecewise linear in the prediction, through these knots. */
    double *predictions, *spreads;
    /* Errors over their spread: evenly spaced quantiles, from the least to the greatest. */
    float *scores;
};

/* Held-out rows, of which `outputs` are for an even sample of `kept`. */
struct held_answers {
    size_t rows, kept;
    const double *truth; /* rows x targets, in the data's units */
    const float *outputs;
    /* By target: the size of the served model's errors, as a share of these. NULL for 1. */
    const double *shrinkages;
};

/* Leaves it empty if there are too few rows. Clear it whatever the outcome. */
bool conformal_fit(struct conformal *conformal, const struct encoder *encoder,
                   struct held_answers held, struct error *error);
void conformal_clear(struct conformal *conformal);
/* At most what fitting takes, and what the result does. */
size_t conformal_bytes(size_t targets, size_t rows);

/* Refuses a model that has no intervals, and a level that needs more rows than it had. */
bool conformal_check(const struct conformal *conformal, const struct encoder *encoder, double level,
                     struct error *error);

struct bounds {
    double lower, upper;
};

/* Where the truth lies in a share `level` of rows, in the data's units. The prediction is always
 * within them. */
struct bounds conformal_bounds(const struct conformal *conformal, const struct encoder *encoder,
                               size_t target, float output, double level);

void conformal_write(const struct conformal *conformal, size_t targets, struct archive *archive);
/* Fails the archive if what it holds makes no sense. False if memory ran out. */
bool conformal_read(struct conformal *conformal, size_t targets, struct archive *archive);
