/* The `auto` preset: good settings, chosen from the size, kinds and noise of the data. Each
 * function sets only what is still unset. */
#pragma once

#include "core/data/split.h"
#include "core/train/recipes.h"

/* Whether a table has enough rows to validate on. */
bool preset_validates(size_t rows);
/* How much to hold out: a `fraction` or `folds`. Random rows have a group each. */
struct holdout preset_holdout(const struct model_settings *model, enum split_kind kind, size_t rows,
                              size_t groups);

/* It may also rule out an ensemble. */
void preset_encoding(struct encoding *encoding, struct model_settings *model, size_t rows,
                     size_t number_columns);

void preset_training(struct training *training, const struct workload *workload);
