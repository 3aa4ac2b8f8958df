#include "server/http/reply.h"

#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/http/socket.h"
#include "server/json/emit.h"

#include <glib.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum { LARGE_REPLY = 256 << 10, STREAM_BLOCK_SIZE = 32 << 10 };

void reply_reset(struct reply *reply)
{
    while (reply->header_count > reply->kept_headers)
        g_free(reply->headers[--reply->header_count].value);
    g_clear_pointer(&reply->owned, free);
    g_clear_pointer(&reply->response, MHD_destroy_response);
    reply->status = 0;
    reply->type = reply->data = nullptr;
    reply->size = 0;
}

void reply_clear(struct request *request)
{
    request->reply.kept_headers = 0;
    reply_reset(&request->reply);
    request->context->unsent_bytes -= request->reply.reserved;
}

void reply_status(struct request *request, unsigned status)
{
    request->reply.status = status;
}

void reply_header(struct request *request, const char *name, const char *format, ...)
{
    struct reply *reply = &request->reply;
    g_assert(reply->header_count < MAX_REPLY_HEADERS);
    va_list arguments;
    va_start(arguments, format);
    reply->headers[reply->header_count].name = name;
    reply->headers[reply->header_count++].value = g_strdup_vprintf(format, arguments);
    va_end(arguments);
}

void reply_filename(struct request *request, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *name = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *escaped = g_uri_escape_string(g_strdelimit(name, "/\\", '_'), nullptr, FALSE);
    g_strcanon(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".-", '_');
    reply_header(request, "Content-Disposition", "attachment; filename=\"%s\"; filename*=UTF-8''%s",
                 name, escaped);
}

bool reply_static(struct request *request, const char *type, const void *data, size_t size)
{
    request->reply.type = type;
    request->reply.data = data;
    request->reply.size = size;
    return true;
}

bool reply_bytes(struct request *request, const char *type, struct bytes *body, struct error *error)
{
    struct bytes taken = *body;
    *body = (struct bytes){};
    if (taken.failed) {
        free(taken.data);
        return error_no_memory(error);
    }
    request->reply.owned = taken.data;
    return reply_static(request, type, taken.data, taken.size);
}

bool reply_json_if(bool ok, struct request *request, struct bytes *body, struct error *error)
{
    if (ok)
        return reply_json(request, body, error);
    free(body->data);
    return false;
}

bool reply_file(struct request *request, const char *type, int file, struct error *error)
{
    struct stat status;
    request->reply.type = type;
    if (fstat(file, &status) == 0 &&
        (request->reply.response = MHD_create_response_from_fd64(status.st_size, file)))
        return true;
    close(file);
    return error_no_memory(error);
}

/* Replies that are made while they are sent: downloads and Server-Sent Events. */

struct stream_sender {
    struct request *request;
    struct stream stream;
    struct bytes piece;
    size_t sent; /* of the piece */
    bool ended, failed;
    double interval; /* between polls for events; 0 for a download */
    bool due;        /* it is time for such a poll */
    double heartbeat_at;
};

static void make_piece(void *context)
{
    struct stream_sender *sender = context;
    struct error error = {};
    sender->piece.size = sender->sent = 0;
    sender->failed =
        !sender->stream.next(sender->stream.state, &sender->piece, &sender->ended, &error) ||
        (sender->piece.failed && !error_no_memory(&error));
    if (sender->failed)
        log_warning("%s was cut short: %s", sender->request->match.route->path, error.detail);
}

static void poll_events(struct stream_sender *sender)
{
    static const char heartbeat[] = ":\n\n";
    struct request *request = sender->request;
    request->waiter.mark = wakeups_mark(request->context->wakeups);
    make_piece(sender);
    double now = clock_seconds();
    if (!sender->piece.size && now >= sender->heartbeat_at)
        bytes_put(&sender->piece, heartbeat, strlen(heartbeat));
    if (sender->piece.size)
        sender->heartbeat_at = now + HEARTBEAT_SECONDS;
}

/* Streams tick together, so that hundreds of them cost each thread one waking. */
static double next_tick(const struct stream_sender *sender)
{
    return (floor(clock_seconds() / sender->interval) + 1) * sender->interval;
}

