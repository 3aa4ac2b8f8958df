/* The weights that a job starts from, when it does not draw fresh ones. */
#pragma once

#include "server/jobs/prepare.h"

/* Takes the hidden layers from `model.weights`, or those and the activation from the parent's
 * network, and refuses a spec that names others. */
bool start_resolve_model(struct job_spec *spec, const struct job_blobs *parent,
                         struct error *error);

/* Appends the starting network, if there is one, as network_save does. */
bool start_save(const struct job_spec *spec, const struct job_blobs *parent,
                const struct architecture *shape, struct bytes *network, struct error *error);
