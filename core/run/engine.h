/* What holds a run's numbers and takes its steps. Another device would implement this header. */
#pragma once

#include "core/net/pass.h"
#include "core/train/run.h"

/* The arrays with a number for each parameter. The order is part of a checkpoint. */
enum tensor {
    TENSOR_WEIGHTS,
    TENSOR_FIRST_MOMENT, /* the velocity, or the square in a rule that has no velocity */
    TENSOR_SECOND_MOMENT,
    TENSOR_AVERAGE,
    TENSOR_BEST,
    TENSOR_COUNT
};

size_t engine_bytes(const struct run_plan *plan);
/* Borrows the plan. Every tensor starts as zeros. */
struct engine *engine_new(const struct run_plan *plan, struct error *error);
void engine_free(struct engine *engine);

const char *engine_kernel(const struct engine *engine);
enum precision engine_precision(const struct engine *engine);

/* Sets how many threads may work, and the flag, which may be NULL, that interrupts them. */
void engine_allow(struct engine *engine, size_t threads, const atomic_bool *stop);

/* Forward, loss, backward and update. False if it was interrupted, which changes no tensor. */
bool engine_step(struct engine *engine, struct batch batch, int64_t number, double rate,
                 struct step_record *record);

struct assessment {
    double loss;
    double misses; /* wrongly classed rows, or the sum of the squared errors */
};

/* How a tensor does as the weights. False if it was interrupted. */
bool engine_assess(struct engine *engine, enum tensor tensor, struct batch batch,
                   struct assessment *assessment);
/* The share of hidden units that give nothing above 0 for any of the batch's rows. */
double engine_dead_units(struct engine *engine, struct batch batch);

/* False if the tensor holds NaN, or numbers too large to compute with. */
bool engine_is_finite(const struct engine *engine, enum tensor tensor);

/* Whether the plan needs this tensor. */
bool engine_has(const struct engine *engine, enum tensor tensor);
void engine_copy(struct engine *engine, enum tensor from, enum tensor to);
void engine_import(struct engine *engine, const struct network *from, enum tensor to);
void engine_export(const struct engine *engine, enum tensor from, struct network *to);
