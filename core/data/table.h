/* A typed table whose cells are fetched in groups of rows, so that it need never be in memory. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"
#include "core/base/partition.h"
#include "core/base/texts.h"

#include <stdint.h>
#include <stdlib.h>

enum column_type { COLUMN_NUMBER, COLUMN_CATEGORY, COLUMN_DATE, COLUMN_TEXT };

enum { MAX_NUMBER_LEVELS = 1024, MAX_TEXT_LEVELS = 32768 };
enum { TERM_HASH_BITS = 24 };

/* What a time says of its zone. The values are stored, and a column has its cells' greatest. */
enum zone { ZONE_NONE, ZONE_UTC, ZONE_OFFSET, ZONE_UNKNOWN /* 0.1.0 did not record it */ };

/* How a column's numbers or dates were written, which their values no longer show. */
struct notation {
    const char *unit;  /* borrowed; NULL for none */
    uint32_t currency; /* the sign's character; 0 if there is none, or none is known */
    enum zone zone;
    bool is_binary; /* it has 0 and 1 alone */
};

struct column {
    char *name;
    char *key; /* the name without case or surrounding spaces; names match when keys do */
    enum column_type type;
    size_t missing;
    /* The distinct values, in order of appearance and as first spelled. A column with too many
     * lists none, and if it is text only `text_of` knows its cells. An array's numbers list none.
     */
    struct texts levels;
    double *level_values; /* of a number column's levels */
    bool whole;           /* every number is an integer */
    double min, max;      /* of numbers and dates */
    struct notation notation;
};

static inline bool column_holds_numbers(const struct column *column)
{
    return column->type == COLUMN_NUMBER || column->type == COLUMN_DATE;
}

/* Free text with too many distinct values has no cells to read. */
static inline bool column_is_readable(const struct column *column)
{
    return column->type != COLUMN_TEXT || column->levels.count;
}

/* How texts from different files compare. */
struct text_rules {
    char *(*key_of)(const char *text); /* to free, or NULL if memory ran out */
    bool (*may_mean_missing)(const char *text);
};

struct table {
    size_t rows, column_count;
    struct column *columns;
    const struct text_rules *text_rules; /* NULL if its levels match only as they are spelled */
    bool missing_is_declared;            /* by the user, so that no number is guessed to be */
    /* Reads are cheap when they go through the table in steps of this many rows, taking all the
     * columns that they want from one step before the next. */
    size_t group_rows;
    /* Fetches `count` cells of one column, all within one group: numbers, dates as seconds since
     * 1970, or indices of levels. A missing cell is NaN. One thread at a time. */
    bool (*read)(const struct table *table, size_t column, size_t first_row, size_t count,
                 double *cells, struct error *error);
    /* The text behind a cell of a category or text column, valid until the next call. */
    const char *(*text_of)(const struct table *table, size_t column, double cell,
                           struct error *error);
    /* Appends a uint32 below 2^TERM_HASH_BITS for each of a text's words, and for each pair of
     * neighbours. NULL if the table can't be read as words. */
    void (*hash_terms)(const char *text, struct bytes *hashes);
    void *source;
};

static inline bool column_has_words(const struct table *table, const struct column *column)
{
    return table->hash_terms && !column_holds_numbers(column);
}

/* These walk a table in the order in which it is cheap to read:
 *
 *     for (struct range g = group_at(table, 0); g.count; g = group_after(table, g))
 */
static inline struct range group_at(const struct table *table, size_t first_row)
{
    return (struct range){first_row, min_size(table->group_rows, table->rows - first_row)};
}

static inline struct range group_after(const struct table *table, struct range group)
{
    return group_at(table, group.first + group.count);
}

/* Zeroed room for one item for each row of any group. */
static inline void *group_buffer(const struct table *table, size_t item_size)
{
    return calloc(group_at(table, 0).count + 1, item_size);
}

#define NO_COLUMN SIZE_MAX

/* Finds columns by key, in time that suits tables with many thousands of them. */
struct column_index {
    const struct table *table;
    const struct column **sorted;
};

bool column_index_open(struct column_index *index, const struct table *table, struct error *error);
void column_index_close(struct column_index *index);
/* The column's place in the table, or NO_COLUMN. */
size_t column_index_find(const struct column_index *index, const char *key);
