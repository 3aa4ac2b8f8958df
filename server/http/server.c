#include "server/http/server.h"

#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/http/address.h"
#include "server/http/connections.h"
#include "server/http/exchange.h"
#include "server/http/traffic.h"

#include <gnutls/gnutls.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    MAX_CONNECTION_THREADS = 8,
    EVICTION_ROOM = 32, /* for new connections while evicted ones close */
    OTHER_FILES = 256,
};

/* Each connection may also hold a temporary file. */
static int64_t affordable_connections(int64_t wanted)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = MAX(files.rlim_cur, MIN(files.rlim_max, (rlim_t)(2 * wanted + OTHER_FILES)));
    setrlimit(RLIMIT_NOFILE, &files);
    int64_t affordable = MAX(((int64_t)files.rlim_cur - OTHER_FILES) / 2, 4);
    if (affordable < wanted)
        log_warning("the limit on open files allows only %" PRId64 " connections", affordable);
    return MIN(wanted, affordable);
}

static bool start_pools(struct server *server, struct error *error)
{
    enum { BLOCKING_THREADS = 32, UPLOAD_THREADS = 4, BELOW_POLLS = 5 };
    size_t heavy_threads = server->service->config->workers + 3;
    return ((server->pools[EXECUTION_BLOCKING] = pool_new(BLOCKING_THREADS, 0)) &&
            (server->pools[EXECUTION_HEAVY] = pool_new(heavy_threads, BELOW_POLLS)) &&
            (server->pools[EXECUTION_UPLOAD] = pool_new(UPLOAD_THREADS, BELOW_POLLS))) ||
           error_no_memory(error);
}

/* Tries the pair out, because libmicrohttpd would not say what is wrong with it. */
static bool load_tls(struct server *server, const struct config *config, struct error *error)
{
    g_autoptr(GError) failure = NULL;
    if (!g_file_get_contents(config->tls_cert, &server->tls_cert, NULL, &failure) ||
        !g_file_get_contents(config->tls_key, &server->tls_key, NULL, &failure))
        return bad_setting(error, "can't set up TLS: %s", failure->message);
    gnutls_certificate_credentials_t trial;
    if (gnutls_certificate_allocate_credentials(&trial) != 0)
        return error_no_memory(error);
    int status = gnutls_certificate_set_x509_key_file(trial, config->tls_cert, config->tls_key,
                                                      GNUTLS_X509_FMT_PEM);
    gnutls_certificate_free_credentials(trial);
    return status >= 0 ||
           bad_setting(error,
                       "--tls-cert and --tls-key must be a PEM certificate and its unencrypted "
                       "key: %s",
                       gnutls_strerror(status));
}

static size_t keep_escaped(void *context G_GNUC_UNUSED,
                           struct MHD_Connection *connection G_GNUC_UNUSED, char *text)
{
    return strlen(text);
}

static struct MHD_Daemon *start_daemon(struct server *server, int socket)
{
    const struct config *config = server->service->config;
    /* Two at least, so that one slow write to the disk does not stall everyone. */
    unsigned threads = CLAMP(config->workers, 2, MAX_CONNECTION_THREADS);
    struct MHD_OptionItem tls[] = {
        {server->tls_cert ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, server->tls_cert},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, server->tls_key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
        {MHD_OPTION_END, 0, NULL},
    };
    /* With epoll, 0.9.75 misses a close that arrives together with data. */
    unsigned flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME |
                     (server->tls_cert ? MHD_USE_TLS : 0);
    /* clang-format off */
    return MHD_start_daemon(flags, 0, NULL, NULL, dispatch_request, server,
        MHD_OPTION_LISTEN_SOCKET, socket,
        MHD_OPTION_THREAD_POOL_SIZE, threads,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)server->max_connections + EVICTION_ROOM,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)config->idle_seconds,
        MHD_OPTION_UNESCAPE_CALLBACK, keep_escaped, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, dispatch_completed, server,
        MHD_OPTION_NOTIFY_CONNECTION, connections_notify, server->connections,
        MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_ARRAY, tls,
        MHD_OPTION_END);
    /* clang-format on */
}

static bool serve(struct server *server, struct error *error)
{
    const struct config *config = server->service->config;
    struct listener listener;
    if ((config->tls_cert && !load_tls(server, config, error)) || !start_pools(server, error) ||
        !address_listen(config->listen, &listener, error))
        return false;
    if (!guard_init(&server->guard, config, listener.loopback, error)) {
        close(listener.socket);
        return false;
    }
    server->url = g_strconcat(config->tls_cert ? "https://" : "http://", listener.address, NULL);
    server->daemon = start_daemon(server, listener.socket);
    return server->daemon ||
           error_set(error, ERROR_INTERNAL, "internal", "can't start the HTTP server");
}

static void server_free(struct server *server)
{
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    for (size_t i = 0; i < EXECUTION_COUNT; i++)
        pool_free(server->pools[i]);
    connections_free(server->connections);
    guard_clear(&server->guard);
    g_free(server->traffic);
    g_free(server->url);
    g_free(server->tls_cert);
    g_free(server->tls_key);
    g_free(server);
}

struct server *server_start(struct service *service, const struct route *const *tables,
                            struct error *error)
{
    struct server *server = g_new0(struct server, 1);
    server->service = service;
    server->tables = tables;
    server->parsing = allowance_of(service->config->max_parsed_bytes);
    server->max_connections = affordable_connections(service->config->max_connections);
    server->connections = connections_new(server->max_connections, service->wakeups);
    server->traffic = traffic_new(tables);
    if (serve(server, error))
        return server;
    server_free(server);
    return NULL;
}

const char *server_url(const struct server *server)
{
    return server->url;
}

const char *server_token(const struct server *server)
{
    return server->guard.token;
}

bool server_stop(struct server *server, double deadline)
{
    server->stopping = true;
    connections_stop_lingering(server->connections);
    wakeups_close(server->service->wakeups);
    while ((server->requests || server->suspended) && clock_seconds() < deadline)
        g_usleep(1000);
    /* libmicrohttpd aborts if it is stopped with a connection suspended. */
    if (server->suspended)
        return false;
    server_free(server);
    return true;
}
