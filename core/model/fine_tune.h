/* Fitting a trained model to a table with categories that it has not met. */
#pragma once

#include "core/model/model.h"

/* Gives an input to each new level that has the encoder's `min_level_rows` rows in the table, and
 * names the columns that gained any. */
bool encoder_add_levels(struct encoder *encoder, const struct table *table, struct mention *grown,
                        struct error *error);

/* The model's network, for an encoder that is the model's with levels added. It answers as before:
 * a new level starts with the weights of an unknown one. */
bool ensemble_for_added_levels(struct ensemble *ensemble, const struct model *model,
                               const struct encoder *encoder, struct error *error);
