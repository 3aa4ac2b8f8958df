/* Storing what a run records: every step's figures in packed blocks, and epochs as rows. */
#pragma once

#include "core/train/run.h"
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

/* The seconds of training up to a stored step. */
double history_seconds(struct db *db, int64_t job, const struct history *history, int64_t step);

static inline int64_t history_epoch_steps(const struct history *history)
{
    return (history->rows + history->batch_rows - 1) / history->batch_rows;
}
