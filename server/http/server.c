#include "server/http/server.h"

#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/http/auth.h"
#include "server/http/metrics.h"
#include "server/http/reply.h"
#include "server/http/socket.h"

#include <gnutls/gnutls.h>
#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    MAX_BLOCKING_BODY = 1 << 20,
    MAX_DISCARDED_BODY = 64 << 10,
    DISCARD_SECONDS = 30,
    MAX_CONNECTION_THREADS = 8,
    EVICTION_ROOM = 32, /* for new connections while evicted ones close */
    OTHER_FILES = 256,
};

struct server {
    struct http_context context;
    const struct route *const *tables;
    struct auth auth;
    struct MHD_Daemon *daemon;
    char *url, *tls_cert, *tls_key;
};

/* A request's way from its headers to its reply. */

/* Answers OPTIONS, and refuses the rest. */
static bool answer_unrouted(const struct server *server, struct request *request, const char *path,
                            struct error *error)
{
    g_autofree char *methods = route_allowed_methods(server->tables, path);
    /* A browser's preflight carries no token. */
    bool options = methods && g_str_equal(request->method, MHD_HTTP_METHOD_OPTIONS);
    if (!options && !auth_check_token(request, ACCESS_READ, error))
        return false;
    if (!methods)
        return error_set(error, ERROR_NOT_FOUND, "no_such_path",
                         "there is nothing at %.200s; /openapi.json lists the paths", path);
    reply_header(request, MHD_HTTP_HEADER_ALLOW, "%s", methods);
    if (!options)
        return refuse(request, MHD_HTTP_METHOD_NOT_ALLOWED, error, "method_not_allowed",
                      "%.200s takes %s, not %.20s", path, methods, request->method);
    auth_answer_preflight(&server->auth, request, methods);
    reply_status(request, MHD_HTTP_NO_CONTENT);
    return true;
}

/* Decides all that the request line and the headers allow. False fills the request's error. With no
 * route, true has set the reply. */
static bool route_request(const struct server *server, struct request *request, const char *path)
{
    struct error *error = &request->error;
    request->match = route_find(server->tables, request->method, path);
    request->access = auth_access(&server->auth, request);
    request->token_required = server->auth.token != nullptr;
    const struct route *route = request->match.route;
    if (!body_check_framing(request->connection, error)) {
        request->refused_early = true;
        return false;
    }
    if (!auth_check_origin(&server->auth, request, error))
        return false;
    if (!route)
        return answer_unrouted(server, request, path, error);
    bool admitted = route->admits && route->admits(server->context.service, request);
    if (!(admitted || auth_check_token(request, route->access, error)) ||
        !request_read_url(request))
        return false;
    request->reader = body_reader_new(request->connection, route, server->context.config, error);
    return request->reader != nullptr;
}

static enum MHD_Result send_reply(struct request *request)
{
    unsigned status;
    bool queued = reply_send(request, &status);
    const struct route *route = request->match.route;
    double seconds = clock_seconds() - request->arrival;
    http_metrics_observe(request->context->metrics, &request->match, status, seconds);
    log_debug("%.20s %s %u %.1f ms", request->method, route ? route->path : "(no route)", status,
              seconds * 1e3);
    return queued ? MHD_YES : MHD_NO;
}

static void run_handler(void *argument)
{
    struct request *request = argument;
    struct service *service = request->context->service;
    struct error *error = &request->error;
    request->reply.kept_headers = request->reply.header_count;
    request->waiter.mark = wakeups_mark(request->context->wakeups);
    request->state = REQUEST_REPLYING;
    struct error failure = {};
    bool ok = request->match.route->handle(service, request, &failure) &&
              reply_reserve(request, &failure);
    if (!ok && !error->kind) {
        if (failure.kind)
            *error = failure;
        else
            (void)error_set(error, ERROR_INTERNAL, "internal", "the request failed");
    }
    if (error->kind || request->state != REQUEST_REPLYING)
        reply_reset(&request->reply);
    /* Freeing a large body takes a while, which is better spent off the connection's thread. */
    request_release_json(request);
    if (request->state == REQUEST_REPLYING && !request->reply.response)
        request_release_body(request);
}

static enum execution execution_of(const struct request *request)
{
    enum execution execution = request->match.route->execution;
    size_t size = request->body.size;
    bool too_much = (execution == EXECUTION_INLINE && size > MAX_INLINE_BODY) ||
                    (execution == EXECUTION_BLOCKING && size > MAX_BLOCKING_BODY);
    return too_much ? EXECUTION_HEAVY : execution;
}

