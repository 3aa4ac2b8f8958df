/* Takes in a request's body, raw or as the `file` part of a form, within the limits. */
#include "server/http/exchange.h"

#include <string.h>

enum { FORM_BUFFER_SIZE = 64 << 10 };

#define bad_form(error, ...) error_set(error, ERROR_UNREADABLE, "invalid_form", __VA_ARGS__)

size_t intake_declared_size(const struct request *request)
{
    if (request_header(request, MHD_HTTP_HEADER_TRANSFER_ENCODING))
        return SIZE_MAX;
    const char *length = request_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH);
    return length ? MIN(g_ascii_strtoull(length, NULL, 10), SIZE_MAX - 1) : 0;
}

static bool takes_files(const struct route *route)
{
    return route->body_kind == BODY_LARGE;
}

static bool check_size(const struct request *request, size_t size, struct error *error)
{
    const struct config *config = request->server->service->config;
    bool file = takes_files(request->match.route);
    int64_t limit = file ? config->max_upload_bytes : config->max_body_bytes;
    return size <= (size_t)limit ||
           error_set(error, ERROR_TOO_LARGE, "body_too_large",
                     "the body may have at most %" PRId64 " bytes; the daemon's %s raises that",
                     limit, file ? "--max-upload-bytes" : "--max-body-bytes");
}

static bool add_part(struct request *request, const char *name, const char *type, const char *data,
                     uint64_t offset, size_t size)
{
    struct intake *intake = &request->intake;
    if (g_strcmp0(name, "file") != 0)
        return bad_form(&request->error,
                        "the form has a part named \"%s\"; send only one named \"file\", and put "
                        "options in the URL's query",
                        name ? name : "");
    if (offset != intake->spool.body.size)
        return bad_form(&request->error, "the form has several files; send one at a time");
    if (!intake->has_part) {
        intake->has_part = true;
        intake->part_type = g_strdup(type);
    }
    return spool_add(&intake->spool, data, size, &request->error);
}

static enum MHD_Result on_part(void *request, enum MHD_ValueKind kind G_GNUC_UNUSED,
                               const char *name, const char *filename G_GNUC_UNUSED,
                               const char *type, const char *encoding G_GNUC_UNUSED,
                               const char *data, uint64_t offset, size_t size)
{
    return add_part(request, name, type, data, offset, size) ? MHD_YES : MHD_NO;
}

bool intake_begin(struct request *request, struct error *error)
{
    static const char form_type[] = MHD_HTTP_POST_ENCODING_MULTIPART_FORMDATA;
    size_t declared = intake_declared_size(request);
    if (declared != SIZE_MAX && !check_size(request, declared, error))
        return false;
    const char *type = request_header(request, MHD_HTTP_HEADER_CONTENT_TYPE);
    request->intake.spool.body.type = type;
    if (!takes_files(request->match.route) || !type ||
        g_ascii_strncasecmp(type, form_type, strlen(form_type)) != 0)
        return true;
    request->intake.form =
        MHD_create_post_processor(request->connection, FORM_BUFFER_SIZE, on_part, request);
    return request->intake.form ||
           bad_form(error, "the Content-Type of a multipart form must name its boundary");
}

static bool malformed_form(struct error *error)
{
    /* A refusal from add_part says more. */
    return !error->kind && bad_form(error, "the multipart form is malformed or cut short");
}

bool intake_add(struct request *request, const char *data, size_t size, struct error *error)
{
    struct intake *intake = &request->intake;
    intake->received += size;
    if (!check_size(request, intake->received, error))
        return false;
    if (intake->form)
        return MHD_post_process(intake->form, data, size) == MHD_YES || malformed_form(error);
    return spool_add(&intake->spool, data, size, error);
}

static bool finish_form(struct intake *intake, struct error *error)
{
    if (MHD_destroy_post_processor(g_steal_pointer(&intake->form)) != MHD_YES)
        return malformed_form(error);
    intake->spool.body.type = intake->part_type;
    return intake->has_part || bad_form(error, "the form has no part named \"file\"");
}

bool intake_finish(struct request *request, struct error *error)
{
    struct intake *intake = &request->intake;
    if (intake->form && !finish_form(intake, error))
        return false;
    /* Many clients send {} with every POST. Anything more would be silently ignored. */
    if (request->match.route->body_kind == BODY_NONE && intake->received > strlen("null"))
        return error_set(error, ERROR_INVALID, "unexpected_body",
                         "%s %s takes no body; options go in the URL's query", request->method,
                         request->match.route->path);
    return spool_finish(&intake->spool, error);
}

void intake_clear(struct request *request)
{
    struct intake *intake = &request->intake;
    if (intake->form)
        MHD_destroy_post_processor(intake->form);
    g_free(intake->part_type);
    spool_clear(&intake->spool);
    *intake = (struct intake){.spool = intake->spool};
}
