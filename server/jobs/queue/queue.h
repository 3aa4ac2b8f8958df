/* The queue of a running daemon. Its states and their order are the table of jobs (store/queue.h),
 * so claims and users' actions are ordered by their writes. This adds what lives in memory: who
 * waits for work, and which jobs run in this process. Any thread may call these. Each change of a
 * job's state is announced under its id and its sweep's (wakeups.h). */
#pragma once

#include "server/base/wakeups.h"
#include "server/config.h"
#include "server/models/model.h"
#include "server/store/queue.h"

/* Requeues what a crash left running. */
struct job_queue *queue_new(const struct config *config, struct store *store,
                            struct wakeups *wakeups, struct model_cache *models,
                            struct error *error);
/* From now on no job starts, and those that run here are told to checkpoint and stop. */
void queue_close(struct job_queue *queue);
void queue_free(struct job_queue *queue);

/* Call after a commit that has queued jobs. */
void queue_wake(struct job_queue *queue);

/* Fills `job`, which the caller clears. A running job's progress is ahead of what is stored. */
bool queue_get_job(struct job_queue *queue, const char *id, struct job *job, struct error *error);
/* Brings a job that was just read from the store up to date in the same way. False if its attempt
 * has ended since. */
bool queue_add_live_progress(struct job_queue *queue, struct job *job);

/* Returns once the action is on disk and a running job has stopped, or has had some seconds to. */
bool queue_act(struct job_queue *queue, const char *id, enum job_action action,
               struct error *error);
/* The part of that which follows the commit, for a caller that has used store_act_on_job itself.
 * `topic` is a job's id or a sweep's. */
void queue_after_action(struct job_queue *queue, const char *topic, enum job_action action);

struct queue_load {
    size_t running;
    int64_t admitted_bytes, steps_trained;
};

struct queue_load queue_load(struct job_queue *queue);

/* The rest is for executors. */

enum queue_event { QUEUE_IDLE, QUEUE_WOKEN, QUEUE_CLOSED };
/* Waits up to `seconds` for queue_wake. */
enum queue_event queue_wait(struct job_queue *queue, double seconds);
/* Waits a moment before a failed write is tried again, unless the queue closes or `stop`, which is
 * a running job's or NULL, is set. False if the queue has closed. */
bool queue_back_off(struct job_queue *queue, const atomic_bool *stop);
/* Finishes the recovery that a full disk kept from queue_new. For one thread only. */
void queue_await_recovery(struct job_queue *queue);

/* Tells those who wait on the job, or on its sweep, that its state has changed. */
void queue_announce(struct job_queue *queue, const struct claim *claim);
/* Leaves the data sets for the executor to open. Clear the assignment whatever the outcome. */
bool queue_read_assignment(struct job_queue *queue, const struct claim *claim,
                           struct assignment *assignment, struct error *error);

/* A job that runs in this process. The queue changes it, under its lock. */
struct running_job {
    struct job_queue *queue;
    struct claim claim;
    atomic_bool stop;
    struct job_progress progress; /* its `steps` are 0 until the run is set up */
    struct job cached; /* its row while that can only say "running", so that polls skip the store */
};

/* Starts the job that is first in line, if there is one and memory allows. The queue then borrows
 * `running` until queue_release. */
bool queue_claim(struct job_queue *queue, struct running_job *running);
/* Shows the progress to polls. Returns how many threads the job may use: its share of the cores. */
size_t queue_set_progress(struct running_job *running, const struct job_progress *progress);
/* Call these before a report is written, and after. */
void queue_before_report(struct running_job *running, const struct report *report);
void queue_after_report(struct running_job *running, const struct report *report, bool stored);
void queue_release(struct running_job *running);
