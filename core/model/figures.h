/* The scalar figures that score a model, and their 95% intervals, by a jackknife over buckets. */
#pragma once

#include "core/data/split.h"

enum figure {
    FIGURE_LOSS,
    FIGURE_ACCURACY,
    FIGURE_LOG_LOSS,
    FIGURE_AUC,
    FIGURE_F1,
    FIGURE_PRECISION,
    FIGURE_RECALL,
    FIGURE_AVERAGE_PRECISION,
    FIGURE_BRIER,
    FIGURE_RMSE,
    FIGURE_MAE,
    FIGURE_R2,
    FIGURE_D2,
    FIGURE_COUNT
};

/* What a figure can be, which decides the shape of its interval. */
enum figure_range { RANGE_SHARE, RANGE_POSITIVE, RANGE_BELOW_ONE, RANGE_ANY };

struct figure_type {
    const char *name;
    unsigned tasks; /* a bit for each that has it */
    bool higher_is_better;
    enum figure_range range;
};

extern const struct figure_type figure_types[FIGURE_COUNT];

static inline bool task_has_figure(enum task task, enum figure figure)
{
    return figure_types[figure].tasks >> task & 1;
}

/* Each figure is worked out on these subsets of the rows: without bucket 0, 1, ..., and on all. */
enum { ALL_ROWS = SPLIT_BUCKETS, SUBSETS };

/* One figure of one model. What is undefined is NaN, as is the figure without an empty bucket. */
struct score {
    double value, low, high;
    double baseline; /* of the best constant answer */
    double without[SPLIT_BUCKETS];
};

/* How the scored rows were held out. */
enum sampling {
    SAMPLING_INDEPENDENT,
    SAMPLING_FOLDS, /* each was learnt by the networks that scored the others */
    SAMPLING_GROUP_FOLDS,
    SAMPLING_TIME, /* buckets are stretches of time, and the interval is for the next stretch */
};

/* Revises a regression's interval after a time split. `bias_share` is the part of the squared error
 * that comes from answering whole buckets too high or too low; NaN changes nothing. */
void score_allow_for_bias(struct score *score, enum figure figure, double bias_share);

/* Sets `low` and `high`. A share's interval is no narrower than that of `trials` coin flips. */
void score_set_interval(struct score *score, enum figure figure, enum sampling sampling,
                        double trials);
/* The same for the difference between two scorings of the same rows. */
void score_set_difference_interval(struct score *score, enum sampling sampling);
