/* What a run does with its held-out rows: it finds each recipe's best epoch, and blends them. */
#pragma once

#include "core/train/run_state.h"

/* As run_predict. */
void blend_predict(struct run *run, const struct examples *held_out, struct range rows,
                   float *outputs);

/* Computes each training recipe's outputs for the validation rows. False if it was interrupted. */
bool blend_validate(struct run *run);

/* After that, closes an epoch: keeps the best weights, stops recipes, weighs them, and scores their
 * blend in the record. Returns whether any recipe has improved. */
bool blend_update(struct run *run, struct epoch_record *record);

/* Computes again what a checkpoint leaves out. */
void blend_restore(struct run *run);
