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
    ROW(HUBER, huber) \
    ROW(ABSOLUTE, absolute) \
    ROW(POISSON, poisson) \
    ROW(QUANTILE, quantile)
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
    float bandwidth;      /* for the Hessian, a kink is spread over errors up to this size */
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
     * `constant` is zeroed. */
    double (*best_constant)(const struct loss *loss, const struct examples *examples,
                            size_t outputs, double *constant);
    /* Of a classification: turns one row's outputs into probabilities, and names the ONNX operator
     * that does. */
    void (*link)(float *outputs, size_t count);
    const char *onnx_link;
    /* Of a regression: the loss of one output. */
    struct derivatives (*of_output)(const struct loss *loss, double output, double target);
    double kink;   /* how far its slope jumps where the output meets the target */
    bool log_link; /* an output is the logarithm of its answer */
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

/* Of a job whose loss may be unset. */
static inline bool loss_has_log_link(const struct loss *loss)
{
    return loss->kind != UNSET && loss_type(loss->kind)->log_link;
}

/* What a regression's examples have for one of its outputs. */
struct target_values {
    const struct examples *examples;
    size_t output, outputs;
};

static inline float target_at(struct target_values targets, size_t row)
{
    return targets.examples->targets[row * targets.outputs + targets.output];
}

/* Both count each row by its weight. */
double targets_mean(struct target_values targets);
double targets_quantile(struct target_values targets, double level);

/* The loss of the best constant answer: the yardstick for any other. */
bool loss_baseline(const struct loss *loss, const struct examples *examples, size_t outputs,
                   double *baseline, struct error *error);
/* A loss above the first share of it has learnt nothing; below the second, the task is solved. */
constexpr double BASELINE_UNLEARNT_SHARE = 0.95;
constexpr double BASELINE_SOLVED_SHARE = 0.02;

/* The mean loss of a network whose outputs are all zero, with every row weighing the same. */
double loss_of_zeros(const struct loss *loss, const struct examples *examples, size_t outputs);
