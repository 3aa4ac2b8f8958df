/* Keeps count of the open connections. Past the limit it closes the one that has been silent
 * longest, so that slow and stalled clients can't lock the others out. */
#pragma once

#include "server/base/wakeups.h"

#include <microhttpd.h>
#include <stddef.h>

struct connections;

struct connections *connections_new(size_t limit, struct wakeups *wakeups);
/* Call once the wakeups are closed and no connection is left. */
void connections_free(struct connections *connections);
size_t connections_count(struct connections *connections);

/* libmicrohttpd's callback for a connection that starts or closes. `owner` is the above. */
void connections_notify(void *owner, struct MHD_Connection *connection, void **context,
                        enum MHD_ConnectionNotificationCode event);

/* It has just made progress, and from now on it is waiting for its client. */
void connection_mark_active(struct MHD_Connection *connection);
/* It is waiting for us, so it is not to be evicted until it is marked active again. */
void connection_mark_busy(struct MHD_Connection *connection);
bool connection_is_abandoned(struct MHD_Connection *connection);

/* Discards what the client is still sending for a while after the connection closes. Otherwise the
 * kernel resets it, and the client sees a broken pipe instead of our refusal. */
void connection_linger(struct connections *connections, struct MHD_Connection *connection);
/* Call before the wakeups close. */
void connections_stop_lingering(struct connections *connections);
