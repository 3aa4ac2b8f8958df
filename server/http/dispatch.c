/* Steps a request from its headers to its reply. libmicrohttpd calls once for the headers, once for
 * each chunk of the body, once at its end, and again whenever the connection is resumed. */
#include "server/http/exchange.h"

#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/http/connections.h"
#include "server/http/problem.h"
#include "server/http/traffic.h"

enum {
    MAX_BLOCKING_BODY = 1 << 20,
    MAX_DISCARDED_BODY = 64 << 10,
    DISCARD_SECONDS = 30,
};

static enum MHD_Result send_reply(struct request *request)
{
    if (request->error.kind)
        problem_reply(request);
    enum MHD_Result result = reply_send(request);
    const struct route *route = request->match.route;
    double seconds = clock_seconds() - request->arrival;
    traffic_count(request->server->traffic, &request->match, request->reply.status, seconds);
    log_debug("%.20s %s %u %.1f ms", request->method, route ? route->path : "(no route)",
              request->reply.status, seconds * 1e3);
    return result;
}

static void run_handler(void *context)
{
    struct request *request = context;
    struct service *service = request->server->service;
    struct error *error = &request->error;
    size_t kept_headers = request->reply.header_count;
    request->waiter.mark = wakeups_mark(service->wakeups);
    request->step = STEP_REPLY;
    struct error failure = {0};
    bool ok = request->match.route->handle(service, request, &failure) &&
              reply_reserve(request, &failure);
    if (!ok && !error->kind) {
        if (failure.kind)
            *error = failure;
        else
            (void)error_set(error, ERROR_INTERNAL, "internal", "the request failed");
    }
    if (error->kind || request->step != STEP_REPLY)
        reply_clear(&request->reply, kept_headers);
    /* Freeing a large body takes a while, which is better spent off the connection's thread. */
    json_body_release(request);
    if (request->step == STEP_REPLY && !request->reply.response)
        intake_clear(request);
}

static enum execution execution_of(const struct request *request)
{
    enum execution execution = request->match.route->execution;
    size_t size = request_body(request)->size;
    bool too_much = (execution == EXECUTION_INLINE && size > MAX_INLINE_BODY) ||
                    (execution == EXECUTION_BLOCKING && size > MAX_BLOCKING_BODY);
    return too_much ? EXECUTION_HEAVY : execution;
}

/* Goes on until the reply is queued or the connection is suspended. */
static enum MHD_Result advance(struct request *request)
{
    while (request->step != STEP_REPLY) {
        if (request->step == STEP_PARK) {
            double now = clock_seconds();
            if (now >= request->arrival + HEARTBEAT_SECONDS &&
                connection_is_abandoned(request->connection))
                return MHD_NO;
            request->step = STEP_HANDLE;
            if (suspend_until(request, fmin(request->waiter.deadline, now + HEARTBEAT_SECONDS)))
                return MHD_YES;
        } else if (request->execution == EXECUTION_INLINE) {
            run_handler(request);
        } else if (suspend_for_task(request, request->execution, run_handler, request)) {
            return MHD_YES;
        } else {
            (void)refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, &request->error, "stopping",
                         "the daemon is stopping; try again once it is back");
            request->step = STEP_REPLY;
        }
    }
    return send_reply(request);
}

static void start_discarding(struct request *request)
{
    request->step = STEP_DISCARD;
    request->discard_until = clock_seconds() + DISCARD_SECONDS;
    intake_clear(request);
}

/* A reply at this point closes the connection, so it is only given to spare a large body. */
static enum MHD_Result take_headers(struct request *request, const char *path)
{
    if (admit_request(request, path) && request->match.route)
        return MHD_YES;
    start_discarding(request);
    request->refused_early |= intake_declared_size(request) > MAX_DISCARDED_BODY ||
                              request_header(request, MHD_HTTP_HEADER_EXPECT);
    return request->refused_early ? send_reply(request) : MHD_YES;
}

/* No reply can be queued in mid-body, so after a failure the rest is read and dropped. */
static enum MHD_Result take_chunk(struct request *request, const char *data, size_t size)
{
    if (request->step == STEP_DISCARD)
        return clock_seconds() < request->discard_until ? MHD_YES : MHD_NO;
    if (!intake_add(request, data, size, &request->error))
        start_discarding(request);
    return MHD_YES;
}

static struct request *request_new(struct server *server, struct MHD_Connection *connection,
                                   const char *method)
{
    struct request *request = g_new0(struct request, 1);
    request->server = server;
    request->connection = connection;
    request->method = method;
    request->arrival = clock_seconds();
    request->intake.spool = spool_empty(server->service->config->data_dir);
    server->requests++;
    return request;
}

enum MHD_Result dispatch_request(void *server, struct MHD_Connection *connection, const char *path,
                                 const char *method, const char *version G_GNUC_UNUSED,
                                 const char *data, size_t *size, void **context)
{
    struct request *request = *context;
    connection_mark_active(connection);
    if (!request) {
        *context = request_new(server, connection, method);
        return take_headers(*context, path);
    }
    if (*size) {
        size_t chunk = *size;
        *size = 0;
        return take_chunk(request, data, chunk);
    }
    if (request->step == STEP_RECEIVE && intake_finish(request, &request->error)) {
        request->execution = execution_of(request);
        request->step = STEP_HANDLE;
    } else if (request->step == STEP_RECEIVE || request->step == STEP_DISCARD) {
        request->step = STEP_REPLY;
    }
    return advance(request);
}

void dispatch_completed(void *server G_GNUC_UNUSED, struct MHD_Connection *connection,
                        void **context, enum MHD_RequestTerminationCode reason G_GNUC_UNUSED)
{
    struct request *request = g_steal_pointer(context);
    if (!request)
        return;
    connection_mark_active(connection);
    if (request->refused_early)
        connection_linger(request->server->connections, connection);
    reply_clear(&request->reply, 0);
    intake_clear(request);
    if (request->query)
        fields_clear(request->match.route->query, request->query);
    texts_clear(&request->query_texts);
    g_free(request->query);
    g_free(request->id);
    g_free(request->topic);
    request->server->waiting -= request->counts_as_waiting;
    request->server->unsent -= request->unsent;
    request->server->requests--;
    g_free(request);
}
