#include "server/jobs/resolve/encoding.h"

#include "core/data/fit.h"
#include "core/data/task.h"
#include "core/train/noise.h"
#include "core/train/preset.h"
#include "server/formats/text.h"
#include "server/jobs/resolve/lineage.h"
#include "server/jobs/resolve/validation.h"

#include <glib.h>

/* A longer list would swamp the spec, which gives the same features again without it. */
enum { MAX_FEATURES_SHOWN = 256 };

enum column_role { ROLE_NONE, ROLE_TARGET, ROLE_WEIGHT, ROLE_IGNORED, ROLE_FEATURE };

struct encoding_state {
    struct job_spec *spec;
    struct job_data *data;
    const struct table *table;
    struct new_job *job;
    struct texts *warnings;

    struct column_index index;
    struct column_list inputs, targets;
    enum column_role *roles; /* this and the next two are by place in the table */
    bool *categorical, *text;
    const struct encoder *inherited; /* or NULL */
    struct store *store;             /* of the ancestors */
};

static bool refuse_name(const struct table *table, const char *name, const char *pointer,
                        struct error *error)
{
    struct nearest nearest = {.typed = name};
    struct mention all = {};
    for (size_t i = 0; i < table->column_count; i++) {
        nearest_offer(&nearest, table->columns[i].name);
        mention_add(&all, table->columns[i].name);
    }
    if (nearest.best)
        return error_at(error, pointer,
                        "the data set has no column \"%.200s\"; did you mean \"%s\"?", name,
                        nearest.best);
    return error_at(error, pointer, "the data set has no column \"%.200s\"; it has %s", name,
                    mention_text(&all));
}

static bool find_column(const struct encoding_state *state, const char *name, const char *pointer,
                        size_t *place, struct error *error)
{
    char *key = column_key(name);
    if (!key)
        return error_no_memory(error);
    *place = column_index_find(&state->index, key);
    free(key);
    return *place != NO_COLUMN || refuse_name(state->table, name, pointer, error);
}

/* Gives the named columns a role, and appends them to `list` if there is one. An ignored column
 * takes no later role, and ignoring one that already has a role changes nothing. */
static bool assign(struct encoding_state *state, const struct texts *names, enum column_role role,
                   const char *pointer, struct column_list *list, struct error *error)
{
    static const char *const taken[] = {[ROLE_TARGET] = "a target",
                                        [ROLE_WEIGHT] = "the row weights",
                                        [ROLE_FEATURE] = "a feature"};
    for (size_t i = 0; i < names->count; i++) {
        size_t place = 0;
        if (!find_column(state, names->items[i], pointer, &place, error))
            return false;
        enum column_role held = state->roles[place];
        if (held && held != ROLE_IGNORED && role != ROLE_IGNORED)
            return error_at(error, pointer, "the column \"%s\" is already %s; name it only once",
                            names->items[i], taken[held]);
        if (held)
            continue;
        state->roles[place] = role;
        if (list)
            list->items[list->count++] = place;
    }
    return true;
}

static bool mark_text(struct encoding_state *state, struct error *error)
{
    const struct texts *names = &state->spec->text;
    for (size_t i = 0, place = 0; i < names->count; i++) {
        if (!find_column(state, names->items[i], "/text", &place, error))
            return false;
        if (state->roles[place] == ROLE_TARGET || state->categorical[place])
            return error_at(error, "/text", "the column \"%s\" is already %s; name it only once",
                            names->items[i],
                            state->categorical[place] ? "`categorical`" : "a target");
        state->text[place] = true;
    }
    return true;
}

