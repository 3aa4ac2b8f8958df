#include "server/models/model.h"

#include "core/model/predictor.h"
#include "server/formats/input.h"
#include "server/jobs/jobs.h"
#include "server/json/read.h"
#include "server/store/datasets.h"

#include <glib.h>
#include <stdlib.h>

enum { LEVEL_BYTES = 96, COLUMN_BYTES = 512 }; /* guesses at what each takes, with its indexes */

static bool open_training(struct service *service, struct served_model *model, struct error *error)
{
    struct job job = {0};
    json_t *spec = NULL;
    if (jobs_get(service->jobs, model->job_id, &job, error))
        spec = document_parse(job.spec, strlen(job.spec), DOCUMENT_MAX_DEPTH, error);
    if (spec)
        model->training = store_open_description(
            service->store, json_string_value(json_object_get(spec, "dataset")), error);
    json_decref(spec);
    job_clear(&job);
    return model->training;
}

static bool make_form(struct served_model *model, struct error *error)
{
    const struct table *table = &model->training->table;
    for (size_t i = 0; i < table->column_count; i++)
        model->bytes += COLUMN_BYTES + LEVEL_BYTES * table->columns[i].levels.count;
    model->form = input_form_new(model->training, model->encoder, error);
    return model->form;
}

/* The weights may have come from a worker on another machine. */
static bool require_fit(const struct encoder *encoder, const struct architecture *shape,
                        struct error *error)
{
    return (shape->task == encoder->task && shape->width[0] == encoder->inputs &&
            shape->width[shape->layers] == encoder_outputs(encoder)) ||
           error_set(error, ERROR_CONFLICT, "no_model",
                     "the job's stored weights don't fit its columns; train it again");
}

static bool load_parts(struct service *service, struct served_model *model, const char *job_id,
                       struct error *error)
{
    struct job_model saved = {0};
    if (!jobs_load_model(service->jobs, job_id, &saved, error))
        return false;
    g_strlcpy(model->job_id, job_id, sizeof model->job_id);
    model->network = saved.network;
    model->encoder = encoder_load(
        &(struct cursor){.next = saved.encoder.data, .left = saved.encoder.size}, error);
    free(saved.encoder.data);
    if (!model->encoder || !require_fit(model->encoder, &model->network->shape, error))
        return false;
    model->bytes = 2 * sizeof(float) * shape_parameters(&model->network->shape);
    size_t run_inputs = encoder_makes_runs(model->encoder) ? model->encoder->dense_width : 0;
    model->predictor = predictor_new(model->network, run_inputs, service->config->kernel, error);
    return model->predictor && open_training(service, model, error) && make_form(model, error);
}

struct served_model *served_model_load(struct service *service, const char *job_id,
                                       struct error *error)
{
    struct served_model *model = g_new0(struct served_model, 1);
    atomic_init(&model->holders, 1);
    if (load_parts(service, model, job_id, error))
        return model;
    model_release(model);
    return NULL;
}

struct served_model *model_hold(struct served_model *model)
{
    model->holders++;
    return model;
}

void model_release(struct served_model *model)
{
    if (!model || --model->holders)
        return;
    input_form_free(model->form);
    dataset_free(model->training);
    predictor_free(model->predictor);
    network_free(model->network);
    encoder_free(model->encoder);
    g_free(model);
}
