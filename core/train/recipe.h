/* The `auto` preset: good settings, chosen from the size and kinds of the data alone. Each function
 * sets only what is still unset. */
#pragma once

#include "core/data/encoder.h"
#include "core/train/training.h"

/* The share of a table's rows to validate on; 0 if there are too few to spare any. */
double recipe_validation_fraction(size_t rows);

void recipe_encoding(struct encoding *encoding, size_t rows, size_t number_columns);

struct workload {
    const struct encoder *encoder;
    size_t training_rows, validation_rows;
    bool fine_tuning; /* the run starts from trained weights */
};

void recipe_training(struct training *training, const struct workload *workload);
