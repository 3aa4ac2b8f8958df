#include "server/http/request.h"

#include "server/base/clock.h"
#include "server/http/socket.h"
#include "server/json/read.h"

#include <glib.h>
#include <inttypes.h>
#include <malloc.h>
#include <string.h>

enum { WORTH_TRIMMING = 8 << 20 };

struct request *request_new(struct http_context *context, struct MHD_Connection *connection,
                            const char *method)
{
    struct request *request = g_new0(struct request, 1);
    request->context = context;
    request->connection = connection;
    request->method = method;
    request->arrival = clock_seconds();
    context->requests++;
    return request;
}

void request_free(struct request *request)
{
    request_release_body(request);
    if (request->query)
        fields_clear(request->match.route->query, request->query);
    texts_clear(&request->query_texts);
    request->context->waiting -= request->topic != nullptr;
    request->context->requests--;
    g_free(request->query);
    g_free(request->id);
    g_free(request->topic);
    g_free(request);
}

/* The URL and the headers. */

static enum MHD_Result read_pair(void *context, [[maybe_unused]] enum MHD_ValueKind kind,
                                 const char *name, const char *value)
{
    struct request *request = context;
    bool ok = query_read_pair(request->match.route->query, request->query, name, value,
                              &request->query_texts, &request->error);
    return ok ? MHD_YES : MHD_NO;
}

bool request_read_url(struct request *request)
{
    struct error *error = &request->error;
    const struct route_match *match = &request->match;
    if (match->id && !(request->id = url_decode(match->id, match->id_length, error)))
        return false;
    const struct field *fields = match->route->query;
    request->query = g_malloc0(match->route->query_size);
    fields_unset(fields, request->query);
    MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, read_pair, request);
    return !error->kind && fields_require(fields, request->query, error) &&
           (fields_default(fields, request->query) || error_no_memory(error));
}

const char *request_header(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *request_bearer(const struct request *request)
{
    static const char scheme[] = "Bearer ";
    const char *header = request_header(request, "Authorization");
    if (!header || g_ascii_strncasecmp(header, scheme, strlen(scheme)) != 0)
        return nullptr;
    header += strlen(scheme);
    return header + strspn(header, " ");
}

/* The body. */

void request_release_body(struct request *request)
{
    g_clear_pointer(&request->reader, body_reader_free);
    request->body = (struct body){};
}

bool request_reserve_json(struct request *request, int64_t depth, struct error *error)
{
    const struct body *body = &request->body;
    if (body->size <= MAX_INLINE_BODY || request->json_bytes)
        return true;
    size_t size = body_parsed_size(body, depth);
    int64_t limit = request->context->config->max_parsed_bytes;
    if (size > (size_t)limit)
        return error_set(error, ERROR_TOO_LARGE, "body_too_large",
                         "parsing this JSON would take %zu bytes of memory, and %" PRId64
                         " are allowed; send fewer values, or raise the daemon's "
                         "--max-parsed-bytes",
                         size, limit);
    semaphore_acquire(&request->context->json_memory, size);
    request->json_bytes = size;
    return true;
}

json_t *request_json(struct request *request, struct error *error)
{
    const struct body *body = &request->body;
    size_t depth = request->context->config->max_nesting;
    if (!request->json && request_reserve_json(request, 0, error))
        request->json = body->size ? document_parse(body->data, body->size, depth, error)
                                   : document_parse("{}", 2, depth, error);
    return request->json;
}

void request_release_json(struct request *request)
{
    json_decref(g_steal_pointer(&request->json));
    /* Otherwise the memory stays in this thread's heap, and the next request's comes on top. */
    if (request->json_bytes >= WORTH_TRIMMING)
        malloc_trim(0);
    if (request->json_bytes)
        semaphore_release(&request->context->json_memory, request->json_bytes);
    request->json_bytes = 0;
}

/* Working and waiting off the connection's thread. */

/* Counts first and checks second, so that server_stop, which does the opposite, misses none. */
static bool suspend(struct request *request)
{
    struct http_context *context = request->context;
    context->suspended++;
    if (context->stopping) {
        context->suspended--;
        return false;
    }
    connection_mark_busy(request->connection);
    MHD_suspend_connection(request->connection);
    return true;
}

static void resume(void *argument)
{
    struct request *request = argument;
    struct http_context *context = request->context;
    MHD_resume_connection(request->connection); /* the request may be gone after this */
    context->suspended--;
}

bool request_suspend_for_task(struct request *request, enum execution execution,
                              void (*run)(void *), void *argument)
{
    if (!suspend(request))
        return false;
    request->task =
        (struct pool_task){.run = run, .context = argument, .done = resume, .owner = request};
    task_pool_submit(request->context->pools[execution], &request->task);
    return true;
}

bool request_suspend_until(struct request *request, double deadline)
{
    if (!suspend(request))
        return false;
    request->waiter.topic = request->topic;
    request->waiter.deadline = deadline;
    request->waiter.wake = resume;
    request->waiter.context = request;
    wakeups_wait(request->context->wakeups, &request->waiter);
    return true;
}

bool request_subscribe(struct request *request, const char *topic)
{
    g_autofree char *previous = request->topic;
    request->topic = g_strdup(topic);
    if (previous)
        return true;
    /* Waiting connections are never evicted, so they must leave room for the rest. */
    int64_t limit = request->context->max_connections * 3 / 4;
    return ++request->context->waiting <= limit ||
           error_set(&request->error, ERROR_BUSY, "too_many_waiting",
                     "%" PRId64 " long polls and event streams are open already; try again soon, "
                     "or raise the daemon's --max-connections",
                     limit);
}

bool request_defer(struct request *request, enum execution execution)
{
    if (request->execution != EXECUTION_INLINE)
        return false;
    request->execution = execution;
    request->state = REQUEST_HANDLING;
    return true;
}

bool request_wait(struct request *request, const char *topic, double seconds)
{
    double deadline = request->arrival + seconds;
    if (!(clock_seconds() < deadline) || request->context->stopping)
        return false;
    if (request_subscribe(request, topic)) {
        request->waiter.deadline = deadline;
        request->state = REQUEST_WAITING;
    }
    return true;
}
