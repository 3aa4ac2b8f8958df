#include "server/http/exchange.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum { LARGE_REPLY = 256 << 10 };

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
    g_autofree char *escaped = g_uri_escape_string(g_strdelimit(name, "/\\", '_'), NULL, FALSE);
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
    *body = (struct bytes){0};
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

void reply_clear(struct reply *reply, size_t kept_headers)
{
    while (reply->header_count > kept_headers)
        g_free(reply->headers[--reply->header_count].value);
    g_clear_pointer(&reply->owned, free);
    g_clear_pointer(&reply->response, MHD_destroy_response);
    reply->status = 0;
    reply->type = reply->data = NULL;
    reply->size = 0;
}

/* Only a GET is sure to have changed nothing. One reply always fits, however large. */
bool reply_reserve(struct request *request, struct error *error)
{
    const struct reply *reply = &request->reply;
    if (!reply->owned || reply->size < LARGE_REPLY ||
        !g_str_equal(request->match.route->method, MHD_HTTP_METHOD_GET))
        return true;
    int64_t limit = request->server->service->config->max_unsent_bytes;
    request->unsent = reply->size;
    size_t others = atomic_fetch_add(&request->server->unsent, reply->size);
    return others == 0 || others + reply->size <= (size_t)limit ||
           error_set(
               error, ERROR_BUSY, "too_many_unsent",
               "other clients have yet to read %zu bytes of large replies; try again soon, or "
               "raise the daemon's --max-unsent-bytes",
               others);
}

/* The tag is a hash of the body, so it can't go stale. A 304 keeps the body, which libmicrohttpd
 * does not send, so that its Content-Length stays true. */
static void tag_reply(struct request *request)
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
        reply->owned = NULL;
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

enum MHD_Result reply_send(struct request *request)
{
    struct reply *reply = &request->reply;
    const struct route *route = request->match.route;
    if (!reply->status)
        reply->status = route->status ? route->status : MHD_HTTP_OK;
    if (!reply->response) {
        if (reply->status == MHD_HTTP_OK && g_str_equal(route->method, MHD_HTTP_METHOD_GET))
            tag_reply(request);
        reply->response = response_from_memory(reply);
    }
    if (!reply->response || !add_headers(reply))
        return MHD_NO;
    return MHD_queue_response(request->connection, reply->status, reply->response);
}
