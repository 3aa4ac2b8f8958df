/* Every change of a job's state. Call these inside a write, which is what puts them in order.
 *
 *     queued <-> running -> succeeded, failed
 *     queued, running <-> paused
 *     queued, running, paused -> cancelled
 */
#pragma once

#include "server/store/history.h"
#include "server/store/jobs.h"

#include <jansson.h>

/* What a running job takes from the memory budget. Jobs with one key share their features. */
struct footprint {
    int64_t run_bytes, feature_bytes;
    char features_key[FINGERPRINT_SIZE];
};

struct new_job {
    const char *id, *name, *spec, *warnings;
    const json_t *tags;
    const char *dataset, *validation_dataset, *optimizer, *schedule;
    enum task task;
    int64_t priority;
    const char *sweep;  /* may be NULL */
    int64_t hold_epoch; /* 0 for none */
    struct run_length length;
    struct footprint footprint;
    const char *encoder_fingerprint;
    const struct bytes *encoder, *start;
};

/* Gives the new job's key. Fails if a data set has been deleted meanwhile. */
bool store_insert_job(struct db *db, const struct new_job *job, int64_t *key, struct error *error);
/* Refuses `trials` more trials, or with 0 one more single job, if over `limit` of that kind would
 * be waiting. Neither kind can crowd out the other. */
bool store_require_queue_room(struct db *db, int64_t trials, int64_t limit, struct error *error);

/* A running job is only marked; it changes state when its attempt is released. Asking for the state
 * that a job is in already succeeds, and any other impossible change is a conflict. */
enum job_action { ACTION_PAUSE, ACTION_RESUME, ACTION_CANCEL, ACTION_DELETE };
bool store_act_on_job(struct db *db, const struct job *job, enum job_action action,
                      struct error *error);

/* One attempt's right to write a job. */
struct claim {
    int64_t job, attempt;
    char id[ID_SIZE], sweep[ID_SIZE];
    struct footprint footprint;
    int64_t hold_epoch, crashes;
};

/* Describes the job that is first in line, without starting it. False if none waits. */
bool store_next_job(struct db *db, struct claim *claim);
bool store_start_job(struct db *db, const struct claim *claim);
/* Pauses a queued job that can't be run, with the reason. */
bool store_set_job_aside(struct db *db, int64_t job, const struct error *reason);

/* What an attempt has done since its last report. It borrows everything. */
struct report {
    struct history_batch history;
    struct job_progress progress;
    const char *diagnosis; /* JSON; NULL if unchanged */
    const struct texts *warnings;
    /* With either of these the progress is stored too, and the job can't fall back behind it. */
    struct bytes checkpoint, model;
    /* Anything but JOB_RUNNING ends the attempt. The job falls back to its last checkpoint, and
     * JOB_QUEUED yields to what the user has asked for. */
    enum job_state next;
    const char *error_code, *error_detail;
};

static inline bool report_is_durable(const struct report *report)
{
    return report->checkpoint.size > 0 || report->next != JOB_RUNNING;
}

/* Fails as the conflict "stale_attempt" if the job is gone, or no longer the claim's. */
bool store_report(struct db *db, const struct claim *claim, const struct report *report,
                  struct error *error);
/* At start-up, releases the jobs that were running, and pauses one that keeps crashing. */
bool store_recover_jobs(struct db *db, struct error *error);
