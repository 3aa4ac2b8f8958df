/* Jobs as they are stored. */
#pragma once

#include "core/base/archive.h"
#include "core/train/run.h"
#include "server/store/stamp.h"
#include "server/store/store.h"

enum job_state {
    JOB_QUEUED,
    JOB_RUNNING,
    JOB_PAUSED,
    JOB_SUCCEEDED,
    JOB_FAILED,
    JOB_CANCELLED,
    JOB_STATE_COUNT
};

/* The names in the order of the enum, ending with NULL. */
extern const char *const job_state_names[];

static inline bool job_has_ended(enum job_state state)
{
    return state >= JOB_SUCCEEDED;
}

struct job_progress {
    struct run_progress run;       /* of `served`, only the epoch, losses and metric are stored */
    double seconds;                /* spent training, over all attempts */
    char kernel[16], precision[8]; /* empty until it has started */
};

/* These write or read, as the archive does. A word has only letters, digits and underscores, so it
 * may go into paths and headers. */
void job_progress_archive(struct archive *archive, struct job_progress *progress);
void archive_word(struct archive *archive, const char *name, char *word, size_t size);

/* A copy of a job at one moment. All zeros is empty. Times are 0 until they have come. */
struct job {
    int64_t key; /* what other tables refer to; it grows with each submission */
    char id[ID_SIZE], sweep[ID_SIZE];
    char *name, *node;                 /* may be NULL */
    char *spec, *warnings, *diagnosis; /* as JSON */
    /* JSON too, once it has stopped with a scored model. In a list, they lack their own lists. */
    char *metrics, *known_group_metrics;
    char *model_summary; /* likewise, with any model that 0.1.0 did not train */
    enum task task;
    enum job_state state;
    int64_t attempt;
    int64_t created_ms, started_ms, finished_ms;
    struct job_progress progress;
    char error_code[32]; /* empty, or why it failed or was paused by the daemon */
    char *error_detail;
};

void job_clear(struct job *job);
/* Clear the copy whatever the outcome. False if memory ran out. */
bool job_copy(const struct job *job, struct job *copy);

/* Fills the error, and returns false. */
bool job_not_found(const char *id, struct error *error);
bool store_get_job(struct db *db, const char *id, struct job *job, struct error *error);

enum job_order { ORDER_NEWEST, ORDER_OLDEST, ORDER_BEST, ORDER_METRIC };

/* A listed job's place in its order. */
struct job_position {
    double value;
    int64_t key; /* 0 before the first */
};

/* What is NULL or UNSET filters nothing. */
struct job_filter {
    int64_t state, order;
    const char *optimizer, *schedule, *dataset, *sweep;
    const char *name; /* a part of it, in any case */
    const char *tag_name, *tag_value;
};

/* The job is valid during the call. */
typedef void job_visitor(struct job *job, struct job_position position, void *context);
void store_list_jobs(struct db *db, const struct job_filter *filter, struct job_position after,
                     int64_t limit, job_visitor *visit, void *context);

void store_count_jobs(struct db *db, int64_t counts[JOB_STATE_COUNT]);

/* Refuses, as a conflict, if a job that has not ended trains or validates on the data set. Call it
 * in the transaction that deletes one. */
bool store_require_dataset_unused(struct db *db, const char *dataset_id, struct error *error);
