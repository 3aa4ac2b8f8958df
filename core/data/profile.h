/* What one pass over the training rows learns about some of a table's columns. */
#pragma once

#include "core/data/split.h"

enum { MAX_NUMERIC_LEVELS = 10000 };

enum drop_reason { DROP_NONE, DROP_CONSTANT, DROP_ID, DROP_TEXT, DROP_WORDS, DROP_COUNT };

struct profile {
    size_t column; /* the caller sets these five, and zeroes the rest */
    struct sentinels sentinels;
    bool as_levels, as_words;
    enum drop_reason dropped; /* why it is left out; a column with one is not read */

    size_t present, missing;

    /* Of numbers. Sums are taken from the first value, so that a large offset costs no digits. */
    double min, max, origin, sum, squares;
    double *sample; /* the same random rows of every column, in no order */
    size_t sample_count;

    /* Of levels: the rows of each. A column of numbers lists the values too, in order. */
    size_t level_count;
    size_t *level_rows;
    double *level_values;
};

/* A NULL split takes every row. Clear each profile afterwards, whatever the outcome. */
bool profiles_take(struct profile *profiles, size_t count, const struct table *table,
                   const struct split *split, struct error *error);
void profile_clear(struct profile *profile);

double profile_mean(const struct profile *profile);
/* The standard deviation, over n. */
double profile_stddev(const struct profile *profile);

/* The levels that have at least `min_rows` rows. False if memory ran out. */
bool profile_vocabulary(const struct profile *profile, const struct table *table, size_t min_rows,
                        struct vocabulary *vocabulary);
/* How many rows have a level with fewer than `min_rows`. */
size_t profile_rare_rows(const struct profile *profile, size_t min_rows);
/* The levels that have any rows. */
size_t profile_levels_met(const struct profile *profile);
