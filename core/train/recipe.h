/* The `auto` preset: good settings, chosen from the size, kinds and noise of the data. Each
 * function sets only what is still unset. */
#pragma once

#include "core/data/split.h"
#include "core/train/training.h"

/* Whether a table has enough rows to validate on. */
bool recipe_validates(size_t rows);
/* How much to hold out: a `fraction` or `folds`. Random rows have a group each. */
struct holdout recipe_holdout(enum split_kind kind, size_t rows, size_t groups);

void recipe_encoding(struct encoding *encoding, size_t rows, size_t number_columns);

struct workload {
    const struct encoder *encoder;
    double noise; /* as target_noise gives it */
    size_t training_rows, validation_rows;
    /* The validation loss would stop the run before it has learnt what only the served network can:
     * the latest rows, or each known group's own level. */
    bool stopping_misleads;
    bool fine_tuning; /* the run starts from trained weights */
};

void recipe_training(struct training *training, const struct workload *workload);
