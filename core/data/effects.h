/* How much of a sample's target a column explains: analysis of variance, and an additive model that
 * takes the other columns' effects out first. */
#pragma once

#include "core/data/ranked_sample.h"

/* The most columns, targets included, of a sample in which groups or times are looked for. */
enum { MAX_INSPECTED_COLUMNS = 128 };

/* Sums of squares of a one-way analysis of variance. */
struct anova {
    double total, within;
    size_t rows, levels;
};

/* The share of the variance that the levels explain, less what they would by chance. */
double anova_share(struct anova anova);
/* By how many standard deviations of a normal variable the F statistic exceeds chance. */
double anova_z(struct anova anova);

/* The target as a few series of numbers: the ranks of amounts, or random codes of classes. */
struct response {
    size_t rows, series;
    double *values, *residuals; /* series x rows */
    double *places;             /* the rows' ranks in the file's order */
    uint32_t *bins;             /* room for a level for each row, */
    double *spare;              /* and for a number */
    double *sums, *counts;      /* by level, of the series that was last analysed */
};

/* The sample's targets are ranked. False if memory ran out; close it either way. */
bool response_open(struct response *response, const struct ranked_sample *sample, enum task task);
void response_close(struct response *response);

/* Of `series` arrays of one value for each row. Rows whose level is `level_count` or more are left
 * out, and there may be one level more than rows. */
struct anova anova_of(struct response *response, const double *values, size_t series,
                      const uint32_t *levels, size_t level_count);

/* Cuts a ranked column into `count` bins of equally many rows, in `bins`. A missing cell's is
 * `count`. */
void response_bin(struct response *response, const struct ranked_column *column, size_t count);
/* Takes the levels' means out of the residuals, unless they differ only by chance. */
void response_remove(struct response *response, const uint32_t *levels, size_t level_count);
/* Starts the residuals afresh, and takes out the effects of the ranked columns that `chosen` marks,
 * by their place in the sample. */
void response_fit(struct response *response, const struct ranked_sample *sample,
                  const bool *chosen);
