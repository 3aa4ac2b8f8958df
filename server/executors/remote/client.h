/* Calls to a daemon: by a worker, by the health check and by the demo. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"

#include <jansson.h>
#include <stdio.h>

struct client {
    const char *url;   /* with no slash at the end */
    const char *token; /* may be NULL */
    /* A PEM file to trust in place of the system's authorities; may be NULL. */
    const char *authority;
    /* Skips checking the certificate: the daemon is on this host, but named as others see it. */
    bool local;
};

/* Call once, before any thread starts. */
void client_init(void);

/* A GET, or a POST if there is a body. The reply replaces `reply`, which the caller clears whatever
 * the outcome; but a successful one goes to `file`, if that is not NULL. A daemon that can't be
 * reached, or can't answer just now, is ERROR_BUSY; one that no longer takes the token, or finds
 * the state wrong, is ERROR_CONFLICT. */
bool client_send(const struct client *client, const char *path, const struct bytes *body,
                 struct bytes *reply, FILE *file, struct error *error);
/* The same for JSON. Returns the reply, for json_decref. */
json_t *client_call(const struct client *client, const char *path, const char *body,
                    struct error *error);
