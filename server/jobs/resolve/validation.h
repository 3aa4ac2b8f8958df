/* Resolving a job's `validation`. */
#pragma once

#include "core/data/inspect.h"
#include "server/jobs/resolve/spec.h"

/* Refuses settings that contradict each other, and decides whether the job validates at all. */
bool validation_check(struct job_spec *spec, size_t rows, struct error *error);

/* A spec that 0.1.0 resolved names all that it knew of, and it knew only random rows. Posted again,
 * it must hold out the same ones. */
bool validation_predates_splits(const struct job_spec *spec);

/* Chooses the split, unless the job has none or validates on another data set, and warns of leaks
 * either way. `advice` comes with the place of validation.column, or NO_COLUMN. The rest is as for
 * advise_split. */
bool validation_choose(struct job_spec *spec, const struct table *table,
                       const struct encoder *encoder, const bool *ignored,
                       struct split_advice *advice, struct texts *notes, struct error *error);
