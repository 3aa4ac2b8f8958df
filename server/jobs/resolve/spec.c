#include "server/jobs/resolve/spec.h"

#include "core/data/fit.h"
#include "server/formats/text.h"
#include "server/json/read.h"

#define AT(member) .offset = offsetof(struct job_spec, member)

enum { MAX_NAME_BYTES = 256, MAX_COLUMN_NAME_BYTES = 4096, MAX_TAGS = 64, MAX_TAG_BYTES = 1024 };

static const char *const preset_names[] = {"auto", "plain", nullptr};
static const char *const scaling_names[] = {"auto", "standard", "minmax", "none", nullptr};

const struct field encoding_fields[] = {
    {"scaling",
     "How numbers are scaled. `auto` resists outliers, and gives pixels one common scale.",
     FIELD_CHOICE, offsetof(struct encoding, scaling), .choices = scaling_names, .optional = true},
    {"scale_targets", "Whether a regression trains on targets of mean 0 and deviation 1.",
     FIELD_FLAG, offsetof(struct encoding, scale_targets), .optional = true},
    {"bins", "The most quantile bins in each number's piecewise-linear encoding; 0 for none.",
     FIELD_INTEGER, offsetof(struct encoding, bins), .max = MAX_BINS, .optional = true},
    {"min_level_rows", "Categories with fewer training rows than this share one input.",
     FIELD_INTEGER, offsetof(struct encoding, min_level_rows), .min = 1, .max = 1e9,
     .optional = true},
    {},
};

static const char *const split_names[] = {"auto", "random", "group", "time", nullptr};

const struct field validation_fields[] = {
    {"split",
     "Which rows are held out: random ones, whole groups, or the latest. `auto`, the default, "
     "chooses from the data.",
     FIELD_CHOICE, offsetof(struct validation, split), .choices = split_names, .optional = true},
    {"column", "The column of groups or times. It may be one that `ignore` lists.", FIELD_TEXT,
     offsetof(struct validation, column), .max = MAX_COLUMN_NAME_BYTES, .optional = true},
    {"fraction", "The share to hold out: of each class's rows, or of the groups.", FIELD_NUMBER,
     offsetof(struct validation, fraction), .max = 1, .above_min = true, .below_max = true,
     .optional = true},
    {"folds", "Cross-validation, in place of a `fraction`. The served model learns from every row.",
     FIELD_INTEGER, offsetof(struct validation, folds), .min = 2, .max = MAX_FOLDS,
     .optional = true},
    {"copies_together",
     "Keeps equal rows on one side. By default it is on if the table has copies.", FIELD_FLAG,
     offsetof(struct validation, copies_together), .optional = true},
    {"copies_within",
     "Also keeps rows on one side whose measurements differ by well under this share of their "
     "ranges. By default it is set if the table has such near copies.",
     FIELD_NUMBER, offsetof(struct validation, copies_within), .min = 1e-9, .max = 0.25,
     .optional = true},
    {"known_groups", "With a group split, also scores new rows of the groups that train.",
     FIELD_FLAG, offsetof(struct validation, known_groups), .optional = true},
    {"seed", "Decides which rows are held out, whatever the job's own seed.", FIELD_INTEGER,
     offsetof(struct validation, seed), .max = 0x1p53 - 1, .optional = true},
    {"dataset", "A data set to validate on, in place of held-out rows.", FIELD_TEXT,
     offsetof(struct validation, dataset), .max = MAX_NAME_BYTES, .optional = true},
    {},
};

static const struct field job_model_fields[] = {
    {.type = FIELD_GROUP, AT(training.model), .fields = model_fields},
    {"from_job", "Start from this job's weights and encoder.", FIELD_TEXT, AT(from_job),
     .max = MAX_NAME_BYTES, .optional = true},
    {"weights", "Start from these weights: for each layer, outputs x inputs, and the biases.",
     FIELD_CUSTOM, AT(weights), .optional = true,
     .schema = "{\"type\": \"array\", \"items\": {\"type\": \"object\", \"properties\": {"
               "\"weight\": {\"type\": \"array\", \"items\": "
               "{\"type\": \"array\", \"items\": {\"type\": \"number\"}}}, "
               "\"bias\": {\"type\": \"array\", \"items\": {\"type\": \"number\"}}}, "
               "\"required\": [\"weight\", \"bias\"], \"additionalProperties\": false}}"},
    {},
};

