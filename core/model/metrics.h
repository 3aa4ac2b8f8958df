/* The one scorer: how well a model's answers match the truth, gathered block by block in bounded
 * memory. The definitions are scikit-learn's, and every row weighs the same. */
#pragma once

#include "core/model/curves.h"
#include "core/model/model.h"

enum {
    METRICS_MAX_CONFUSION = 1000, /* classes */
    METRICS_MAX_SCORES = 1 << 24, /* rows times outputs that are kept; more rows are sampled */
    CALIBRATION_BINS = 10,
};

/* Borrows the model. `max_rows` bounds how many will be added. */
struct metrics *metrics_new(const struct model *model, size_t max_rows, struct error *error);
void metrics_free(struct metrics *metrics);
/* At most what that takes. */
size_t metrics_bytes(size_t outputs, size_t max_rows);

/* What some rows should be answered. One whose label is not a class, or that has a NaN target, is
 * left out. */
struct truth {
    size_t rows;
    const uint32_t *labels;
    const double *targets; /* rows x outputs, in the data's units */
    const uint8_t *buckets;
};

/* A bucket for a table's row, where rows are independent: even, and following no period. */
uint8_t metrics_bucket(size_t row);

void metrics_add(struct metrics *metrics, const float *outputs, struct truth truth);

/* Writes a row's probabilities as they are scored, and returns the logarithm of the largest. */
double metrics_softmax(const float *logits, size_t classes, double *probabilities);

/* Of equal widths, each with its upper end. */
struct calibration_bin {
    size_t rows;
    double expected, observed; /* the sum of the probabilities, and how many came true */
};

/* With two classes, figures of one class are the positive one's. With more they are plain means
 * over the classes that occur, and calibration is of the likeliest. The best constant answer is the
 * scored rows' own mean, or what else does best by the loss, or their shares of the classes with
 * the commonest as label. */
struct scores {
    size_t rows;
    size_t sampled_rows; /* behind the curves, and a regression's baseline */
    struct score figures[FIGURE_COUNT];
    const size_t *confusion; /* true x predicted, or NULL with too many classes; borrowed */
    struct calibration_bin calibration[CALIBRATION_BINS];
    struct curves curves; /* of two classes */
};

void metrics_score(struct metrics *metrics, enum sampling sampling, struct scores *scores);

struct class_counts {
    size_t actual, predicted, right;
};

struct class_counts metrics_of_class(const struct metrics *metrics, size_t class);

struct target_metrics {
    double rmse, mae, r2;
};

struct target_metrics metrics_of_target(const struct metrics *metrics, size_t target);