/* Goes on until the reply is queued or the connection is suspended. */
static enum MHD_Result advance(struct request *request)
{
    while (request->state != REQUEST_REPLYING) {
        if (request->state == REQUEST_WAITING) {
            double now = clock_seconds();
            if (now >= request->arrival + HEARTBEAT_SECONDS &&
                connection_is_abandoned(request->connection))
                return MHD_NO;
            request->state = REQUEST_HANDLING;
            if (request_suspend_until(request,
                                      fmin(request->waiter.deadline, now + HEARTBEAT_SECONDS)))
                return MHD_YES;
        } else if (request->execution == EXECUTION_INLINE) {
            run_handler(request);
        } else if (request_suspend_for_task(request, request->execution, run_handler, request)) {
            return MHD_YES;
        } else {
            (void)refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, &request->error, "stopping",
                         "the daemon is stopping; try again once it is back");
            request->state = REQUEST_REPLYING;
        }
    }
    return send_reply(request);
}

static void start_discarding(struct request *request)
{
    request->state = REQUEST_DISCARDING;
    request->discard_until = clock_seconds() + DISCARD_SECONDS;
    request_release_body(request);
}

/* A reply at this point closes the connection, so it is only given to spare a large body. */
static enum MHD_Result on_headers(const struct server *server, struct request *request,
                                  const char *path)
{
    if (route_request(server, request, path) && request->match.route)
        return MHD_YES;
    start_discarding(request);
    request->refused_early |= body_declared_size(request->connection) > MAX_DISCARDED_BODY ||
                              request_header(request, MHD_HTTP_HEADER_EXPECT);
    return request->refused_early ? send_reply(request) : MHD_YES;
}

/* No reply can be queued in mid-body, so after a failure the rest is read and dropped. */
static enum MHD_Result on_chunk(struct request *request, const char *data, size_t size)
{
    if (request->state == REQUEST_DISCARDING)
        return clock_seconds() < request->discard_until ? MHD_YES : MHD_NO;
    if (!body_reader_add(request->reader, data, size))
        start_discarding(request);
    return MHD_YES;
}

/* libmicrohttpd calls once for the headers, once for each chunk of the body, once at its end, and
 * again whenever the connection is resumed. */
static enum MHD_Result on_request(void *owner, struct MHD_Connection *connection, const char *path,
                                  const char *method, [[maybe_unused]] const char *version,
                                  const char *data, size_t *size, void **context)
{
    struct server *server = owner;
    struct request *request = *context;
    connection_mark_active(connection);
    if (!request) {
        *context = request = request_new(&server->context, connection, method);
        return on_headers(server, request, path);
    }
    if (*size) {
        size_t chunk = *size;
        *size = 0;
        return on_chunk(request, data, chunk);
    }
    if (request->state == REQUEST_RECEIVING &&
        body_reader_finish(request->reader, request->method, &request->body)) {
        request->execution = execution_of(request);
        request->state = REQUEST_HANDLING;
    } else if (request->state == REQUEST_RECEIVING || request->state == REQUEST_DISCARDING) {
        request->state = REQUEST_REPLYING;
    }
    return advance(request);
}

static void on_completed([[maybe_unused]] void *owner, struct MHD_Connection *connection,
                         void **context, [[maybe_unused]] enum MHD_RequestTerminationCode reason)
{
    struct request *request = g_steal_pointer(context);
    if (!request)
        return;
    connection_mark_active(connection);
    if (request->refused_early)
        connection_linger(request->context->connections, connection);
    reply_clear(request);
    request_free(request);
}

/* Starting and stopping. */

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

static bool start_pools(struct http_context *context, struct error *error)
{
    /* Long work runs at a lower priority, so that polls are answered first. */
    enum { BLOCKING_THREADS = 32, UPLOAD_THREADS = 4, NICENESS = 5 };
    size_t heavy_threads = context->config->workers + 3;
    return ((context->pools[EXECUTION_BLOCKING] = task_pool_new(BLOCKING_THREADS, 0)) &&
            (context->pools[EXECUTION_HEAVY] = task_pool_new(heavy_threads, NICENESS)) &&
            (context->pools[EXECUTION_UPLOAD] = task_pool_new(UPLOAD_THREADS, NICENESS))) ||
           error_no_memory(error);
}

