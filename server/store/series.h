/* A job's steps or epochs as packed blocks, under levels of summaries of ever longer spans. Any
 * range is summed up exactly from a few entries of each level, however long it is. */
#pragma once

#include "core/train/run.h"

struct db;

/* The values are stored. */
enum series_unit { SERIES_STEPS, SERIES_EPOCHS };
enum { SERIES_LEVELS = 5 };
/* As many as let a block's archive and its key just fill one of the database's pages. The view
 * `steps` knows the first number too. */
enum { SERIES_BLOCK_RECORDS = 667, SERIES_BLOCK_SUMMARIES = 331 };

struct summary {
    double loss_sum;
    float loss_min, loss_max;
    float learning_rate; /* the last */
    float grad_norm;     /* the mean */
};

/* The entries from `first` on of one level. */
struct series_block {
    int64_t first, count;
    float learning_rate[SERIES_BLOCK_RECORDS], grad_norm[SERIES_BLOCK_RECORDS];
    union {
        float loss[SERIES_BLOCK_RECORDS]; /* in the lowest level */
        struct {
            double loss_sum[SERIES_BLOCK_SUMMARIES];
            float loss_min[SERIES_BLOCK_SUMMARIES], loss_max[SERIES_BLOCK_SUMMARIES];
        };
    };
};

/* A view of one series, for one transaction. Set the first three members and zero the rest.
 * Positions count from 0, and ranges leave out their end. */
struct series {
    struct db *db;
    int64_t job;
    enum series_unit unit;
    bool missing; /* something that was asked for is not stored, and read as NaN */
    bool damaged; /* the same, because its block can't be read */
    struct series_block cache[SERIES_LEVELS];
};

/* Stores records from position `from`, and the summaries that they complete. What lay past them
 * must not be read again before it is overwritten. */
void series_append(struct series *series, int64_t from, const struct step_record *records,
                   size_t count);

/* The first losses of a range, at least one; `*count` says how many. Valid until the next call. */
const float *series_losses(struct series *series, int64_t from, int64_t to, int64_t *count);
struct summary series_summary(struct series *series, int64_t from, int64_t to);
/* False if a block was damaged. */
bool series_check(const struct series *series, struct error *error);

/* The longest span of a level, up to `at_most`. Ranges that start and end on its multiples are the
 * quickest to sum up. */
int64_t series_span(int64_t at_most);
