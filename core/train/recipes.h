/* The `auto` preset's ensemble: its recipes, how many members each gets, and how long they train.
 */
#pragma once

#include "core/data/encoder.h"
#include "core/train/training.h"

/* What the preset knows of a job. */
struct workload {
    const struct encoder *encoder;
    double noise; /* as target_noise gives it */
    bool skewed;  /* the one target has a long upper tail */
    size_t training_rows, validation_rows;
    size_t folds; /* whose networks may be served, which is none if stopping misleads */
    /* The validation loss would stop the run before it has learnt what only the served network can:
     * the latest rows, or each known group's own level. */
    bool stopping_misleads;
    bool fine_tuning; /* the run starts from trained weights */
};

/* Whether the settings leave room for more than one plain network. */
static inline bool wants_recipes(const struct model_settings *model)
{
    return model->members != 1 || model->recipes.count != UNSET;
}

/* The folds that let each member validate itself, or 0 if no number would serve. */
size_t recipes_folds(const struct model_settings *model, size_t rows);

/* Sets those of the members, recipes and training settings that are unset and that an ensemble
 * needs otherwise than one network. */
void recipes_choose(struct training *training, const struct workload *workload);
