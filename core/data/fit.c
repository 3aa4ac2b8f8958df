#include "core/data/fit.h"

#include "core/data/profile.h"

#include <ctype.h>
#include <string.h>

enum { SHARED_MIN_COLUMNS = 48, DAY_SECONDS = 86400 };
#define TAIL_SHARE 0.02
#define BIN_GAIN 0.2 /* a column's bins rise together, so each has to be small */

struct standardization {
    double center, stddev;
};

static bool is_varying_number(const struct profile *profile, const struct table *table)
{
    return !profile->dropped && !profile->as_levels &&
           table->columns[profile->column].type == COLUMN_NUMBER && profile->min < profile->max;
}

/* One standard deviation for all the columns of numbers if they are in one unit, as pixels and word
 * counts are, and else 0. Scaling them one by one would blow up the noise in the quiet ones. */
static double features_shared_stddev(const struct profile *profiles, size_t count,
                                     const struct table *table)
{
    double min = INFINITY, max = -INFINITY, variance = 0;
    size_t numbers = 0, spanning = 0;
    for (size_t i = 0; i < count; i++) {
        if (!is_varying_number(&profiles[i], table))
            continue;
        min = fmin(min, profiles[i].min);
        max = fmax(max, profiles[i].max);
        variance += pow(profile_stddev(&profiles[i]), 2);
        numbers++;
    }
    for (size_t i = 0; i < count; i++)
        spanning += is_varying_number(&profiles[i], table) &&
                    profiles[i].max - profiles[i].min >= 0.9 * (max - min);
    if (numbers < SHARED_MIN_COLUMNS || 2 * spanning < numbers || !isnormal(variance))
        return 0;
    return sqrt(variance / (double)numbers);
}

/* The mean and deviation once the tails are pulled in, so that no outlier decides either. Unlike
 * quartiles, this also suits a column that is mostly one value. The sample is sorted. */
static struct standardization robust_scale(const struct profile *profile)
{
    size_t count = profile->sample_count;
    struct standardization whole = {profile_mean(profile), profile_stddev(profile)};
    if (count < 10)
        return whole;
    size_t tail = (size_t)ceil(TAIL_SHARE * (double)count);
    double low = profile->sample[tail], high = profile->sample[count - 1 - tail];
    double range = high - low, sum = 0, squares = 0;
    if (!isnormal(range))
        return whole;
    for (size_t i = 0; i < count; i++) {
        double share = (fmin(fmax(profile->sample[i], low), high) - low) / range;
        sum += share;
        squares += share * share;
    }
    double mean = sum / (double)count;
    return (struct standardization){low + mean * range,
                                    sqrt(squares / (double)count - mean * mean) * range};
}

/* A column that never varied taught the network nothing, so it must not move a prediction. */
static double inverse(double stddev)
{
    return isnormal(stddev) ? 1 / stddev : 0;
}

static struct feature scaled_value(const struct profile *profile, enum scaling scaling,
                                   double shared_stddev)
{
    struct standardization scale = {profile_mean(profile), profile_stddev(profile)};
    enum feature_curve curve = CURVE_LINEAR;
    if (scaling == SCALING_NONE) {
        scale = (struct standardization){0, 1};
    } else if (scaling == SCALING_MINMAX && profile->present) {
        scale = (struct standardization){profile->min, profile->max - profile->min};
    } else if (scaling == SCALING_AUTO && shared_stddev) {
        scale.stddev = scale.stddev ? shared_stddev : 0;
    } else if (scaling == SCALING_AUTO) {
        scale = robust_scale(profile);
        curve = CURVE_SOFT_CLIP;
    }
    return (struct feature){curve, scale.center, inverse(scale.stddev), 1};
}

static void add_feature(struct bytes *features, struct feature feature)
{
    BYTES_PUT(features, feature);
}

static size_t run_length_at(const double *sorted, size_t count, size_t first)
{
    size_t end = first + 1;
    while (end < count && sorted[end] == sorted[first])
        end++;
    return end - first;
}

/* The rows for each bin when no single value counts for more than one bin's worth. A column that is
 * mostly zeros thereby spends its bins on the rest. */
static double rows_per_bin(const double *sorted, size_t count, size_t bins)
{
    double rows = (double)count / (double)bins;
    for (int round = 0; round < 32; round++) {
        double total = 0;
        for (size_t i = 0, run = 0; i < count; i += run) {
            run = run_length_at(sorted, count, i);
            total += fmin((double)run, rows);
        }
        rows = total / (double)bins;
    }
    return rows;
}

