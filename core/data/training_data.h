/* A job's tables as a run takes them: encoded, split and weighted, in one block of memory. */
#pragma once

#include "core/data/split.h"

struct data_source {
    const struct encoder *encoder;
    const struct table *table;
    const struct table *validation; /* if there is one, the holdout's fraction is 0 */
    struct holdout holdout;
    bool inherited; /* the encoder was fitted on other data, so a class may be new to it */

    const char *weight_key; /* the column of row weights, or NULL */
    /* Only jobs stored by 0.1.0 have class weights in their loss. */
    const double *class_weights; /* one for each class, or NULL */
    bool balance_classes;        /* weight each class by the inverse of its training rows */
};

/* Rows that score a network which did not learn from them. */
struct held_out {
    struct examples examples;
    const uint32_t *table_rows; /* each one's place in its table */
    const uint8_t *buckets;     /* as in struct split */
    const double *truth;        /* of a regression: the targets as the table has them */
};

struct row_counts {
    size_t training, validation, known;
    bool first_class_is_rarer; /* of two */
    size_t learnt;             /* that an ancestor learnt from, in the table that validates */
    size_t classes, rarest_class, commonest_class; /* the last two count rows; 0 in a regression */
};

struct training_data {
    struct examples train;
    struct held_out validation;
    struct held_out known; /* rows of groups that train */
    size_t folds;          /* how many networks validate in place of the served one */
    enum split_kind kind;
    void *block;
    size_t block_size;
    struct bag_store words;
    size_t word_bytes; /* an estimate, from the training rows */
};

/* Warns of rows that are left out, and of classes too small to validate. */
bool training_data_count(struct row_counts *counts, const struct data_source *source,
                         struct texts *warnings, struct error *error);
/* Data of these counts, with its block's size but no block. */
struct training_data training_data_sized(const struct data_source *source,
                                         struct row_counts counts);

/* Clear the data afterwards, whatever the outcome. */
bool training_data_encode(struct training_data *data, const struct data_source *source,
                          struct error *error);
void training_data_clear(struct training_data *data);