/* The inputs are `features` in the order named, or else every column that has no other role. */
static bool choose_columns(struct encoding_state *state, struct error *error)
{
    const struct job_spec *spec = state->spec;
    struct texts weights = {&(char *){spec->row_weights}, spec->row_weights != nullptr};
    if (!assign(state, &spec->target, ROLE_TARGET, "/target", &state->targets, error) ||
        !assign(state, &weights, ROLE_WEIGHT, "/row_weights", nullptr, error) ||
        !assign(state, &spec->ignore, ROLE_IGNORED, "/ignore", nullptr, error) ||
        !assign(state, &spec->features, ROLE_FEATURE, "/features", &state->inputs, error))
        return false;
    for (size_t i = 0; !spec->features.count && i < state->table->column_count; i++)
        if (!state->roles[i])
            state->inputs.items[state->inputs.count++] = i;
    for (size_t i = 0; i < spec->categorical.count; i++) {
        size_t place = 0;
        if (!find_column(state, spec->categorical.items[i], "/categorical", &place, error))
            return false;
        state->categorical[place] = true;
    }
    return mark_text(state, error);
}

/* Writes the encoder's targets and features into the spec, as the data spells them. */
static bool show_columns(struct job_spec *spec, const struct encoder *encoder, struct error *error)
{
    bool ok = true;
    texts_clear(&spec->target);
    for (size_t i = 0; ok && i < encoder->target_count; i++)
        ok = texts_add(&spec->target, "%s", encoder->targets[i].name);
    texts_clear(&spec->text);
    for (size_t i = 0; ok && i < encoder->column_count; i++)
        if (encoder->columns[i].type == COLUMN_TEXT)
            ok = texts_add(&spec->text, "%s", encoder->columns[i].name);
    if (encoder->column_count <= MAX_FEATURES_SHOWN) {
        texts_clear(&spec->features);
        for (size_t i = 0; ok && i < encoder->column_count; i++)
            ok = texts_add(&spec->features, "%s", encoder->columns[i].name);
    }
    return ok || error_no_memory(error);
}

/* Training on from a model that learnt every row is fine; scoring it on them is not. */
static bool give_up_validation(struct encoding_state *state, struct error *error)
{
    struct job_spec *spec = state->spec;
    if (spec->validation.dataset)
        return error_at(error, "/validation/dataset",
                        "the model of `from_job` has learnt from every row of this data set, so "
                        "it can't validate; name one with newer rows");
    fields_clear(validation_fields, &spec->validation);
    fields_unset(validation_fields, &spec->validation);
    spec->validation.enabled = false;
    const struct data_source source = {.table = state->table};
    job_data_close(state->data);
    *state->data = (struct job_data){.source = source};
    return job_data_open(state->data, spec, &state->job->encoder, error) &&
           (texts_add(state->warnings,
                      "the model of `from_job` has learnt from every row that could validate, so "
                      "this job has no validation and no score; evaluate it on newer rows") ||
            error_no_memory(error));
}

static bool count_rows(struct encoding_state *state, struct error *error)
{
    struct row_counts *counts = &state->job->rows;
    if (!training_data_count(counts, &state->data->source, state->warnings, error))
        return false;
    if (state->spec->validation.enabled && !counts->validation && counts->learnt)
        return give_up_validation(state, error);
    if (state->data->source.validation && !counts->validation)
        return error_at(error, "/validation/dataset",
                        "no row of the validation data set has a target that the model knows");
    return !state->spec->validation.enabled || counts->validation ||
           error_at(error, "/validation",
                    "no row can be held out, as each is the only one of its class, group, time or "
                    "table; check "
                    "the target and `task`, or set `validation` to false");
}

static bool resolve_task(struct encoding_state *state, struct task_guess *guess,
                         struct error *error)
{
    const struct column_list *targets = &state->targets;
    if (targets->count > 1)
        integer_default(&state->spec->task, TASK_REGRESSION);
    if (state->categorical[targets->items[0]])
        integer_default(&state->spec->task, TASK_CLASSIFICATION);
    if (state->spec->training.loss.kind != UNSET &&
        loss_type(state->spec->training.loss.kind)->task == TASK_REGRESSION &&
        column_holds_numbers(&state->table->columns[targets->items[0]]))
        integer_default(&state->spec->task, TASK_REGRESSION);
    if (state->spec->task != UNSET)
        return true;
    if (!guess_task(state->table, targets->items[0], state->inputs, guess, error))
        return false;
    state->spec->task = guess->task;
    return true;
}

