/* Which rows train and which are held out: a pure function of the table and a holdout. */
#pragma once

#include "core/data/identity.h"

enum split_kind { SPLIT_AUTO, SPLIT_RANDOM, SPLIT_GROUP, SPLIT_TIME };

enum { MAX_FOLDS = 20, NO_FOLD = UINT8_MAX - 1, UNUSED_ROW = UINT8_MAX };
/* Held-out rows are dealt into this many buckets that are independent of each other, as far as any
 * can be: whole groups, or stretches of time. Intervals come from how the buckets differ. */
enum { SPLIT_BUCKETS = 20 };

/* All zeros trains on every row. */
struct holdout {
    double fraction; /* of the rows, or of the groups; 1 validates on every row */
    uint64_t seed;
    size_t folds;         /* in place of a fraction */
    enum split_kind kind; /* SPLIT_AUTO counts as random */
    const char *key;   /* of the column of groups or times; without one, time is the rows' order */
    bool joins_copies; /* rows with equal inputs stay on one side */
    double copy_width; /* if above 0, so do those that are near, as for hash_grid_cells */
    bool scores_known; /* also hold out some rows of the groups that train */
    struct row_set learnt; /* by the starting weights; such rows and their groups never validate */
    bool has_new_rows;     /* beside those, and half of them must be left to learn from */
};

/* How many networks train beside the served one, which then learns from every row. If none do, it
 * is itself the one that is validated. */
static inline size_t holdout_networks(const struct holdout *holdout)
{
    return holdout->folds ? holdout->folds : holdout->kind == SPLIT_TIME;
}

struct split {
    /* For each row. A fraction is fold 0. A row without a usable target is an UNUSED_ROW. */
    uint8_t *folds;
    uint8_t *known_folds; /* that holds it out as a row of a known group */
    uint8_t *buckets;

    size_t networks; /* as holdout_networks */
    bool by_time;
    size_t unused_rows, training_rows, validation_rows, known_rows;
    size_t learnt_rows; /* that were kept from validating */
    size_t *class_rows; /* of each class, on either side; one entry for regression */
};

/* Holds out the same share of each class, and never a class's last training row. The encoder's
 * columns decide what is a copy. Clear the split afterwards, whatever the outcome. */
bool split_table(struct split *split, const struct encoder *encoder, const struct table *table,
                 struct holdout holdout, struct error *error);
void split_clear(struct split *split);
/* Refuses a split that leaves no row to train on. */
bool split_require_training(const struct split *split, struct error *error);

/* Whether the served network learns from the row. */
static inline bool split_trains(const struct split *split, size_t row)
{
    return split->networks ? split->folds[row] != UNUSED_ROW
                           : split->folds[row] == NO_FOLD && split->known_folds[row] == NO_FOLD;
}

/* Bit k is set if fold k's network must not learn from the row. In time, each learns from the past
 * alone. */
static inline uint32_t split_withheld(const struct split *split, size_t row)
{
    const unsigned fold = split->folds[row], known = split->known_folds[row];
    return (fold >= NO_FOLD  ? 0
            : split->by_time ? (2U << fold) - 1
                             : 1U << fold) |
           (known >= NO_FOLD ? 0 : 1U << known);
}
