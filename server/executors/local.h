/* Runs the queue's jobs on threads of this process. */
#pragma once

#include "server/jobs/attempt/plan.h"
#include "server/jobs/queue/queue.h"

/* Starts one thread for each of --workers. If that fails, the queue is closed. */
struct local_executor *local_start(const struct config *config, struct store *store,
                                   struct job_queue *queue, struct feature_cache *features,
                                   struct error *error);
/* Call after queue_close: waits for the jobs' checkpoints, and frees it. False if a thread is still
 * busy at `deadline`; then only exiting is safe. Takes NULL. */
bool local_stop(struct local_executor *local, double deadline);
