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

/* SIZE_MAX if that is more than can be had. */
size_t trainer_bytes(const struct run_plan *plan);
/* Borrows the plan. Every tensor starts as zeros. */
struct trainer *trainer_new(const struct run_plan *plan, struct error *error);
void trainer_free(struct trainer *trainer);

/* The kernels and the precision in use. */
const struct pass_options *trainer_options(const struct trainer *trainer);
/* Sets how many threads may work, and the flag, which may be NULL, that interrupts them. */
void trainer_allow(struct trainer *trainer, size_t threads, const atomic_bool *stop);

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
/* The share of ReLU units that give 0 for all of the batch's rows. NaN if there are none. */
double trainer_dead_units(struct trainer *trainer, struct batch batch);

/* Whether the plan needs this tensor. */
bool trainer_has(const struct trainer *trainer, enum tensor tensor);
/* False if the tensor holds NaN, or numbers too large to compute with. */
bool trainer_is_finite(const struct trainer *trainer, enum tensor tensor);
void trainer_copy(struct trainer *trainer, enum tensor from, enum tensor to);
void trainer_import(struct trainer *trainer, const struct network *from, enum tensor to);
void trainer_export(const struct trainer *trainer, enum tensor from, struct network *to);
