/* Some rows of some columns, side by side in memory, and how one column relates to another. */
#pragma once

#include "core/data/table.h"

/* Selection sampling: called for each of `left` rows in turn, it picks exactly `wanted` of them. */
struct sampler {
    size_t wanted, left;
};
bool sampler_takes(struct sampler *sampler, uint64_t key, size_t row);

struct sample {
    size_t rows;      /* in the table's order */
    double **columns; /* by place in the table; NULL for one that was not wanted */
    double *cells;
};

/* `wanted` is by place in the table. The work is bounded, however large the table is, and the same
 * request gives the same rows. Clear the sample afterwards, whatever the outcome. */
bool sample_take(struct sample *sample, const struct table *table, const bool *wanted,
                 struct error *error);
void sample_clear(struct sample *sample);

/* The rows in which a column is present, gathered by its distinct values in rising order. */
struct runs {
    size_t count, rows;
    struct run_of_value {
        double value;
        size_t first, rows; /* in `cells` */
    } *items;
    struct numbered_cell {
        double value;
        size_t row;
    } *cells;
};

/* False if memory ran out. Clear the runs either way. */
bool runs_find(struct runs *runs, const double *cells, size_t count);
void runs_clear(struct runs *runs);
/* From 0 to 1: the middle of the run's rows. */
double rank_of_run(const struct runs *runs, const struct run_of_value *run);

/* Replaces each number by its rank, from 0 to 1, so that no outlier decides anything. False if
 * memory ran out. */
bool rank_cells(double *cells, size_t count);

/* An analysis of variance of some outcomes by a column's values. The first four are shares of an
 * outcome's variance, less what chance would give, summed over the outcomes. Starts as zeros. */
struct relation {
    double total;
    double between; /* that the values explain as categories */
    double linear;  /* that their order explains */
    double rough;   /* that sets neighbours apart: as much as `between` if order means nothing */
    /* The most standard errors by which any outcome's share stands above chance. */
    double between_z, rough_z;
};

/* `outcome` is by row, with NaN for a row to pass over. */
void relation_add(struct relation *relation, const struct runs *runs, const double *outcome);

/* Whether any word of a name such as "zip_code" or "CustomerID" is among the `words`, which are in
 * lower case with a space before and after each. */
bool name_has_word(const char *name, const char *words);
