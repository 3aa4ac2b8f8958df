/* The trainer: it holds a run's tensors, and takes its steps. */
#pragma once

#include "core/model/pass.h"
#include "core/train/history.h"
#include "core/train/training.h"

#include <stdatomic.h>

/* The arrays with a number for each parameter. */
enum tensor {
    TENSOR_WEIGHTS,
    TENSOR_FIRST_MOMENT,
    TENSOR_SECOND_MOMENT,
    TENSOR_AVERAGE,
    TENSOR_BEST,
    TENSOR_COUNT
};

enum { MAX_SHARDS = 64 };

struct trainer {
    const struct run_plan *plan;
    const struct kernels *kernels;
    update_kernel *update;
    size_t packed_size, micro_batch_rows, shards, threads;

    struct arena arena;
    float *tensors[TENSOR_COUNT]; /* packed as for any of the passes; NULL if the plan needs none */
    float *gradients; /* one for each shard; NULL if blocks go straight into the update */
    float *muon_scratch;
    bool *alive; /* for each ReLU unit */

    struct thread_pool *pool; /* may be NULL */
    const atomic_bool *stop;  /* interrupts its work; may be NULL */
    size_t pass_count;
    struct pass *passes[MAX_SHARDS]; /* with shards, one for each thread */
};

/* SIZE_MAX if that is more than can be had. */
size_t trainer_bytes(const struct run_plan *plan);
/* Borrows the plan. Every tensor starts as zeros. */
struct trainer *trainer_new(const struct run_plan *plan, struct error *error);
void trainer_free(struct trainer *trainer);

/* Forward, loss, backward and update. False if it was interrupted, which changes no tensor. */
bool trainer_step(struct trainer *trainer, struct batch batch, int64_t number, double rate,
                  struct step_record *record);

struct validation_score {
    double loss;
    double errors; /* wrongly classed rows, or the sum of the squared errors */
};

/* How a tensor does as the weights. False if it was interrupted. */
bool trainer_score(struct trainer *trainer, enum tensor tensor, struct batch batch,
                   struct validation_score *score);
/* How these outputs do, which are one row for each of the examples. */
struct validation_score trainer_score_outputs(struct trainer *trainer,
                                              const struct examples *examples,
                                              const float *outputs);
/* Takes as many rows off the batch as a pass holds, and returns the pass with their outputs. */
const struct pass *trainer_predict(struct trainer *trainer, enum tensor tensor,
                                   struct batch *batch);
/* The share of ReLU units that give 0 for all of the batch's rows. NaN if there are none. */
double trainer_dead_units(struct trainer *trainer, struct batch batch);
