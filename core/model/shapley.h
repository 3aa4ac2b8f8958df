/* How much each column adds to a row's answer: Shapley values, in which a column that is left out
 * takes its cell from a background row. The model is a black box. */
#pragma once

#include "core/model/model.h"

/* What is explained: each target of a regression in the data's units, or one class's probability.
 */
static inline size_t shapley_width(const struct encoder *encoder)
{
    return encoder->target_count;
}

/* At most how many rows go through the model to explain one. */
size_t shapley_evaluations(const struct encoder *encoder, size_t background_rows);

/* Borrows its arguments. One thread at a time. */
struct shapley *shapley_new(const struct encoder *encoder, const struct predictor *predictor,
                            const struct examples *background, struct error *error);
void shapley_free(struct shapley *shapley);

/* Valid until the next row is explained. */
struct contributions {
    const double *base;    /* the background's mean answer */
    const double *columns; /* columns x width, which add up to the row's answer less the base */
};

/* The result depends on the row's inputs alone. A regression ignores `class`. */
bool shapley_explain(struct shapley *shapley, struct row_at row, size_t class,
                     struct contributions *contributions, struct error *error);
