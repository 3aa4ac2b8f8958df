/* The importance of a model's columns as users see it, and measuring it on a table. */
#pragma once

#include "core/model/importance.h"
#include "server/json/schema.h"
#include "server/models/model.h"

extern const struct schema importance_schema;

enum importance_source { MEASURED_ON_VALIDATION, MEASURED_ON_TRAINING, MEASURED_ON_DATASET };

/* The most rows that one measurement sends through a model of this model_row_work. */
size_t importance_most_evaluations(size_t row_work);

/* Measures it, and returns the JSON to free. */
char *importance_json(const struct importance_plan *plan, enum importance_source source,
                      struct error *error);

/* The same on the rows that the holdout validates on. Fails soon after `stop` is set. */
char *model_importance(const struct served_model *model, const struct table *table,
                       struct holdout holdout, enum importance_source source,
                       const atomic_bool *stop, struct error *error);