const struct field job_fields[] = {
    {"name", "A name to know the job by.", FIELD_TEXT, AT(name), .max = MAX_NAME_BYTES,
     .optional = true},
    {"tags", "Texts by name, to filter jobs with.", FIELD_CUSTOM, AT(tags), .optional = true,
     .schema = "{\"type\": \"object\", \"additionalProperties\": {\"type\": \"string\"}}"},
    {"dataset", "The id or name of the data set to train on.", FIELD_TEXT, AT(dataset),
     .max = MAX_NAME_BYTES, .required = true},
    {"target", "The column to predict; or several, for regression.", FIELD_TEXTS, AT(target),
     .required = true},
    {"task", "By default it is guessed from the target's values and name.", FIELD_CHOICE, AT(task),
     .choices = task_names, .optional = true},
    {"features", "The columns to learn from. By default, all that are of use.", FIELD_TEXTS,
     AT(features), .optional = true},
    {"ignore", "Columns to leave out.", FIELD_TEXTS, AT(ignore), .optional = true},
    {"categorical",
     "Columns to take as categories, although they hold numbers or free text. Without it or "
     "`features`, codes such as postcodes are found.",
     FIELD_TEXTS, AT(categorical), .optional = true},
    {"preset", "`auto` fills in what is not named from our best recipe; `plain` adds nothing.",
     FIELD_CHOICE, AT(preset), .choices = preset_names, .fallback = PRESET_AUTO},
    {.type = FIELD_GROUP, AT(encoding), .fields = encoding_fields},
    {.type = FIELD_GROUP, AT(classes), .fields = class_fields},
    {"row_weights", "A column that holds each row's weight in the loss.", FIELD_TEXT,
     AT(row_weights), .max = MAX_COLUMN_NAME_BYTES, .optional = true},
    {"validation", "Which rows measure the model after each epoch, without having trained it.",
     FIELD_SWITCH, AT(validation), .fields = validation_fields, .optional = true},
    {"model", "The network, and where it starts.", FIELD_OBJECT, .fields = job_model_fields},
    {.type = FIELD_GROUP, AT(training), .fields = training_fields},
    {"priority", "Queued jobs with a higher priority start first.", FIELD_INTEGER, AT(priority),
     .min = -1000, .max = 1000},
    {"time_limit", "The most seconds that the job may spend training.", FIELD_NUMBER,
     AT(time_limit_seconds), .max = 1e9, .above_min = true, .optional = true},
    {},
};

bool job_spec_read(struct job_spec *spec, const json_t *document, struct error *error)
{
    training_unset(&spec->training);
    fields_unset(job_fields, spec);
    spec->own_positive_class = nullptr;
    return fields_read(job_fields, spec, document, "", error);
}

json_t *job_spec_parse(struct job_spec *spec, const struct bytes *text, struct error *error)
{
    *spec = (struct job_spec){};
    json_t *document =
        document_parse((const char *)text->data, text->size, DOCUMENT_MAX_DEPTH, error);
    if (document && job_spec_read(spec, document, error))
        return document;
    json_decref(document);
    return nullptr;
}

void job_spec_clear(struct job_spec *spec)
{
    fields_clear(job_fields, spec);
    json_decref(spec->own_positive_class);
}

bool job_spec_check_tags(const struct job_spec *spec, struct error *error)
{
    bool ok =
        !spec->tags || (json_is_object(spec->tags) && json_object_size(spec->tags) <= MAX_TAGS);
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)spec->tags, name, value)
        ok = ok && *name && strlen(name) <= MAX_NAME_BYTES && json_is_string(value) &&
             json_string_length(value) <= MAX_TAG_BYTES;
    return ok ||
           error_at(error, "/tags",
                    "tags must be an object of at most %d texts, such as {\"team\": \"vision\"}"
                    ", with names of 1 to %d bytes and values of at most %d",
                    MAX_TAGS, MAX_NAME_BYTES, MAX_TAG_BYTES);
}

