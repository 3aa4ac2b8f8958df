/* The life of sweeps: one thread watches every sweep that has not ended, and closes its rounds. Any
 * thread may call these. Each change of a sweep is announced under its id (see wakeups.h). */
#pragma once

#include "server/jobs/queue/queue.h"
#include "server/jobs/resolve/resolve.h"
#include "server/store/idempotency.h"

/* Takes up the sweeps that an earlier run left. */
struct sweeps *sweeps_start(const struct config *config, struct store *store,
                            struct wakeups *wakeups, struct job_queue *queue,
                            struct fit_cache *fits, struct error *error);
/* Ends the thread. These two take NULL. */
void sweeps_stop(struct sweeps *sweeps);
/* Call once the wakeups are freed: they hold the watches until then. */
void sweeps_free(struct sweeps *sweeps);

/* Checks and stores a posted sweep, and gives its id. May change `request`. */
bool sweeps_submit(struct sweeps *sweeps, json_t *request, const struct idempotency *idempotency,
                   char id[ID_SIZE], struct error *error);
/* Pauses, resumes, cancels or deletes a sweep, with its trials, in one commit. Returns once the
 * running trials have stopped. */
bool sweeps_act(struct sweeps *sweeps, const char *id, enum job_action action, struct error *error);
