#include "core/train/preset.h"

#include "core/base/numbers.h"

enum {
    MIN_ROWS_TO_VALIDATE = 50,
    /* A loss over few validation rows is a noisy guide, worth following only for want of decay. */
    MIN_ROWS_TO_STOP_BY = 100,
    MIN_ROWS_TO_CHOOSE_BY = 20,
    SMALL_ROWS = 2000,
    MAX_ROWS_FOR_FOLDS = 10000,
    MAX_GROUPS_FOR_FOLDS = 300,
    MIN_BINS = 4,
    MAX_PRESET_BINS = 48,
    MAX_ROW_BINS = 400,
    MAX_TABLE_BINS = 1 << 26, /* 256 MB */
    QUANTILE_BINS = 64,
    MAX_QUANTILES = 200,
    MAX_ENSEMBLE_NUMBERS = 500,
    /* Of one category. An embedded level costs a few weights, and not one for every unit. */
    MAX_LEVELS = 2000,
    MAX_EMBEDDED_LEVELS = 10000,
    FULL_BATCH_EPOCHS = 200,
    ENOUGH_STEPS = 300,
    MIN_BATCH_ROWS = 4,
};

/* The multiplications in all of a run's forward passes: a few seconds of training on one core. */
#define WORK_BUDGET 1.7e11

/* Shares of a target's variance. Below the first it needs less regularization, and below the second
 * it is as good as a formula. */
constexpr double LOW_NOISE = 0.05;
constexpr double NO_NOISE = 0.002;

static double rounded(double value)
{
    return significant(value, 2);
}

bool preset_validates(size_t rows)
{
    return rows >= MIN_ROWS_TO_VALIDATE;
}

/* Folds cost a network each, and are worth that while a share would be too few rows or groups. */
struct holdout preset_holdout(const struct model_settings *model, enum split_kind kind, size_t rows,
                              size_t groups)
{
    if (kind == SPLIT_TIME)
        return (struct holdout){.fraction = rows <= 100000 ? 0.15 : 0.1};
    if (recipes_folds(model, rows))
        return (struct holdout){.folds = max_size(2, min_size(groups, recipes_folds(model, rows)))};
    if (groups <= (kind == SPLIT_GROUP ? MAX_GROUPS_FOR_FOLDS : 0) || rows <= MAX_ROWS_FOR_FOLDS)
        return (struct holdout){.folds = max_size(2, min_size(groups, rows <= SMALL_ROWS ? 5 : 3))};
    return (struct holdout){.fraction = kind == SPLIT_GROUP ? 0.1 : 0.05};
}

static int64_t bins_for(size_t rows, size_t number_columns)
{
    size_t row_bins = min_size(MAX_ROW_BINS, MAX_TABLE_BINS / rows);
    size_t bins = min_size((size_t)clamp(sqrt((double)rows) / 3, 0, MAX_PRESET_BINS),
                           row_bins / max_size(number_columns, 1));
    return bins < MIN_BINS ? 0 : (int64_t)bins;
}

void preset_encoding(struct encoding *encoding, struct model_settings *model, size_t rows,
                     size_t number_columns)
{
    /* So many numbers are pixels or a signal, on which one larger network does better. */
    if (number_columns > MAX_ENSEMBLE_NUMBERS && model->recipes.count == UNSET)
        integer_default(&model->members, 1);
    integer_default(&encoding->scaling, SCALING_AUTO);
    integer_default(&encoding->scale_targets, true);
    integer_default(&encoding->quantiles, wants_recipes(model));
    if (encoding->scaling == SCALING_AUTO && encoding->quantiles)
        integer_default(&encoding->bins, number_columns <= MAX_QUANTILES ? QUANTILE_BINS : 0);
    integer_default(&encoding->bins,
                    encoding->scaling == SCALING_AUTO ? bins_for(rows, number_columns) : 0);
    const bool embeds = wants_recipes(model) && model->recipes.count == UNSET;
    integer_default(&encoding->min_level_rows,
                    (int64_t)max_size(2, rows / (embeds ? MAX_EMBEDDED_LEVELS : MAX_LEVELS)));
}

