#include "tests/unit/core/trial.h"

#include "core/base/random.h"

#include <stdlib.h>

static float draw(uint64_t key, size_t position)
{
    return (float)(2 * random_uniform(random_bits(key, 0), position) - 1);
}

static struct examples rows_of(const struct trial *trial, struct trial_size size, size_t first,
                               size_t count)
{
    bool classifies = size.task == TASK_CLASSIFICATION;
    return (struct examples){
        .rows = count,
        .dense_width = size.dense,
        .hot_count = size.hot_columns,
        .binned = size.binned,
        .dense = trial->dense + first * size.dense,
        .hot = trial->hot + first * size.hot_columns,
        .labels = classifies ? trial->labels + first : nullptr,
        .targets = classifies ? nullptr : trial->targets + first * size.outputs,
        .weights = size.weighted ? trial->weights + first : nullptr,
    };
}

static void fill_row(struct trial *trial, struct trial_size size, size_t row)
{
    for (size_t i = 0; i < size.dense; i++)
        trial->dense[row * size.dense + i] =
            draw(1, row * size.dense + (size.binned ? (i + row % 11) / 11 : i));
    for (size_t i = 0; i < size.hot_columns; i++) {
        size_t level = random_bits(i, row) % (size.hot_levels + 1);
        trial->hot[row * size.hot_columns + i] =
            level < size.hot_levels ? (uint32_t)(size.dense + i * size.hot_levels + level)
                                    : NO_HOT_INPUT;
    }
    float signal = draw(1, row * size.dense);
    trial->labels[row] = (uint32_t)((signal + 1) / 2.001F * (float)size.outputs);
    for (size_t i = 0; i < size.outputs; i++)
        trial->targets[row * size.outputs + i] = signal + 0.1F * draw(2, row * size.outputs + i);
    trial->weights[row] = 1 + draw(3, row);
}

float *weights_of(const struct network *network, size_t dense)
{
    const struct layer *layer = network->architecture.layers;
    while (layer->kind != LAYER_DENSE || layer->ordinal != dense)
        layer++;
    return (float *)network->parameters + layer->first_parameter;
}

float *biases_of(const struct network *network, size_t dense)
{
    struct parameter each = {};
    for (size_t i = 0; i < 2 * dense + 2; i++)
        architecture_next_parameter(&network->architecture, &each);
    return (float *)network->parameters + each.offset;
}

struct trial *trial_new(struct trial_size size)
{
    size_t rows = size.rows + size.validation_rows;
    struct trial *trial = calloc(1, sizeof *trial);
    trial->dense = calloc(rows * size.dense + 1, sizeof(float));
    trial->hot = calloc(rows * size.hot_columns + 1, sizeof(uint32_t));
    trial->labels = calloc(rows, sizeof(uint32_t));
    trial->targets = calloc(rows * size.outputs, sizeof(float));
    trial->weights = calloc(rows, sizeof(float));
    for (size_t row = 0; row < rows; row++)
        fill_row(trial, size, row);

    struct run_plan *plan = &trial->plan;
    training_unset(&plan->training);
    plan->training.model.hidden = size.hidden;
    plan->training.model.activation = size.activation;
    trial->depth = size.hidden.count + 1;
    trial->widths[0] = size.dense + size.hot_columns * size.hot_levels;
    for (size_t l = 0; l < trial->depth; l++)
        trial->widths[l + 1] = l + 1 < trial->depth ? (size_t)size.hidden.items[l] : size.outputs;
    plan->architecture =
        training_architecture(&plan->training, size.task, trial->widths[0], size.outputs);
    plan->train = rows_of(trial, size, 0, size.rows);
    plan->validation = rows_of(trial, size, size.rows, size.validation_rows);
    plan->max_threads = 4;