/* The piecewise-linear encoding of Gorishniy et al. (2022): a feature rises across each quantile
 * bin. */
static void add_bins(struct bytes *features, const struct profile *profile, size_t bins)
{
    const double *sorted = profile->sample;
    size_t count = profile->sample_count, edge_count = 0;
    double edges[MAX_BINS + 1], step = rows_per_bin(sorted, count, bins), passed = 0;
    for (size_t i = 0, run = 0; i < count; i += run) {
        run = run_length_at(sorted, count, i);
        passed += fmin((double)run, step);
        bool due = edge_count < bins && passed > (double)edge_count * step;
        if (due || i + run == count)
            edges[edge_count++] = sorted[i];
    }
    for (size_t i = 1; edge_count > 2 && i < edge_count; i++) {
        double half = edges[i] / 2 - edges[i - 1] / 2;
        add_feature(features,
                    (struct feature){CURVE_BIN, edges[i - 1] + half, inverse(half), BIN_GAIN});
    }
}

/* The time of day, of the week and of the year, where the data sees each come round again. */
static void add_cycles(struct bytes *features, const struct profile *profile)
{
    static const double periods[] = {DAY_SECONDS, 7 * DAY_SECONDS, 365.2425 * DAY_SECONDS};
    for (size_t i = 0; i < COUNT_OF(periods); i++) {
        bool varies = false;
        for (size_t j = 1; j < profile->sample_count && !varies; j++)
            varies = fmod(profile->sample[j] - profile->sample[0], periods[i]) != 0;
        if (!varies || profile->max - profile->min < 1.5 * periods[i])
            continue;
        double speed = 2 * M_PI / periods[i];
        add_feature(features, (struct feature){CURVE_SINE, 0, speed, M_SQRT2});
        add_feature(features, (struct feature){CURVE_SINE, -periods[i] / 4, speed, M_SQRT2});
    }
}

/* Sets the column's fill and feature_count, and appends that many struct feature to `features`. */
static void features_fit(struct input_column *column, struct profile *profile,
                         const struct encoding *encoding, double shared_stddev,
                         struct bytes *features)
{
    size_t size_before = features->size;
    enum scaling scaling = encoding->scaling;
    if (column->type == COLUMN_DATE) {
        /* No network can learn from raw seconds since 1970. */
        scaling = scaling == SCALING_NONE ? SCALING_STANDARD : scaling;
        shared_stddev = 0;
    }
    bool robust = scaling == SCALING_AUTO && !shared_stddev;
    if (robust || encoding->bins)
        qsort(profile->sample, profile->sample_count, sizeof *profile->sample, compare_numbers);
    struct feature value = scaled_value(profile, scaling, shared_stddev);
    column->fill = robust ? value.center : profile_mean(profile);
    add_feature(features, value);
    if (encoding->bins)
        add_bins(features, profile, (size_t)encoding->bins);
    if (column->type == COLUMN_DATE)
        add_cycles(features, profile);
    if (profile->missing && profile->present)
        add_feature(features, (struct feature){CURVE_MISSING, 0, 1, 1});
    column->feature_count = (features->size - size_before) / sizeof value;
}

/* In fewer rows, a real quantity is too likely to look like an id. */
enum { ID_MIN_ROWS = 30 };

/* "id", "user_id" and "CustomerId", but not "paid". */
static bool is_named_id(const char *name)
{
    size_t length = strlen(name);
    if (length < 2 || strcasecmp(name + length - 2, "id") != 0)
        return false;
    unsigned char before = length > 2 ? name[length - 3] : ' ';
    return !isalpha(before) || (islower(before) && name[length - 2] == 'I');
}

/* Whole numbers that never repeat, and either count the rows, with gaps where some were taken out,
 * or say so by their name. */
static bool is_numeric_id(const struct table *table, struct profile *profile)
{
    const struct column *column = &table->columns[profile->column];
    double span = column->max - column->min + 1, rows = (double)table->rows;
    if (column->type != COLUMN_NUMBER || !column->whole || column->missing ||
        table->rows < ID_MIN_ROWS || span < rows || (span > 2 * rows && !is_named_id(column->name)))
        return false;
    qsort(profile->sample, profile->sample_count, sizeof *profile->sample, compare_numbers);
    for (size_t i = 1; i < profile->sample_count; i++)
        if (profile->sample[i] == profile->sample[i - 1])
            return false;
    return true;
}

