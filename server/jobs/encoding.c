#include "server/jobs/encoding.h"

#include "core/data/groups.h"
#include "core/train/recipe.h"
#include "server/jobs/columns.h"
#include "server/jobs/source.h"

#include <stdio.h>
#include <string.h>

#define DEFAULT_FRACTION 0.1

struct resolving {
    struct job_spec *spec;
    const struct job_data *data;
    struct job_columns columns;
    struct fit *fit;
};

static bool resolve_validation(struct job_spec *spec, size_t rows, struct error *error)
{
    struct validation *validation = &spec->validation;
    if (validation->dataset)
        return (isnan(validation->fraction) && validation->seed == UNSET) ||
               error_at(error, "/validation",
                        "name either a `dataset` to validate on, or a `fraction` and `seed`");
    double fraction = spec->preset == PRESET_AUTO ? recipe_validation_fraction(rows) : 0;
    integer_default(&validation->enabled, fraction > 0);
    if (validation->enabled) {
        number_default(&validation->fraction, fraction ? fraction : DEFAULT_FRACTION);
        integer_default(&validation->seed, 0);
    }
    return true;
}

static bool count_rows(struct resolving *resolving, struct error *error)
{
    struct fit *fit = resolving->fit;
    struct job_source source;
    struct training_data counts;
    bool ok = job_source_open(&source, resolving->spec, resolving->data, &fit->encoder, error) &&
              training_data_count(&counts, &source.data, &fit->warnings, error);
    job_source_close(&source);
    if (!ok)
        return false;
    fit->training_rows = counts.train.rows;
    fit->validation_rows = counts.validation.rows;
    if (resolving->data->validation && !fit->validation_rows)
        return error_at(error, "/validation/dataset",
                        "no row of the validation data set has a target that the model knows");
    return !resolving->spec->validation.enabled || fit->validation_rows ||
           error_at(error, "/validation",
                    "no row can be held out, as each is the only one of its class or table; check "
                    "the target and `task`, or set `validation` to false");
}

/* Whether the task is only a guess. */
static bool resolve_task(struct resolving *resolving)
{
    const struct column_list *targets = &resolving->columns.targets;
    bool guessed = false;
    if (targets->count > 1)
        integer_default(&resolving->spec->task, TASK_REGRESSION);
    if (resolving->columns.categorical[targets->items[0]])
        integer_default(&resolving->spec->task, TASK_CLASSIFICATION);
    if (resolving->spec->task == UNSET)
        resolving->spec->task =
            task_of_target(&resolving->data->table->columns[targets->items[0]], &guessed);
    return guessed;
}

static void resolve_settings(struct resolving *resolving)
{
    struct job_spec *spec = resolving->spec;
    const struct job_columns *columns = &resolving->columns;
    const struct table *table = resolving->data->table;
    /* Whoever gives weights has counted on one input for each number. */
    if (spec->weights)
        integer_default(&spec->encoding.bins, 0);
    if (spec->task == TASK_CLASSIFICATION)
        spec->encoding.scale_targets = false;
    size_t numbers = 0;
    for (size_t i = 0; i < columns->inputs.count; i++)
        numbers += column_holds_numbers(&table->columns[columns->inputs.items[i]]) &&
                   !columns->categorical[columns->inputs.items[i]];
    if (spec->preset == PRESET_AUTO)
        recipe_encoding(&spec->encoding, table->rows, numbers);
    integer_default(&spec->encoding.scaling, SCALING_NONE);
    integer_default(&spec->encoding.scale_targets, false);
    integer_default(&spec->encoding.bins, 0);
    integer_default(&spec->encoding.min_level_rows, 1);
}

static bool name_fit(const struct resolving *resolving, const struct fit_request *request,
                     char key[FINGERPRINT_SIZE], struct error *error)
{
    struct bytes values = {0};
    fingerprint_add_text(&values, resolving->spec->dataset);
    fingerprint_add_text(&values, resolving->spec->validation.dataset);
    fingerprint_add(&values, request->inputs.items, request->inputs.count * sizeof(size_t));
    fingerprint_add(&values, request->targets.items, request->targets.count * sizeof(size_t));
    fingerprint_add(&values, request->categorical, resolving->data->table->column_count);
    BYTES_PUT(&values, request->task);
    BYTES_PUT(&values, request->prune);
    BYTES_PUT(&values, request->encoding);
    BYTES_PUT(&values, request->holdout);
    return fingerprint_finish(&values, key, error);
}

