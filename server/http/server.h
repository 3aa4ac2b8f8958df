/* The HTTP server. Each module of this folder uses only those before it: route, socket, body,
 * request, reply, auth, metrics, server. */
#pragma once

#include "server/base/wakeups.h"
#include "server/config.h"
#include "server/http/route.h"

struct server;

/* Serves the routes of `tables`, which ends with NULL. `service` is only passed on to handlers. */
struct server *server_start(const struct config *config, struct wakeups *wakeups,
                            const struct route *const *tables, struct service *service,
                            struct error *error);
/* With the port that was really bound, and no slash at the end. */
const char *server_url(const struct server *server);
/* The token that allows everything, or NULL if none is needed. */
const char *server_token(const struct server *server);

/* Ends long polls and streams, lets other requests finish until `deadline` (see clock.h), and
 * frees the server. False if a handler is still running by then: nothing that it uses may be freed.
 */
bool server_stop(struct server *server, double deadline);
