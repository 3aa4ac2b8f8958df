#include "core/data/fit.h"

#include "core/data/examples.h"
#include "core/data/features.h"
#include "core/data/usefulness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_GUESSED_CLASSES = 20 };

struct fitting {
    const struct table *table;
    const struct fit_request *request;
    struct encoder *encoder;
    struct profile *profiles; /* the inputs, then the targets of a regression */
    size_t input_count, profile_count;
};

enum task task_of_target(const struct column *target, bool *guessed)
{
    size_t values = target->levels.count;
    *guessed = target->type == COLUMN_NUMBER && target->whole && values > 2 &&
               values <= MAX_GUESSED_CLASSES;
    bool classes = !column_holds_numbers(target) || values == 2 || *guessed;
    return classes ? TASK_CLASSIFICATION : TASK_REGRESSION;
}

static bool check_target(const struct column *column, enum task task, size_t rows,
                         struct error *error)
{
    if (column->missing == rows)
        return error_at(error, "/target", "the target \"%s\" is missing in every row",
                        column->name);
    if (task == TASK_REGRESSION && !column_holds_numbers(column))
        return error_at(error, "/target",
                        "regression needs numbers, but the target \"%s\" holds text", column->name);
    if (!column_is_readable(column) || column->levels.count > MAX_CLASSES)
        return error_at(error, "/target",
                        "the target \"%s\" has too many distinct values; the limit is %d classes",
                        column->name, MAX_CLASSES);
    return true;
}

static bool fit_classes(struct fitting *fitting, struct error *error)
{
    struct profile profile = {.column = fitting->request->targets.items[0], .as_levels = true};
    const struct column *column = &fitting->table->columns[profile.column];
    struct vocabulary *classes = &fitting->encoder->classes;
    bool ok = profiles_take(&profile, 1, fitting->table, NULL, error) &&
              (profile_vocabulary(&profile, fitting->table, 1, classes) || error_no_memory(error));
    profile_clear(&profile);
    if (ok && classes->names.count < 2)
        return error_at(error, "/target",
                        "the target \"%s\" has only one value; classification needs two or more",
                        column->name);
    return ok;
}

/* Enough of the encoder to split the table by. */
static bool name_targets(struct fitting *fitting, struct error *error)
{
    const struct fit_request *request = fitting->request;
    struct encoder *encoder = fitting->encoder;
    if (request->task == TASK_CLASSIFICATION && request->targets.count > 1)
        return error_at(error, "/target", "classification takes one target, not a list of them");
    for (size_t i = 0; i < request->targets.count; i++) {
        const struct column *column = &fitting->table->columns[request->targets.items[i]];
        struct target_column *target = &encoder->targets[encoder->target_count++];
        *target = (struct target_column){strdup(column->name), strdup(column->key), 0, 1};
        if (!target->name || !target->key)
            return error_no_memory(error);
        if (!check_target(column, request->task, fitting->table->rows, error))
            return false;
    }
    return request->task == TASK_REGRESSION || fit_classes(fitting, error);
}

static bool list_profiles(struct fitting *fitting, struct error *error)
{
    const struct fit_request *request = fitting->request;
    for (size_t i = 0; i < request->inputs.count; i++) {
        size_t place = request->inputs.items[i];
        const struct column *column = &fitting->table->columns[place];
        bool named = request->categorical[place];
        bool text = column->type == COLUMN_TEXT && request->prune && !named;
        if (!text && !column_is_readable(column))
            return error_at(error, named ? "/categorical" : "/features",
                            "the column \"%s\" is free text, with too many distinct values to be "
                            "a category; put it in `ignore`",
                            column->name);
        fitting->profiles[fitting->profile_count++] = (struct profile){
            .column = place,
            .as_levels = named || !column_holds_numbers(column),
            .flaw = text ? FLAW_TEXT : FLAW_NONE,
        };
    }
    fitting->input_count = fitting->profile_count;
    for (size_t i = 0; request->task == TASK_REGRESSION && i < request->targets.count; i++)
        fitting->profiles[fitting->profile_count++].column = request->targets.items[i];
    return true;
}

static void forgive(struct fitting *fitting, enum flaw flaw)
{
    for (size_t i = 0; i < fitting->input_count; i++)
        if (fitting->profiles[i].flaw == flaw)
            fitting->profiles[i].flaw = FLAW_NONE;
}

static void find_flaws(struct fitting *fitting)
{
    const struct fit_request *request = fitting->request;
    size_t useful = 0;
    for (size_t i = 0; i < fitting->input_count; i++) {
        struct profile *profile = &fitting->profiles[i];
        if (!profile->flaw && !request->categorical[profile->column])
            profile->flaw =
                column_flaw(fitting->table, profile, (size_t)request->encoding.min_level_rows);
        useful += !profile->flaw;
    }
    /* When x = 1, 2, 3... is all that there is, it was meant as a feature. */
    if (!useful)
        forgive(fitting, FLAW_ID);
}

