/* Small runs on generated rows, for the tests of the trainer. */
#pragma once

#include "core/train/run.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* A plan with the arrays that it borrows. */
struct trial {
    struct run_plan plan;
    float *dense, *targets, *weights;
    uint32_t *hot, *labels, *withheld;
    uint8_t *folds;
    struct bag *bags;
    struct bag_item *items;
    struct network *start;
    struct ensemble alone;                        /* of that one */
    size_t depth, widths[FIELD_MAX_INTEGERS + 2]; /* dense layer l takes widths[l] inputs */
};

struct trial_size {
    size_t rows, validation_rows;
    size_t dense, hot_columns, hot_levels;
    size_t quantiles; /* the last of the dense inputs */
    struct integers hidden;
    size_t outputs;
    enum task task;
    enum layer_kind activation;
    bool weighted, binned;
    size_t text_columns, terms; /* of each */
};

/* Learnable rows and random starting weights. The training settings are unset but for the model. */
struct trial *trial_new(struct trial_size size);
/* Validates on the training rows, cut into this many stretches. */
void trial_use_folds(struct trial *trial, size_t folds);
void trial_free(struct trial *trial);
/* Its other settings are unset. */
struct recipe recipe_with(struct integers hidden, int64_t embedding, int64_t bins);

/* Of the dense layer that has this many before it. */
float *weights_of(const struct network *network, size_t dense);
float *biases_of(const struct network *network, size_t dense);

/* Completes the settings and makes the run. */
struct run *trial_start(struct trial *trial);

void trial_save(const struct run *run, struct bytes *checkpoint);
bool trial_restore(struct run *run, struct cursor checkpoint);
/* Frees the run, and returns a new one that has restored its checkpoint. */
struct run *trial_reload(struct trial *trial, struct run *run);

struct outcome {
    enum run_status status;
    struct step_record *steps;
    struct epoch_record *epochs;
    size_t step_count, epoch_count;
    struct ensemble ensemble; /* empty if the run diverged */
    struct network *network;  /* its first */
};

/* Runs to the end in slices of `slice_steps`. With `reloads`, each slice goes on in a new run from
 * a checkpoint. */
struct outcome trial_run(struct trial *trial, size_t slice_steps, size_t threads, bool reloads);
struct outcome trial_finish(struct trial *trial);
struct run *trial_finished_run(struct trial *trial);
void outcome_clear(struct outcome *outcome);

void assert_near(double actual, double expected, double tolerance);
void assert_same_weights(const struct network *a, const struct network *b);
void assert_same_ensembles(const struct ensemble *a, const struct ensemble *b);
/* That trial_run comes to the same bits as trial_finish. */
void assert_repeats(struct trial *trial, size_t slice_steps, size_t threads, bool reloads);
/* The same for stops at any moment, such as when only some networks have taken a step. */
void assert_repeats_when_stopped(struct trial *trial);
void assert_run_bytes_cover(struct trial *trial);
