/* What can be asked of a job's model: predictions, scores, exports and curvature. */
#include "core/train/curvature.h"
#include "server/api/datasets.h"
#include "server/api/routes.h"
#include "server/formats/input.h"
#include "server/jobs/attempt/plan.h"
#include "server/json/read.h"
#include "server/models/evaluation.h"
#include "server/models/export/export.h"
#include "server/models/inference.h"
#include "server/models/validation_rows.h"
#include "server/store/datasets.h"

#include <stdlib.h>
#include <string.h>

typedef struct served_model served_model;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(served_model, model_release)

enum {
    INLINE_WORK = 1 << 21, /* rows times parameters: well under a millisecond */
    HEADER_WARNINGS = 8,
    ROW_DEPTH = 2, /* in {"rows": [...]} */
};

struct predict_query {
    int64_t format;
    struct csv_options csv;
};

static const char *const answer_formats[] = {[ANSWER_JSON] = "json", [ANSWER_CSV] = "csv", nullptr};

static const struct field query_fields[] = {
    {"format", "Of the reply. By default JSON, or CSV if the Accept header asks for it.",
     FIELD_CHOICE, offsetof(struct predict_query, format), .optional = true,
     .choices = answer_formats},
    {.type = FIELD_GROUP,
     .offset = offsetof(struct predict_query, csv),
     .fields = csv_option_fields},
    {}};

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

static enum answer_format format_of(const struct request *request, int64_t named)
{
    if (named != UNSET)
        return named;
    const char *accepted = request_header(request, "Accept");
    return accepted && span_starts(span_of(accepted), "text/csv") ? ANSWER_CSV : ANSWER_JSON;
}

static struct span body_of(const struct request *request)
{
    return (struct span){request->body.data, request->body.size};
}

/* curl calls everything a form, so the bytes decide unless CSV was declared. */
static bool has_json(const struct request *request)
{
    const char *type = request->body.type;
    return !(type && span_starts(span_of(type), "text/csv")) && json_rows_likely(body_of(request));
}

static struct dataset *read_rows(const struct config *config, struct request *request,
                                 const struct served_model *model, struct texts *warnings,
                                 struct error *error)
{
    struct span body = body_of(request);
    const struct predict_query *query = request->query;
    if (has_json(request))
        return request_reserve_json(request, ROW_DEPTH, error)
                   ? json_rows_read(model->form, body, &query->csv, config->max_body_bytes,
                                    warnings, error)
                   : nullptr;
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
    struct bytes body = {};
    bool ended;
    bool ok = answer_next(answer, &body, &ended, error) && reply_bytes(request, type, &body, error);
    answer_free(answer);
    free(body.data);
    return ok;
}

static bool predict(struct service *service, struct request *request, struct error *error)
{
    /* A few bytes of CSV may be gzip, and hold any number of rows. */
    if (!has_json(request) && request_defer(request, EXECUTION_HEAVY))
        return true;
    g_autoptr(served_model) model = model_cache_find(service->models, request->id);
    if (!model && request_defer(request, EXECUTION_BLOCKING))
        return true;
    if (!model && !(model = model_cache_get(service->models, request->id, error)))
        return false;

    struct texts warnings = {};
    struct dataset *rows = read_rows(service->config, request, model, &warnings, error);
    if (!rows ||
        (rows->table.rows * model->trained.network->architecture.parameter_count > INLINE_WORK &&
         request_defer(request, EXECUTION_HEAVY))) {
        bool deferred = rows;
        dataset_free(rows);
        texts_clear(&warnings);
        return deferred;
    }
    const struct predict_query *query = request->query;
    enum answer_format format = format_of(request, query->format);
    struct prediction_answer *answer = answer_new(model, rows, &warnings, format, error);
    return answer && send_answer(request, answer, format, error);
}

static const struct field evaluate_fields[] = {
    {"dataset", "The id or name of a data set with the model's columns and its target.", FIELD_TEXT,
     .max = 1024, .required = true},
    {}};

