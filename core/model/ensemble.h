/* Networks that answer together, with the weighted mean of their answers. One alone is an ensemble
 * too. */
#pragma once

#include "core/kernels/dispatch.h"
#include "core/model/pass.h"

enum { MAX_MEMBERS = 100 };

/* A member may learn a skewed target t as knee * log(1 + t / knee), which is t itself near 0. */
struct log_scale {
    double knee;    /* 0 if it learns the target as it is */
    double highest; /* of the values that it learnt; above that its answers grow only linearly */
};

/* The scale for one column of targets. */
struct log_scale log_scale_fit(const struct examples *examples);
void log_scale_apply(struct log_scale scale, const struct examples *examples, float *targets);

struct ensemble_member {
    struct network *network;
    double weight; /* they add up to 1 */
    struct log_scale log_scale;
    uint32_t recipe; /* which of its job's, as the blend may have left some out */
};

/* The members have the same inputs, outputs and loss. Each `bag` in a row share a recipe. */
struct ensemble {
    size_t count, bag;
    struct ensemble_member members[MAX_MEMBERS];
};

/* The ensemble of one network, which it owns if it is ever cleared. Empty for NULL. */
static inline struct ensemble ensemble_of(struct network *network)
{
    return (struct ensemble){network != nullptr, 1, {{network, .weight = 1}}};
}

void ensemble_clear(struct ensemble *ensemble);

/* The first member's: for the inputs, outputs and loss that all have. */
static inline const struct architecture *ensemble_architecture(const struct ensemble *ensemble)
{
    return &ensemble->members->network->architecture;
}

size_t ensemble_parameters(const struct ensemble *ensemble);
/* Adds to one output of a regression, through the last biases. False if every member has a log
 * scale, so that none can. */
bool ensemble_shift(struct ensemble *ensemble, size_t output, float shift);
/* The index of the first member with the greatest weight. */
size_t ensemble_heaviest(const struct ensemble *ensemble);

/* Adds its tensors to an archive. A single network's are just those of network_write. */
void ensemble_write(const struct ensemble *ensemble, struct archive *archive);
/* Reads those, and refuses any that make no sense. Clear it either way. */
bool ensemble_read(struct ensemble *ensemble, struct archive *archive, struct error *error);
/* The same as an archive of its own. A model's archive will do too. */
void ensemble_save(const struct ensemble *ensemble, struct bytes *out);
bool ensemble_load(struct ensemble *ensemble, struct cursor bytes, struct error *error);

/* Several members' classes are averaged as probabilities, which forgives one that is too sure. The
 * logarithms of the means are then the ensemble's logits. */
static inline bool averages_probabilities(const struct architecture *architecture, size_t members)
{
    return members > 1 && architecture_task(architecture) == TASK_CLASSIFICATION;
}

/* Adds the weighted outputs of one of `members` to unpadded sums: taken off its scale, or as
 * probabilities. It spoils those in the pass. */
void ensemble_add_outputs(const struct pass *pass, size_t members, struct log_scale scale,
                          double weight, float *sums);
/* May work in place. */
void probabilities_to_logits(const float *probabilities, size_t count, float *logits);

/* The members' parameters, packed for the kernels. Any number of threads may share one. It borrows
 * the networks, and takes only rows of the form of `like`. */
struct predictor *predictor_new(const struct ensemble *ensemble, const struct examples *like,
                                enum kernel_choice choice, struct error *error);
void predictor_free(struct predictor *predictor);

/* Writes rows x outputs values: logits, or targets in scaled units. Reads only the inputs. A row
 * gets the same bits whatever rows come with it. */
bool predictor_run(const struct predictor *predictor, const struct examples *examples,
                   float *outputs, struct error *error);
