/* A first start's tour: it compares four optimizers on generated data through the public API,
 * and prints how they did. A daemon that has data sets already is left alone. */
#pragma once

#include "server/http/server.h"

#include <pthread.h>

struct demo {
    pthread_t thread;
    bool started;
    char *url, *token; /* copies, as the server stops first */
};

/* Runs on a thread of its own, if one can start. */
void demo_start(struct demo *demo, const struct server *server);
/* Waits for the thread, which gives up once the server has stopped. Takes all zeros too. */
void demo_finish(struct demo *demo);
