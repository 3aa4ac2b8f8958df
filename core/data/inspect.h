/* What a table says about how to validate on it. */
#pragma once

#include "core/data/split.h"

struct split_advice {
    enum split_kind kind; /* never SPLIT_AUTO in an answer */
    size_t column;        /* of the groups or times, or NO_COLUMN */
    size_t groups;
    bool seeks_copies; /* set by the caller, unless the job says what to do with them */
    bool has_copies;
    double copy_width; /* as in struct holdout */
    /* Much of the target goes with the group, and no other input gives the group away. Training on
     * then helps known groups more than it harms new ones. */
    bool groups_reward_training;
};

/* Completes `advice`, in which the caller sets the kind and the column that the job names, or
 * SPLIT_AUTO and NO_COLUMN. The encoder was fitted to all rows. `ignored` is by place in the table.
 * A choice other than random rows is explained in `notes`. */
bool advise_split(const struct table *table, const struct encoder *encoder, const bool *ignored,
                  struct split_advice *advice, struct texts *notes, struct error *error);
