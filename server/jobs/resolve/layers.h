/* A job's layers and first weights, where `model.weights`, `from_job` or its recipes decide them.
 * `parent` is the model of `from_job`, or NULL. */
#pragma once

#include "core/model/model.h"
#include "server/jobs/resolve/spec.h"

/* Takes the hidden layers from `model.weights`, or those, the activation and the default loss from
 * the parent's network, and refuses a spec that names others. */
bool layers_inherit(struct job_spec *spec, const struct model *parent, struct error *error);

/* Writes the networks that the job starts from, or nothing if they are random. */
bool layers_save_start(const struct job_spec *spec, const struct model *parent,
                       const struct encoder *encoder, struct bytes *blob, struct error *error);

/* A setting that every recipe overrides is not in force, so `model` gets the first recipe's, with a
 * warning if the job had `named` it. */
bool layers_replace_overridden(struct model_settings *model, const struct model_settings *named,
                               bool inherited, struct texts *warnings, struct error *error);
