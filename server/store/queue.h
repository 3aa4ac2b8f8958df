/* Every change of a job's state. Call these inside a write, which is what puts them in order.
 *
 *     queued <-> running -> succeeded, failed
 *     queued, running <-> paused
 *     queued, running, paused -> cancelled
 */
#pragma once

#include "core/data/training_data.h"
#include "server/store/jobs.h"
#include "server/store/scores.h"

#include <jansson.h>

enum { DIGEST_SIZE = 65 };

/* What a running job takes from the memory budget. Jobs with one key share their features. */
struct footprint {
    int64_t run_bytes, feature_bytes;
    char features_key[FINGERPRINT_SIZE];
};

/* A job that has been resolved and checked, and is ready to be queued. All zeros is empty. */
struct new_job {
    int64_t key; /* once inserted */
    char id[ID_SIZE];
    char *spec, *warnings;      /* as JSON */
    struct bytes encoder;       /* encoder_save's */
    struct bytes start_network; /* for ensemble_load; empty if it draws fresh weights */
    char encoder_fingerprint[FINGERPRINT_SIZE];

    /* The parts of the spec that jobs are found and ordered by. */
    char *name;
    const json_t *tags; /* borrowed from the request */
    char dataset[ID_SIZE], validation_dataset[ID_SIZE];
    enum task task;
    int64_t priority;
    struct training training;

    struct row_counts rows;
    bool stopping_misleads; /* this and the next are as in struct workload */
    double noise;
    size_t parameters;
    struct run_length length;
    struct footprint footprint;
};

void new_job_clear(struct new_job *job);

/* Fails if a data set has been deleted meanwhile. `sweep` may be NULL. The job pauses after
 * `hold_epoch`, unless that is 0. */
bool store_insert_job(struct db *db, struct new_job *job, const char *sweep, int64_t hold_epoch,
                      struct error *error);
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

/* All that an attempt starts from, wherever it runs. All zeros is empty. */
struct assignment {
    char job[ID_SIZE];
    struct bytes spec;                               /* JSON */
    struct bytes encoder, start_network, checkpoint; /* the last two may be empty */

    /* The training data, and then the validation data if the spec names any. The executor opens
     * them: by id from the store, or by digest from its own copies. */
    char dataset_ids[2][ID_SIZE], digests[2][DIGEST_SIZE];
    struct dataset *datasets[2];

    double seconds; /* of training so far */
    double checkpoint_seconds;
    int64_t hold_epoch; /* pause after it; 0 for none */
    int64_t kernel, is_trial;
    int64_t after_crash; /* checkpoints start early, so that progress shows */
};

/* Frees the bytes and the data sets, and leaves the rest. */
void assignment_clear(struct assignment *assignment);

/* Reads what defines a job: its spec, its encoder and the names of its data. */
bool store_get_definition(struct db *db, const char *id, struct assignment *assignment,
                          struct error *error);
/* Reads those, and all that the claimed attempt goes on from. */
bool store_get_assignment(struct db *db, const struct claim *claim, struct assignment *assignment,
                          struct error *error);
/* Call it outside a transaction. */
bool store_open_assigned_datasets(struct store *store, struct assignment *assignment,
                                  struct error *error);

/* What an attempt has done since its last report. All zeros is empty. */
struct report {
    int64_t rows, batch_rows;        /* in an epoch, and in a full batch */
    int64_t after_step, after_epoch; /* how many came before these */
    double seconds_before;
    struct bytes steps, epochs; /* of struct step_record and struct epoch_record */
    struct job_progress progress;
    char *diagnosis; /* JSON; NULL if unchanged */
    struct texts warnings;
    /* Borrowed. The model comes with each checkpoint, and with success. The progress is then stored
     * too, and the job can't fall back behind it. */
    struct cursor checkpoint, model;
    char *model_summary;      /* JSON: its members and recipes */
    struct job_scores scores; /* of the model */
    /* Anything but JOB_RUNNING ends the attempt. The job falls back to its last checkpoint, and
     * JOB_QUEUED yields to what the user has asked for. */
    enum job_state next;
    char *error_code, *error_detail;
};

void report_clear(struct report *report);

static inline size_t report_step_count(const struct report *report)
{
    return report->steps.size / sizeof(struct step_record);
}

static inline size_t report_epoch_count(const struct report *report)
{
    return report->epochs.size / sizeof(struct epoch_record);
}

static inline bool report_is_durable(const struct report *report)
{
    return report->checkpoint.left > 0 || report->next != JOB_RUNNING;
}

/* Fails as the conflict "stale_attempt" if the job is gone, or no longer the claim's. */
bool store_report(struct db *db, const struct claim *claim, const struct report *report,
                  struct error *error);
/* Ends a running job's attempt without a report. It is queued again, or fails with `failure`. */
bool store_abandon_attempt(struct db *db, int64_t job, const struct error *failure,
                           struct error *error);
/* At start-up, releases the jobs that were running, and pauses one that keeps crashing. */
bool store_recover_jobs(struct db *db, struct error *error);
