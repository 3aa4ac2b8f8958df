#include "core/data/vocabulary.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

int compare_numbers(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

void vocabulary_sort_names(struct vocabulary *vocabulary)
{
    struct texts *names = &vocabulary->names;
    if (names->count)
        qsort(names->items, names->count, sizeof *names->items, compare_names);
}

double number_spelled(const char *text)
{
    char *end = NULL;
    double value = strtod(text, &end);
    return end != text && !*end && isfinite(value) ? value : NAN;
}

static uint32_t find_name(const struct vocabulary *vocabulary, const char *name)
{
    const struct texts *names = &vocabulary->names;
    char **found = names->count
                       ? bsearch(&name, names->items, names->count, sizeof name, compare_names)
                       : NULL;
    return found ? (uint32_t)(found - names->items) : NOT_LISTED;
}

static uint32_t find_value(const struct vocabulary *vocabulary, double value)
{
    size_t place = sorted_place(vocabulary->values, vocabulary->names.count, value);
    return place < vocabulary->names.count && vocabulary->values[place] == value ? (uint32_t)place
                                                                                 : NOT_LISTED;
}

uint32_t vocabulary_find(const struct vocabulary *vocabulary, const char *text)
{
    return vocabulary->values ? find_value(vocabulary, number_spelled(text))
                              : find_name(vocabulary, text);
}

void vocabulary_clear(struct vocabulary *vocabulary)
{
    texts_clear(&vocabulary->names);
    free(vocabulary->values);
    vocabulary->values = NULL;
}