static bool fit_levels(struct input_column *input, const struct profile *profile,
                       const struct table *table, size_t min_rows)
{
    if (profile_rare_rows(profile, min_rows) == profile->present)
        min_rows = 1; /* pooling every level would leave nothing to tell them apart */
    bool ok = profile_vocabulary(profile, table, min_rows, &input->levels);
    input->other_input = input->levels.names.count < profile_levels_met(profile) ? 0 : NO_HOT_INPUT;
    input->missing_input = profile->missing ? 0 : NO_HOT_INPUT;
    return ok;
}

static bool fit_inputs(struct fitting *fitting, double shared_spread)
{
    struct encoder *encoder = fitting->encoder;
    struct bytes features = {0};
    bool ok = true;
    /* Past the limit the job will be refused, so there is no use in going on. */
    const size_t most_bytes = NETWORK_MAX_WIDTH * sizeof(struct feature);
    for (size_t i = 0; ok && i < fitting->input_count && features.size <= most_bytes; i++) {
        struct profile *profile = &fitting->profiles[i];
        const struct column *column = &fitting->table->columns[profile->column];
        if (profile->flaw)
            continue;
        struct input_column *input = &encoder->columns[encoder->column_count++];
        input->name = strdup(column->name);
        input->key = strdup(column->key);
        input->type = profile->as_levels ? COLUMN_CATEGORY : column->type;
        if (profile->as_levels)
            ok = fit_levels(input, profile, fitting->table,
                            (size_t)encoder->encoding.min_level_rows);
        else
            features_fit(input, profile, &encoder->encoding, shared_spread, &features);
        ok = ok && input->name && input->key && !features.failed;
    }
    encoder->features = (struct feature *)(void *)features.data;
    encoder_lay_out(encoder);
    return ok;
}

static void scale_targets(struct fitting *fitting)
{
    for (size_t i = fitting->input_count; i < fitting->profile_count; i++) {
        struct target_column *target = &fitting->encoder->targets[i - fitting->input_count];
        double deviation = profile_deviation(&fitting->profiles[i]);
        target->center = profile_mean(&fitting->profiles[i]);
        target->stddev = isnormal(deviation) ? deviation : 1;
    }
}

static bool fit_to_profiles(struct fitting *fitting, struct texts *warnings, struct error *error)
{
    struct encoder *encoder = fitting->encoder;
    if (fitting->request->prune)
        find_flaws(fitting);
    double shared_spread =
        features_shared_spread(fitting->profiles, fitting->input_count, fitting->table);
    /* Pixels keep their grid, blank corners included. */
    if (shared_spread)
        forgive(fitting, FLAW_CONSTANT);
    if (encoder->encoding.scale_targets)
        scale_targets(fitting);
    if (!fit_inputs(fitting, shared_spread) ||
        !flaws_warn(fitting->profiles, fitting->input_count, fitting->table, warnings))
        return error_no_memory(error);
    if (!encoder->inputs)
        return error_at(error, "/features",
                        "no column is left to learn from, once the target and whatever is "
                        "ignored, constant or free text are set aside");
    if (encoder->inputs > NETWORK_MAX_WIDTH)
        return error_at(error, "/features",
                        "the columns make more than the limit of %d inputs; use fewer columns or "
                        "`bins`, or raise `min_level_rows`",
                        NETWORK_MAX_WIDTH);
    return true;
}

struct encoder *encoder_fit(const struct table *table, const struct fit_request *request,
                            struct texts *warnings, struct error *error)
{
    size_t inputs = request->inputs.count, targets = request->targets.count;
    struct encoder *encoder = malloc(sizeof *encoder);
    if (encoder)
        *encoder = (struct encoder){.task = request->task,
                                    .encoding = request->encoding,
                                    .columns = calloc(inputs + 1, sizeof *encoder->columns),
                                    .targets = calloc(targets, sizeof *encoder->targets)};
    struct fitting fitting = {
        .table = table,
        .request = request,
        .encoder = encoder,
        .profiles = calloc(inputs + targets, sizeof *fitting.profiles),
    };
    struct split split = {0};
    bool allocated = encoder && encoder->columns && encoder->targets && fitting.profiles;
    bool ok = (allocated || error_no_memory(error)) && name_targets(&fitting, error) &&
              list_profiles(&fitting, error) &&
              split_table(&split, encoder, table, request->holdout, error) &&
              split_require_training(&split, error) &&
              profiles_take(fitting.profiles, fitting.profile_count, table, &split, error) &&
              fit_to_profiles(&fitting, warnings, error);
    for (size_t i = 0; i < fitting.profile_count; i++)
        profile_clear(&fitting.profiles[i]);
    free(fitting.profiles);
    split_clear(&split);
    if (ok)
        return encoder;
    encoder_free(encoder);
    return NULL;
}