    plan->start = trial->start = network_new(&plan->architecture, &(struct error){});
    network_initialize(trial->start, 7);
    for (size_t l = 0; l < trial->depth; l++)
        for (size_t i = 0; i < trial->widths[l + 1]; i++)
            biases_of(trial->start, l)[i] = 0.2F * draw(4 + l, i);
    return trial;
}

void trial_use_folds(struct trial *trial, size_t folds)
{
    struct run_plan *plan = &trial->plan;
    const size_t rows = plan->train.rows;
    trial->withheld = calloc(rows, sizeof *trial->withheld);
    trial->folds = calloc(rows, sizeof *trial->folds);
    for (size_t row = 0; row < rows; row++) {
        trial->folds[row] = (uint8_t)(row * folds / rows);
        trial->withheld[row] = 1U << trial->folds[row];
    }
    plan->folds = folds;
    plan->validation = plan->train;
    plan->validation.folds = trial->folds;
    plan->train.withheld = trial->withheld;
}

void trial_free(struct trial *trial)
{
    free(trial->withheld);
    free(trial->folds);
    free(trial->dense);
    free(trial->hot);
    free(trial->labels);
    free(trial->targets);
    free(trial->weights);
    network_free(trial->start);
    free(trial);
}

struct run *trial_start(struct trial *trial)
{
    struct error error = {};
    struct texts warnings = {};
    assert_true(kernels_prepare(trial->plan.kernel, &error));
    struct run_plan *plan = &trial->plan;
    const enum task task = architecture_task(&plan->architecture);
    assert_true(training_complete(&plan->training, task, plan->train.rows, &warnings, &error));
    plan->architecture =
        training_architecture(&plan->training, task, trial->widths[0], trial->widths[trial->depth]);
    texts_clear(&warnings);
    struct run *run = run_new(&trial->plan, &error);
    assert_non_null(run);
    return run;
}

void trial_save(const struct run *run, struct bytes *checkpoint)
{
    struct archive archive = archive_create(checkpoint);
    run_save(run, &archive);
    archive_finish(&archive);
}

bool trial_restore(struct run *run, struct cursor checkpoint)
{
    struct archive archive = archive_open(checkpoint);
    return run_restore(run, &archive, &(struct error){});
}

struct run *trial_reload(struct trial *trial, struct run *run)
{
    struct bytes checkpoint = {};
    trial_save(run, &checkpoint);
    run_free(run);
    run = trial_start(trial);
    assert_true(trial_restore(run, cursor_of(&checkpoint)));
    free(checkpoint.data);
    return run;
}

struct outcome trial_run(struct trial *trial, size_t slice_steps, size_t threads, bool reloads)
{
    struct run *run = trial_start(trial);
    struct run_progress planned = run_progress(run);
    struct outcome outcome = {
        .steps = calloc(planned.steps, sizeof *outcome.steps),
        .epochs = calloc(planned.epochs, sizeof *outcome.epochs),
    };
    while (outcome.status == RUN_GOING) {
        struct run_slice slice = {
            .max_steps = slice_steps,
            .threads = threads,
            .steps = outcome.steps + outcome.step_count,
            .epochs = outcome.epochs + outcome.epoch_count,
            .max_epochs = 1,
        };
        outcome.status = run_advance(run, &slice);
        outcome.step_count += slice.step_count;
        outcome.epoch_count += slice.epoch_count;
        if (reloads)
            run = trial_reload(trial, run);
    }
    outcome.network = run_network(run, &(struct error){});
    run_free(run);
    return outcome;
}

struct outcome trial_finish(struct trial *trial)
{
    return trial_run(trial, SIZE_MAX, 1, false);
}

void outcome_clear(struct outcome *outcome)
{
    free(outcome->steps);
    free(outcome->epochs);
    network_free(outcome->network);
}

void assert_near(double actual, double expected, double tolerance)
{
    if (!(fabs(actual - expected) <= tolerance))
        fail_msg("%.9g is not within %.3g of %.9g", actual, tolerance, expected);
}
