/* Training a job from its checkpoint until it ends or is stopped. Where the reports go is the
 * host's business, so this runs the same on a worker thread and on another machine. */
#pragma once

#include "server/jobs/assignment.h"

struct attempt_host {
    /* Called between slices. Returns how many threads the next may use. */
    size_t (*on_progress)(void *context, const struct job_progress *progress);
    /* Starts storing a report, which stays unchanged until `await` has returned. */
    void (*send)(void *context, const struct report *report);
    /* Whether `await` would return at once. */
    bool (*is_ready)(void *context);
    /* Waits until the last report is stored. False if it never will be. */
    bool (*await)(void *context);
    void *context;
    const atomic_bool *stop; /* once set, the attempt checkpoints and ends */
    struct table_source tables;
    size_t max_threads;
    double report_seconds;
};

/* True if the report that ends the attempt was stored. Empties the assignment as it goes. */
bool attempt_run(struct assignment *assignment, const struct attempt_host *host);
/* Ends an attempt that could not be set up. */
bool attempt_fail(const struct error *cause, const struct attempt_host *host);