/* Returns 0 only once the connection is suspended: otherwise libmicrohttpd would spin. */
static ssize_t read_stream(void *context, [[maybe_unused]] uint64_t position, char *buffer,
                           size_t room)
{
    struct stream_sender *sender = context;
    connection_mark_active(sender->request->connection);
    if (sender->due) {
        sender->due = false;
        poll_events(sender);
    }
    if (sender->failed)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    size_t size = MIN(room, sender->piece.size - sender->sent);
    if (size) {
        memcpy(buffer, sender->piece.data + sender->sent, size);
        sender->sent += size;
        return (ssize_t)size;
    }
    if (sender->ended)
        return MHD_CONTENT_READER_END_OF_STREAM;
    if (sender->interval == 0)
        return request_suspend_for_task(sender->request, EXECUTION_HEAVY, make_piece, sender)
                   ? 0
                   : MHD_CONTENT_READER_END_WITH_ERROR;
    sender->due = true;
    return request_suspend_until(sender->request, next_tick(sender))
               ? 0
               : MHD_CONTENT_READER_END_OF_STREAM;
}

static void free_sender(void *context)
{
    struct stream_sender *sender = context;
    sender->stream.release(sender->stream.state);
    free(sender->piece.data);
    g_free(sender);
}

static bool start_stream(struct request *request, const char *type, struct stream stream,
                         double interval)
{
    struct stream_sender *sender = g_new(struct stream_sender, 1);
    *sender = (struct stream_sender){
        .request = request, .stream = stream, .interval = interval, .due = interval > 0};
    request->reply.type = type;
    request->reply.response = MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK_SIZE,
                                                                read_stream, sender, free_sender);
    if (request->reply.response)
        return true;
    free_sender(sender);
    return error_no_memory(&request->error);
}

bool reply_stream(struct request *request, const char *type, struct stream stream)
{
    return start_stream(request, type, stream, 0);
}

bool reply_events(struct request *request, const char *topic, unsigned interval_ms,
                  struct stream stream)
{
    reply_header(request, "X-Accel-Buffering", "no"); /* or nginx holds events back */
    return start_stream(request, MEDIA_EVENTS, stream, interval_ms / 1e3) &&
           request_subscribe(request, topic);
}

void event_append(struct bytes *piece, const char *name, int64_t id, const void *data, size_t size)
{
    g_autofree char *head = g_strdup_printf("event: %s\nid: %" PRId64 "\ndata: ", name, id);
    bytes_put(piece, head, strlen(head));
    bytes_put(piece, data, size);
    bytes_put(piece, "\n\n", 2);
}

/* Errors. */

static const struct schema field_error_schema = {MEMBERS(
    {"pointer", MEMBER_TEXT, .help = "A JSON pointer to the field, or /name of a parameter."},
    {"detail", MEMBER_TEXT, .help = "What is wrong with it."})};

const struct schema problem_schema = {
    "Problem",
    MEMBERS({"type", MEMBER_TEXT, .help = "Always about:blank: `code` tells problems apart."},
            {"title", MEMBER_TEXT, .help = "The status in words."},
            {"status", MEMBER_INTEGER, .help = "The HTTP status."},
            {"code", MEMBER_TEXT, .help = "A stable name for programs to test."},
            {"detail", MEMBER_TEXT, .help = "What to change."},
            {"errors", MEMBER_OBJECT, .schema = &field_error_schema, .lists = 1, .optional = true,
             .help = "The fields at fault."})};

static const unsigned status_of_kind[] = {
    [ERROR_UNREADABLE] = 400, [ERROR_NOT_FOUND] = 404, [ERROR_CONFLICT] = 409,
    [ERROR_TOO_LARGE] = 413,  [ERROR_INVALID] = 422,   [ERROR_BUSY] = 429,
    [ERROR_INTERNAL] = 500,   [ERROR_NO_MEMORY] = 503, [ERROR_DISK_FULL] = 507,
};

