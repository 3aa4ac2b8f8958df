/* A trained model, which needs nothing of the job that made it. */
#pragma once

#include "core/data/encoder.h"
#include "core/model/network.h"

struct model {
    struct encoder *encoder;
    struct network *network;
};

/* Appends it as one archive. */
void model_save(const struct model *model, struct bytes *out);
/* Refuses a damaged one, and a network that does not fit its encoder. Clear it either way. */
bool model_load(struct model *model, struct cursor bytes, struct error *error);
void model_clear(struct model *model);
