#include "server/jobs/resolve/resolve.h"

#include "core/base/numbers.h"
#include "core/model/metrics.h"
#include "core/train/preset.h"
#include "server/jobs/resolve/layers.h"
#include "server/json/emit.h"
#include "server/models/model.h"
#include "server/models/validation_rows.h"
#include "server/store/datasets.h"

#include <inttypes.h>

/* Whether the one target reaches much further above its mean than below. */
static bool is_skewed(const struct data_source *source)
{
    const struct encoder *encoder = source->encoder;
    const struct target_column *target = encoder->targets;
    if (encoder->task != TASK_REGRESSION || encoder->target_count > 1 ||
        !encoder->encoding.scale_targets)
        return false;
    for (const struct column *column = source->table->columns;
         column < source->table->columns + source->table->column_count; column++)
        if (g_str_equal(column->key, target->key))
            return column->max - target->center > 3 * (target->center - column->min);
    return false;
}

static bool resolve_training(struct job_spec *spec, const struct data_source *source,
                             struct new_job *job, struct texts *warnings, struct error *error)
{
    const struct encoder *encoder = source->encoder;
    struct training *training = &spec->training;
    const struct model_settings named = training->model;
    if (spec->preset == PRESET_AUTO)
        preset_training(
            training,
            &(struct workload){.encoder = encoder,
                               .noise = job->noise,
                               .skewed = is_skewed(source),
                               .folds = job->stopping_misleads ? 0 : source->holdout.folds,
                               .training_rows = job->rows.training,
                               .validation_rows = job->rows.validation,
                               .stopping_misleads = job->stopping_misleads,
                               .fine_tuning = spec->from_job ||
                                              (spec->weights && training->model.members > 1)});
    if (!training_complete(training, encoder->task, job->rows.training, warnings, error) ||
        !recipes_check_targets(training, encoder->task, encoder->target_count, error) ||
        !layers_replace_overridden(&training->model, &named, spec->from_job, warnings, error))
        return false;
    job->length = training_length(training, job->rows.training);
    return fields_default(job_fields, spec) || error_no_memory(error);
}

static bool resolve_classes(struct job_spec *spec, const struct job_data *data,
                            const struct row_counts *rows, struct texts *warnings,
                            struct error *error)
{
    const struct texts *classes = &data->encoder->classes.names;
    if (classes->count != 2)
        return true;
    if (data->classes.rule.goal != THRESHOLD_FIXED && !rows->validation)
        return error_at(error, "/threshold",
                        "this threshold is chosen on validation rows, and the job has none; set "
                        "`validation`, or give a probability");
    spec->classes.positive_class = spec->own_positive_class =
        json_string(classes->items[spec->classes.positive_class ? data->classes.positive_class
                                                                : !rows->first_class_is_rarer]);
    return (spec->own_positive_class &&
            (!spec->classes.threshold || !spec->classes.weights ||
             texts_add(warnings,
                       "`threshold` chooses the labels, so `class_weights` has no effect"))) ||
           error_no_memory(error);
}

static bool check_limits(const struct new_job *job, const struct training *training, size_t inputs,
                         const struct config *config, struct error *error)
{
    const size_t members = training_members(training);
    if (job->parameters > (size_t)config->max_parameters && members > 1)
        return error_at(error, "/model",
                        "the %zu members would have %zu parameters in all, with their %zu inputs, "
                        "and the limit is %zu; use fewer members, narrower layers or fewer "
                        "features",
                        members, job->parameters, inputs, (size_t)config->max_parameters);
    if (job->parameters > (size_t)config->max_parameters)
        return error_at(error, "/model/hidden",
                        "the network would have %zu parameters, with its %zu inputs, and the limit "
                        "is %zu; use narrower layers or fewer features",
                        job->parameters, inputs, (size_t)config->max_parameters);
    if (job->length.epochs > config->max_steps / job->length.steps_per_epoch)
        return error_at(error, "/epochs",
                        "%" PRId64 " epochs of %" PRId64 " steps pass the limit of %" PRId64
                        " steps; use fewer epochs or larger batches",
                        job->length.epochs, job->length.steps_per_epoch, config->max_steps);
    return true;
}

/* The validation rows count twice, as they are gathered and then stored. */
static size_t scoring_bytes(const struct encoder *encoder, struct row_counts rows)
{
    if (!rows.validation)
        return 0;
    return metrics_bytes(encoder_outputs(encoder), MAX(rows.validation, rows.known)) +
           (encoder->task == TASK_REGRESSION
                ? conformal_bytes(encoder->target_count, rows.validation)
                : 0) +
           2 * MIN(rows.validation * validation_row_bytes(encoder), JOB_VALIDATION_BYTES);
}

/* The run counts twice, for the checkpoint on its way to the disk. */
static void estimate_memory(struct new_job *job, const struct job_spec *spec,
                            const struct job_data *data, size_t threads)
{
    const struct training_data sized = training_data_sized(&data->source, job->rows);
    size_t run = run_bytes(&(struct run_plan){.training = spec->training,
                                              .architecture = job_architecture(spec, data->encoder),
                                              .train = sized.train,
                                              .validation = sized.validation.examples,
                                              .folds = sized.folds,
                                              .folds_in_time = sized.kind == SPLIT_TIME,
                                              .max_threads = threads});
    job->footprint.run_bytes =
        (int64_t)MIN(run, INT64_MAX / 4) * 2 + (int64_t)scoring_bytes(data->encoder, job->rows);
    job->footprint.feature_bytes = (int64_t)MIN(sized.block_size + sized.word_bytes, INT64_MAX / 4);
    g_strlcpy(job->footprint.features_key, data->features_key, FINGERPRINT_SIZE);
}

