/* The life of jobs: a queue, the threads that train, and what is asked of them. Any thread may call
 * these. Each change of a job's state is announced under its id and its sweep's (wakeups.h). */
#pragma once

#include "server/jobs/assignment.h"
#include "server/service.h"
#include "server/store/queue.h"

/* Requeues what a crash left running, and starts the workers. */
struct jobs *jobs_start(const struct service *service, struct error *error);
/* Checkpoints the running jobs and ends the workers. False if some were still busy after `seconds`;
 * then only exiting is safe. */
bool jobs_stop(struct jobs *jobs, double seconds);
void jobs_free(struct jobs *jobs);

/* Call after a commit that has queued jobs. */
void jobs_wake(struct jobs *jobs);

enum offer { OFFER_NONE, OFFER_MADE, OFFER_STOPPING };
/* For a worker, or an executor in place of them: waits up to `seconds` for jobs_wake. */
enum offer jobs_await_offer(struct jobs *jobs, double seconds);
/* Tells those who wait on the job, or on its sweep, that its state has changed. */
void jobs_announce(struct jobs *jobs, const struct claim *claim);
/* Clear the assignment whatever the outcome. */
bool jobs_read_assignment(struct jobs *jobs, const struct claim *claim,
                          struct assignment *assignment, struct error *error);

/* Fills `job`, which the caller clears. A running job's progress is ahead of what is stored. */
bool jobs_get(struct jobs *jobs, const char *id, struct job *job, struct error *error);
/* Brings a job that was just read from the store up to date in the same way. False if its attempt
 * has ended since. */
bool jobs_add_live_progress(struct jobs *jobs, struct job *job);

/* Returns once the action is on disk and a running job has stopped, or has had some seconds to. */
bool jobs_act(struct jobs *jobs, const char *id, enum job_action action, struct error *error);
/* The part of that which follows the commit, for a caller that has used store_act_on_job itself.
 * `topic` is a job's id or a sweep's. */
void jobs_after_action(struct jobs *jobs, const char *topic, enum job_action action);

struct jobs_load {
    size_t running;
    int64_t admitted_bytes, steps_trained;
};

struct jobs_load jobs_load(struct jobs *jobs);

/* Counts the times that a job was resumed or deleted. A model that was loaded after reading this is
 * current for as long as it stays the same. */
uint64_t jobs_model_era(const struct jobs *jobs);

/* What a job has learnt. The caller frees the network and `encoder.data`. */
struct job_model {
    struct network *network;
    struct bytes encoder; /* as it was saved */
    int64_t step;         /* that the job had reached: with its id, this names the weights */
};

/* For a job that succeeded, or that was paused or cancelled after it had trained. Any other is a
 * conflict that says why. */
bool jobs_load_model(struct jobs *jobs, const char *id, struct job_model *model,
                     struct error *error);

/* A job's encoded rows, shared with the jobs that are running. Close it whatever the outcome. */
bool jobs_open_plan(struct jobs *jobs, const char *id, struct job_plan *plan, struct error *error);
void jobs_close_plan(struct jobs *jobs, struct job_plan *plan);
