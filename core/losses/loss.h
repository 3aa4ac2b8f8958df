/* The types of loss. Each has a file here and a row below. Training, scoring, prediction,
 * curvature, export and the gradient tests all work from that table. */
#pragma once

#include "core/base/error.h"
#include "core/base/field.h"
#include "core/data/examples.h"
#include "core/kernels/kernels.h"

/* ROW(NAME, name) stands for SIMD(name_loss), which core/losses/name.c defines. */
/* clang-format off */
#define LOSS_TYPES(ROW) \
    ROW(CROSS_ENTROPY, cross_entropy) \
    ROW(SQUARED, squared) \
    ROW(HUBER, huber)
/* clang-format on */

#define LOSS_KIND(NAME, name) LOSS_##NAME,
enum loss_kind { LOSS_TYPES(LOSS_KIND) LOSS_KINDS };

/* A type with its setting, if it has one, under whatever name its field gives that. */
struct loss {
    int64_t kind;
    double parameter;
};

/* Some rows' outputs, and where to find what they should be. */
struct loss_batch {
    const struct loss *loss;
    struct matrix outputs; /* padded, but with the true number of columns */
    const struct examples *examples;
    const uint32_t *rows; /* each row's place among the examples */
    float scale;          /* with the row's weight, it multiplies whatever goes into `gradient` */
    float *gradient;      /* laid out like the outputs */
};

static inline float loss_row_weight(const struct loss_batch *batch, size_t row)
{
    return examples_weight(batch->examples, batch->rows[row]);
}

struct derivatives {
    double value, first, second;
};

struct loss_type {
    struct field_variant variant; /* its name, and its field of struct loss */
    enum task task;
    /* Returns the sum of the rows' weighted losses, and writes their gradient. */
    double (*compute)(const struct loss_batch *batch);
    /* Writes each row's Hessian times its row of `direction`, laid out like the outputs. */
    void (*multiply_hessian)(const struct loss_batch *batch, const float *direction);
    /* Writes the outputs that do best on all the examples at once, and returns their mean loss.
     * `constant` is zeroed, and has room for three times the outputs. */
    double (*best_constant)(const struct loss *loss, const struct examples *examples,
                            size_t outputs, double *constant);
    /* Turns one row's outputs into answers, and names the ONNX operator that does. NULL if they
     * are the same. */
    void (*link)(float *outputs, size_t count);
    const char *onnx_link;
    /* Of a regression: the loss of one output that is this far above its target. */
    struct derivatives (*of_residual)(const struct loss *loss, double residual);
};

/* A kind's type as compiled for an instruction set. Any serves for what is not a hot loop. */
const struct loss_type *loss_type_for(int64_t kind, enum isa isa);

static inline const struct loss_type *loss_type(int64_t kind)
{
    return loss_type_for(kind, ISA_BASELINE);
}

/* NULL past the last. */
const struct field_variant *loss_variant(size_t kind);

static inline enum loss_kind loss_default_kind(enum task task)
{
    return task == TASK_CLASSIFICATION ? LOSS_CROSS_ENTROPY : LOSS_SQUARED;
}

/* The loss of the best constant answer: the yardstick for any other. */
bool loss_baseline(const struct loss *loss, const struct examples *examples, size_t outputs,
                   double *baseline, struct error *error);
/* A loss above the first share of it has learnt nothing; below the second, the task is solved. */
constexpr double BASELINE_UNLEARNT_SHARE = 0.95;
constexpr double BASELINE_SOLVED_SHARE = 0.02;

/* The mean loss of a network whose outputs are all zero, with every row weighing the same. */
double loss_of_zeros(const struct loss *loss, const struct examples *examples, size_t outputs);
