/* Finding the column that says when a row happened, and whether the target drifts along it. */
#pragma once

#include "core/data/effects.h"

struct time_finding {
    const struct ranked_column *column; /* NULL if there is none */
    double share;                       /* of the target's variance that drifts; 0 if none does */
    bool by_row; /* the column is too coarse to cut by, but shows that the rows are in order */
};

/* Dates, years and numbers such as 20240131; with `stamps`, also seconds or milliseconds since
 * 1970, which long ids resemble. */
bool has_range_of_times(const struct column *column, bool stamps);
/* Judges by the column's description alone. */
bool may_hold_times(const struct column *column);

/* The time along which the target drifts most, or with `insist` the likeliest time even if nothing
 * drifts. `groups` may be NULL. Every column of the sample is ranked. */
struct time_finding find_time(const struct ranked_sample *sample, struct response *response,
                              const struct ranked_column *groups, bool insist);