static void resolve_settings(struct encoding_state *state)
{
    struct job_spec *spec = state->spec;
    const struct table *table = state->table;
    /* Whoever gives weights has counted on one input for each number. */
    if (spec->weights)
        integer_default(&spec->encoding.bins, 0);
    if (spec->task == TASK_CLASSIFICATION)
        spec->encoding.scale_targets = false;
    size_t numbers = 0;
    for (size_t i = 0; i < state->inputs.count; i++)
        numbers += column_holds_numbers(&table->columns[state->inputs.items[i]]) &&
                   !state->categorical[state->inputs.items[i]];
    /* Without validation there is nothing to blend recipes on. */
    if (!spec->validation.enabled && spec->training.model.recipes.count == UNSET)
        integer_default(&spec->training.model.members, 1);
    if (spec->preset == PRESET_AUTO)
        preset_encoding(&spec->encoding, &spec->training.model, table->rows, numbers);
    integer_default(&spec->encoding.scaling, SCALING_NONE);
    integer_default(&spec->encoding.scale_targets, false);
    integer_default(&spec->encoding.bins, 0);
    integer_default(&spec->encoding.quantiles, false);
    integer_default(&spec->encoding.min_level_rows, 1);
}

static bool name_fit(const struct encoding_state *state, const struct fit_request *request,
                     char key[FINGERPRINT_SIZE], struct error *error)
{
    struct archive values = archive_create(&(struct bytes){});
    archive_put(&values, "inputs", DTYPE_U8, SHAPE(request->inputs.count, sizeof(size_t)),
                request->inputs.items);
    archive_put(&values, "targets", DTYPE_U8, SHAPE(request->targets.count, sizeof(size_t)),
                request->targets.items);
    archive_put(&values, "roles", DTYPE_U32, SHAPE(state->table->column_count), state->roles);
    ARCHIVE_VALUE(&values, "bag",
                  (size_t){recipes_folds(&state->spec->training.model, state->table->rows)});
    ARCHIVE_VALUE(&values, "preset", state->spec->preset);
    ARCHIVE_VALUE(&values, "resolved_before", (int64_t){validation_predates_splits(state->spec)});
    if (state->inherited)
        archive_put_text(&values, "from_job", state->spec->from_job);
    archive_put(&values, "categorical", DTYPE_U8, SHAPE(state->table->column_count),
                request->categorical);
    archive_put(&values, "text", DTYPE_U8, SHAPE(state->table->column_count), request->text);
    ARCHIVE_VALUE(&values, "task", (int64_t){request->task});
    ARCHIVE_VALUE(&values, "prune", (int64_t){request->prune});
    ARCHIVE_VALUE(&values, "log_link", (int64_t){request->log_link});
    for (const struct field *field = encoding_fields; field->type; field++)
        archive_put(&values, field->name, DTYPE_I64, SHAPE(1),
                    field_place(field, &request->encoding));
    return job_data_key(&values, state->spec, key, error);
}

static bool open_data(struct encoding_state *state, struct error *error)
{
    const struct bytes *encoder = &state->job->encoder;
    return (!encoder->failed || error_no_memory(error)) &&
           job_data_open(state->data, state->spec, encoder, error);
}

static bool choose_split(struct encoding_state *state, const struct encoder *encoder,
                         struct texts *notes, struct error *error)
{
    const struct validation *validation = &state->spec->validation;
    const struct table *table = state->table;
    struct split_advice advice = {.column = NO_COLUMN};
    g_autofree bool *ignored = g_new(bool, table->column_count);
    for (size_t i = 0; i < table->column_count; i++)
        ignored[i] =
            state->roles[i] == ROLE_IGNORED || (!state->roles[i] && state->spec->features.count);
    if ((validation->column &&
         !find_column(state, validation->column, "/validation/column", &advice.column, error)) ||
        !validation_choose(state->spec, table, encoder, ignored, &advice, notes, error))
        return false; // NOLINT(clang-analyzer-unix.Malloc): it does not follow g_autofree
    state->job->stopping_misleads =
        advice.kind == SPLIT_TIME ||
        (validation->known_groups == true && advice.groups_reward_training);
    return true;
}