static bool resolve_network(const struct config *config, const struct job_spec *spec,
                            const struct job_data *data, const struct model *parent,
                            struct new_job *job, struct error *error)
{
    const struct architecture architecture = job_architecture(spec, data->encoder);
    const struct examples like = encoder_examples(data->encoder, 0);
    job->parameters = training_parameters(&spec->training, &architecture, &like);
    if (!check_limits(job, &spec->training, data->encoder->inputs, config, error) ||
        !layers_save_start(spec, parent, data->encoder, &job->start_network, error))
        return false;
    estimate_memory(job, spec, data, config->cores);
    return true;
}

static bool describe(struct new_job *job, const struct job_spec *spec, const struct texts *warnings,
                     struct error *error)
{
    stamp_id(job->id, "job");
    job->name = g_strdup(spec->name);
    job->tags = spec->tags;
    g_strlcpy(job->dataset, spec->dataset, ID_SIZE);
    if (spec->validation.dataset)
        g_strlcpy(job->validation_dataset, spec->validation.dataset, ID_SIZE);
    job->task = (enum task)spec->task;
    job->priority = spec->priority;
    job->training = spec->training;
    fingerprint_of(job->encoder.data, job->encoder.size, job->encoder_fingerprint);

    struct bytes out = {};
    emit_object(&out, nullptr);
    emit_fields(&out, job_fields, spec);
    emit_object_end(&out);
    job->spec = emit_finish(&out);
    emit_texts(&out, nullptr, warnings);
    job->warnings = emit_finish(&out);
    return (job->spec && job->warnings) || error_no_memory(error);
}

bool job_resolve_spec(const struct resolver *resolver, struct job_spec *spec,
                      const struct table *training, const struct table *validation,
                      const struct model *parent, struct new_job *job, struct error *error)
{
    struct job_data data = {.source = {.table = training, .validation = validation}};
    struct texts warnings = {};
    integer_default(&spec->preset, PRESET_AUTO);
    bool ok = job_spec_check_tags(spec, error) && layers_inherit(spec, parent, error);
    struct model_settings *model = &spec->training.model;
    if (model->recipes.count == UNSET &&
        (model->hidden.count != UNSET || spec->preset == PRESET_PLAIN || resolver->of_trials))
        integer_default(&model->members, 1);
    ok = ok &&
         job_resolve_encoding(resolver->fits, resolver->store, spec, &data,
                              parent ? parent->encoder : nullptr, job, &warnings, error) &&
         resolve_classes(spec, &data, &job->rows, &warnings, error) &&
         resolve_training(spec, &data.source, job, &warnings, error) &&
         resolve_network(resolver->config, spec, &data, parent, job, error) &&
         describe(job, spec, &warnings, error);
    texts_clear(&warnings);
    job_data_close(&data);
    return ok;
}

bool footprint_check(const struct footprint *footprint, const struct config *config,
                     struct error *error)
{
    const double mebibyte = 1 << 20;
    return footprint->run_bytes <= config->memory_bytes - footprint->feature_bytes ||
           error_set(error, ERROR_INVALID, "not_enough_memory",
                     "the job needs %.1f MiB for its features and %.1f MiB for its network, and "
                     "the memory budget (--memory-bytes) is %.1f MiB; use fewer rows, fewer "
                     "features or narrower layers",
                     (double)footprint->feature_bytes / mebibyte,
                     (double)footprint->run_bytes / mebibyte,
                     (double)config->memory_bytes / mebibyte);
}

static void close_dataset(struct open_dataset *open)
{
    free(open->reference);
    dataset_free(open->dataset);
    *open = (struct open_dataset){};
}

void resolver_clear(struct resolver *resolver)
{
    close_dataset(&resolver->training);
    close_dataset(&resolver->validation);
}

/* What a field refers to is missing or unusable: that is the field's fault, not the URL's. */
static bool blame_field(const char *pointer, struct error *error)
{
    if (error->kind == ERROR_NOT_FOUND)
        return error_at(error, pointer, "%s", error->detail);
    g_strlcpy(error->pointer, pointer, sizeof error->pointer);
    return false;
}

/* Also puts the id in place of a name. */
static bool open_dataset(struct store *store, struct open_dataset *open, char **reference,
                         const char *pointer, struct error *error)
{
    if (!open->dataset || !g_str_equal(open->reference, *reference)) {
        close_dataset(open);
        open->dataset = store_open_dataset(store, *reference, open->id, error);
        if (!open->dataset)
            return blame_field(pointer, error);
        open->reference = g_strdup(*reference);
    }
    free(*reference);
    *reference = g_strdup(open->id);
    return true;
}

bool job_resolve(struct resolver *resolver, const json_t *document, struct new_job *job,
                 struct error *error)
{
    struct store *store = resolver->store;
    struct open_dataset *training = &resolver->training, *validation = &resolver->validation;
    struct job_spec spec;
    struct model parent = {};
    bool ok =
        job_spec_read(&spec, document, error) &&
        open_dataset(store, training, &spec.dataset, "/dataset", error) &&
        (!spec.validation.dataset ||
         open_dataset(store, validation, &spec.validation.dataset, "/validation/dataset", error)) &&
        (!spec.from_job || model_read(store, spec.from_job, &parent, (char[ID_SIZE]){}, error) ||
         blame_field("/model/from_job", error)) &&
        job_resolve_spec(resolver, &spec, &training->dataset->table,
                         spec.validation.dataset ? &validation->dataset->table : nullptr,
                         spec.from_job ? &parent : nullptr, job, error) &&
        footprint_check(&job->footprint, resolver->config, error);
    model_clear(&parent);
    job_spec_clear(&spec);
    return ok;
}
