#include "core/data/profile.h"

#include "core/data/sample.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* Quantiles come from a sample, whose size falls as the table gets wider. */
enum { SAMPLE_CELLS = 1 << 19, SAMPLE_MIN_ROWS = 64, SAMPLE_MAX_ROWS = 1 << 14, SAMPLE_KEY = 1 };

/* The rows of the group at hand, counted from its first. */
struct group_rows {
    double *cells;
    uint32_t *rows, *sampled;
    size_t row_count, sampled_count;
    struct sampler sampler;
};

static bool open_profile(struct profile *profile, const struct column *column, size_t sample_rows)
{
    if (profile->dropped)
        return true;
    if (!profile->as_levels) {
        profile->min = INFINITY;
        profile->max = -INFINITY;
        return (profile->sample = reallocarray(nullptr, sample_rows + 1, sizeof *profile->sample));
    }
    if (!column_holds_numbers(column)) {
        profile->level_count = column->levels.count;
        return (profile->level_rows = calloc(profile->level_count + 1, sizeof(size_t)));
    }
    profile->level_rows = calloc(MAX_NUMERIC_LEVELS, sizeof *profile->level_rows);
    profile->level_values = calloc(MAX_NUMERIC_LEVELS, sizeof *profile->level_values);
    return profile->level_rows && profile->level_values;
}

void profile_clear(struct profile *profile)
{
    free(profile->sample);
    free(profile->level_rows);
    free(profile->level_values);
}

static void list_rows(struct group_rows *pass, const struct split *split, struct range group)
{
    pass->row_count = pass->sampled_count = 0;
    for (uint32_t i = 0; i < group.count; i++) {
        if (split && !split_trains(split, group.first + i))
            continue;
        pass->rows[pass->row_count++] = i;
        if (sampler_takes(&pass->sampler, SAMPLE_KEY, group.first + i))
            pass->sampled[pass->sampled_count++] = i;
    }
}

static void add_numbers(struct profile *profile, const struct group_rows *pass)
{
    for (size_t i = 0; !profile->present && i < pass->row_count; i++) {
        if (!isnan(pass->cells[pass->rows[i]])) {
            profile->origin = pass->cells[pass->rows[i]];
            break;
        }
    }
    double min = profile->min, max = profile->max, origin = profile->origin;
    double sum = profile->sum, squares = profile->squares;
    size_t present = 0;
    for (size_t i = 0; i < pass->row_count; i++) {
        double cell = pass->cells[pass->rows[i]];
        if (isnan(cell))
            continue;
        present++;
        min = min < cell ? min : cell;
        max = max > cell ? max : cell;
        sum += cell - origin;
        squares += (cell - origin) * (cell - origin);
    }
    profile->present += present;
    profile->missing += pass->row_count - present;
    profile->min = min;
    profile->max = max;
    profile->sum = sum;
    profile->squares = squares;
    for (size_t i = 0; i < pass->sampled_count; i++)
        if (!isnan(pass->cells[pass->sampled[i]]))
            profile->sample[profile->sample_count++] = pass->cells[pass->sampled[i]];
}

/* The place of a number among the distinct ones so far, or MAX_NUMERIC_LEVELS if they are full. */
static size_t level_of_number(struct profile *profile, double cell)
{
    size_t level = sorted_place(profile->level_values, profile->level_count, cell);
    size_t after = profile->level_count - level;
    if (after && profile->level_values[level] == cell)
        return level;
    if (profile->level_count == MAX_NUMERIC_LEVELS)
        return MAX_NUMERIC_LEVELS;
    memmove(profile->level_values + level + 1, profile->level_values + level, after * sizeof cell);
    memmove(profile->level_rows + level + 1, profile->level_rows + level, after * sizeof level);
    profile->level_values[level] = cell + 0.0; /* never -0 */
    profile->level_rows[level] = 0;
    profile->level_count++;
    return level;
}

static bool add_levels(struct profile *profile, const struct column *column,
                       const struct group_rows *pass, struct error *error)
{
    for (size_t i = 0; i < pass->row_count; i++) {
        double cell = pass->cells[pass->rows[i]];
        if (isnan(cell)) {
            profile->missing++;
            continue;
        }
        size_t level = profile->level_values ? level_of_number(profile, cell) : (size_t)cell;
        if (level >= profile->level_count)
            return error_set(error, ERROR_INVALID, "too_many_levels",
                             "the column \"%s\" has more than %d distinct values, too many for "
                             "classes or categories; use it as a number",
                             column->name, MAX_NUMERIC_LEVELS);
        profile->level_rows[level]++;
        profile->present++;
    }
    return true;
}

static bool add_group(struct profile *profile, const struct table *table, struct range group,
                      struct group_rows *pass, struct error *error)
{
    if (!table->read(table, profile->column, group.first, group.count, pass->cells, error))
        return false;
    if (profile->as_levels)
        return add_levels(profile, &table->columns[profile->column], pass, error);
    sentinels_blank(profile->sentinels, pass->cells, group.count);
    add_numbers(profile, pass);
    return true;
}

