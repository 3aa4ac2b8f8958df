/* Everything that decides a run: its settings, and the plan that joins them to a network and data.
 */
#pragma once

#include "core/model/ensemble.h"
#include "core/optim/optimizer.h"
#include "core/optim/schedule.h"

enum { BATCH_FULL = 0, BATCH_AUTO = -2 };
enum precision { PRECISION_FP32, PRECISION_BF16 };
extern const char *const precision_names[];

enum { MAX_RECIPES = 8 };

/* How some members of an ensemble are made. */
struct recipe {
    struct integers hidden;
    int64_t activation;
    double dropout;
    int64_t embedding, bins; /* the units of an embedding layer, 0 for none, and its bins */
    double roughness;
    int64_t log_target, keeps_last;
    double weight_decay; /* NaN leaves the optimizer's */
    double term_gain;
};

struct recipes {
    int64_t count;
    struct recipe items[MAX_RECIPES];
};

struct model_settings {
    struct integers hidden;
    int64_t activation; /* a kind of layer */
    double dropout;
    int64_t members;
    struct recipes recipes; /* without any, the first three describe every member */
};

struct early_stopping {
    int64_t enabled;
    int64_t patience;
};

struct training {
    struct model_settings model;
    struct loss loss;
    struct optimizer optimizer;
    struct schedule schedule;
    int64_t batch_size; /* rows, BATCH_FULL, or until it is completed BATCH_AUTO */
    int64_t epochs, shuffle, seed, precision;
    struct early_stopping early_stopping;
    double averaging; /* beta of the served average of the weights; 0 serves the last ones */
};

/* model_fields and ensemble_fields describe struct model_settings, and training_fields all of
 * struct training but `model`, so that a caller can add fields of its own to either. */
extern const struct field model_fields[], ensemble_fields[], training_fields[];

void training_unset(struct training *training);

/* The rows of a batch, by the automatic rule if the size is unset or BATCH_AUTO. */
size_t training_batch_rows(const struct training *training, size_t rows);
/* Needs `epochs` set. */
struct run_length training_length(const struct training *training, size_t rows);

/* Gives what the recipes leave unset its default, or the model's own value. */
void recipes_default(struct model_settings *model);
/* Gives whatever is unset its plain default, and checks the whole against `rows` training rows. */
bool training_complete(struct training *training, enum task task, size_t rows,
                       struct texts *warnings, struct error *error);

/* Whether the recipes of a completed training can learn these targets. */
bool recipes_check_targets(const struct training *training, enum task task, size_t targets,
                           struct error *error);

/* The perceptron that the settings describe. */
struct architecture training_architecture(const struct training *training, enum task task,
                                          size_t inputs, size_t outputs);
static inline size_t training_members(const struct training *training)
{
    return training->model.members > 0 ? (size_t)training->model.members : 1;
}

static inline size_t training_recipes(const struct training *training)
{
    return training->model.recipes.count > 0 ? (size_t)training->model.recipes.count : 1;
}

/* A recipe's network, for rows of the form of `like` and with the inputs, outputs and loss of
 * `base`. Without recipes it is `base` itself. */
struct architecture recipe_architecture(const struct training *training, size_t index,
                                        const struct architecture *base,
                                        const struct examples *like);
/* Of all the members. */
size_t training_parameters(const struct training *training, const struct architecture *base,
                           const struct examples *like);
/* The recipe of a member. */
struct recipe recipe_of(const struct ensemble_member *member);
/* The widths of a perceptron's hidden layers. */
struct integers architecture_hidden(const struct architecture *architecture);

struct run_plan {
    struct training training; /* completed */
    struct architecture architecture;
    /* The arrays are borrowed for the life of the run. Validation may have no rows. */
    struct examples train, validation;
    size_t folds;       /* each has networks that never learn from its rows, and answer for them */
    bool folds_in_time; /* those miss the later rows too, so they must not be served */
    /* Copied by run_new: a network for each member, or one for all. NULL draws fresh weights. */
    const struct ensemble *start;
    enum kernel_choice kernel;
    size_t max_threads;
};
