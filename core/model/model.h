/* A trained model, which needs nothing of the job that made it, and predicting with a network. */
#pragma once

#include "core/data/background.h"
#include "core/kernels/dispatch.h"
#include "core/model/conformal.h"
#include "core/model/decision.h"
#include "core/model/network.h"

struct model {
    struct encoder *encoder;
    struct network *network;
    struct decision decision;
    struct conformal conformal;
    struct row_buffer background; /* training rows, which no export may hold */
};

static inline const struct loss *model_loss(const struct model *model)
{
    return &model->network->architecture.loss;
}

static inline size_t model_parameters(const struct model *model)
{
    return model->network->architecture.parameter_count;
}

/* Appends it as one archive. */
void model_save(const struct model *model, struct bytes *out);
/* Refuses a damaged one, and a network that does not fit its encoder. Clear it either way. */
bool model_load(struct model *model, struct cursor bytes, struct error *error);
void model_clear(struct model *model);

/* The network's parameters, packed for the kernels. Any number of threads may share one. It borrows
 * the network, and takes only rows of the form of `like`. */
struct predictor *predictor_new(const struct network *network, const struct examples *like,
                                enum kernel_choice choice, struct error *error);
void predictor_free(struct predictor *predictor);

/* Writes rows x outputs values: logits, or targets in scaled units. Reads only the inputs. A row
 * gets the same bits whatever rows come with it. */
bool predictor_run(const struct predictor *predictor, const struct examples *examples,
                   float *outputs, struct error *error);
