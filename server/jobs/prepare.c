#include "server/jobs/prepare.h"

#include "core/train/recipe.h"
#include "core/train/run.h"
#include "server/jobs/columns.h"
#include "server/jobs/encoding.h"
#include "server/jobs/source.h"
#include "server/jobs/start.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool resolve_training(struct job_spec *spec, const struct encoder *encoder,
                             struct prepared_job *job, struct error *error)
{
    struct training *training = &spec->training;
    if (spec->preset == PRESET_AUTO)
        recipe_training(training, &(struct workload){.encoder = encoder,
                                                     .training_rows = job->training_rows,
                                                     .validation_rows = job->validation_rows,
                                                     .fine_tuning = spec->from_job != NULL});
    if (!training_complete(training, job->training_rows, &job->warnings, error))
        return false;
    job->shape = training_shape(training, encoder->task, encoder->inputs, encoder_outputs(encoder));
    job->length = training_length(training, job->training_rows);
    return fields_default(job_fields, spec) || error_no_memory(error);
}

static bool check_limits(const struct prepared_job *job, const struct job_limits *limits,
                         struct error *error)
{
    size_t parameters = shape_parameters(&job->shape);
    if (parameters > limits->parameters)
        return error_at(error, "/model/hidden",
                        "the network would have %zu parameters, with its %zu inputs, and the limit "
                        "is %zu; use narrower layers or fewer features",
                        parameters, job->shape.width[0], limits->parameters);
    if (job->length.epochs > limits->steps / job->length.steps_per_epoch)
        return error_at(error, "/epochs",
                        "%" PRId64 " epochs of %" PRId64 " steps pass the limit of %" PRId64
                        " steps; use fewer epochs or larger batches",
                        job->length.epochs, job->length.steps_per_epoch, limits->steps);
    return true;
}

static void measure(struct prepared_job *job, const struct job_spec *spec,
                    const struct job_source *source, size_t threads)
{
    struct training_data data =
        training_data_sized(source->encoder, job->training_rows, job->validation_rows);
    job->feature_bytes = training_data_bytes(&data, &source->data);
    job->run_bytes = run_bytes(&(struct run_plan){.training = spec->training,
                                                  .shape = job->shape,
                                                  .train = data.train,
                                                  .validation = data.validation,
                                                  .max_threads = threads});
    memcpy(job->features_key, source->features_key, sizeof job->features_key);
}

bool job_prepare(struct fit_cache *cache, struct job_spec *spec, const struct job_data *data,
                 const struct job_blobs *parent, const struct job_limits *limits,
                 struct prepared_job *job, struct error *error)
{
    struct fit fit = {0};
    struct job_source source = {0};
    integer_default(&spec->preset, PRESET_AUTO);
    bool ok = job_spec_check_tags(spec, error) && start_resolve_model(spec, parent, error) &&
              job_resolve_encoding(cache, spec, data, parent, &fit, error);
    *job = (struct prepared_job){.blobs.encoder = fit.encoder,
                                 .warnings = fit.warnings,
                                 .training_rows = fit.training_rows,
                                 .validation_rows = fit.validation_rows};
    ok = ok && job_source_open(&source, spec, data, &job->blobs.encoder, error) &&
         job_columns_show(spec, source.encoder, error) &&
         resolve_training(spec, source.encoder, job, error) && check_limits(job, limits, error) &&
         start_save(spec, parent, &job->shape, &job->blobs.network, error);
    if (ok)
        measure(job, spec, &source, limits->threads);
    job_source_close(&source);
    return ok;
}

void prepared_job_clear(struct prepared_job *job)
{
    free(job->blobs.encoder.data);
    free(job->blobs.network.data);
    texts_clear(&job->warnings);
    *job = (struct prepared_job){0};
}
