/* Runs the queue on a Slurm cluster: hands jobs to sbatch in bundles, and sees what becomes of
 * them. */
#pragma once

#include "server/jobs/queue/queue.h"

/* `url` is where the daemon listens. */
struct slurm_executor *slurm_start(const struct config *config, struct store *store,
                                   struct job_queue *queue, const char *url, struct error *error);
/* Call after queue_close. Leaves the bundles running, for the next start to find. False if a
 * command is still under way at `deadline`; then only exiting is safe. */
bool slurm_stop(struct slurm_executor *executor, double deadline);