/* Where the served network is itself validated, its encoder must not have seen those rows either.
 */
static struct encoder *fit_without_held_out(struct encoding_state *state,
                                            struct fit_request request, struct encoder *of_all_rows,
                                            struct error *error)
{
    const struct validation *validation = &state->spec->validation;
    g_autofree char *key = validation->column ? column_key(validation->column) : nullptr;
    const struct holdout holdout = job_holdout(state->spec, key);
    if (holdout.fraction == 0 || holdout_networks(&holdout))
        return of_all_rows;
    struct split split = {};
    struct encoder *encoder = nullptr;
    request.split = &split;
    texts_clear(state->warnings);
    if ((key || !validation->column || error_no_memory(error)) &&
        split_table(&split, of_all_rows, state->table, holdout, error))
        encoder = encoder_fit(state->table, &request, state->warnings, error);
    split_clear(&split);
    encoder_free(of_all_rows);
    return encoder;
}

/* The columns that are of use decide what a copy is, and so come before the split. */
static bool fit_and_split(struct encoding_state *state, const struct fit_request *request,
                          struct error *error)
{
    if (state->inherited)
        return lineage_save(state->store, state->spec, state->table, &state->job->encoder,
                            state->warnings, error) &&
               choose_split(state, state->inherited, state->warnings, error);
    struct texts notes = {};
    struct encoder *encoder = encoder_fit(state->table, request, state->warnings, error);
    bool ok = encoder && choose_split(state, encoder, &notes, error) &&
              (encoder = fit_without_held_out(state, *request, encoder, error));
    ok = ok && (texts_extend(state->warnings, &notes) || error_no_memory(error));
    if (ok)
        encoder_save(encoder, &state->job->encoder);
    encoder_free(encoder);
    texts_clear(&notes);
    return ok;
}

static bool fit_or_recall(struct fit_cache *cache, struct encoding_state *state,
                          struct error *error)
{
    const struct job_spec *spec = state->spec;
    struct fit_request request = {
        .task = spec->task,
        .inputs = state->inputs,
        .targets = state->targets,
        .categorical = state->categorical,
        .text = state->text,
        .prune = spec->preset == PRESET_AUTO && !spec->features.count,
        .cleans = spec->preset == PRESET_AUTO,
        .log_link = loss_has_log_link(&spec->training.loss),
        .encoding = spec->encoding,
    };
    char key[FINGERPRINT_SIZE];
    if (!name_fit(state, &request, key, error))
        return false;
    if (fit_cache_recall(cache, key, state->job, &state->spec->validation, state->warnings))
        return open_data(state, error);
    bool ok = fit_and_split(state, &request, error) && open_data(state, error) &&
              count_rows(state, error);
    if (ok && spec->preset == PRESET_AUTO)
        state->job->noise = target_noise(state->data->encoder, state->table);
    if (ok)
        fit_cache_remember(cache, key, state->job, &spec->validation, state->warnings);
    return ok;
}

/* Adds the columns that were found to be codes to the spec's `categorical`. */
static bool show_codes(struct encoding_state *state)
{
    const struct encoder *encoder = state->data->encoder;
    bool ok = true;
    for (size_t i = 0; ok && i < encoder->column_count; i++) {
        const struct input_column *input = &encoder->columns[i];
        if (input->levels.values &&
            !state->categorical[column_index_find(&state->index, input->key)])
            ok = texts_add(&state->spec->categorical, "%s", input->name);
    }
    return ok;
}

