/* A sample of the rows that a holdout validates on, encoded without the rest of their table. */
#pragma once

#include "core/data/training_data.h"

/* All zeros is empty. */
struct held_sample {
    struct held_out rows;   /* in the table's order, without `table_rows` or `truth` */
    void *allocation;       /* for free, whatever the outcome */
    struct bag_store words; /* to clear, likewise */
};

/* The holdout has a fraction, not folds. The sample may have no rows. */
bool held_sample_take(struct held_sample *sample, const struct encoder *encoder,
                      const struct table *table, struct holdout holdout, size_t most_rows,
                      struct error *error);
