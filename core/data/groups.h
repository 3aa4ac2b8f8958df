/* Finding a column of entities that repeat, such as patients, among ordinary categories. */
#pragma once

#include "core/data/effects.h"

struct group_finding {
    const struct ranked_column *column; /* NULL if there are no groups */
    double share;                       /* of the target's variance that lies between them */
    bool shows_in_inputs;               /* the other inputs tell which group a row is of */
};

/* Judges by the column's description alone. */
bool may_hold_groups(const struct column *column);
bool is_named_as_entity(const struct column *column);

/* In these, every column of the sample is ranked. */
struct group_finding measure_groups(const struct ranked_sample *sample, struct response *response,
                                    const struct ranked_column *column);
/* The groups that would flatter a random split most. With `insist`, groups by which the target does
 * not cluster will do. A column of fewer than `min_groups` values never does. */
struct group_finding find_groups(const struct ranked_sample *sample, struct response *response,
                                 bool insist, size_t min_groups);