static bool resolve_afresh(struct fit_cache *cache, struct encoding_state *state,
                           struct error *error)
{
    struct task_guess guess = {};
    if (!resolve_task(state, &guess, error))
        return false;
    resolve_settings(state);
    if (!fit_or_recall(cache, state, error))
        return false;
    const struct column *target = &state->table->columns[state->targets.items[0]];
    if (target->type == COLUMN_DATE && state->spec->task == TASK_REGRESSION &&
        !texts_add(state->warnings,
                   "the target holds dates, so predictions are seconds since 1970 in UTC"))
        return error_no_memory(error);
    return (warn_of_task(&guess, target, state->warnings) && show_codes(state)) ||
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
static const size_t *find_input(const struct encoding_state *state, const char *key, size_t likely)
{
    const struct column_list *inputs = &state->inputs;
    for (size_t i = 0; i < inputs->count; i++) {
        const size_t *place = &inputs->items[(likely + i) % inputs->count];
        if (strcmp(state->table->columns[*place].key, key) == 0)
            return place;
    }
    return nullptr;
}

static bool check_inherited_columns(const struct encoding_state *state,
                                    const struct encoder *encoder, struct error *error)
{
    if (state->targets.count != encoder->target_count)
        return refuse_change("target", error);
    for (size_t i = 0; i < encoder->target_count; i++)
        if (strcmp(state->table->columns[state->targets.items[i]].key, encoder->targets[i].key) !=
            0)
            return refuse_change("target", error);
    if (state->spec->features.count && state->inputs.count != encoder->column_count)
        return refuse_change("features", error);
    for (size_t i = 0; i < encoder->column_count; i++) {
        const size_t *place = find_input(state, encoder->columns[i].key, i);
        if (!place)
            return error_at(error, "/model/from_job",
                            "that job's model needs the column \"%s\", which this data set lacks "
                            "or this job leaves out",
                            encoder->columns[i].name);
        if (state->categorical[*place] && encoder->columns[i].type != COLUMN_CATEGORY)
            return refuse_change("categorical", error);
        if (state->text[*place] && encoder->columns[i].type != COLUMN_TEXT)
            return refuse_change("text", error);
    }
    return true;
}

static bool resolve_inherited(struct fit_cache *cache, struct encoding_state *state,
                              struct error *error)
{
    const struct encoder *encoder = state->inherited;
    struct job_spec *spec = state->spec;
    if (encoder->task == TASK_REGRESSION &&
        loss_has_log_link(&spec->training.loss) != encoder->targets[0].log_link)
        return error_at(error, "/loss",
                        "with the loss poisson a network gives logarithms, so a job and its "
                        "`from_job` must both have it, or neither; leave `loss` out");
    bool ok = check_inherited_columns(state, encoder, error) &&
              inherit_setting(&spec->task, encoder->task, "task", error);
    for (const struct field *field = encoding_fields; ok && field->type; field++)
        ok = inherit_setting(field_place(field, &spec->encoding),
                             *(const int64_t *)field_place(field, &encoder->encoding), field->name,
                             error);
    return ok && fit_or_recall(cache, state, error);
}

bool job_resolve_encoding(struct fit_cache *cache, struct store *store, struct job_spec *spec,
                          struct job_data *data, const struct encoder *inherited,
                          struct new_job *job, struct texts *warnings, struct error *error)
{
    const struct table *table = data->source.table;
    g_autofree size_t *inputs = calloc(table->column_count, sizeof *inputs);
    g_autofree size_t *targets = calloc(table->column_count, sizeof *targets);
    g_autofree enum column_role *roles = calloc(table->column_count, sizeof *roles);
    g_autofree bool *categorical = calloc(table->column_count, sizeof *categorical);
    g_autofree bool *text = calloc(table->column_count, sizeof *text);
    struct encoding_state state = {spec,
                                   data,
                                   table,
                                   job,
                                   warnings,
                                   .inputs.items = inputs,
                                   .targets.items = targets,
                                   .roles = roles,
                                   .categorical = categorical,
                                   .text = text,
                                   .inherited = inherited,
                                   .store = store};
    bool ok = ((inputs && targets && roles && categorical && text) || error_no_memory(error)) &&
              column_index_open(&state.index, table, error) && choose_columns(&state, error) &&
              validation_check(spec, table->rows, error) &&
              (inherited ? resolve_inherited(cache, &state, error)
                         : resolve_afresh(cache, &state, error)) &&
              show_columns(spec, data->encoder, error);
    column_index_close(&state.index);
    return ok;
}
