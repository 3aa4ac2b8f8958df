#include "core/train/calibration.h"

#include "core/base/numbers.h"
#include "core/data/row_buffer.h"
#include "core/train/run_state.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_SAMPLE_ROWS = 384, MAX_SAMPLE_VALUES = 1 << 18, MIN_FOLDS = 3 };

/* Learning a row draws the folds together there, though by less than it draws them to the target:
 * by about this power of that. Measured against fresh rows, on real and generated tables. */
constexpr double AGREEMENT_POWER = 0.75;
/* Of the held-out errors. Below it, what is left of a learnt row's is the optimizer's noise. */
constexpr double LEAST_LEARNT_ERROR = 0.1;

/* Every fold's answers for an even sample of the held-out rows. */
struct fold_answers {
    const struct examples *held_out;
    size_t folds, rows, targets;
    bool log_link;
    float *outputs;  /* folds x rows x targets */
    float *measures; /* room for MEASURE_COUNT x folds x rows */
};

enum measure {
    HELD_ERROR,    /* of the fold that did not learn the row */
    LEARNT_ERROR,  /* of each of the others */
    SPREAD,        /* a fold's distance from the mean of all */
    LEARNT_SPREAD, /* the same among those others */
    MEASURE_COUNT,
};

static bool ask_folds(const struct fold_answers *answers, struct run *run,
                      const struct encoder *encoder, struct error *error)
{
    struct row_buffer sample;
    uint8_t folds[MAX_SAMPLE_ROWS];
    const bool ok = row_buffer_open(&sample, encoder, answers->rows, error);
    for (size_t i = 0; ok && i < answers->rows; i++) {
        const size_t row = even_sample(i, answers->rows, answers->held_out->rows);
        row_buffer_set_row(&sample, i, (struct row_at){answers->held_out, row});
    }
    sample.examples.folds = folds;
    for (size_t fold = 0; ok && fold < answers->folds; fold++) {
        memset(folds, (int)fold, answers->rows);
        run_predict(run, &sample.examples, (struct range){0, answers->rows},
                    answers->outputs + fold * answers->rows * answers->targets);
    }
    row_buffer_clear(&sample);
    return ok;
}

static double median(const float *values, size_t count)
{
    const struct examples column = {.rows = count, .targets = values};
    return targets_quantile((struct target_values){&column, 0, 1}, 0.5);
}

/* The median absolute deviation. It spoils the values. */
static double size_of(float *values, size_t count)
{
    const float middle = (float)median(values, count);
    for (size_t i = 0; i < count; i++)
        values[i] = fabsf(values[i] - middle);
    return median(values, count);
}

static void measure_sizes(const struct fold_answers *answers, size_t target,
                          double sizes[MEASURE_COUNT])
{
    const size_t folds = answers->folds, room = folds * answers->rows;
    float *next[MEASURE_COUNT];
    for (size_t i = 0; i < MEASURE_COUNT; i++)
        next[i] = answers->measures + i * room;
    for (size_t i = 0; i < answers->rows; i++) {
        const size_t row = even_sample(i, answers->rows, answers->held_out->rows),
                     own = answers->held_out->folds[row];
        float errors[MAX_FOLDS] = {}, sum = 0;
        for (size_t fold = 0; fold < folds; fold++) {
            const float output =
                answers->outputs[(fold * answers->rows + i) * answers->targets + target];
            errors[fold] = (answers->log_link ? expf(output) : output) -
                           answers->held_out->targets[row * answers->targets + target];
            sum += errors[fold];
        }
        for (size_t fold = 0; fold < folds; fold++) {
            *next[fold == own ? HELD_ERROR : LEARNT_ERROR]++ = errors[fold];
            *next[SPREAD]++ = errors[fold] - sum / (float)folds;
            if (fold != own)
                *next[LEARNT_SPREAD]++ = errors[fold] - (sum - errors[own]) / (float)(folds - 1);
        }
    }
    for (size_t i = 0; i < MEASURE_COUNT; i++) {
        float *first = answers->measures + i * room;
        sizes[i] = size_of(first, (size_t)(next[i] - first));
    }
}

/* On a new row, a fold's error is the served one plus its distance from the folds' mean. The two
 * are uncorrelated, so their squares add up. But no row here is new to every fold, so that distance
 * is the greater of two estimates, either of which may fall short. */