/* How much regularization the network can bear, from 0 to 1. A narrow layer has no units to spare,
 * and a linear model needs none. */
static double spare_capacity(const struct integers *hidden)
{
    double narrowest = hidden->count ? 128 : 0;
    for (int64_t i = 0; i < hidden->count; i++)
        narrowest = fmin(narrowest, (double)hidden->items[i]);
    return narrowest < 32 ? 0 : narrowest / 128;
}

/* The same for the whole run: a few epochs are too few to overfit in. */
static double regularization(const struct training *training)
{
    return spare_capacity(&training->model.hidden) *
           clamp((double)(training->epochs - 10) / 20, 0, 1);
}

/* The share of the usual regularization that the target's noise calls for. */
static double noisiness(const struct workload *workload)
{
    return workload->noise < NO_NOISE ? 0 : fmin(1, workload->noise / LOW_NOISE);
}

/* Whether to draw a formula closely: with smooth units, and more epochs of a smaller network. */
static bool is_formula(const struct workload *workload)
{
    return workload->encoder->task == TASK_REGRESSION && workload->noise < NO_NOISE;
}

static void choose_model(struct model_settings *model, const struct workload *workload)
{
    if (model->hidden.count != UNSET)
        return;
    if (is_formula(workload)) {
        model->hidden = (struct integers){2, {64, 64}};
        integer_default(&model->activation, LAYER_SILU);
    } else if (workload->encoder->term_count) { /* each step updates every term's weights */
        model->hidden = (struct integers){1, {32}};
    } else {
        model->hidden =
            (struct integers){2, {workload->training_rows <= SMALL_ROWS ? 256 : 512, 128}};
    }
}

/* A few epochs of large batches are too few steps to learn in. */
static void choose_batch_size(struct training *training, size_t rows)
{
    const struct run_length usual = training_length(training, rows);
    if (training->batch_size != UNSET ||
        usual.epochs >= (int64_t)divide_up(FULL_BATCH_EPOCHS, usual.steps_per_epoch))
        return;
    size_t size = MIN_BATCH_ROWS;
    while (2 * size < rows && training->epochs * divide_up(rows, 2 * size) >= ENOUGH_STEPS)
        size *= 2;
    if (size < rows)
        training->batch_size = (int64_t)size;
}

static int64_t epochs_for(const struct training *training, const struct workload *workload)
{
    const struct encoder *encoder = workload->encoder;
    size_t rows = workload->training_rows, batch_rows = training_batch_rows(training, rows);
    const double spare = spare_capacity(&training->model.hidden);
    if (encoder->term_count && batch_rows < rows) /* words are soon learnt by heart */
        return (int64_t)clamp(1000 / sqrt((double)rows), 3, 20);
    if (batch_rows == rows && is_formula(workload) && spare < 1)
        return 1000;
    if (batch_rows == rows)
        return spare ? FULL_BATCH_EPOCHS : 500;
    const struct architecture architecture =
        training_architecture(training, encoder->task, encoder->dense_width + encoder->hot_count,
                              encoder_outputs(encoder));
    double affordable = WORK_BUDGET / ((double)rows * (double)architecture.parameter_count);
    /* Updating the weights costs about as much as 16 more rows in the batch. */
    return (int64_t)fmax(5, clamp(affordable, 20, 180) / (1 + 16.0 / (double)batch_rows));
}

/* A job that names its epochs runs them all, and still serves the best. */
static void choose_stopping(struct training *training, bool epochs_named, size_t validation_rows)
{
    struct early_stopping *stopping = &training->early_stopping;
    if (stopping->enabled != UNSET)
        return;
    bool decays = training->optimizer.kind == OPTIMIZER_ADAMW;
    bool may_stop = !epochs_named && validation_rows >= MIN_ROWS_TO_STOP_BY;
    stopping->enabled = validation_rows >= (decays ? MIN_ROWS_TO_STOP_BY : MIN_ROWS_TO_CHOOSE_BY);
    if (stopping->enabled)
        stopping->patience = may_stop ? (training->epochs + 1) / 2 : training->epochs;
}

