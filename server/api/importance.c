/* The importance of a job's columns: as its run stored it, or else measured on request. */
#include "server/models/importance.h"

#include "server/api/routes.h"
#include "server/formats/dataset.h"
#include "server/http/auth.h"
#include "server/jobs/resolve/spec.h"
#include "server/store/datasets.h"
#include "server/store/queue.h"

static const struct field query_fields[] = {
    {"dataset",
     "The id or name of a data set to measure on, with the model's columns and its target. It "
     "needs the full token.",
     FIELD_TEXT, .max = 1024, .optional = true},
    {}};

static char *measure_on_named(struct service *service, const struct served_model *model,
                              const char *name, struct error *error)
{
    struct dataset *dataset = store_open_dataset(service->store, name, nullptr, error);
    if (!dataset && error->kind == ERROR_NOT_FOUND)
        (void)error_at(error, "/dataset", "there is no data set with the id or name \"%s\"", name);
    char *json = dataset ? model_importance(model, &dataset->table, (struct holdout){.fraction = 1},
                                            MEASURED_ON_DATASET, &service->stopping, error)
                         : nullptr;
    dataset_free(dataset);
    return json;
}

/* With folds the served model has learnt from every row, and the folds' networks are gone. */
static char *measure_on_source(struct service *service, const struct served_model *model,
                               const struct data_source *source, struct error *error)
{
    if (source->validation)
        return model_importance(model, source->validation,
                                (struct holdout){.fraction = 1, .learnt = source->holdout.learnt},
                                MEASURED_ON_VALIDATION, &service->stopping, error);
    if (source->holdout.fraction > 0 && !holdout_networks(&source->holdout)) {
        char *json = model_importance(model, source->table, source->holdout, MEASURED_ON_VALIDATION,
                                      &service->stopping, error);
        if (json || strcmp(error->code, "too_few_rows") != 0)
            return json;
    }
    return model_importance(model, source->table, (struct holdout){.fraction = 1},
                            MEASURED_ON_TRAINING, &service->stopping, error);
}

static char *measure_on_own(struct service *service, const struct served_model *model,
                            struct error *error)
{
    struct assignment definition = {};
    struct db *db = store_read(service->store);
    if (!store_read_end(db, store_get_definition(db, model->job_id, &definition, error), error) ||
        !store_open_assigned_datasets(service->store, &definition, error)) {
        if (strcmp(error->code, "dataset_not_found") == 0)
            (void)error_set(error, ERROR_CONFLICT, "dataset_deleted",
                            "the job stored no importance, and its data set has been deleted; "
                            "name another with ?dataset=");
        assignment_clear(&definition);
        return nullptr;
    }
    struct job_data data = {.source.table = &definition.datasets[0]->table,
                            .source.validation =
                                definition.datasets[1] ? &definition.datasets[1]->table : nullptr};
    struct job_spec spec;
    json_t *document = job_spec_parse(&spec, &definition.spec, error);
    char *json = document && job_data_open(&data, &spec, &definition.encoder, error)
                     ? measure_on_source(service, model, &data.source, error)
                     : nullptr;
    job_data_close(&data);
    job_spec_clear(&spec);
    json_decref(document);
    assignment_clear(&definition);
    return json;
}

/* Borrowed from the model, which keeps it for as long as it stays loaded. */
static const char *own_importance(struct service *service, struct served_model *model,
                                  struct error *error)
{
    if (model->importance)
        return model->importance;
    char *json = nullptr, *none = nullptr;
    struct db *db = store_read(service->store);
    if (!store_read_end(db, store_get_importance(db, model->job_id, &json), error) ||
        !(json || (json = measure_on_own(service, model, error))) ||
        !atomic_compare_exchange_strong(&model->importance, &none, json))
        free(json);
    return model->importance;
}

static bool get_importance(struct service *service, struct request *request, struct error *error)
{
    const char *dataset = *(char *const *)request->query;
    if (dataset && !auth_check_token(request, ACCESS_WRITE, error))
        return false;
    g_autoptr(served_model) model = model_cache_get(service->models, request->id, error);
    if (!model)
        return false;
    g_autofree char *measured =
        dataset ? measure_on_named(service, model, dataset, error) : nullptr;
    const char *json = dataset ? measured : own_importance(service, model, error);
    struct bytes out = {};
    if (json)
        bytes_put(&out, json, strlen(json));
    return reply_json_if(json, request, &out, error);
}

const struct route importance_routes[] = {
    {"GET", "/v1/jobs/{id}/importance", "get_importance", "Rank the columns of a job's model",
     "Permutation importance, on rows that the model did not learn from wherever there are any.",
     .access = ACCESS_READ, .execution = EXECUTION_HEAVY, QUERY(query_fields, char *),
     .reply = &importance_schema, .handle = get_importance},
    {}};
