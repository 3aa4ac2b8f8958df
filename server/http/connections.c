#include "server/http/connections.h"

#include "server/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { MAX_LINGERING = 64, LINGER_SECONDS = 30 };

struct connections {
    pthread_mutex_t lock;
    GQueue open; /* of struct peer; an evicted one has left it */
    size_t limit;
    struct wakeups *wakeups;
    atomic_int lingering;
    atomic_bool closing;
};

struct peer {
    GList link;
    int socket;
    bool evicted;
    _Atomic double silent_since;
};

struct lingerer {
    struct connections *connections;
    struct waiter waiter;
    int socket;
    double deadline;
};

struct connections *connections_new(size_t limit, struct wakeups *wakeups)
{
    struct connections *connections = g_new0(struct connections, 1);
    pthread_mutex_init(&connections->lock, NULL);
    connections->limit = limit;
    connections->wakeups = wakeups;
    return connections;
}

void connections_free(struct connections *connections)
{
    if (!connections)
        return;
    while (connections->lingering)
        g_usleep(1000);
    pthread_mutex_destroy(&connections->lock);
    g_free(connections);
}

size_t connections_count(struct connections *connections)
{
    pthread_mutex_lock(&connections->lock);
    size_t count = connections->open.length;
    pthread_mutex_unlock(&connections->lock);
    return count;
}

static int socket_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static struct peer *peer_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

/* The socket is still open: its connection leaves the list before libmicrohttpd closes it. */
static void evict_most_silent(struct connections *connections)
{
    struct peer *victim = NULL;
    double oldest = INFINITY;
    for (GList *link = connections->open.head; link; link = link->next) {
        struct peer *peer = link->data;
        double since = peer->silent_since;
        if (since < oldest) {
            oldest = since;
            victim = peer;
        }
    }
    if (!victim)
        return;
    victim->evicted = true;
    g_queue_unlink(&connections->open, &victim->link);
    shutdown(victim->socket, SHUT_RDWR);
}

void connections_notify(void *owner, struct MHD_Connection *connection, void **context,
                        enum MHD_ConnectionNotificationCode event)
{
    struct connections *connections = owner;
    struct peer *peer = *context;
    pthread_mutex_lock(&connections->lock);
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        if (connections->open.length >= connections->limit)
            evict_most_silent(connections);
        *context = peer = g_new0(struct peer, 1);
        peer->link.data = peer;
        peer->socket = socket_of(connection);
        peer->silent_since = clock_seconds();
        g_queue_push_tail_link(&connections->open, &peer->link);
    } else {
        if (!peer->evicted)
            g_queue_unlink(&connections->open, &peer->link);
        g_free(peer);
    }
    pthread_mutex_unlock(&connections->lock);
}

void connection_mark_active(struct MHD_Connection *connection)
{
    peer_of(connection)->silent_since = clock_seconds();
}

void connection_mark_busy(struct MHD_Connection *connection)
{
    peer_of(connection)->silent_since = INFINITY;
}

bool connection_is_abandoned(struct MHD_Connection *connection)
{
    struct pollfd hung_up = {.fd = socket_of(connection), .events = POLLRDHUP};
    return poll(&hung_up, 1, 0) > 0;
}

static void discard_input(void *context)
{
    char discarded[1 << 16];
    struct lingerer *lingerer = context;
    struct connections *connections = lingerer->connections;
    ssize_t size = recv(lingerer->socket, discarded, sizeof discarded, MSG_DONTWAIT);
    bool more = size > 0 || (size < 0 && errno == EAGAIN);
    double now = clock_seconds();
    if (more && now < lingerer->deadline && !connections->closing) {
        lingerer->waiter.deadline = now + (size > 0 ? 0 : 0.01);
        wakeups_wait(connections->wakeups, &lingerer->waiter);
        return;
    }
    close(lingerer->socket);
    g_free(lingerer);
    connections->lingering--;
}

void connections_stop_lingering(struct connections *connections)
{
    connections->closing = true;
}

void connection_linger(struct connections *connections, struct MHD_Connection *connection)
{
    if (connections->lingering >= MAX_LINGERING)
        return;
    int socket = fcntl(socket_of(connection), F_DUPFD_CLOEXEC, 0);
    if (socket < 0)
        return;
    connections->lingering++;
    struct lingerer *lingerer = g_new(struct lingerer, 1);
    *lingerer = (struct lingerer){
        .connections = connections,
        .waiter = {.topic = "", .mark = UINT64_MAX, .wake = discard_input, .context = lingerer},
        .socket = socket,
        .deadline = clock_seconds() + LINGER_SECONDS,
    };
    discard_input(lingerer);
}
