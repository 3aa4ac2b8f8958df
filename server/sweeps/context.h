/* The parts of the daemon that sweeps work with. */
#pragma once

#include "server/jobs/queue/queue.h"
#include "server/jobs/resolve/resolve.h"

struct sweep_context {
    const struct config *config;
    struct store *store;
    struct wakeups *wakeups;
    struct job_queue *queue;
    struct fit_cache *fits;
};
