/* What a job that starts `from_job` inherits beside the weights: the encoder, and the rows that its
 * ancestors learnt from, which must never validate it. */
#pragma once

#include "server/jobs/resolve/spec.h"
#include "server/store/store.h"

/* Writes the job's stored encoder: the parent's, with the new categories of the job's `table`, and
 * with the hashes of those rows. So it needs no ancestor once it is queued. */
bool lineage_save(struct store *store, const struct job_spec *spec, const struct table *table,
                  struct bytes *out, struct texts *warnings, struct error *error);
