/* What the held-out rows say about the answers of a bagged regression. Each was answered by its own
 * fold's networks, while users get the mean of every fold's. */
#pragma once

#include "core/data/encoder.h"
#include "core/train/run.h"

/* One of each for each target. All zeros changes nothing. */
struct calibration {
    double *shrinkages; /* the size of the served errors, as a share of the held-out ones */
    float *shifts;      /* added to the outputs, so that a quantile has its share of rows below */
};

/* Also shifts the ensemble, which is the run's. Any other kind of run gets all zeros. Clear it
 * whatever the outcome. */
bool calibration_fit(struct calibration *calibration, struct run *run,
                     const struct encoder *encoder, struct ensemble *ensemble, struct error *error);
void calibration_clear(struct calibration *calibration);

/* Makes rows of run_predict's outputs agree with the shifted ensemble. */
void calibration_shift(const struct calibration *calibration, size_t rows, size_t targets,
                       float *outputs);
