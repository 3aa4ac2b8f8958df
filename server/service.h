/* The long-lived parts of the daemon, as main.c opens them and handlers get them. */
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
