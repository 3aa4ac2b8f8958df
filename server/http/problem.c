#include "server/http/problem.h"

#include "server/base/log.h"
#include "server/http/exchange.h"
#include "server/json/emit.h"

static const struct schema fault_schema = {MEMBERS(
    {"pointer", MEMBER_TEXT, .help = "A JSON pointer to the field, or /name of a parameter."},
    {"detail", MEMBER_TEXT, .help = "What is wrong with it."})};

const struct schema problem_schema = {
    "Problem",
    MEMBERS({"type", MEMBER_TEXT, .help = "Always about:blank: `code` tells problems apart."},
            {"title", MEMBER_TEXT, .help = "The status in words."},
            {"status", MEMBER_INTEGER, .help = "The HTTP status."},
            {"code", MEMBER_TEXT, .help = "A stable name for programs to test."},
            {"detail", MEMBER_TEXT, .help = "What to change."},
            {"errors", MEMBER_OBJECT, .schema = &fault_schema, .lists = 1, .optional = true,
             .help = "The fields at fault."})};

static const unsigned status_of_kind[] = {
    [ERROR_UNREADABLE] = 400, [ERROR_NOT_FOUND] = 404, [ERROR_CONFLICT] = 409,
    [ERROR_TOO_LARGE] = 413,  [ERROR_INVALID] = 422,   [ERROR_BUSY] = 429,
    [ERROR_INTERNAL] = 500,   [ERROR_NO_MEMORY] = 503, [ERROR_DISK_FULL] = 507,
};

void problem_status(struct request *request, unsigned status)
{
    request->error_status = status;
}

static void emit_problem(struct bytes *out, const struct error *error, unsigned status)
{
    emit_object(out, NULL);
    emit_text(out, "type", "about:blank");
    emit_text(out, "title", MHD_get_reason_phrase_for(status));
    emit_integer(out, "status", status);
    emit_text(out, "code", error->code);
    emit_text(out, "detail", error->detail);
    if (*error->pointer) {
        emit_array(out, "errors");
        emit_object(out, NULL);
        emit_text(out, "pointer", error->pointer);
        emit_text(out, "detail", error->detail);
        emit_object_end(out);
        emit_array_end(out);
    }
    emit_object_end(out);
}

void problem_reply(struct request *request)
{
    struct error *error = &request->error;
    unsigned status = request->error_status ? request->error_status : status_of_kind[error->kind];
    if (status >= 500 && !request->error_status && request->match.route)
        log_error("%s %s: %s", request->method, request->match.route->path, error->detail);
    if (status == 429 || status == 503)
        reply_header(request, MHD_HTTP_HEADER_RETRY_AFTER, "1");
    struct bytes body = {0};
    emit_problem(&body, error, status);
    reply_status(request, status);
    reply_bytes(request, MEDIA_PROBLEM, &body, error);
}
