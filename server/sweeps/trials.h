/* The trials of some proposals: all resolved and checked first, then stored in one transaction. */
#pragma once

#include "server/jobs/resolve/resolve.h"
#include "server/sweeps/proposal.h"

/* Set `spec` and the first members of `resolver`, and zero the rest. */
struct trial_batch {
    const struct sweep_spec *spec;
    struct resolver resolver;
    json_t *first; /* the first trial's resolved spec */
    /* Fields that differ between the trials, or NULL: one that makes their losses incomparable, one
     * that moves their labels alone, and one that may change which rows validate. */
    const char *loss_changer, *label_changer, *row_changer;
    bool positives_differ;

    struct sweep_point *points; /* the proposals, less a search's duplicates */
    struct trial *trials;
    struct new_job *jobs; /* one for each trial */
    size_t point_count, trial_count, bytes;
    json_t *documents; /* that the jobs borrow from */
    GHashTable *seen;  /* the points' fingerprints */
};

/* Errors point into the sweep's request. Clear the batch afterwards, whatever the outcome. */
bool trials_prepare(struct trial_batch *batch, const GArray *proposals, struct error *error);
void trials_clear(struct trial_batch *batch);

/* Adds the points after those that the sweep has, and queues their trials. */
bool trials_insert(struct db *db, struct trial_batch *batch, const struct sweep *sweep,
                   struct error *error);

/* The epoch at which successive halving has a trial of `epochs` wait in a round, or 0 if it runs to
 * its end. */
int64_t halving_hold(const struct halving *halving, int64_t round, int64_t epochs);
