/* A trained model, which needs nothing of the job that made it. */
#pragma once

#include "core/data/background.h"
#include "core/model/conformal.h"
#include "core/model/decision.h"
#include "core/model/ensemble.h"

struct model {
    struct encoder *encoder;
    struct ensemble ensemble;
    struct decision decision;
    struct conformal conformal;
    struct row_buffer background; /* training rows, which no export may hold */
};

static inline const struct loss *model_loss(const struct model *model)
{
    return &ensemble_architecture(&model->ensemble)->loss;
}

/* About how many parameters answer one row: not those of the levels and terms that it lacks. */
size_t model_row_work(const struct model *model);

/* Appends it as one archive. */
void model_save(const struct model *model, struct bytes *out);
/* Refuses a damaged one, and a network that does not fit its encoder. Clear it either way. */
bool model_load(struct model *model, struct cursor bytes, struct error *error);
void model_clear(struct model *model);