struct holdout job_holdout(const struct job_spec *spec, const char *key)
{
    const struct validation *validation = &spec->validation;
    if (!validation->enabled || validation->dataset)
        return (struct holdout){};
    return (struct holdout){
        .fraction = validation->folds == UNSET ? validation->fraction : 0,
        .seed = (uint64_t)validation->seed,
        .folds = validation->folds == UNSET ? 0 : (size_t)validation->folds,
        .kind = validation->split == UNSET ? SPLIT_RANDOM : (enum split_kind)validation->split,
        .key = key,
        .joins_copies = validation->copies_together == true,
        .copy_width = validation->copies_together == true ? fmax(validation->copies_within, 0) : 0,
        .scores_known = validation->known_groups == true};
}

struct architecture job_architecture(const struct job_spec *spec, const struct encoder *encoder)
{
    return training_architecture(&spec->training, encoder->task, encoder->inputs,
                                 encoder_outputs(encoder));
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
    archive_put_text(archive, "dataset", spec->dataset);
    archive_prefix(archive, "validation.");
    ARCHIVE_VALUE(archive, "enabled", (int64_t){spec->validation.enabled});
    for (const struct field *field = validation_fields; field->type; field++) {
        void *place = field_place(field, &spec->validation);
        if (field_is_set(field, &spec->validation) && field->type == FIELD_TEXT)
            archive_put_text(archive, field->name, *(char **)place);
        else if (field_is_set(field, &spec->validation))
            archive_put(archive, field->name, field->type == FIELD_NUMBER ? DTYPE_F64 : DTYPE_I64,
                        SHAPE(1), place);
    }
    fingerprint_of(archive->out->data, archive->out->size, key);
    bool ok = !archive->out->failed || error_no_memory(error);
    bytes_clear(archive->out);
    return ok;
}

static bool name_features(struct job_data *data, const struct job_spec *spec,
                          const struct bytes *encoder, struct error *error)
{
    struct archive values = archive_create(&(struct bytes){});
    archive_put(&values, "encoder", DTYPE_U8, SHAPE(encoder->size), encoder->data);
    if (data->weight_key)
        archive_put_text(&values, "row_weights", data->weight_key);
    if (data->source.balance_classes)
        archive_put_text(&values, "class_weights", "balanced");
    if (data->source.class_weights)
        archive_put(&values, "class_weights", DTYPE_F64, SHAPE(data->encoder->classes.names.count),
                    data->source.class_weights);
    return job_data_key(&values, spec, data->features_key, error);
}

/* As lineage_save wrote them. */
static bool read_learnt_rows(struct job_data *data, const struct bytes *encoder,
                             struct error *error)
{
    struct archive archive = archive_open(cursor_of(encoder));
    archive_prefix(&archive, "lineage.");
    if (!archive_has(&archive, "learnt_rows"))
        return true;
    const size_t count = archive_get(&archive, "learnt_rows", DTYPE_I64).count;
    if (!(data->learnt_rows = calloc(count + 1, sizeof *data->learnt_rows)))
        return error_no_memory(error);
    archive_vector(&archive, "learnt_rows", DTYPE_I64, data->learnt_rows, count, sizeof(uint64_t));
    data->source.holdout.learnt = (struct row_set){data->learnt_rows, count};
    int64_t has_new_rows = 0;
    archive_vector(&archive, "has_new_rows", DTYPE_I64, &has_new_rows, 1, sizeof has_new_rows);
    data->source.holdout.has_new_rows = has_new_rows;
    return archive_check(&archive, "damaged_model", "encoder", error);
}

bool job_data_open(struct job_data *data, const struct job_spec *spec, const struct bytes *encoder,
                   struct error *error)
{
    data->source.encoder = data->encoder = encoder_load(cursor_of(encoder), error);
    if (spec->validation.column && !(data->split_key = column_key(spec->validation.column)))
        return error_no_memory(error);
    data->source.holdout = job_holdout(spec, data->split_key);
    data->source.inherited = spec->from_job != nullptr;
    if (!data->encoder ||
        !class_settings_read(&data->classes, &spec->classes, data->encoder, error))
        return false;
    if (data->weighs_classes_in_loss) {
        data->source.class_weights = data->classes.weights;
        data->source.balance_classes = data->classes.balanced;
    }
    return (!spec->from_job || read_learnt_rows(data, encoder, error)) &&
           (!spec->row_weights || read_row_weights(data, spec->row_weights, error)) &&
           name_features(data, spec, encoder, error);
}

void job_data_close(struct job_data *data)
{
    encoder_free(data->encoder);
    free(data->weight_key);
    free(data->split_key);
    free(data->learnt_rows);
    free(data->classes.weights);
}
