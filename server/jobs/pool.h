/* What the files behind jobs.h share. The queue itself is the table of jobs: a worker claims the
 * next in a write, so claims and users' actions have one order. Memory holds only what runs. */
#pragma once

#include "server/jobs/jobs.h"

#include <pthread.h>

struct worker {
    struct jobs *jobs;
    pthread_t thread;

    /* Changed under the pool's lock. */
    bool busy;
    struct claim claim;
    struct job_progress progress; /* its `steps` are 0 until the run is set up */
    struct job shown; /* its row while that can only say "running", so that polls skip the store */
    atomic_bool stop;

    /* The report on its way to the store. */
    const struct report *report;
    struct store_request request;
    bool in_flight;
};

struct jobs {
    const struct service *service;
    struct fit_cache *fits;
    struct feature_cache *features;
    _Atomic uint64_t model_era;
    atomic_bool recovered;

    pthread_mutex_t lock;   /* guards the rest; never held while waiting for the store */
    pthread_cond_t offered; /* there may be a job to claim */
    pthread_cond_t changed; /* a report was stored, or a worker was stopped or has finished */
    bool has_offer, stopping;
    int64_t steps_trained;
    size_t live_workers, worker_count;
    struct worker workers[];
};

/* The thread of a struct worker. */
void *worker_main(void *argument);

/* Reads the row of a worker's job for polls to copy, or forgets it. */
void pool_show(struct worker *worker, bool running);
/* The memory of the running jobs, and of `extra` if given. Needs the lock. */
int64_t pool_admitted_bytes(const struct jobs *jobs, const struct footprint *extra);

/* The store's data sets, and the pool's features. */
struct table_source pool_tables(struct jobs *jobs);
/* Requeues what a crash left running. No job starts before this has succeeded. */
bool pool_recover(struct jobs *jobs, struct error *error);