static struct dataset *open_named_dataset(struct store *store, struct request *request,
                                          struct error *error)
{
    const json_t *document = request_json(request, error);
    char *reference;
    struct dataset *dataset = nullptr;
    fields_unset(evaluate_fields, &reference);
    if (document && fields_read(evaluate_fields, &reference, document, "", error))
        dataset = store_open_dataset(store, reference, nullptr, error);
    if (!dataset && error->kind == ERROR_NOT_FOUND)
        (void)error_at(error, "/dataset", "there is no data set with the id or name \"%s\"",
                       reference);
    fields_clear(evaluate_fields, &reference);
    return dataset;
}

static bool evaluate(struct service *service, struct request *request, struct error *error)
{
    g_autoptr(served_model) model = model_cache_get(service->models, request->id, error);
    struct dataset *dataset = model ? open_named_dataset(service->store, request, error) : nullptr;
    struct bytes out = {};
    bool ok = dataset && model_evaluate(model, &dataset->table, &service->stopping, &out, error);
    dataset_free(dataset);
    return reply_json_if(ok, request, &out, error);
}

struct validation_query {
    int64_t format, limit;
};

static const struct field validation_fields[] = {
    {"format", "By default JSON, or CSV if the Accept header asks for it.", FIELD_CHOICE,
     offsetof(struct validation_query, format), .optional = true, .choices = answer_formats},
    {"limit", "Gives an even sample of at most this many rows.", FIELD_INTEGER,
     offsetof(struct validation_query, limit), .min = 1, .max = UINT32_MAX, .optional = true},
    {}};

static bool next_validation_piece(void *reply, struct bytes *piece, bool *ended,
                                  struct error *error)
{
    return validation_reply_next(reply, piece, ended, error);
}

static void release_validation(void *reply)
{
    validation_reply_free(reply);
}

static bool get_validation(struct service *service, struct request *request, struct error *error)
{
    const struct validation_query *query = request->query;
    g_autoptr(served_model) model = model_cache_get(service->models, request->id, error);
    if (!model)
        return false;
    const enum answer_format format = format_of(request, query->format);
    const size_t limit = query->limit == UNSET ? SIZE_MAX : (size_t)query->limit;
    struct bytes rows = {};
    struct db *db = store_read(service->store);
    struct validation_reply *reply =
        store_read_end(db, store_get_validation_rows(db, request->id, &rows, error), error)
            ? validation_reply_new(model, &rows, format, limit, error)
            : nullptr;
    bytes_clear(&rows);
    if (!reply)
        return false;
    reply_header(request, "Descentd-Total-Rows", "%zu", validation_reply_total(reply));
    if (format == ANSWER_CSV)
        reply_filename(request, "%s-validation.csv", model->job_id);
    return reply_stream(request, format == ANSWER_CSV ? MEDIA_CSV : MEDIA_JSON,
                        (struct stream){next_validation_piece, release_validation, reply});
}

enum model_format { FORMAT_ONNX, FORMAT_SAFETENSORS };
static const char *const format_names[] = {"onnx", "safetensors", nullptr};

static const struct field export_fields[] = {
    {"format", "ONNX takes raw columns; safetensors holds the weights and describes the encoder.",
     FIELD_CHOICE, .choices = format_names, .fallback = FORMAT_ONNX},
    {}};

static bool export_model(struct service *service, struct request *request, struct error *error)
{
    const int64_t *format = request->query;
    g_autoptr(served_model) model = model_cache_get(service->models, request->id, error);
    if (!model)
        return false;
    struct bytes out = {};
    if (*format == FORMAT_SAFETENSORS) {
        export_safetensors(&model->trained, &out);
    } else if (!export_onnx(&model->trained, &out, error)) {
        bytes_clear(&out);
        return false;
    }
    reply_filename(request, "%s.%s", model->job_id, format_names[*format]);
    return reply_bytes(request, MEDIA_BINARY, &out, error);
}

static const struct schema curvature_schema = {
    "Curvature",
    MEMBERS(
        {"min_eigenvalue", MEMBER_NUMBER, .help = "Clearly negative where there is a way down."},
        {"max_eigenvalue", MEMBER_NUMBER, .help = "Plain descent is unstable above 2 over this."},
        {"grad_norm", MEMBER_NUMBER, .help = "Of the loss on the sample."},
        {"loss", MEMBER_NUMBER, .help = "On the sample, without dropout or penalty."},
        {"verdict", MEMBER_TEXT, .choices = point_names, .help = "The kind of point."},
        {"explanation", MEMBER_TEXT, .help = "What that means, and what to try."},
        {"rows", MEMBER_INTEGER, .help = "The training rows in the sample."},
        {"iterations", MEMBER_INTEGER, .help = "Of the Lanczos method."},
        {"converged", MEMBER_FLAG, .help = "If not, the true extremes may lie further out."})};

