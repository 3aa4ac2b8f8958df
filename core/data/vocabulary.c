#include "core/data/vocabulary.h"

#include "core/base/numbers.h"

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
    char *end = nullptr;
    double value = strtod(text, &end);
    return end != text && !*end && isfinite(value) ? value : NAN;
}

double boolean_spelled(const char *text)
{
    static const char *const words[] = {"false", "true", "no", "yes", "f", "t", "n", "y"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcasecmp(text, words[i]) == 0)
            return (double)(i % 2);
    const double value = number_spelled(text);
    return value == 0 || value == 1 ? value : NAN;
}

bool are_booleans(const struct texts *texts)
{
    for (size_t i = 0; i < texts->count; i++)
        if (isnan(boolean_spelled(texts->items[i])))
            return false;
    return texts->count;
}

static uint32_t find_boolean(const struct texts *names, double value)
{
    for (uint32_t i = 0; i < names->count; i++)
        if (boolean_spelled(names->items[i]) == value)
            return i;
    return NOT_LISTED;
}

static uint32_t find_name(const struct vocabulary *vocabulary, const char *name)
{
    const struct texts *names = &vocabulary->names;
    char **found = names->count
                       ? bsearch(&name, names->items, names->count, sizeof name, compare_names)
                       : nullptr;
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
    vocabulary->values = nullptr;
}

struct numbered_entry {
    double value;
    uint32_t entry;
};

struct keyed_entry {
    char *key;
    uint32_t entry;
};

static int compare_keys(const void *left, const void *right)
{
    return strcmp(((const struct keyed_entry *)left)->key,
                  ((const struct keyed_entry *)right)->key);
}

/* Entries that share a key all stand for the first of them. */
static void sort_by_key(struct keyed_entry *keyed, size_t count)
{
    qsort(keyed, count, sizeof *keyed, compare_keys);
    for (size_t start = 0, end = 0; start < count; start = end) {
        uint32_t first = NOT_LISTED;
        for (; end < count && compare_keys(&keyed[start], &keyed[end]) == 0; end++)
            first = keyed[end].entry < first ? keyed[end].entry : first;
        for (size_t i = start; i < end; i++)
            keyed[i].entry = first;
    }
}

/* For the levels that the vocabulary does not have letter for letter. */
static bool match_loosely(uint32_t *entries, const struct texts *names, const struct texts *levels,
                          const struct text_rules *rules)
{
    struct keyed_entry *keyed = calloc(names->count + 1, sizeof *keyed);
    bool ok = keyed;
    for (uint32_t i = 0; ok && i < names->count; i++) {
        keyed[i] = (struct keyed_entry){rules->key_of(names->items[i]), i};
        ok = keyed[i].key;
    }
    if (ok)
        sort_by_key(keyed, names->count);
    for (size_t i = 0; ok && i < levels->count; i++) {
        if (entries[i] != NOT_LISTED)
            continue;
        struct keyed_entry wanted = {.key = rules->key_of(levels->items[i])};
        ok = wanted.key;
        const struct keyed_entry *found =
            ok ? bsearch(&wanted, keyed, names->count, sizeof *keyed, compare_keys) : nullptr;
        if (found)
            entries[i] = found->entry;
        else if (rules->may_mean_missing(levels->items[i]))
            entries[i] = MEANS_MISSING;
        free(wanted.key);
    }
    for (size_t i = 0; keyed && i < names->count; i++)
        free(keyed[i].key);
    free(keyed);
    return ok;
}

static bool match_levels(struct matcher *matcher, const struct vocabulary *vocabulary,
                         const struct texts *levels, const struct text_rules *rules)
{
    if (!(matcher->entries = calloc(levels->count + 1, sizeof *matcher->entries)))
        return false;
    bool all_listed = true;
    for (size_t i = 0; i < levels->count; i++) {
        matcher->entries[i] = vocabulary_find(vocabulary, levels->items[i]);
        all_listed &= matcher->entries[i] != NOT_LISTED;
    }
    if (all_listed)
        return true;
    if (rules && !match_loosely(matcher->entries, &vocabulary->names, levels, rules))
        return false;
    const bool booleans = are_booleans(&vocabulary->names);
    for (size_t i = 0; booleans && i < levels->count; i++)
        if (matcher->entries[i] == NOT_LISTED)
            matcher->entries[i] =
                find_boolean(&vocabulary->names, boolean_spelled(levels->items[i]));
    return true;
}

static bool match_numbers(struct matcher *matcher, const struct vocabulary *vocabulary)
{
    const struct texts *names = &vocabulary->names;
    struct numbered_entry *numbered = calloc(names->count + 1, sizeof *numbered);
    matcher->entries = calloc(names->count + 1, sizeof *matcher->entries);
    matcher->values = calloc(names->count + 1, sizeof *matcher->values);
    bool ok = numbered && matcher->entries && matcher->values;
    double (*spelled)(const char *) =
        !vocabulary->values && are_booleans(names) ? boolean_spelled : number_spelled;
    for (uint32_t i = 0; ok && i < names->count; i++) {
        double value = vocabulary->values ? vocabulary->values[i] : spelled(names->items[i]);
        if (!isnan(value))
            numbered[matcher->count++] = (struct numbered_entry){value, i};
    }
    if (ok)
        qsort(numbered, matcher->count, sizeof *numbered, compare_numbers);
    for (size_t i = 0; ok && i < matcher->count; i++) {
        matcher->values[i] = numbered[i].value;
        matcher->entries[i] = numbered[i].entry;
    }
    free(numbered);
    return ok;
}

bool matcher_open(struct matcher *matcher, const struct vocabulary *vocabulary,
                  const struct table *table, const struct column *column)
{
    *matcher = (struct matcher){};
    return column_holds_numbers(column)
               ? match_numbers(matcher, vocabulary)
               : match_levels(matcher, vocabulary, &column->levels, table->text_rules);
}

void matcher_close(struct matcher *matcher)
{
    free(matcher->entries);
    free(matcher->values);
}