static bool fit_or_recall(struct fit_cache *cache, struct resolving *resolving, struct error *error)
{
    const struct job_spec *spec = resolving->spec;
    struct fit *fit = resolving->fit;
    struct fit_request request = {
        .task = spec->task,
        .inputs = resolving->columns.inputs,
        .targets = resolving->columns.targets,
        .categorical = resolving->columns.categorical,
        .prune = spec->preset == PRESET_AUTO && !spec->features.count,
        .encoding = spec->encoding,
        .holdout = job_holdout(spec),
    };
    char key[FINGERPRINT_SIZE];
    if (!name_fit(resolving, &request, key, error))
        return false;
    if (fit_cache_get(cache, key, fit))
        return true;
    struct encoder *encoder = encoder_fit(resolving->data->table, &request, &fit->warnings, error);
    if (!encoder)
        return false;
    encoder_save(encoder, &fit->encoder);
    encoder_free(encoder);
    bool ok = (!fit->encoder.failed || error_no_memory(error)) && count_rows(resolving, error);
    if (ok)
        fit_cache_put(cache, key, fit);
    return ok;
}

static bool resolve_afresh(struct fit_cache *cache, struct resolving *resolving,
                           struct error *error)
{
    bool guessed = resolve_task(resolving);
    resolve_settings(resolving);
    if (!fit_or_recall(cache, resolving, error))
        return false;
    const struct column *target =
        &resolving->data->table->columns[resolving->columns.targets.items[0]];
    if (target->type == COLUMN_DATE && resolving->spec->task == TASK_REGRESSION &&
        !texts_add(&resolving->fit->warnings,
                   "the target holds dates, so predictions are seconds since 1970 in UTC"))
        return error_no_memory(error);
    return !guessed ||
           texts_add(&resolving->fit->warnings,
                     "the target has only a few whole numbers, so the guess is that they are "
                     "classes; set `task` to \"regression\" if they are amounts") ||
           error_no_memory(error);
}

static bool refuse_change(const char *field, struct error *error)
{
    char pointer[64];
    snprintf(pointer, sizeof pointer, "/%s", field);
    return error_at(error, pointer,
                    "a job that starts `from_job` keeps that job's encoder, so `%s` must agree "
                    "with that job's",
                    field);
}

static bool inherit_setting(int64_t *setting, int64_t inherited, const char *field,
                            struct error *error)
{
    integer_default(setting, inherited);
    return *setting == inherited || refuse_change(field, error);
}

/* Where the data has one of the encoder's columns among the job's inputs, or else NULL. */
static const size_t *find_input(const struct resolving *resolving, const char *key, size_t likely)
{
    const struct column_list *inputs = &resolving->columns.inputs;
    for (size_t i = 0; i < inputs->count; i++) {
        const size_t *place = &inputs->items[(likely + i) % inputs->count];
        if (strcmp(resolving->data->table->columns[*place].key, key) == 0)
            return place;
    }
    return NULL;
}

static bool check_inherited_columns(const struct resolving *resolving,
                                    const struct encoder *encoder, struct error *error)
{
    const struct job_columns *columns = &resolving->columns;
    if (columns->targets.count != encoder->target_count)
        return refuse_change("target", error);
    for (size_t i = 0; i < encoder->target_count; i++)
        if (strcmp(resolving->data->table->columns[columns->targets.items[i]].key,
                   encoder->targets[i].key) != 0)
            return refuse_change("target", error);
    if (resolving->spec->features.count && columns->inputs.count != encoder->column_count)
        return refuse_change("features", error);
    for (size_t i = 0; i < encoder->column_count; i++) {
        const size_t *place = find_input(resolving, encoder->columns[i].key, i);
        if (!place)
            return error_at(error, "/model/from_job",
                            "that job's model needs the column \"%s\", which this data set lacks "
                            "or this job leaves out",
                            encoder->columns[i].name);
        if (columns->categorical[*place] && encoder->columns[i].type != COLUMN_CATEGORY)
            return refuse_change("categorical", error);
    }
    return true;
}

static bool resolve_inherited(struct resolving *resolving, const struct bytes *blob,
                              struct error *error)
{
    struct job_spec *spec = resolving->spec;
    struct encoder *encoder =
        encoder_load(&(struct cursor){.next = blob->data, .left = blob->size}, error);
    bool ok = encoder && check_inherited_columns(resolving, encoder, error) &&
              inherit_setting(&spec->task, encoder->task, "task", error);
    for (const struct field *field = encoding_fields; ok && field->type; field++)
        ok = inherit_setting(field_place(field, &spec->encoding),
                             *(const int64_t *)field_place(field, &encoder->encoding), field->name,
                             error);
    encoder_free(encoder);
    bytes_put(&resolving->fit->encoder, blob->data, blob->size);
    return ok && (!resolving->fit->encoder.failed || error_no_memory(error)) &&
           count_rows(resolving, error);
}

bool job_resolve_encoding(struct fit_cache *cache, struct job_spec *spec,
                          const struct job_data *data, const struct job_blobs *parent,
                          struct fit *fit, struct error *error)
{
    struct resolving resolving = {.spec = spec, .data = data, .fit = fit};
    bool ok = job_columns_choose(&resolving.columns, spec, data->table, error) &&
              resolve_validation(spec, data->table->rows, error) &&
              (parent ? resolve_inherited(&resolving, &parent->encoder, error)
                      : resolve_afresh(cache, &resolving, error));
    job_columns_clear(&resolving.columns);
    return ok;
}
