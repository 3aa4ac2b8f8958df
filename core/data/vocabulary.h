/* The levels of a category, or the classes of a target, sorted for searching. */
#pragma once

#include "core/data/table.h"

#define NOT_LISTED UINT32_MAX

/* Sorted by value if `values` is there, and else by bytes. All zeros is empty. */
struct vocabulary {
    struct texts names; /* as spelled in the data */
    double *values;     /* NULL unless every name is a number; then equal values are one entry */
};

/* The text's index, or NOT_LISTED. If there are values, it is looked up by number_spelled. */
uint32_t vocabulary_find(const struct vocabulary *vocabulary, const char *text);

/* Puts a vocabulary without values in order, after names were added. */
void vocabulary_sort_names(struct vocabulary *vocabulary);
void vocabulary_clear(struct vocabulary *vocabulary);

/* The finite number that the whole text spells in C's way, or NaN. */
double number_spelled(const char *text);
/* 1 for true, yes or 1, 0 for false, no or 0, in any case and by their initials too; else NaN. */
double boolean_spelled(const char *text);
/* Whether there are any texts, and each spells a boolean. */
bool are_booleans(const struct texts *texts);
/* For qsort: orders doubles, or structs that start with one. */
int compare_numbers(const void *left, const void *right);

/* How many of the sorted `values` are below `value`. */
static inline size_t sorted_place(const double *values, size_t count, double value)
{
    size_t low = 0;
    while (count) {
        size_t half = count / 2;
        bool below = values[low + half] < value;
        low += below ? half + 1 : 0;
        count = below ? count - half - 1 : half;
    }
    return low;
}

/* For a level such as NA, which the vocabulary's own table did not have as a level. */
#define MEANS_MISSING (NOT_LISTED - 1)

/* From one table's cells to a vocabulary that may have been fitted on another, in which the same
 * labels can be numbered, spelled or even typed differently. */
struct matcher {
    uint32_t *entries; /* by level; or beside `values`, for a column of numbers */
    double *values;    /* sorted */
    size_t count;
};

/* False if memory ran out. Close it either way. */
bool matcher_open(struct matcher *matcher, const struct vocabulary *vocabulary,
                  const struct table *table, const struct column *column);
void matcher_close(struct matcher *matcher);

/* The vocabulary's entry for a cell that is not NaN, or NOT_LISTED, or MEANS_MISSING. */
static inline uint32_t matcher_find(const struct matcher *matcher, double cell)
{
    if (!matcher->values)
        return matcher->entries[(size_t)cell];
    size_t place = sorted_place(matcher->values, matcher->count, cell);
    return place < matcher->count && matcher->values[place] == cell ? matcher->entries[place]
                                                                    : NOT_LISTED;
}