/* Tries the pair out, because libmicrohttpd would not say what is wrong with it. */
static bool load_tls(struct server *server, const struct config *config, struct error *error)
{
    g_autoptr(GError) failure = nullptr;
    if (!g_file_get_contents(config->tls_cert, &server->tls_cert, nullptr, &failure) ||
        !g_file_get_contents(config->tls_key, &server->tls_key, nullptr, &failure))
        return bad_setting(error, "can't set up TLS: %s", failure->message);
    gnutls_certificate_credentials_t credentials;
    if (gnutls_certificate_allocate_credentials(&credentials) != 0)
        return error_no_memory(error);
    int status = gnutls_certificate_set_x509_key_file(credentials, config->tls_cert,
                                                      config->tls_key, GNUTLS_X509_FMT_PEM);
    gnutls_certificate_free_credentials(credentials);
    return status >= 0 ||
           bad_setting(error,
                       "--tls-cert and --tls-key must be a PEM certificate and its unencrypted "
                       "key: %s",
                       gnutls_strerror(status));
}

static size_t keep_escaped([[maybe_unused]] void *context,
                           [[maybe_unused]] struct MHD_Connection *connection, char *text)
{
    return strlen(text);
}

static struct MHD_Daemon *start_daemon(struct server *server, int socket)
{
    const struct config *config = server->context.config;
    /* Two at least, so that one slow write to the disk does not stall everyone. */
    unsigned threads = CLAMP(config->workers, 2, MAX_CONNECTION_THREADS);
    struct MHD_OptionItem tls[] = {
        {server->tls_cert ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, server->tls_cert},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, server->tls_key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
        {MHD_OPTION_END, 0, nullptr},
    };
    /* With epoll, 0.9.75 misses a close that arrives together with data. */
    unsigned flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME |
                     (server->tls_cert ? MHD_USE_TLS : 0);
    /* clang-format off */
    return MHD_start_daemon(flags, 0, nullptr, nullptr, on_request, server,
        MHD_OPTION_LISTEN_SOCKET, socket,
        MHD_OPTION_THREAD_POOL_SIZE, threads,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)server->context.max_connections + EVICTION_ROOM,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)config->idle_seconds,
        MHD_OPTION_UNESCAPE_CALLBACK, keep_escaped, nullptr,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
        MHD_OPTION_NOTIFY_CONNECTION, connections_notify, server->context.connections,
        MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_ARRAY, tls,
        MHD_OPTION_END);
    /* clang-format on */
}

static bool serve(struct server *server, struct error *error)
{
    const struct config *config = server->context.config;
    struct listener listener;
    if ((config->tls_cert && !load_tls(server, config, error)) ||
        !start_pools(&server->context, error) || !address_listen(config->listen, &listener, error))
        return false;
    if (!auth_init(&server->auth, config, listener.loopback, error)) {
        close(listener.socket);
        return false;
    }
    server->url = g_strconcat(config->tls_cert ? "https://" : "http://", listener.address, nullptr);
    server->daemon = start_daemon(server, listener.socket);
    return server->daemon ||
           error_set(error, ERROR_INTERNAL, "internal", "can't start the HTTP server");
}

static void server_free(struct server *server)
{
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    for (size_t i = 0; i < EXECUTION_COUNT; i++)
        task_pool_free(server->context.pools[i]);
    connections_free(server->context.connections);
    auth_clear(&server->auth);
    g_free(server->context.metrics);
    g_free(server->url);
    g_free(server->tls_cert);
    g_free(server->tls_key);
    g_free(server);
}

struct server *server_start(const struct config *config, struct wakeups *wakeups,
                            const struct route *const *tables, struct service *service,
                            struct error *error)
{
    int64_t max_connections = affordable_connections(config->max_connections);
    struct server *server = g_new0(struct server, 1);
    server->tables = tables;
    server->context = (struct http_context){
        .config = config,
        .service = service,
        .wakeups = wakeups,
        .json_memory = semaphore_of(config->max_parsed_bytes),
        .connections = connections_new(max_connections, wakeups),
        .metrics = http_metrics_new(tables),
        .max_connections = max_connections,
    };
    if (serve(server, error))
        return server;
    server_free(server);
    return nullptr;
}

const char *server_url(const struct server *server)
{
    return server->url;
}

const char *server_token(const struct server *server)
{
    return server->auth.token;
}

bool server_stop(struct server *server, double deadline)
{
    struct http_context *context = &server->context;
    context->stopping = true;
    connections_stop_lingering(context->connections);
    wakeups_close(context->wakeups);
    while ((context->requests || context->suspended) && clock_seconds() < deadline)
        g_usleep(1000);
    /* libmicrohttpd aborts if it is stopped with a connection suspended. */
    if (context->suspended)
        return false;
    server_free(server);
    return true;
}
