/* What makes a sweep's trials comparable: one split to measure them on, and one figure to rank them
 * by. Both are settled when the sweep is submitted, and written into its spec. */
#pragma once

#include "server/sweeps/trials.h"

/* Has the data inspected once, for the job of `proposal`, and names the split and the task that
 * were chosen in the sweep's job. `notes` is set to that job's warnings, a list or NULL. A job that
 * is invalid is left for its trial to refuse. */
bool measure_choose_split(struct sweep_spec *spec, struct resolver *resolver,
                          const struct proposal *proposal, json_t **notes, struct error *error);
/* Makes the later rounds of a sweep that 0.1.0 stored hold out the rows that its first did. */
bool measure_keep_released_split(struct sweep_spec *spec, struct error *error);

/* Gives `rank_by` its default, and the sweep its figure; or refuses one that can't rank these
 * trials. Adds what to know of both choices to `warnings`. */
bool measure_choose_figure(struct sweep_spec *spec, const struct trial_batch *batch,
                           const json_t *notes, struct sweep *sweep, struct texts *warnings,
                           struct error *error);