/* Finds a column that a network can only memorize or ignore. */
static enum drop_reason reason_to_drop(const struct table *table, struct profile *profile,
                                       size_t min_level_rows)
{
    size_t distinct = profile->min < profile->max ? 2 : 1;
    if (profile->as_levels)
        distinct = profile_levels_met(profile);
    if (!profile->present || (distinct == 1 && !profile->missing))
        return DROP_CONSTANT;
    if (!profile->as_levels)
        return is_numeric_id(table, profile) ? DROP_ID : DROP_NONE;
    bool all_rare = profile_rare_rows(profile, max_size(min_level_rows, 2)) == profile->present;
    return all_rare && !profile->missing ? DROP_ID : DROP_NONE;
}

static bool warn_of_dropped(const struct profile *profiles, size_t count, const struct table *table,
                            struct texts *warnings)
{
    static const char *const reasons[] = {
        [DROP_CONSTANT] = "constant or empty in the training rows",
        [DROP_ID] = "ids, whose values hardly ever repeat",
        [DROP_TEXT] = "free text or ids",
    };
    bool ok = true;
    for (enum drop_reason reason = DROP_CONSTANT; ok && reason < DROP_COUNT; reason++) {
        struct mention columns = {0};
        for (size_t i = 0; i < count; i++)
            if (profiles[i].dropped == reason)
                mention_add(&columns, table->columns[profiles[i].column].name);
        ok = !columns.count ||
             texts_add(warnings, "left out of the features as %s: %s; name `features` to choose",
                       reasons[reason], mention_text(&columns));
    }
    return ok;
}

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
            .dropped = text ? DROP_TEXT : DROP_NONE,
        };
    }
    fitting->input_count = fitting->profile_count;
    for (size_t i = 0; request->task == TASK_REGRESSION && i < request->targets.count; i++)
        fitting->profiles[fitting->profile_count++].column = request->targets.items[i];
    return true;
}

static void keep_despite(struct fitting *fitting, enum drop_reason reason)
{
    for (size_t i = 0; i < fitting->input_count; i++)
        if (fitting->profiles[i].dropped == reason)
            fitting->profiles[i].dropped = DROP_NONE;
}

static void drop_useless(struct fitting *fitting)
{
    const struct fit_request *request = fitting->request;
    size_t useful = 0;
    for (size_t i = 0; i < fitting->input_count; i++) {
        struct profile *profile = &fitting->profiles[i];
        if (!profile->dropped && !request->categorical[profile->column])
            profile->dropped =
                reason_to_drop(fitting->table, profile, (size_t)request->encoding.min_level_rows);
        useful += !profile->dropped;
    }
    /* When x = 1, 2, 3... is all that there is, it was meant as a feature. */
    if (!useful)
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
    struct bytes features = {0};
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
        input->type = profile->as_levels ? COLUMN_CATEGORY : column->type;
        if (profile->as_levels)
            ok = fit_levels(input, profile, fitting->table,
                            (size_t)encoder->encoding.min_level_rows);
        else
            features_fit(input, profile, &encoder->encoding, shared_stddev, &features);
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
        double deviation = profile_stddev(&fitting->profiles[i]);
        target->center = profile_mean(&fitting->profiles[i]);
        target->stddev = isnormal(deviation) ? deviation : 1;
    }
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
    if (encoder->encoding.scale_targets)
        scale_targets(fitting);
    if (!fit_inputs(fitting, shared_stddev) ||
        !warn_of_dropped(fitting->profiles, fitting->input_count, fitting->table, warnings))
        return error_no_memory(error);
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
        .profiles = calloc(inputs + targets, sizeof *fitting.profiles),
    };
    struct split all = {0};
    const struct split *split = request->split ? request->split : &all;
    bool allocated = encoder && encoder->columns && encoder->targets && fitting.profiles;
    bool ok = (allocated || error_no_memory(error)) && name_targets(&fitting, error) &&
              list_profiles(&fitting, error) &&
              (request->split || split_table(&all, encoder, table, (struct holdout){0}, error)) &&
              split_require_training(split, error) &&
              profiles_take(fitting.profiles, fitting.profile_count, table, split, error) &&
              fit_to_profiles(&fitting, warnings, error);
    for (size_t i = 0; i < fitting.profile_count; i++)
        profile_clear(&fitting.profiles[i]);
    free(fitting.profiles);
    split_clear(&all);
    if (ok)
        return encoder;
    encoder_free(encoder);
    return NULL;
}
