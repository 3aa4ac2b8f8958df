/* A job's tables as a run takes them: encoded, split and weighted, in one block of memory. */
#pragma once

#include "core/data/split.h"

struct data_source {
    const struct encoder *encoder;
    const struct table *table;
    const struct table *validation; /* if there is one, the holdout's fraction is 0 */
    struct holdout holdout;
    bool inherited; /* the encoder was fitted on other data, so a class may be new to it */

    const char *weight_key;      /* the column of row weights, or NULL */
    const double *class_weights; /* one for each class, or NULL */
    bool balance_classes;        /* weight each class by the inverse of its training rows */
};

struct training_data {
    struct examples train, validation;
    void *block;
    size_t block_size;
};

/* Examples with these counts, and no arrays. */
struct training_data training_data_sized(const struct encoder *encoder, size_t training_rows,
                                         size_t validation_rows);

/* Sets the counts of the examples, without their arrays, and warns of rows that are left out and of
 * classes too small to validate. */
bool training_data_count(struct training_data *data, const struct data_source *source,
                         struct texts *warnings, struct error *error);
/* The size of the block, given the counts. */
size_t training_data_bytes(const struct training_data *data, const struct data_source *source);

/* Clear the data afterwards, whatever the outcome. */
bool training_data_encode(struct training_data *data, const struct data_source *source,
                          struct error *error);
void training_data_clear(struct training_data *data);
