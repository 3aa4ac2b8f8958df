#include "server/jobs/resolve/resolve.h"

#include "core/model/fine_tune.h"
#include "core/model/metrics.h"
#include "core/train/recipe.h"
#include "server/json/emit.h"
#include "server/models/model.h"
#include "server/models/validation_rows.h"
#include "server/store/datasets.h"

#include <float.h>
#include <inttypes.h>

static bool take_hidden(struct integers *hidden, struct integers found, const char *origin,
                        struct error *error)
{
    if (hidden->count == UNSET)
        *hidden = found;
    bool same = hidden->count == found.count &&
                memcmp(hidden->items, found.items, (size_t)found.count * sizeof *found.items) == 0;
    return same || error_at(error, "/model/hidden",
                            "these are not the hidden layers of `%s`; leave `hidden` out", origin);
}

static bool resolve_from_parent(struct training *training, const struct architecture *parent,
                                struct error *error)
{
    const struct integers hidden = architecture_hidden(parent);
    const enum layer_kind activation = architecture_activation(parent);
    if (training->loss.kind == UNSET)
        training->loss = parent->loss;
    integer_default(&training->model.activation, activation);
    if (hidden.count && training->model.activation != activation)
        return error_at(error, "/model/activation",
                        "the weights of `from_job` were trained with %s; leave `activation` out",
                        activation_names[activation]);
    return take_hidden(&training->model.hidden, hidden, "from_job", error);
}

static bool resolve_from_weights(struct model_settings *model, const json_t *layers,
                                 struct error *error)
{
    struct integers hidden = {.count = (int64_t)json_array_size(layers) - 1};
    bool ok = hidden.count >= 0 && hidden.count <= FIELD_MAX_INTEGERS;
    for (int64_t i = 0; ok && i <= hidden.count; i++) {
        const json_t *layer = json_array_get(layers, i);
        size_t units = json_array_size(json_object_get(layer, "weight"));
        ok = units && units <= MAX_WIDTH && json_object_get(layer, "bias") &&
             json_object_size(layer) == 2;
        if (i < hidden.count)
            hidden.items[i] = (int64_t)units;
    }
    if (!ok)
        return error_at(error, "/model/weights",
                        "weights must be a list of 1 to %d layers, each of them "
                        "{\"weight\": [[outputs x inputs]], \"bias\": [outputs]}",
                        FIELD_MAX_INTEGERS + 1);
    return take_hidden(&model->hidden, hidden, "weights", error);
}

/* Takes the hidden layers from `model.weights`, or those, the activation and the default loss from
 * the parent's network, and refuses a spec that names others. */
static bool resolve_layers(struct job_spec *spec, const struct model *parent, struct error *error)
{
    if (parent && spec->weights)
        return error_at(error, "/model", "start either `from_job` or from `weights`, not both");
    if (parent)
        return resolve_from_parent(&spec->training, &parent->network->architecture, error);
    return !spec->weights || resolve_from_weights(&spec->training.model, spec->weights, error);
}

static bool read_floats(float *values, size_t count, const json_t *list)
{
    bool ok = json_array_size(list) == count;
    for (size_t i = 0; ok && i < count; i++) {
        const json_t *item = json_array_get(list, i);
        ok = json_is_number(item) && fabs(json_number_value(item)) <= FLT_MAX;
        values[i] = ok ? (float)json_number_value(item) : 0;
    }
    return ok;
}

/* Reads a bias, or a weight as a list of its rows. */
static bool read_parameter(struct network *network, const struct parameter *parameter,
                           const json_t *layers, struct error *error)
{
    const struct layer *layer = &network->architecture.layers[parameter->layer];
    const char *name = layer_type(layer->kind)->parameters[parameter->index];
    const json_t *list = json_object_get(json_array_get(layers, layer->ordinal), name);
    const size_t outputs = parameter->shape.dims[0],
                 inputs = shape_size(parameter->shape) / outputs;
    float *values = network->parameters + parameter->offset;
    char pointer[64];
    snprintf(pointer, sizeof pointer, "/model/weights/%zu/%s", layer->ordinal, name);
    if (parameter->shape.rank == 1)
        return read_floats(values, outputs, list) ||
               error_at(error, pointer, "this layer's bias must be a list of %zu float32 numbers",
                        outputs);
    bool ok = json_array_size(list) == outputs;
    for (size_t i = 0; ok && i < outputs; i++)
        ok = read_floats(values + i * inputs, inputs, json_array_get(list, i));
    return ok || error_at(error, pointer,
                          "this layer takes %zu inputs to %zu outputs, so its weight must be %zu "
                          "lists of %zu float32 numbers",
                          inputs, outputs, outputs, inputs);
}

static bool save_weights(const json_t *layers, const struct architecture *architecture,
                         struct bytes *blob, struct error *error)
{
    struct network *network = network_new(architecture, error);
    bool ok = network;
    for (struct parameter each = {}; ok && architecture_next_parameter(architecture, &each);)
        ok = read_parameter(network, &each, layers, error);
    if (ok)
        network_save(network, blob);
    network_free(network);
    return ok;
}

static bool resolve_training(struct job_spec *spec, const struct data_source *source,
                             struct new_job *job, struct texts *warnings, struct error *error)
{
    const struct encoder *encoder = source->encoder;
    struct training *training = &spec->training;
    if (spec->preset == PRESET_AUTO)
        recipe_training(training, &(struct workload){.encoder = encoder,
                                                     .noise = job->noise,
                                                     .training_rows = job->rows.training,
                                                     .validation_rows = job->rows.validation,
                                                     .stopping_misleads = job->stopping_misleads,
                                                     .fine_tuning = spec->from_job != nullptr});
    if (!training_complete(training, encoder->task, job->rows.training, warnings, error))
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

static bool check_limits(const struct new_job *job, size_t inputs, const struct config *config,
                         struct error *error)
{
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
                                              .folds = sized.folds,
                                              .max_threads = threads});
    job->footprint.run_bytes =
        (int64_t)MIN(run, INT64_MAX / 4) * 2 + (int64_t)scoring_bytes(data->encoder, job->rows);
    job->footprint.feature_bytes = (int64_t)MIN(sized.block_size, INT64_MAX / 4);
    g_strlcpy(job->footprint.features_key, data->features_key, FINGERPRINT_SIZE);
}

static bool resolve_network(const struct config *config, const struct job_spec *spec,
                            const struct job_data *data, const struct model *parent,
                            struct new_job *job, struct error *error)
{
    const struct architecture architecture = job_architecture(spec, data->encoder);
    job->parameters = architecture.parameter_count;
    if (!check_limits(job, data->encoder->inputs, config, error) ||
        (spec->weights && !save_weights(spec->weights, &architecture, &job->start_network, error)))
        return false;
    struct network *start =
        parent ? network_for_added_levels(parent, data->encoder, error) : nullptr;
    if (start)
        network_save(start, &job->start_network);
    network_free(start);
    if (parent && !start)
        return false;
    estimate_memory(job, spec, data, config->cores);
    return !job->start_network.failed || error_no_memory(error);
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
    bool ok = job_spec_check_tags(spec, error) && resolve_layers(spec, parent, error) &&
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
