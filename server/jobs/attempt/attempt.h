/* Training a job from its checkpoint until it ends or is stopped. Where the reports go is the
 * executor's business, so this runs the same on a worker thread and on another machine. */
#pragma once

#include "server/jobs/attempt/plan.h"

/* What an attempt needs of whatever runs it, which has this as its first member. */
struct executor {
    /* Called between slices. Returns how many threads the next may use. */
    size_t (*on_progress)(struct executor *self, const struct job_progress *progress);
    /* Starts storing a report, which stays unchanged until `await` has returned. */
    void (*send)(struct executor *self, const struct report *report);
    /* Waits until the last report is stored. False if it never will be. */
    bool (*await)(struct executor *self);
    const atomic_bool *stop; /* once set, the attempt checkpoints and ends */
    struct feature_cache *features;
    size_t max_threads;
    double report_seconds;
    atomic_bool in_flight; /* a report is on its way, so `await` would block */
};

/* True if the report that ends the attempt was stored. The assignment's data sets must be open, and
 * it is cleared before training starts. */
bool attempt_run(struct assignment *assignment, struct executor *executor);
/* Ends an attempt that could not be set up. */
bool attempt_fail(const struct error *cause, struct executor *executor);
