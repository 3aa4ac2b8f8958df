/* A training run: a pure function of its settings and data, advanced in slices. However it is
 * sliced, threaded, saved and restored, it gives the same bits with the same kernels and build. */
#pragma once

#include "core/train/diagnosis.h"

#include <stdatomic.h>

/* One call's limits, and the records that it made. */
struct run_slice {
    size_t max_steps;
    size_t threads;            /* that it may use now, the caller's included */
    const atomic_bool *stop;   /* may be NULL; once set, the call returns within milliseconds */
    struct step_record *steps; /* room for max_steps */
    struct epoch_record *epochs;
    size_t max_epochs; /* the room in `epochs`; the call returns when it is full */
    size_t step_count, epoch_count;
};

struct run_progress {
    enum run_status status;
    int64_t step, steps, epoch, epochs; /* done and planned; a diverged run's last step blew up */
    int64_t samples;
    double recent_loss; /* a weighted average of the last steps' */
    /* The epoch whose weights would be served, 0 before the first has ended: the best by the
     * watched loss under early stopping, and else the last. In a blend each recipe has such an
     * epoch: this is the latest of those that are served, with the blend's validation figures. */
    struct epoch_record served;
};

/* What a recipe would contribute to the model now. */
struct recipe_result {
    size_t members, parameters; /* that it trains, in all */
    double weight;              /* in the blend; 0 leaves it out of the model */
    double validation_loss;     /* of its own members' mean */
    int64_t best_epoch;         /* 0 before the first has ended */
};

/* The fold whose rows this member of a bag never learns from, or NO_FOLD. */
size_t run_fold_left_out(const struct run_plan *plan, size_t place_in_bag);

/* The bytes that run_new would take. Reads only the counts of the examples, not their arrays. */
size_t run_bytes(const struct run_plan *plan);

struct run *run_new(const struct run_plan *plan, struct error *error);
void run_free(struct run *run);

enum run_status run_advance(struct run *run, struct run_slice *slice);
struct run_progress run_progress(const struct run *run);
/* For each of training_recipes. */
struct recipe_result run_recipe_result(const struct run *run, size_t index);

/* The kernels in use, such as "avx512". */
const char *run_kernel(const struct run *run);
/* The precision in use, which is fp32 if the kernels have no bf16. */
enum precision run_precision(const struct run *run);

/* Copies the networks that would be served now. Fails if the run has diverged. Clear the ensemble
 * either way. */
bool run_ensemble(const struct run *run, struct ensemble *ensemble, struct error *error);

/* Writes the outputs for some held-out rows, from the weights that would be served now; or, with
 * folds, from those of each row's own fold at the same epoch. */
void run_predict(struct run *run, const struct examples *held_out, struct range rows,
                 float *outputs);

/* Whether the networks that answer for the folds are the served ones too. */
bool run_is_bagged(const struct run *run);

/* Writes what is wrong with the run so far, likeliest cause first, and returns how many. */
size_t run_diagnose(const struct run *run, struct finding findings[FAULT_COUNT]);

/* Adds a checkpoint's tensors to an archive, between any two slices. */
void run_save(const struct run *run, struct archive *archive);
/* Restores those on any CPU, into a new run of the same plan. If it fails, free the run. */
bool run_restore(struct run *run, struct archive *archive, struct error *error);
