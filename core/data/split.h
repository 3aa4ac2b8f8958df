/* Which rows train and which validate: a pure function of the targets, a fraction and a seed. */
#pragma once

#include "core/data/encoder.h"

enum subset { SUBSET_UNUSED, SUBSET_TRAINING, SUBSET_VALIDATION };

struct holdout {
    double fraction; /* 0 trains on every row, and 1 validates on every row */
    uint64_t seed;
};

struct split {
    uint8_t *subsets; /* each row's enum subset; a row without a usable target is unused */
    size_t unused_rows, training_rows, validation_rows;
    size_t *class_rows; /* of each class, in all parts; one entry for regression */
};

/* Holds out the same share of each class, and never a class's last training row. Needs only the
 * encoder's targets and classes, but checks that the table has whatever else it lists. Clear the
 * split afterwards, whatever the outcome. */
bool split_table(struct split *split, const struct encoder *encoder, const struct table *table,
                 struct holdout holdout, struct error *error);
void split_clear(struct split *split);
/* Refuses a split that leaves no row to train on. */
bool split_require_training(const struct split *split, struct error *error);

/* Selection sampling: called for each of `left` rows in turn, it picks exactly `wanted` of them. */
struct sampler {
    size_t wanted, left;
};
bool sampler_takes(struct sampler *sampler, uint64_t key, size_t row);