/* A named schedule starts at its full rate, except inverse_sqrt, whose first rates are too high. */
static void choose_schedule(struct schedule *schedule, struct run_length length)
{
    bool warm_up = schedule->kind == UNSET || schedule->kind == SCHEDULE_INVERSE_SQRT;
    integer_default(&schedule->kind, SCHEDULE_COSINE);
    schedule_fit(schedule, length);
    if (warm_up)
        integer_default(&schedule->warmup,
                        (int64_t)min_size((size_t)schedule_units(schedule, length) / 20, 100));
}

static void choose_rate(struct training *training, const struct workload *workload, bool full_batch)
{
    struct optimizer *optimizer = &training->optimizer;
    double batch_rows = (double)training_batch_rows(training, workload->training_rows);
    /* Small batches are noisy. Full ones are not, and have few steps in which to get anywhere. */
    double boost = full_batch ? 2.5 : fmin(1, pow(batch_rows / 64, 0.25));
    if (optimizer->kind == OPTIMIZER_SGD || optimizer->kind == OPTIMIZER_MOMENTUM) {
        /* Their steps grow with the gradient, so a rate that is fast enough needs a limit. */
        boost *= 3;
        number_default(&optimizer->clip_norm, 1);
    } else if (full_batch && !spare_capacity(&training->model.hidden)) {
        boost *= 5;
    } else if (optimizer->kind == OPTIMIZER_ADAMW) {
        boost *= full_batch ? 2 : 1.5;
    }
    if (workload->fine_tuning)
        boost /= 4;
    optimizer->learning_rate = rounded(optimizer_default_rate(optimizer) * boost);
}

/* What counts is how far decay shrinks the weights over the whole run. Fewer rows need more, down
 * to a handful, which people bring in order to see them fitted. */
static double decay_for(const struct training *training, const struct workload *workload,
                        double steps, bool full_batch)
{
    const size_t rows = workload->training_rows;
    double shrinking = fmax(1.3, (full_batch ? 320 : 80) / sqrt((double)rows));
    shrinking = fmin(shrinking, pow((double)rows, 2) / 200);
    shrinking *= fmax(0.08, sqrt(noisiness(workload)));
    double rate = training->optimizer.learning_rate;
    return rounded(regularization(training) * shrinking / fmax(2, rate * fmax(steps, 200)));
}

void preset_training(struct training *training, const struct workload *workload)
{
    size_t rows = workload->training_rows;
    if (wants_recipes(&training->model) &&
        (!workload->fine_tuning || training->model.recipes.count != UNSET))
        recipes_choose(training, workload);
    choose_model(&training->model, workload);
    integer_default(&training->optimizer.kind, OPTIMIZER_ADAMW);
    if (workload->encoder->term_count)
        integer_default(&training->batch_size, rows <= SMALL_ROWS ? 32 : rows < 50000 ? 64 : 256);
    bool epochs_named = training->epochs != UNSET;
    if (epochs_named)
        choose_batch_size(training, rows);
    integer_default(&training->epochs, epochs_for(training, workload));
    choose_stopping(training, epochs_named,
                    workload->stopping_misleads ? 0 : workload->validation_rows);
    double dropout = 0.2 * regularization(training) * fmin(1, (double)rows / 100);
    number_default(&training->model.dropout, rounded(dropout * noisiness(workload)));

    struct run_length length = training_length(training, rows);
    double steps = (double)length.epochs * (double)length.steps_per_epoch;
    bool full_batch = length.steps_per_epoch == 1;
    choose_schedule(&training->schedule, length);
    double averaged_steps = clamp(steps / 8, 1, 1e4);
    number_default(&training->averaging, round(1e5 * (1 - rounded(1 / averaged_steps))) / 1e5);

    if (isnan(training->optimizer.learning_rate))
        choose_rate(training, workload, full_batch);
    if (training->optimizer.kind == OPTIMIZER_ADAMW && !workload->fine_tuning)
        number_default(&training->optimizer.weight_decay,
                       decay_for(training, workload, steps, full_batch));
}
