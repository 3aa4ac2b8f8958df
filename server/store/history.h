/* Storing what a run records: every step's figures in packed blocks, and epochs as rows. And
 * reading it back as points: ranges, buckets and smoothing. */
#pragma once

#include "core/optim/average.h"
#include "server/store/series.h"
#include "server/store/store.h"

/* What a run has recorded since it was last stored. */
struct history_batch {
    int64_t job;                     /* its key */
    int64_t rows, batch_rows;        /* in an epoch and in a full batch; an empty batch may say 0 */
    int64_t after_step, after_epoch; /* how many came before these */
    const struct step_record *steps;
    const struct epoch_record *epochs;
    size_t step_count, epoch_count;
    double seconds_before, seconds_after; /* spent training, over all attempts */
};

/* Call inside a write. It first drops whatever is stored past `after_step` and `after_epoch`, so a
 * history may run ahead of its checkpoint, and an empty batch cuts it back to there. Fails if the
 * batch would leave a gap. */
bool history_append(struct db *db, const struct history_batch *batch, struct error *error);

/* How much of a job is stored. All zeros before its first step. */
struct history {
    int64_t rows, batch_rows;
    int64_t steps, epochs;
    double seconds;
};

struct history history_get(struct db *db, int64_t job);

enum curve_axis { AXIS_STEP, AXIS_EPOCH, AXIS_SAMPLES, AXIS_SECONDS };

/* `until`, `limit`, `max_points`, `smoothing` and `x` may be unset. */
struct curve_options {
    int64_t by; /* an enum series_unit */
    int64_t after, until, limit, max_points;
    double smoothing;
    int64_t bias_correction;
    int64_t x; /* an enum curve_axis */
};

struct point {
    double x;
    int64_t step, epoch;
    double loss, learning_rate, grad_norm, loss_min, loss_max, smoothed;
    double validation_loss, validation_metric;
};

/* A place in the range that was stored when it was opened. It may outlive its transaction. */
struct curve_reader {
    struct curve_options options;
    int64_t job;
    struct history history;
    int64_t position, end;
    int64_t origin, width; /* buckets end at the origin plus multiples of the width */
    bool has_more;         /* the limit cut the range short */
    struct average average;
};

struct curve_reader curve_open(struct db *db, int64_t job, const struct curve_options *options);
int64_t curve_points_left(const struct curve_reader *curve);

/* Hands the next points to `take`, at most `count`. Fails if they are no longer stored. */
bool curve_read(struct curve_reader *curve, struct db *db, int64_t count,
                void (*take)(void *context, const struct point *point), void *context,
                struct error *error);
