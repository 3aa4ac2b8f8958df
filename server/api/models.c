/* What can be asked of a job's model, apart from predictions. */
#include "server/api/routes.h"

#include "core/train/curvature.h"
#include "server/http/reply.h"
#include "server/http/request.h"
#include "server/jobs/attempt/plan.h"
#include "server/json/emit.h"
#include "server/json/read.h"
#include "server/models/export/export.h"
#include "server/models/inference.h"
#include "server/service.h"
#include "server/store/datasets.h"

#include <stdlib.h>
#include <string.h>

/* Writes the reply's body. */
typedef bool model_action(struct service *service, struct request *request,
                          const struct served_model *model, struct bytes *out, struct error *error);

static bool act_on_model(struct service *service, struct request *request, model_action *action,
                         const char *type, struct error *error)
{
    struct bytes out = {0};
    struct served_model *model = model_cache_get(service->models, request_id(request), error);
    bool ok = model && action(service, request, model, &out, error) &&
              reply_bytes(request, type, &out, error);
    free(out.data);
    model_release(model);
    return ok;
}

struct evaluate_body {
    char *dataset;
};

static const struct field evaluate_fields[] = {
    {"dataset", "The id or name of a data set with the model's columns and its target.", FIELD_TEXT,
     offsetof(struct evaluate_body, dataset), .max = 1024, .required = true},
    {0}};

static struct dataset *open_named_dataset(struct store *store, struct request *request,
                                          struct error *error)
{
    const json_t *document = request_json(request, error);
    struct evaluate_body body;
    struct dataset *dataset = NULL;
    fields_unset(evaluate_fields, &body);
    if (document && fields_read(evaluate_fields, &body, document, "", error))
        dataset = store_open_dataset(store, body.dataset, NULL, error);
    if (!dataset && error->kind == ERROR_NOT_FOUND)
        (void)error_at(error, "/dataset", "there is no data set with the id or name \"%s\"",
                       body.dataset);
    fields_clear(evaluate_fields, &body);
    return dataset;
}

static bool write_evaluation(struct service *service, struct request *request,
                             const struct served_model *model, struct bytes *out,
                             struct error *error)
{
    struct dataset *dataset = open_named_dataset(service->store, request, error);
    bool ok = dataset && model_evaluate(model, &dataset->table, &service->stopping, out, error);
    dataset_free(dataset);
    return ok;
}

static bool evaluate(struct service *service, struct request *request, struct error *error)
{
    return act_on_model(service, request, write_evaluation, MEDIA_JSON, error);
}

enum model_format { FORMAT_ONNX, FORMAT_SAFETENSORS };
static const char *const format_names[] = {"onnx", "safetensors", NULL};

struct export_query {
    int64_t format;
};

static const struct field export_fields[] = {
    {"format", "ONNX takes raw columns; safetensors holds the weights and describes the encoder.",
     FIELD_CHOICE, offsetof(struct export_query, format), .choices = format_names,
     .fallback = FORMAT_ONNX},
    {0}};

static bool write_file(struct service *service, struct request *request,
                       const struct served_model *model, struct bytes *out, struct error *error)
{
    (void)service;
    const struct export_query *query = request_query(request);
    if (query->format == FORMAT_SAFETENSORS)
        export_safetensors(model->trained.encoder, model->trained.network, out);
    else if (!export_onnx(model->trained.encoder, model->trained.network, out, error))
        return false;
    reply_filename(request, "%s.%s", model->job_id, format_names[query->format]);
    return true;
}

static bool export_model(struct service *service, struct request *request, struct error *error)
{
    return act_on_model(service, request, write_file, MEDIA_BINARY, error);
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

static bool write_curvature(struct service *service, struct request *request,
                            const struct served_model *model, struct bytes *out,
                            struct error *error)
{
    const json_t *document = request_json(request, error);
    if (!document || !fields_read((const struct field[]){{0}}, NULL, document, "", error))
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
    emit_object(out, NULL);
    emit_number(out, "min_eigenvalue", found.min_eigenvalue);
    emit_number(out, "max_eigenvalue", found.max_eigenvalue);
    emit_number(out, "grad_norm", found.grad_norm);
    emit_number(out, "loss", found.loss);
    emit_text(out, "verdict", point_names[found.verdict]);
    emit_text(out, "explanation", point_explanations[found.verdict]);
    emit_integer(out, "rows", found.rows);
    emit_integer(out, "iterations", found.iterations);
    emit_flag(out, "converged", found.converged);
    emit_object_end(out);
    return true;
}

static bool measure_curvature(struct service *service, struct request *request, struct error *error)
{
    return act_on_model(service, request, write_curvature, MEDIA_JSON, error);
}

const struct route model_routes[] = {
    {"POST", "/v1/jobs/{id}/evaluate", "evaluate", "Score a job's model on a data set",
     "Metrics are in the original units. Rows without a known target are left out.",
     .execution = EXECUTION_HEAVY, .body_kind = BODY_SMALL,
     .body = &(const struct schema){"EvaluationRequest", .fields = evaluate_fields},
     .reply = &evaluation_schema, .handle = evaluate},
    {"GET", "/v1/jobs/{id}/model", "export_model", "Download a job's model",
     "As ONNX, with the encoder inside the graph, or as safetensors for PyTorch.",
     .execution = EXECUTION_HEAVY, QUERY(export_fields, struct export_query),
     .reply_types = MEDIA_TYPES(MEDIA_BINARY), .handle = export_model},
    {"POST", "/v1/jobs/{id}/curvature", "measure_curvature",
     "Tell a saddle point from a minimum or a flat stretch",
     "The extreme eigenvalues of the loss's Hessian, for an ended or paused job.",
     .execution = EXECUTION_HEAVY, .body_kind = BODY_SMALL, .reply = &curvature_schema,
     .handle = measure_curvature},
    {0}};
