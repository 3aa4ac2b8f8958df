#include "core/data/fit.h"

#include "core/base/numbers.h"
#include "core/data/guess.h"
#include "core/data/word_counts.h"

#include <stdio.h>
#include <string.h>

/* In fewer rows, it may be chance that a column keeps above zero. */
enum { TELLING_ROWS = 50 };

/* Far is a whole range away, or up to three where a long tail makes the next record a large one. */
static struct column_extent extent_of(const struct profile *profile)
{
    const double rows = (double)(profile->present + profile->missing);
    struct column_extent extent = {.present_share = (double)profile->present / rows};
    const double range = profile->max - profile->min;
    if (profile->as_levels || !profile->present || !isnormal(range))
        return extent;
    const double margin = range * clamp(range / (6 * profile_stddev(profile)), 1, 3);
    extent.min = profile->min;
    extent.max = profile->max;
    extent.far_below = profile->min - margin;
    extent.far_above = profile->max + margin;
    /* For amounts that keep well clear of zero, so is a tenth of the least: a slip of units. */
    if (profile->present >= TELLING_ROWS && profile->min > range / 10)
        extent.far_below = fmax(extent.far_below, profile->min / 10);
    return extent;
}

/* Finds a column that a network can only memorize or ignore. */
static enum drop_reason reason_to_drop(const struct profile *profile, bool is_id,
                                       size_t min_level_rows)
{
    size_t distinct = profile->min < profile->max ? 2 : 1;
    if (profile->as_levels)
        distinct = profile_levels_met(profile);
    if (!profile->present || (distinct == 1 && !profile->missing))
        return DROP_CONSTANT;
    if (!profile->as_levels)
        return is_id ? DROP_ID : DROP_NONE;
    bool all_rare = profile_rare_rows(profile, max_size(min_level_rows, 2)) == profile->present;
    return all_rare && !profile->missing ? DROP_ID : DROP_NONE;
}

static bool warn_of_dropped(const struct profile *profiles, size_t count, const struct table *table,
                            struct texts *warnings)
{
    static const char *const reasons[] = {
        [DROP_CONSTANT] = "constant or empty in the training rows",
        [DROP_ID] = "ids, which have too many values to learn from",
        [DROP_TEXT] = "free text or ids",
        [DROP_WORDS] = "free text whose words add little to the other columns",
    };
    bool ok = true;
    for (enum drop_reason reason = DROP_CONSTANT; ok && reason < DROP_COUNT; reason++) {
        struct mention columns = {};
        for (size_t i = 0; i < count; i++)
            if (profiles[i].dropped == reason)
                mention_add(&columns, table->columns[profiles[i].column].name);
        ok = !columns.count ||
             texts_add(warnings, "left out of the features as %s: %s; name `%s` to choose",
                       reasons[reason], mention_text(&columns),
                       reason == DROP_WORDS ? "text" : "features");
    }
    return ok;
}

struct fitting {
    const struct table *table;
    const struct fit_request *request;
    const struct split *split;
    struct encoder *encoder;
    struct column_guess *guesses; /* by place in the table */
    struct profile *profiles;     /* the inputs, then the targets of a regression */
    size_t input_count, profile_count;
};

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
    bool ok = profiles_take(&profile, 1, fitting->table, nullptr, error) &&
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
        *target = (struct target_column){.name = strdup(column->name),
                                         .key = strdup(column->key),
                                         .stddev = 1,
                                         .log_link =
                                             request->log_link && request->task == TASK_REGRESSION};
        if (!target->name || !target->key)
            return error_no_memory(error);
        if (!check_target(column, request->task, fitting->table->rows, error))
            return false;
    }
    return request->task == TASK_REGRESSION || fit_classes(fitting, error);
}

static bool is_named_or_guessed_category(const struct fitting *fitting, size_t place)
{
    return fitting->request->categorical[place] || fitting->guesses[place].is_code;
}

static bool list_words(struct fitting *fitting, size_t place, struct error *error)
{
    const struct column *column = &fitting->table->columns[place];
    if (column->missing < fitting->table->rows && !column_has_words(fitting->table, column))
        return error_at(error, "/text",
                        "the column \"%s\" holds numbers or dates, and no words; to read it as "
                        "words, upload it with `types` making it text",
                        column->name);
    const bool wanted = request_names_text(fitting->request, place) || !fitting->request->prune ||
                        fitting->guesses[place].text.tells;
    fitting->profiles[fitting->profile_count++] = (struct profile){
        .column = place, .as_words = true, .dropped = wanted ? DROP_NONE : DROP_WORDS};
    return true;
}

