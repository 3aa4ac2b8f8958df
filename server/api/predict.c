#include "server/api/routes.h"

#include "server/api/datasets.h"
#include "server/formats/input.h"
#include "server/http/reply.h"
#include "server/http/request.h"
#include "server/json/schema.h"
#include "server/models/inference.h"
#include "server/service.h"

#include <glib.h>
#include <stdlib.h>

enum {
    INLINE_WORK = 1 << 21, /* rows times parameters: well under a millisecond */
    HEADER_WARNINGS = 8,
    ROW_DEPTH = 2, /* in {"rows": [...]} */
};

struct predict_query {
    int64_t format;
    struct csv_options csv;
};

static const struct field query_fields[] = {
    {"format", "Of the reply. By default JSON, or CSV if the Accept header asks for it.",
     FIELD_CHOICE, offsetof(struct predict_query, format), .optional = true,
     .choices = (const char *const[]){[ANSWER_JSON] = "json", [ANSWER_CSV] = "csv", NULL}},
    {.type = FIELD_GROUP,
     .offset = offsetof(struct predict_query, csv),
     .fields = csv_option_fields},
    {0}};

static const struct schema rows_schema = {
    "PredictionRows", MEMBERS({"rows", MEMBER_OBJECT, .lists = 1,
                               .help = "Raw cells by column name; null is missing."})};

static const struct schema predictions_schema = {
    "Predictions",
    MEMBERS(
        {"predictions", MEMBER_ANY, .lists = 1,
         .help = "For each row a label, a number, or a list with a number for each target."},
        {"classes", MEMBER_TEXT, .lists = 1, .optional = true, .help = "In sorted order."},
        {"probabilities", MEMBER_NUMBER, .lists = 2, .optional = true,
         .help = "For each row, one for each class."},
        {"targets", MEMBER_TEXT, .lists = 1, .optional = true, .help = "Of a regression."},
        {"warnings", MEMBER_TEXT, .lists = 1, .help = "Such as levels that training never saw."})};

static enum answer_format format_of(const struct request *request)
{
    const struct predict_query *query = request_query(request);
    if (query->format != UNSET)
        return query->format;
    const char *accepted = request_header(request, "Accept");
    return accepted && span_starts(span_of(accepted), "text/csv") ? ANSWER_CSV : ANSWER_JSON;
}

static struct span body_of(const struct request *request)
{
    return (struct span){request_body(request)->data, request_body(request)->size};
}

/* curl calls everything a form, so the bytes decide unless CSV was declared. */
static bool has_json(const struct request *request)
{
    const char *type = request_body(request)->type;
    return !(type && span_starts(span_of(type), "text/csv")) && json_rows_likely(body_of(request));
}

static struct dataset *read_rows(const struct config *config, struct request *request,
                                 const struct served_model *model, struct texts *warnings,
                                 struct error *error)
{
    struct span body = body_of(request);
    const struct predict_query *query = request_query(request);
    if (has_json(request))
        return request_reserve_json(request, ROW_DEPTH, error)
                   ? json_rows_read(model->form, body, &query->csv, config->max_body_bytes,
                                    warnings, error)
                   : NULL;
    struct read_limits limits = read_limits_of(config);
    return input_read_csv(model->form, body.text, body.size, &query->csv, &limits, warnings, error);
}

/* As a JSON list in ASCII, which any text can take in a header. */
static void warn_in_header(struct request *request, const struct texts *warnings)
{
    json_t *list = json_array();
    for (size_t i = 0; i < warnings->count && i < HEADER_WARNINGS; i++) {
        g_autofree char *text = g_utf8_make_valid(warnings->items[i], -1);
        json_array_append_new(list, json_string(text));
    }
    char *text = json_dumps(list, JSON_ENSURE_ASCII);
    if (text && warnings->count)
        reply_header(request, "Descentd-Warnings", "%s", text);
    free(text);
    json_decref(list);
}

static bool next_piece(void *answer, struct bytes *piece, bool *ended, struct error *error)
{
    return answer_next(answer, piece, ended, error);
}

static void release_answer(void *answer)
{
    answer_free(answer);
}

/* Takes the answer. */
static bool send_answer(struct request *request, struct prediction_answer *answer,
                        enum answer_format format, struct error *error)
{
    const char *type = format == ANSWER_CSV ? MEDIA_CSV : MEDIA_JSON;
    if (format == ANSWER_CSV)
        warn_in_header(request, answer_warnings(answer));
    if (answer_is_long(answer))
        return reply_stream(request, type, (struct stream){next_piece, release_answer, answer});
    struct bytes body = {0};
    bool ended;
    bool ok = answer_next(answer, &body, &ended, error) && reply_bytes(request, type, &body, error);
    answer_free(answer);
    free(body.data);
    return ok;
}

static bool predict_with(const struct config *config, struct request *request,
                         struct served_model *model, struct error *error)
{
    struct texts warnings = {0};
    struct dataset *rows = read_rows(config, request, model, &warnings, error);
    if (!rows ||
        (rows->table.rows * model->trained.network->architecture.parameter_count > INLINE_WORK &&
         request_defer(request, EXECUTION_HEAVY))) {
        bool deferred = rows;
        dataset_free(rows);
        texts_clear(&warnings);
        return deferred;
    }
    enum answer_format format = format_of(request);
    struct prediction_answer *answer = answer_new(model, rows, &warnings, format, error);
    return answer && send_answer(request, answer, format, error);
}

static bool predict(struct service *service, struct request *request, struct error *error)
{
    /* A few bytes of CSV may be gzip, and hold any number of rows. */
    if (!has_json(request) && request_defer(request, EXECUTION_HEAVY))
        return true;
    struct served_model *model = model_cache_find(service->models, request_id(request));
    if (!model && request_defer(request, EXECUTION_BLOCKING))
        return true;
    if (!model && !(model = model_cache_get(service->models, request_id(request), error)))
        return false;
    bool ok = predict_with(service->config, request, model, error);
    model_release(model);
    return ok;
}

const struct route predict_routes[] = {
    {"POST", "/v1/jobs/{id}/predict", "predict", "Predict with a job's model",
     "Takes raw rows as JSON or CSV, and answers in the original labels and units.",
     .execution = EXECUTION_INLINE, QUERY(query_fields, struct predict_query),
     .body_kind = BODY_LARGE, .body = &rows_schema, .body_types = MEDIA_TYPES("text/csv"),
     .reply = &predictions_schema, .reply_types = MEDIA_TYPES("text/csv"), .handle = predict},
    {0}};
