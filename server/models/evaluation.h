/* A model's scores as users see them, and scoring it against the targets of a table. */
#pragma once

#include "core/model/metrics.h"
#include "server/json/schema.h"
#include "server/models/model.h"

extern const struct schema evaluation_schema;

struct evaluation {
    const struct model *model;
    const struct metrics *metrics;
    struct scores scores;
    struct texts warnings;
};

/* Writes it as a JSON object, and adds to its warnings if a figure is from a sample. */
void emit_evaluation(struct bytes *out, struct evaluation *evaluation);

/* Writes the evaluation on the table's rows. Fails soon after `stop` is set. */
bool model_evaluate(const struct served_model *model, const struct table *table,
                    const atomic_bool *stop, struct bytes *out, struct error *error);
