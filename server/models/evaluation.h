/* Scoring a model against the targets of a table. */
#pragma once

#include "server/json/schema.h"
#include "server/models/model.h"

extern const struct schema evaluation_schema;

/* Writes the metrics as a JSON object. Fails soon after `stop` is set. */
bool model_evaluate(const struct served_model *model, const struct table *table,
                    const atomic_bool *stop, struct bytes *out, struct error *error);
