#include "core/data/features.h"

#include "core/base/numbers.h"

enum { SHARED_MIN_COLUMNS = 48, DAY_SECONDS = 86400 };
constexpr double TAIL_SHARE = 0.02;
constexpr double BIN_GAIN = 0.2; /* a column's bins rise together, so each has to be small */

struct standardization {
    double center, stddev;
};

static bool is_varying_number(const struct profile *profile, const struct table *table)
{
    return !profile->dropped && !profile->as_levels &&
           table->columns[profile->column].type == COLUMN_NUMBER && profile->min < profile->max;
}

double features_shared_stddev(const struct profile *profiles, size_t count,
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
        double share = (clamp(profile->sample[i], low, high) - low) / range;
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

/* The edges of quantile bins, and their count. One bin would tell no more than the value itself. */
static size_t find_edges(const struct profile *profile, size_t bins, double edges[MAX_BINS + 1])
{
    const double *sorted = profile->sample;
    size_t count = profile->sample_count, edge_count = 0;
    double step = rows_per_bin(sorted, count, bins), passed = 0;
    for (size_t i = 0, run = 0; i < count; i += run) {
        run = run_length_at(sorted, count, i);
        passed += fmin((double)run, step);
        bool due = edge_count < bins && passed > (double)edge_count * step;
        if (due || i + run == count)
            edges[edge_count++] = sorted[i];
    }
    return edge_count > 2 ? edge_count : 0;
}

/* The piecewise-linear encoding of Gorishniy et al. (2022): a feature rises across each bin. */
static void add_bins(struct bytes *features, const double *edges, size_t edge_count)
{
    for (size_t i = 1; i < edge_count; i++) {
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

void features_fit(struct input_column *column, struct profile *profile,
                  const struct encoding *encoding, double shared_stddev, struct bytes *features,
                  struct bytes *edges)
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
    double found[MAX_BINS + 1];
    const size_t count = encoding->bins ? find_edges(profile, (size_t)encoding->bins, found) : 0;
    if (encoding->quantiles)
        bytes_put(edges, found, (column->edge_count = count) * sizeof *found);
    else
        add_bins(features, found, count);
    if (column->type == COLUMN_DATE)
        add_cycles(features, profile);
    if (profile->missing && profile->present)
        add_feature(features, (struct feature){CURVE_MISSING, 0, 1, 1});
    column->feature_count = (features->size - size_before) / sizeof value;
}
