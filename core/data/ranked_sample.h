/* A sample of rows that have their targets, with each column's values ranked and numbered. */
#pragma once

#include "core/data/encoder.h"
#include "core/data/sample.h"

struct ranked_column {
    const struct column *column;
    size_t place; /* in the table */
    bool is_input;
    bool is_number; /* its values have an order that may mean something */
    double *cells;  /* equal texts have equal cells */

    /* These are filled by column_rank. Distinct values are levels, numbered in rising order; a
     * missing cell has the level `level_count`. */
    size_t present, level_count, commonest_rows;
    uint32_t commonest;
    uint32_t *order; /* the present rows, by level */
    uint32_t *levels;
    double *ranks; /* from 0 to 1, shared by ties; 0.5 if missing */
};

/* Rows keep the table's order, and all have their targets. */
struct ranked_sample {
    const struct table *table;
    size_t rows;
    struct sample drawn;           /* owns the cells */
    double share;                  /* of the table's rows that were drawn */
    struct ranked_column *columns; /* the targets come first */
    size_t column_count, target_count;
};

enum column_use { USE_NONE, USE_TARGET, USE_NUMBER, USE_CATEGORY };
/* What the encoder does with each of the table's columns, to free. */
enum column_use *column_uses(const struct table *table, const struct encoder *encoder,
                             struct error *error);

/* Takes up to `rows` rows of the first few targets, and of the columns `wanted`, by place in the
 * table. None is ranked yet. Clear the sample afterwards, whatever the outcome. */
bool ranked_sample_take(struct ranked_sample *sample, const struct table *table,
                        const enum column_use *uses, const bool *wanted, size_t rows,
                        struct error *error);
void ranked_sample_clear(struct ranked_sample *sample);
/* Of a sample that is ranked, keeps one of the rows that are equal in inputs and targets, and
 * forgets the ranks. This and the next are false if memory ran out. */
bool ranked_sample_drop_copies(struct ranked_sample *sample);

bool column_rank(struct ranked_column *column, size_t rows);
void column_unrank(struct ranked_column *column);
