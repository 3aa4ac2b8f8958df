/* The first half of resolving a job: its columns, validation, task and encoder. */
#pragma once

#include "server/jobs/resolve/fit_cache.h"

/* Resolves those parts of the spec, opens `data`, and gives `job` its encoder and its counts of
 * rows. The encoder grows from `inherited`, or if that is NULL a fitted one. `warnings` starts
 * empty. */
bool job_resolve_encoding(struct fit_cache *cache, struct store *store, struct job_spec *spec,
                          struct job_data *data, const struct encoder *inherited,
                          struct new_job *job, struct texts *warnings, struct error *error);