static double shrinkage_of(const struct fold_answers *answers, size_t target)
{
    double sizes[MEASURE_COUNT];
    measure_sizes(answers, target, sizes);
    if (!(sizes[HELD_ERROR] > 0))
        return 1;
    const double folds = (double)answers->folds;
    const double for_one_more = (folds - 1) / sqrt(folds * (folds - 2));
    const double agreement =
        pow(clamp(sizes[LEARNT_ERROR] / sizes[HELD_ERROR], LEAST_LEARNT_ERROR, 1), AGREEMENT_POWER);
    const double share =
        fmax(sizes[SPREAD], for_one_more * sizes[LEARNT_SPREAD] / agreement) / sizes[HELD_ERROR];
    /* At best the folds' errors are independent. */
    return isfinite(share) ? sqrt(fmax(1 - share * share, 1 / folds)) : 1;
}

static bool fit_shrinkages(struct calibration *calibration, struct run *run,
                           const struct encoder *encoder, struct error *error)
{
    struct fold_answers answers = {&run->plan.validation, run->plan.folds,
                                   .targets = encoder->target_count,
                                   .log_link = loss_has_log_link(&run->plan.architecture.loss)};
    answers.rows =
        min_size(min_size(answers.held_out->rows, MAX_SAMPLE_ROWS),
                 min_size(rows_holding(encoder, MAX_SAMPLE_VALUES),
                          divide_up(MAX_SAMPLE_VALUES, answers.folds * answers.targets)));
    answers.outputs = calloc(answers.folds * answers.rows, answers.targets * sizeof(float));
    answers.measures = calloc(answers.folds * answers.rows, MEASURE_COUNT * sizeof(float));
    calibration->shrinkages = calloc(answers.targets, sizeof(double));
    const bool ok = answers.outputs && answers.measures && calibration->shrinkages
                        ? ask_folds(&answers, run, encoder, error)
                        : error_no_memory(error);
    for (size_t target = 0; ok && target < answers.targets; target++)
        calibration->shrinkages[target] = shrinkage_of(&answers, target);
    free(answers.outputs);
    free(answers.measures);
    return ok;
}

/* Networks that fit their own rows closely leave too many new ones beyond a quantile. */
static bool fit_shifts(struct calibration *calibration, struct run *run, struct ensemble *ensemble,
                       struct error *error)
{
    const struct architecture *architecture = &run->plan.architecture;
    const size_t targets = architecture_outputs(architecture);
    struct examples errors = run->plan.validation;
    float *values = calloc(errors.rows, targets * sizeof *values);
    if (!values || !(calibration->shifts = calloc(targets, sizeof(float)))) {
        free(values);
        return error_no_memory(error);
    }
    run_predict(run, &errors, (struct range){0, errors.rows}, values);
    for (size_t i = 0; i < errors.rows * targets; i++)
        values[i] = errors.targets[i] - values[i];
    errors.targets = values;
    for (size_t target = 0; target < targets; target++) {
        const struct target_values own = {&errors, target, targets};
        const double middle = targets_quantile(own, 0.5);
        const double tail = targets_quantile(own, architecture->loss.parameter) - middle;
        const float shift = (float)(middle + calibration->shrinkages[target] * tail);
        if (isfinite(shift) && ensemble_shift(ensemble, target, shift))
            calibration->shifts[target] = shift;
    }
    free(values);
    return true;
}

bool calibration_fit(struct calibration *calibration, struct run *run,
                     const struct encoder *encoder, struct ensemble *ensemble, struct error *error)
{
    *calibration = (struct calibration){};
    if (encoder->task != TASK_REGRESSION || !run_is_bagged(run) || run->plan.folds < MIN_FOLDS ||
        !run->plan.validation.rows)
        return true;
    return fit_shrinkages(calibration, run, encoder, error) &&
           (run->plan.architecture.loss.kind != LOSS_QUANTILE ||
            fit_shifts(calibration, run, ensemble, error));
}

void calibration_clear(struct calibration *calibration)
{
    free(calibration->shrinkages);
    free(calibration->shifts);
    *calibration = (struct calibration){};
}

void calibration_shift(const struct calibration *calibration, size_t rows, size_t targets,
                       float *outputs)
{
    for (size_t i = 0; calibration->shifts && i < rows * targets; i++)
        outputs[i] += calibration->shifts[i % targets];
}
