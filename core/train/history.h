/* What a run records as it goes. */
#pragma once

#include <stdint.h>

struct step_record {
    float loss, learning_rate, grad_norm;
};

struct epoch_record {
    int64_t epoch, step; /* the epoch's last step */
    double loss;
    double learning_rate;                      /* of the last step */
    double grad_norm;                          /* the mean over the steps */
    double validation_loss, validation_metric; /* accuracy or R²; both NaN without validation */
    /* The share of ReLU units that gave 0 for every row of a sample; NaN when not measured. */
    double dead_units;
};

/* The values are stored: append only. */
enum run_status { RUN_GOING, RUN_FINISHED, RUN_STOPPED_EARLY, RUN_DIVERGED };