bool profiles_take(struct profile *profiles, size_t count, const struct table *table,
                   const struct split *split, struct error *error)
{
    size_t rows = split ? split->training_rows : table->rows;
    /* By the table's width, so that leaving one column out does not change the others' sample. */
    size_t sample_rows = max_size(SAMPLE_CELLS / table->column_count, SAMPLE_MIN_ROWS);
    struct group_rows pass = {
        .cells = group_buffer(table, sizeof *pass.cells),
        .rows = group_buffer(table, sizeof *pass.rows),
        .sampled = group_buffer(table, sizeof *pass.sampled),
        .sampler = {min_size(rows, min_size(sample_rows, SAMPLE_MAX_ROWS)), rows},
    };
    bool ok = pass.cells && pass.rows && pass.sampled;
    for (size_t i = 0; ok && i < count; i++)
        ok = open_profile(&profiles[i], &table->columns[profiles[i].column], pass.sampler.wanted);
    ok = ok || error_no_memory(error);
    for (struct range g = group_at(table, 0); ok && g.count; g = group_after(table, g)) {
        list_rows(&pass, split, g);
        for (size_t i = 0; ok && i < count; i++)
            ok = profiles[i].dropped || add_group(&profiles[i], table, g, &pass, error);
    }
    free(pass.cells);
    free(pass.rows);
    free(pass.sampled);
    return ok;
}

double profile_mean(const struct profile *profile)
{
    if (!profile->present)
        return 0;
    double mean = profile->origin + profile->sum / (double)profile->present;
    return isfinite(mean) ? mean : profile->min / 2 + profile->max / 2;
}

double profile_stddev(const struct profile *profile)
{
    if (profile->min >= profile->max)
        return 0;
    double shift = profile->sum / (double)profile->present;
    double variance = profile->squares / (double)profile->present - shift * shift;
    /* Squares can overflow or vanish where the numbers themselves do not. */
    return isnormal(variance) && variance > 0 ? sqrt(variance)
                                              : profile->max / 2 - profile->min / 2;
}

/* As the data first spelled it, or else in few digits that read back the same. */
static bool add_spelling(struct texts *names, const struct column *column, double value)
{
    for (size_t i = 0; column->level_values && i < column->levels.count; i++)
        if (column->level_values[i] == value)
            return texts_add(names, "%s", column->levels.items[i]);
    char brief[32];
    snprintf(brief, sizeof brief, "%.15g", value);
    return texts_add(names, "%.*g", number_spelled(brief) == value ? 15 : 17, value);
}

/* A rare level that would be taken for another, or for a missing cell, can't be pooled. */
static bool add_lookalikes(const struct profile *profile, const struct table *table,
                           size_t min_rows, struct vocabulary *vocabulary)
{
    const struct column *column = &table->columns[profile->column];
    struct matcher matcher;
    bool ok = matcher_open(&matcher, vocabulary, table, column);
    for (size_t i = 0; ok && i < profile->level_count; i++)
        if (profile->level_rows[i] && profile->level_rows[i] < min_rows &&
            matcher_find(&matcher, (double)i) != NOT_LISTED)
            ok = texts_add(&vocabulary->names, "%s", column->levels.items[i]);
    matcher_close(&matcher);
    vocabulary_sort_names(vocabulary);
    return ok;
}

bool profile_vocabulary(const struct profile *profile, const struct table *table, size_t min_rows,
                        struct vocabulary *vocabulary)
{
    const struct column *column = &table->columns[profile->column];
    struct texts *names = &vocabulary->names;
    bool ok = !profile->level_values ||
              (vocabulary->values = calloc(profile->level_count + 1, sizeof *vocabulary->values));
    for (size_t i = 0; ok && i < profile->level_count; i++) {
        if (profile->level_rows[i] < min_rows)
            continue;
        if (profile->level_values) {
            vocabulary->values[names->count] = profile->level_values[i];
            ok = add_spelling(names, column, profile->level_values[i]);
        } else {
            ok = texts_add(names, "%s", column->levels.items[i]);
        }
    }
    if (!ok || profile->level_values)
        return ok;
    vocabulary_sort_names(vocabulary);
    return add_lookalikes(profile, table, min_rows, vocabulary);
}

size_t profile_levels_met(const struct profile *profile)
{
    size_t count = 0;
    for (size_t i = 0; i < profile->level_count; i++)
        count += profile->level_rows[i] > 0;
    return count;
}

size_t profile_rare_rows(const struct profile *profile, size_t min_rows)
{
    size_t rows = 0;
    for (size_t i = 0; i < profile->level_count; i++)
        rows += profile->level_rows[i] < min_rows ? profile->level_rows[i] : 0;
    return rows;
}