static bool list_profiles(struct fitting *fitting, struct error *error)
{
    const struct fit_request *request = fitting->request;
    for (size_t i = 0; i < request->inputs.count; i++) {
        size_t place = request->inputs.items[i];
        const struct column *column = &fitting->table->columns[place];
        if (request_names_text(request, place) || fitting->guesses[place].text.is_prose) {
            if (!list_words(fitting, place, error))
                return false;
            continue;
        }
        bool named = is_named_or_guessed_category(fitting, place);
        bool text = column->type == COLUMN_TEXT && request->prune && !named;
        if (!text && !column_is_readable(column))
            return error_at(error, named ? "/categorical" : "/features",
                            "the column \"%s\" is free text, with too many distinct values to be "
                            "a category; put it in `text` or `ignore`",
                            column->name);
        fitting->profiles[fitting->profile_count++] = (struct profile){
            .column = place,
            .sentinels = named ? (struct sentinels){} : fitting->guesses[place].sentinels,
            .as_levels = named || !column_holds_numbers(column),
            .dropped = text ? DROP_TEXT : DROP_NONE,
        };
    }
    fitting->input_count = fitting->profile_count;
    for (size_t i = 0; request->task == TASK_REGRESSION && i < request->targets.count; i++) {
        const size_t place = request->targets.items[i];
        const struct sentinels sentinels = fitting->guesses[place].sentinels;
        fitting->encoder->targets[i].sentinels = sentinels;
        fitting->profiles[fitting->profile_count++] =
            (struct profile){.column = place, .sentinels = sentinels};
    }
    return true;
}

/* Returns whether there were any. */
static bool keep_despite(struct fitting *fitting, enum drop_reason reason)
{
    bool kept = false;
    for (size_t i = 0; i < fitting->input_count; i++) {
        if (fitting->profiles[i].dropped != reason)
            continue;
        fitting->profiles[i].dropped = DROP_NONE;
        kept = true;
    }
    return kept;
}

