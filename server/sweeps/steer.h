/* Pausing, resuming, cancelling and deleting a sweep, with its trials. */
#pragma once

#include "server/store/queue.h"
#include "server/store/sweeps.h"
#include "server/sweeps/context.h"

/* One commit covers the whole. Returns once the running trials have stopped. */
bool sweep_act(const struct sweep_context *context, const char *id, enum job_action action,
               struct error *error);

/* Call after a commit that has acted on the sweep's trials: it tells the workers, and whoever waits
 * for the sweep or for one of them. */
void sweep_announce(const struct sweep_context *context, const struct sweep *sweep,
                    enum job_action action);

/* Inside a write. Does nothing to a trial that is deleted, or for which it is too late. */
bool trial_act(struct db *db, const struct trial *trial, enum job_action action,
               struct error *error);
