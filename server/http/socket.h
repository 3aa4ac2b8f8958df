/* The listening socket, and the connections that it accepts. An address is HOST:PORT, as --listen
 * and the Host header spell it, with an IPv6 host in brackets. */
#pragma once

#include "server/base/wakeups.h"

#include <microhttpd.h>
#include <netdb.h>

/* The host, with no port or brackets, to g_free. */
char *address_host(const char *address);
/* Whether a host is loopback by its very spelling, whatever DNS says. */
bool address_names_loopback(const char *host);

struct listener {
    int socket;
    bool loopback;
    char address[NI_MAXHOST + NI_MAXSERV + 3]; /* as bound, in numbers */
};

/* No host, as in ":8470", means every IPv4 address. */
bool address_listen(const char *address, struct listener *listener, struct error *error);

/* The open connections. Past the limit, the one that has been silent longest is closed, so that
 * slow and stalled clients can't lock the others out. */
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
/* Whether the client has hung up. */
bool connection_is_abandoned(struct MHD_Connection *connection);

/* Discards what the client is still sending for a while after the connection closes. Otherwise the
 * kernel resets it, and the client sees a broken pipe instead of our refusal. */
void connection_linger(struct connections *connections, struct MHD_Connection *connection);
/* Call before the wakeups close. */
void connections_stop_lingering(struct connections *connections);