static bool measure_curvature(struct service *service, struct request *request, struct error *error)
{
    g_autoptr(served_model) model = model_cache_get(service->models, request->id, error);
    const json_t *document = model ? request_json(request, error) : nullptr;
    if (!document || !fields_read((const struct field[]){{}}, nullptr, document, "", error))
        return false;
    struct job_plan plan;
    struct curvature found;
    bool ok =
        job_plan_open_stored(&plan, service->features, service->store, model->job_id, error) &&
        curvature_measure(model->trained.network, &plan.run.train, service->config->kernel,
                          &service->stopping, &found, error);
    job_plan_close(&plan, service->features);
    feature_cache_trim(service->features); /* the workers do this only after work of their own */
    if (!ok && strcmp(error->code, "dataset_not_found") == 0)
        return error_set(error, ERROR_CONFLICT, "dataset_deleted",
                         "curvature needs the job's rows, and their data set has been deleted");
    if (!ok)
        return false;
    struct bytes out = {};
    emit_object(&out, nullptr);
    emit_number(&out, "min_eigenvalue", found.min_eigenvalue);
    emit_number(&out, "max_eigenvalue", found.max_eigenvalue);
    emit_number(&out, "grad_norm", found.grad_norm);
    emit_number(&out, "loss", found.loss);
    emit_text(&out, "verdict", point_names[found.verdict]);
    emit_text(&out, "explanation", point_explanations[found.verdict]);
    emit_integer(&out, "rows", found.rows);
    emit_integer(&out, "iterations", found.iterations);
    emit_flag(&out, "converged", found.converged);
    emit_object_end(&out);
    return reply_json(request, &out, error);
}

const struct route model_routes[] = {
    {"POST", "/v1/jobs/{id}/predict", "predict", "Predict with a job's model",
     "Takes raw rows as JSON or CSV, and answers in the original labels and units.",
     .execution = EXECUTION_INLINE, QUERY(query_fields, struct predict_query),
     .body_kind = BODY_LARGE, .body = &rows_schema, .body_types = MEDIA_TYPES("text/csv"),
     .reply = &predictions_schema, .reply_types = MEDIA_TYPES("text/csv"), .handle = predict},
    {"POST", "/v1/jobs/{id}/evaluate", "evaluate", "Score a job's model on a data set",
     "Metrics are in the original units. Rows without a known target are left out.",
     .execution = EXECUTION_HEAVY, .body_kind = BODY_SMALL,
     .body = &(const struct schema){"EvaluationRequest", .fields = evaluate_fields},
     .reply = &evaluation_schema, .handle = evaluate},
    {"GET", "/v1/jobs/{id}/validation", "get_validation", "Download a job's validation rows",
     "Each with its truth and the answer that `result.metrics` scored.",
     .execution = EXECUTION_HEAVY, QUERY(validation_fields, struct validation_query),
     .reply = &validation_rows_schema, .reply_types = MEDIA_TYPES("text/csv"),
     .handle = get_validation},
    {"GET", "/v1/jobs/{id}/model", "export_model", "Download a job's model",
     "As ONNX, with the encoder inside the graph, or as safetensors for PyTorch.",
     .execution = EXECUTION_HEAVY, QUERY(export_fields, int64_t),
     .reply_types = MEDIA_TYPES(MEDIA_BINARY), .handle = export_model},
    {"POST", "/v1/jobs/{id}/curvature", "measure_curvature",
     "Tell a saddle point from a minimum or a flat stretch",
     "The extreme eigenvalues of the loss's Hessian, for an ended or paused job.",
     .execution = EXECUTION_HEAVY, .body_kind = BODY_SMALL, .reply = &curvature_schema,
     .handle = measure_curvature},
    {}};
