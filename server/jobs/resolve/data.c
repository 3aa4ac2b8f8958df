#include "server/jobs/resolve/data.h"

#include "core/base/texts.h"
#include "server/formats/text.h"
#include "server/jobs/resolve/fingerprint.h"

#include <stdlib.h>
#include <string.h>

#define MAX_CLASS_WEIGHT 1e9

struct holdout job_holdout(const struct job_spec *spec)
{
    const struct validation *validation = &spec->validation;
    bool held_out = validation->enabled && !validation->dataset;
    return held_out ? (struct holdout){validation->fraction, (uint64_t)validation->seed}
                    : (struct holdout){0};
}

struct architecture job_architecture(const struct job_spec *spec, const struct encoder *encoder)
{
    return training_architecture(&spec->training, encoder->task, encoder->inputs,
                                 encoder_outputs(encoder));
}

static bool refuse_class(const struct vocabulary *classes, const char *name, struct error *error)
{
    struct mention all = {0};
    for (size_t i = 0; i < classes->names.count; i++)
        mention_add(&all, classes->names.items[i]);
    return error_at(error, "/class_weights", "there is no class \"%.200s\"; the classes are %s",
                    name, mention_text(&all));
}

static bool read_listed_weights(double *weights, const struct vocabulary *classes,
                                const json_t *listed, struct error *error)
{
    for (size_t i = 0; i < classes->names.count; i++)
        weights[i] = 1;
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)listed, name, value) {
        uint32_t class = vocabulary_find(classes, name);
        if (class == NOT_LISTED)
            return refuse_class(classes, name, error);
        weights[class] = json_number_value(value);
        if (!json_is_number(value) || weights[class] < 0 || weights[class] > MAX_CLASS_WEIGHT)
            return error_at(error, "/class_weights",
                            "the weight of \"%.200s\" must be a number from 0 to %.0f", name,
                            MAX_CLASS_WEIGHT);
    }
    for (size_t i = 0; i < classes->names.count; i++)
        if (weights[i] > 0)
            return true;
    return error_at(error, "/class_weights", "at least one class needs a weight above 0");
}

static bool read_class_weights(struct job_data *data, const json_t *value, struct error *error)
{
    const struct vocabulary *classes = &data->encoder->classes;
    if (data->encoder->task != TASK_CLASSIFICATION)
        return error_at(error, "/class_weights",
                        "a regression has no classes; weight its rows with `row_weights`");
    data->source.balance_classes =
        json_is_string(value) && strcmp(json_string_value(value), "balanced") == 0;
    if (data->source.balance_classes)
        return true;
    if (!json_is_object(value))
        return error_at(error, "/class_weights",
                        "class_weights must be \"balanced\", or an object such as {\"yes\": 5}");
    data->source.class_weights = data->class_weights =
        calloc(classes->names.count, sizeof *data->class_weights);
    return data->class_weights ? read_listed_weights(data->class_weights, classes, value, error)
                               : error_no_memory(error);
}

static bool check_weight_column(const struct table *table, const char *key, const char *pointer,
                                struct error *error)
{
    for (size_t i = 0; table && i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        if (strcmp(column->key, key) == 0 && (column->type != COLUMN_NUMBER || column->missing ||
                                              column->min < 0 || column->max <= 0))
            return error_at(error, pointer,
                            "the row weights in \"%s\" must be numbers, with none missing or "
                            "negative, and not all 0",
                            column->name);
    }
    return true;
}

static bool read_row_weights(struct job_data *data, const char *name, struct error *error)
{
    const char *key = data->source.weight_key = data->weight_key = column_key(name);
    if (!key)
        return error_no_memory(error);
    return check_weight_column(data->source.table, key, "/row_weights", error) &&
           check_weight_column(data->source.validation, key, "/validation/dataset", error);
}

bool job_data_key(struct archive *archive, const struct job_spec *spec, char key[FINGERPRINT_SIZE],
                  struct error *error)
{
    struct holdout holdout = job_holdout(spec);
    archive_put_text(archive, "dataset", spec->dataset);
    if (spec->validation.dataset)
        archive_put_text(archive, "validation.dataset", spec->validation.dataset);
    ARCHIVE_VALUE(archive, "validation.fraction", holdout.fraction);
    ARCHIVE_VALUE(archive, "validation.seed", holdout.seed);
    fingerprint_of(archive->out->data, archive->out->size, key);
    bool ok = !archive->out->failed || error_no_memory(error);
    bytes_clear(archive->out);
    return ok;
}

static bool name_features(struct job_data *data, const struct job_spec *spec,
                          const struct bytes *encoder, struct error *error)
{
    struct archive values = archive_create(&(struct bytes){0});
    archive_put(&values, "encoder", DTYPE_U8, SHAPE(encoder->size), encoder->data);
    if (data->weight_key)
        archive_put_text(&values, "row_weights", data->weight_key);
    if (data->class_weights)
        archive_put(&values, "class_weights", DTYPE_F64, SHAPE(data->encoder->classes.names.count),
                    data->class_weights);
    if (data->source.balance_classes)
        archive_put_text(&values, "class_weights", "balanced");
    return job_data_key(&values, spec, data->features_key, error);
}

bool job_data_open(struct job_data *data, const struct job_spec *spec, const struct bytes *encoder,
                   struct error *error)
{
    data->source.encoder = data->encoder = encoder_load(cursor_of(encoder), error);
    data->source.holdout = job_holdout(spec);
    data->source.inherited = spec->from_job != NULL;
    return data->encoder &&
           (!spec->class_weights || read_class_weights(data, spec->class_weights, error)) &&
           (!spec->row_weights || read_row_weights(data, spec->row_weights, error)) &&
           name_features(data, spec, encoder, error);
}

void job_data_close(struct job_data *data)
{
    encoder_free(data->encoder);
    free(data->weight_key);
    free(data->class_weights);
}
