/* Everything that decides a run: its settings, and the plan that joins them to a network and data.
 */
#pragma once

#include "core/kernels/dispatch.h"
#include "core/model/network.h"
#include "core/optim/optimizer.h"
#include "core/optim/schedule.h"

enum { BATCH_FULL = 0, BATCH_AUTO = -2 };
enum precision { PRECISION_FP32, PRECISION_BF16 };
extern const char *const precision_names[];

struct model_settings {
    struct integers hidden;
    int64_t activation; /* a kind of layer */
    double dropout;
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

/* model_fields describes struct model_settings, and training_fields all of struct training but
 * `model`, so that a caller can add fields of its own to either. */
extern const struct field model_fields[], training_fields[];

void training_unset(struct training *training);

/* The rows of a batch, by the automatic rule if the size is unset or BATCH_AUTO. */
size_t training_batch_rows(const struct training *training, size_t rows);
/* Needs `epochs` set. */
struct run_length training_length(const struct training *training, size_t rows);

/* Gives whatever is unset its plain default, and checks the whole against `rows` training rows. */
bool training_complete(struct training *training, enum task task, size_t rows,
                       struct texts *warnings, struct error *error);

/* The perceptron that the settings describe. */
struct architecture training_architecture(const struct training *training, enum task task,
                                          size_t inputs, size_t outputs);
/* The reverse: the widths of a perceptron's hidden layers. */
struct integers architecture_hidden(const struct architecture *architecture);

struct run_plan {
    struct training training; /* completed */
    struct architecture architecture;
    /* The arrays are borrowed for the life of the run. Validation may have no rows. */
    struct examples train, validation;
    size_t
        folds; /* if any, their networks train in step with the served one, and validate for it */
    const struct network *start; /* copied by run_new; NULL draws fresh weights */
    enum kernel_choice kernel;
    size_t max_threads;
};
