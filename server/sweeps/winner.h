/* The score to expect of a sweep's best trial on new rows. Its own is too good, as it was picked on
 * the rows that gave it. The correction is bootstrap bias-corrected cross-validation, over
 * the buckets of the validation rows. */
#pragma once

#include "server/sweeps/ranking.h"

struct winner {
    const struct trial *trial; /* NULL if there is none, or it has no validation figures */
    size_t candidates;         /* the trials that it was picked from */
    struct estimate corrected; /* NaN if too few buckets have rows */
};

struct winner winner_of(const struct sweep *sweep, const struct standing *ranking);

extern const struct schema winner_schema;

/* Writes `winner` and `baseline` into the open object. */
void emit_winner(struct bytes *out, const struct sweep *sweep, const struct standing *ranking);