static void emit_problem(struct bytes *out, const struct error *error, unsigned status)
{
    emit_object(out, nullptr);
    emit_text(out, "type", "about:blank");
    emit_text(out, "title", MHD_get_reason_phrase_for(status));
    emit_integer(out, "status", status);
    emit_text(out, "code", error->code);
    emit_text(out, "detail", error->detail);
    if (*error->pointer) {
        emit_array(out, "errors");
        emit_object(out, nullptr);
        emit_text(out, "pointer", error->pointer);
        emit_text(out, "detail", error->detail);
        emit_object_end(out);
        emit_array_end(out);
    }
    emit_object_end(out);
}

static void reply_problem(struct request *request)
{
    struct error *error = &request->error;
    unsigned chosen = request->reply.error_status;
    unsigned status = chosen ? chosen : status_of_kind[error->kind];
    if (status >= 500 && !chosen && request->match.route)
        log_error("%s %s: %s", request->method, request->match.route->path, error->detail);
    if (status == 429 || status == 503)
        reply_header(request, MHD_HTTP_HEADER_RETRY_AFTER, "1");
    struct bytes body = {};
    emit_problem(&body, error, status);
    reply_status(request, status);
    reply_bytes(request, MEDIA_PROBLEM, &body, error);
}

/* Sending. */

/* Only a GET is sure to have changed nothing. One reply always fits, however large. */
bool reply_reserve(struct request *request, struct error *error)
{
    const struct reply *reply = &request->reply;
    if (!reply->owned || reply->size < LARGE_REPLY ||
        !g_str_equal(request->match.route->method, MHD_HTTP_METHOD_GET))
        return true;
    int64_t limit = request->context->config->max_unsent_bytes;
    request->reply.reserved = reply->size;
    size_t others = atomic_fetch_add(&request->context->unsent_bytes, reply->size);
    return others == 0 || others + reply->size <= (size_t)limit ||
           error_set(
               error, ERROR_BUSY, "too_many_unsent",
               "other clients have yet to read %zu bytes of large replies; try again soon, or "
               "raise the daemon's --max-unsent-bytes",
               others);
}

/* The tag is a hash of the body, so it can't go stale. A 304 keeps the body, which libmicrohttpd
 * does not send, so that its Content-Length stays true. */
static void add_etag(struct request *request)
{
    struct reply *reply = &request->reply;
    char tag[20];
    snprintf(tag, sizeof tag, "\"%016" PRIx64 "\"", XXH3_64bits(reply->data, reply->size));
    reply_header(request, MHD_HTTP_HEADER_ETAG, "%s", tag);
    const char *known = request_header(request, MHD_HTTP_HEADER_IF_NONE_MATCH);
    if (known && (strstr(known, tag) || g_str_equal(known, "*")))
        reply->status = MHD_HTTP_NOT_MODIFIED;
}

static struct MHD_Response *response_from_memory(struct reply *reply)
{
    struct MHD_Response *response = MHD_create_response_from_buffer(
        reply->size, (void *)reply->data,
        reply->owned ? MHD_RESPMEM_MUST_FREE : MHD_RESPMEM_PERSISTENT);
    if (response)
        reply->owned = nullptr;
    return response;
}

static bool add_headers(const struct reply *reply)
{
    struct MHD_Response *response = reply->response;
    bool ok = !reply->type ||
              MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, reply->type);
    for (size_t i = 0; ok && i < reply->header_count; i++)
        ok = MHD_add_response_header(response, reply->headers[i].name, reply->headers[i].value);
    return ok && MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-cache") &&
           MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
}

bool reply_send(struct request *request, unsigned *status)
{
    struct reply *reply = &request->reply;
    const struct route *route = request->match.route;
    if (request->error.kind)
        reply_problem(request);
    if (!reply->status)
        reply->status = route->status ? route->status : MHD_HTTP_OK;
    if (!reply->response) {
        if (reply->status == MHD_HTTP_OK && g_str_equal(route->method, MHD_HTTP_METHOD_GET))
            add_etag(request);
        reply->response = response_from_memory(reply);
    }
    *status = reply->status;
    return reply->response && add_headers(reply) &&
           MHD_queue_response(request->connection, reply->status, reply->response) == MHD_YES;
}
