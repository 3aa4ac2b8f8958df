#include "server/http/socket.h"

#include "server/base/clock.h"
#include "server/config.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { MAX_LINGERING = 64, LINGER_SECONDS = 30 };

struct connections {
    pthread_mutex_t lock;
    GQueue open; /* of struct open_connection; an evicted one has left it */
    size_t limit;
    struct wakeups *wakeups;
    atomic_int lingering;
    atomic_bool closing;
};

struct open_connection {
    GList link;
    int socket;
    bool evicted;
    _Atomic double idle_since;
};

struct lingering_socket {
    struct connections *connections;
    struct waiter waiter;
    int socket;
    double deadline;
};

char *address_host(const char *address)
{
    if (*address == '[')
        return g_strndup(address + 1, strcspn(address + 1, "]"));
    return g_strndup(address, strcspn(address, ":"));
}

bool address_names_loopback(const char *host)
{
    struct in_addr v4;
    struct in6_addr v6;
    if (inet_pton(AF_INET, host, &v4) == 1)
        return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (inet_pton(AF_INET6, host, &v6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&v6);
    return g_ascii_strcasecmp(host, "localhost") == 0;
}

/* For freeaddrinfo. */
static struct addrinfo *resolve(const char *address, struct error *error)
{
    const char *colon = *address == '[' ? strstr(address, "]:") : strchr(address, ':');
    const char *port = colon ? strchr(colon, ':') + 1 : "";
    if (!g_ascii_string_to_unsigned(port, 10, 0, G_MAXUINT16, nullptr, nullptr)) {
        (void)bad_setting(error,
                          "--listen takes HOST:PORT with a port up to 65535, such as "
                          "127.0.0.1:8470 or [::1]:8470, not \"%s\"",
                          address);
        return nullptr;
    }
    g_autofree char *host = address_host(address);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found = nullptr;
    int status = getaddrinfo(*host ? host : "0.0.0.0", port, &hints, &found);
    if (status == 0)
        return found;
    (void)bad_setting(error, "can't find the host of --listen %s: %s", address,
                      gai_strerror(status));
    return nullptr;
}

static bool describe_bound(struct listener *listener)
{
    struct sockaddr_storage bound;
    socklen_t size = sizeof bound;
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (getsockname(listener->socket, (struct sockaddr *)&bound, &size) != 0 ||
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return false;
    listener->loopback = address_names_loopback(host);
    snprintf(listener->address, sizeof listener->address, strchr(host, ':') ? "[%s]:%s" : "%s:%s",
             host, port);
    return true;
}

bool address_listen(const char *address, struct listener *listener, struct error *error)
{
    struct addrinfo *found = resolve(address, error);
    if (!found)
        return false;
    const int on = 1;
    listener->socket = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool ok = listener->socket >= 0 &&
              setsockopt(listener->socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
              bind(listener->socket, found->ai_addr, found->ai_addrlen) == 0 &&
              listen(listener->socket, SOMAXCONN) == 0 && describe_bound(listener);
    if (!ok) {
        (void)bad_setting(error, "can't listen on %s: %m; choose another --listen", address);
        if (listener->socket >= 0)
            close(listener->socket);
    }
    freeaddrinfo(found);
    return ok;
}

struct connections *connections_new(size_t limit, struct wakeups *wakeups)
{
    struct connections *connections = g_new0(struct connections, 1);
    pthread_mutex_init(&connections->lock, nullptr);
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

static struct open_connection *peer_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

/* The socket is still open: its connection leaves the list before libmicrohttpd closes it. */
static void evict_longest_idle(struct connections *connections)
{
    struct open_connection *victim = nullptr;
    double oldest = INFINITY;
    for (GList *link = connections->open.head; link; link = link->next) {
        struct open_connection *peer = link->data;
        double since = peer->idle_since;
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
    struct open_connection *peer = *context;
    pthread_mutex_lock(&connections->lock);
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        if (connections->open.length >= connections->limit)
            evict_longest_idle(connections);
        *context = peer = g_new0(struct open_connection, 1);
        peer->link.data = peer;
        peer->socket = socket_of(connection);
        peer->idle_since = clock_seconds();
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
    peer_of(connection)->idle_since = clock_seconds();
}

void connection_mark_busy(struct MHD_Connection *connection)
{
    peer_of(connection)->idle_since = INFINITY;
}

bool connection_is_abandoned(struct MHD_Connection *connection)
{
    struct pollfd hung_up = {.fd = socket_of(connection), .events = POLLRDHUP};
    return poll(&hung_up, 1, 0) > 0;
}

static void discard_input(void *context)
{
    char discarded[1 << 16];
    struct lingering_socket *lingering = context;
    struct connections *connections = lingering->connections;
    ssize_t size = recv(lingering->socket, discarded, sizeof discarded, MSG_DONTWAIT);
    bool more = size > 0 || (size < 0 && errno == EAGAIN);
    double now = clock_seconds();
    if (more && now < lingering->deadline && !connections->closing) {
        lingering->waiter.deadline = now + (size > 0 ? 0 : 0.01);
        wakeups_wait(connections->wakeups, &lingering->waiter);
        return;
    }
    close(lingering->socket);
    g_free(lingering);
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
    struct lingering_socket *lingering = g_new(struct lingering_socket, 1);
    *lingering = (struct lingering_socket){
        .connections = connections,
        .waiter = {.topic = "", .mark = UINT64_MAX, .wake = discard_input, .context = lingering},
        .socket = socket,
        .deadline = clock_seconds() + LINGER_SECONDS,
    };
    discard_input(lingering);
}
