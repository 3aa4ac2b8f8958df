/* Copies of encoded rows, in which all the inputs of one column can be replaced together. */
#pragma once

#include "core/data/encoder.h"

/* Inputs alone. All zeros is empty. */
struct row_buffer {
    struct examples examples; /* whose arrays are these */
    float *dense;
    uint32_t *hot;
    struct bag *bags; /* whose items are borrowed, unless they are put in `words` */
    struct bag_store words;
};

/* One row of some examples. */
struct row_at {
    const struct examples *examples;
    size_t row;
};

/* Zeroed room for `rows`. Clear it whatever the outcome. */
bool row_buffer_open(struct row_buffer *buffer, const struct encoder *encoder, size_t rows,
                     struct error *error);
void row_buffer_clear(struct row_buffer *buffer);
/* How many rows have about this many values between them: at least one. */
size_t rows_holding(const struct encoder *encoder, size_t values);

void row_buffer_set_row(struct row_buffer *buffer, size_t row, struct row_at from);
void row_buffer_set_column(struct row_buffer *buffer, size_t row, const struct encoder *encoder,
                           size_t column, struct row_at from);
/* Whether the network can tell the two rows apart by this column. */
bool column_differs(const struct encoder *encoder, size_t column, struct row_at a, struct row_at b);
