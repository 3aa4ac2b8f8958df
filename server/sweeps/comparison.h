/* Comparing optimizers and schedules. Each contender tries a logarithmic grid of learning rates,
 * then two more near its best, and then runs its best again on fresh seeds. */
#pragma once

#include "server/json/schema.h"
#include "server/sweeps/proposal.h"

enum { ROUND_GRID, ROUND_REFINE, ROUND_RERUN, COMPARISON_ROUNDS };
enum { STAGE_TUNING, STAGE_RERUN };

/* Checks the comparison, and appends the first round's points. */
bool comparison_propose_first(const struct sweep_spec *spec, GArray *proposals,
                              struct error *error);
/* Appends the points of the round after the sweep's present one. */
void comparison_propose_next(const struct sweep_spec *spec, const struct sweep *sweep,
                             GArray *proposals);

extern const struct schema comparison_schema;

/* Writes the report of a comparison whose reruns have all ended. `db` gives their histories. */
void comparison_emit(struct bytes *out, struct db *db, const struct sweep_spec *spec,
                     const struct sweep *sweep);
