/* The long-lived parts of the daemon, as handlers get them. */
#pragma once

#include "server/config.h"

#include <stdatomic.h>

struct service {
    const struct config *config;
    atomic_bool stopping;
    struct wakeups *wakeups;
    struct store *store;
    struct model_cache *models;
    struct fit_cache *fits;
    struct feature_cache *features;
    struct job_queue *queue;
    struct local_executor *local; /* NULL if jobs run on other machines */
    struct sweeps *sweeps;
};

/* Opens the data folder and starts the workers. Call service_close even if this fails. */
bool service_open(struct service *service, const struct config *config, struct error *error);
/* Checkpoints the running jobs and ends the workers. Handlers may still run until service_close.
 * False if a worker is still busy: then exit without closing. */
bool service_stop(struct service *service);
void service_close(struct service *service);