static void drop_useless(struct fitting *fitting)
{
    const struct fit_request *request = fitting->request;
    size_t useful = 0;
    for (size_t i = 0; i < fitting->input_count; i++) {
        struct profile *profile = &fitting->profiles[i];
        if (!profile->dropped && !profile->as_words &&
            !is_named_or_guessed_category(fitting, profile->column))
            profile->dropped = reason_to_drop(profile, fitting->guesses[profile->column].is_id,
                                              (size_t)request->encoding.min_level_rows);
        useful += !profile->dropped;
    }
    /* When some text, or else x = 1, 2, 3..., is all that there is, it was meant as a feature. */
    if (!useful && !keep_despite(fitting, DROP_WORDS))
        keep_despite(fitting, DROP_ID);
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

static bool fit_inputs(struct fitting *fitting, double shared_stddev)
{
    struct encoder *encoder = fitting->encoder;
    struct bytes features = {}, edges = {};
    bool ok = true;
    /* Past the limit the job will be refused, so there is no use in going on. */
    const size_t most_bytes = MAX_WIDTH * sizeof(struct feature);
    for (size_t i = 0; ok && i < fitting->input_count && features.size <= most_bytes; i++) {
        struct profile *profile = &fitting->profiles[i];
        const struct column *column = &fitting->table->columns[profile->column];
        if (profile->dropped)
            continue;
        struct input_column *input = &encoder->columns[encoder->column_count++];
        input->name = strdup(column->name);
        input->key = strdup(column->key);
        input->type = profile->as_words    ? COLUMN_TEXT
                      : profile->as_levels ? COLUMN_CATEGORY
                                           : column->type;
        input->sentinels = profile->sentinels;
        input->extent = extent_of(profile);
        if (profile->as_levels)
            ok = fit_levels(input, profile, fitting->table,
                            (size_t)encoder->encoding.min_level_rows);
        else if (!profile->as_words)
            features_fit(input, profile, &encoder->encoding, shared_stddev, &features, &edges);
        ok = ok && input->name && input->key && !features.failed && !edges.failed;
    }
    encoder->features = (struct feature *)(void *)features.data;
    encoder->edges = (double *)(void *)edges.data;
    encoder_lay_out(encoder);
    return ok;
}

/* The text columns have equal shares of the terms. */
static bool fit_words(struct fitting *fitting, struct error *error)
{
    struct encoder *encoder = fitting->encoder;
    if (encoder->bag_count > MAX_TEXT_COLUMNS)
        return error_at(
            error, "/text",
            "%zu columns would be read as words, and the limit is %d; name fewer in `text`",
            encoder->bag_count, MAX_TEXT_COLUMNS);
    struct input_column *input = encoder->columns;
    for (size_t i = 0; i < fitting->input_count && input < encoder->columns + encoder->column_count;
         i++) {
        const struct profile *profile = &fitting->profiles[i];
        if (profile->dropped)
            continue;
        if (profile->as_words) {
            const size_t missing = fitting->table->columns[profile->column].missing;
            input->extent = (struct column_extent){
                .present_share = 1 - (double)missing / (double)fitting->table->rows};
            if (!lexicon_fit(&input->lexicon, fitting->table, profile->column, fitting->split,
                             MAX_TERMS_OF_MODEL / encoder->bag_count, error))
                return false;
        }
        input++;
    }
    encoder_lay_out(encoder);
    return true;
}

static void fit_targets(struct fitting *fitting)
{
    for (size_t i = fitting->input_count; i < fitting->profile_count; i++) {
        const struct profile *profile = &fitting->profiles[i];
        struct target_column *target = &fitting->encoder->targets[i - fitting->input_count];
        target->never_negative = fitting->request->cleans && profile->min >= 0 &&
                                 profile->present >= TELLING_ROWS &&
                                 fitting->table->columns[profile->column].type == COLUMN_NUMBER;
        if (!fitting->encoder->encoding.scale_targets)
            continue;
        /* Either way, an output of 0 answers the mean. */
        const double scale = target->log_link ? profile_mean(profile) : profile_stddev(profile);
        target->center = target->log_link ? 0 : profile_mean(profile);
        target->stddev = isnormal(scale) ? fabs(scale) : 1;
    }
}

/* One warning for all the columns that have the same sentinels as the profile at `first`, which it
 * takes from their guesses. */
static bool warn_of_sentinels(struct fitting *fitting, size_t first, struct texts *warnings)
{
    const struct sentinels found = fitting->guesses[fitting->profiles[first].column].sentinels;
    struct mention columns = {};
    for (size_t i = first; found.first && i < fitting->profile_count; i++) {
        const struct profile *profile = &fitting->profiles[i];
        if (profile->dropped || profile->sentinels.first != found.first ||
            profile->sentinels.second != found.second)
            continue;
        mention_add(&columns, fitting->table->columns[profile->column].name);
        fitting->guesses[profile->column].sentinels = (struct sentinels){};
    }
    char values[64];
    snprintf(values, sizeof values, found.second ? "%.12g or %.12g" : "%.12g", found.first,
             found.second);
    return !columns.count ||
           texts_add(warnings,
                     "%s counts as missing in %s, where it stands apart from the other numbers; "
                     "if it is real, upload the file with `missing` naming the missing cells, as "
                     "in missing=NA",
                     values, mention_text(&columns));
}

static bool warn_of_guesses(struct fitting *fitting, struct texts *warnings)
{
    struct mention codes = {}, words = {};
    bool ok = true;
    for (size_t i = 0; ok && i < fitting->profile_count; i++) {
        const size_t place = fitting->profiles[i].column;
        if (fitting->guesses[place].is_code)
            mention_add(&codes, fitting->table->columns[place].name);
        else if (fitting->guesses[place].text.is_prose && !fitting->profiles[i].dropped)
            mention_add(&words, fitting->table->columns[place].name);
        else
            ok = warn_of_sentinels(fitting, i, warnings);
    }
    ok =
        ok &&
        (!words.count ||
         texts_add(warnings,
                   "read as words, and so needed to predict: %s; name `text` or `ignore` to choose",
                   mention_text(&words)));
    return ok && (!codes.count ||
                  texts_add(warnings,
                            "taken as categories, being whole numbers that repeat as codes do: %s; "
                            "name `categorical` or `features` to choose",
                            mention_text(&codes)));
}

static bool fit_to_profiles(struct fitting *fitting, struct texts *warnings, struct error *error)
{
    struct encoder *encoder = fitting->encoder;
    if (fitting->request->prune)
        drop_useless(fitting);
    double shared_stddev =
        features_shared_stddev(fitting->profiles, fitting->input_count, fitting->table);
    /* Pixels keep their grid, blank corners included. */
    if (shared_stddev)
        keep_despite(fitting, DROP_CONSTANT);
    fit_targets(fitting);
    if (!fit_inputs(fitting, shared_stddev) || !warn_of_guesses(fitting, warnings) ||
        !warn_of_dropped(fitting->profiles, fitting->input_count, fitting->table, warnings))
        return error_no_memory(error);
    if (!fit_words(fitting, error))
        return false;
    if (!encoder->inputs && encoder->bag_count)
        return error_at(error, "/text",
                        "no word comes in two training rows, so there is nothing to learn from");
    if (!encoder->inputs)
        return error_at(error, "/features",
                        "no column is left to learn from, once the target and whatever is "
                        "ignored, constant or free text are set aside");
    if (encoder->inputs > MAX_WIDTH)
        return error_at(error, "/features",
                        "the columns make more than the limit of %d inputs; use fewer columns or "
                        "`bins`, or raise `min_level_rows`",
                        MAX_WIDTH);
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
        .guesses = calloc(table->column_count, sizeof *fitting.guesses),
        .profiles = calloc(inputs + targets, sizeof *fitting.profiles),
    };
    struct split all = {};
    const struct split *split = fitting.split = request->split ? request->split : &all;
    bool allocated =
        encoder && encoder->columns && encoder->targets && fitting.guesses && fitting.profiles;
    bool ok = (allocated || error_no_memory(error)) && name_targets(&fitting, error) &&
              guess_columns(table, request, fitting.guesses, error) &&
              list_profiles(&fitting, error) &&
              (request->split || split_table(&all, encoder, table, (struct holdout){}, error)) &&
              split_require_training(split, error) &&
              profiles_take(fitting.profiles, fitting.profile_count, table, split, error) &&
              fit_to_profiles(&fitting, warnings, error);
    for (size_t i = 0; i < fitting.profile_count; i++)
        profile_clear(&fitting.profiles[i]);
    free(fitting.profiles);
    free(fitting.guesses);
    split_clear(&all);
    if (ok)
        return encoder;
    encoder_free(encoder);
    return nullptr;
}
