#include "core/train/blend.h"

#include "core/base/cpu.h"

#include <stdlib.h>
#include <string.h>

enum {
    BLEND_ROUNDS = 16,
    BLEND_FITS = 10, /* in a run: one can cost as much as an epoch's validation */
};

static size_t outputs_of(const struct run *run)
{
    return architecture_outputs(&run->plan.architecture);
}

static bool holds_probabilities(const struct run *run)
{
    return averages_probabilities(&run->plan.architecture, run->recipe_count * run->bag);
}

/* Takes the first of the rows that the same networks answer for off `rows`. */
static struct batch take_fold(const struct run *run, const struct examples *held_out,
                              struct range *rows)
{
    struct batch batch = {held_out, nullptr, rows->first, run->plan.folds ? 0 : rows->count};
    while (batch.count < rows->count &&
           held_out->folds[rows->first + batch.count] == held_out->folds[rows->first])
        batch.count++;
    *rows = (struct range){rows->first + batch.count, rows->count - batch.count};
    return batch;
}

/* Adds the weighted mean of the recipe's networks that did not learn from the batch's fold. False
 * if it was interrupted. */
static bool add_recipe(const struct run *run, const struct run_recipe *recipe, enum tensor tensor,
                       struct batch batch, double weight, const atomic_bool *stop, float *sums)
{
    const size_t fold = run->plan.folds ? batch.examples->folds[batch.first] : NO_FOLD;
    const struct run_network *end = recipe->networks + run->networks_per_recipe;
    size_t answering = 0;
    for (const struct run_network *network = recipe->networks; network < end; network++)
        answering += network->fold == fold;
    for (const struct run_network *network = recipe->networks; network < end; network++) {
        for (struct batch left = batch; network->fold == fold && left.count > 0;) {
            if (stop && *stop)
                return false;
            float *place = sums + (left.first - batch.first) * outputs_of(run);
            ensemble_add_outputs(trainer_predict(network->trainer, tensor, &left),
                                 run->recipe_count * run->bag, recipe->log_scale,
                                 weight / (double)answering, place);
        }
    }
    return true;
}

void blend_predict(struct run *run, const struct examples *held_out, struct range rows,
                   float *outputs)
{
    while (rows.count > 0) {
        const struct batch batch = take_fold(run, held_out, &rows);
        memset(outputs, 0, batch.count * outputs_of(run) * sizeof *outputs);
        for (const struct run_recipe *recipe = run->recipes;
             recipe < run->recipes + run->recipe_count; recipe++)
            if (recipe->weight > 0)
                add_recipe(run, recipe, served_tensor(run, recipe), batch, recipe->weight, nullptr,
                           outputs);
        if (holds_probabilities(run))
            probabilities_to_logits(outputs, batch.count * outputs_of(run), outputs);
        outputs += batch.count * outputs_of(run);
    }
}

/* A task is one fold of one recipe. */
struct fold_predictions {
    struct run *run;
    bool served; /* from the served weights, and not the current ones */
    size_t fold_count;
    struct batch folds[MAX_FOLDS];
};

/* Returns 1 if it was interrupted. */
static double predict_fold(void *context, size_t task, [[maybe_unused]] size_t thread)
{
    const struct fold_predictions *job = context;
    const struct run *run = job->run;
    const struct run_recipe *recipe = &run->recipes[task / job->fold_count];
    const struct batch batch = job->folds[task % job->fold_count];
    if (recipe->stopped && !job->served)
        return 0;
    float *outputs =
        (job->served ? recipe->served_outputs : recipe->outputs) + batch.first * outputs_of(run);
    memset(outputs, 0, batch.count * outputs_of(run) * sizeof *outputs);
    return !add_recipe(run, recipe, job->served ? served_tensor(run, recipe) : current_tensor(run),
                       batch, 1, run->networks->trainer->stop, outputs);
}

static bool predict_folds(struct run *run, bool served)
{
    struct fold_predictions job = {run, .served = served};
    for (struct range rows = {0, run->plan.validation.rows}; rows.count > 0;)
        job.folds[job.fold_count++] = take_fold(run, &run->plan.validation, &rows);
    return parallel_for(pool_for(run, job.folds->count), run->recipe_count * job.fold_count,
                        predict_fold, &job) == 0;
}

bool blend_validate(struct run *run)
{
    return predict_folds(run, false);
}

void blend_restore(struct run *run)
{
    uint64_t mode = flush_to_zero_begin();
    if (run->recipe_count > 1)
        predict_folds(run, true);
    flush_to_zero_end(mode);
}

static struct validation_score score_outputs(const struct run *run, const float *outputs)
{
    if (holds_probabilities(run)) {
        probabilities_to_logits(outputs, run->plan.validation.rows * outputs_of(run), run->blend);
        outputs = run->blend;
    }
    return trainer_score_outputs(run->networks->trainer, &run->plan.validation, outputs);
}

/* The served outputs, blended by weights that need not add up to 1. */
static const float *blend_outputs(const struct run *run, const double *weights)
{
    const size_t count = run->plan.validation.rows * outputs_of(run);
    double total = 0;
    for (size_t r = 0; r < run->recipe_count; r++)
        total += weights[r];
    float *restrict blend = memset(run->blend, 0, count * sizeof *blend);
    for (size_t r = 0; r < run->recipe_count; r++) {
        const float weight = (float)(weights[r] / total), *outputs = run->recipes[r].served_outputs;
        if (weight == 0)
            continue;
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            blend[i] += weight * outputs[i];
    }
    return blend;
}

/* Classes are judged by the Brier score, which a few rows that a recipe gets surely wrong can't
 * decide. */
static double blend_error(const struct run *run, const double *weights)
{
    const float *outputs = blend_outputs(run, weights);
    if (!holds_probabilities(run))
        return score_outputs(run, outputs).loss;
    const struct examples *validation = &run->plan.validation;
    const size_t classes = outputs_of(run);
    double sum = 0;
    for (size_t row = 0; row < validation->rows; row++, outputs += classes) {
        double squares = 1 - 2 * outputs[validation->labels[row]];
        for (size_t i = 0; i < classes; i++)
            squares += outputs[i] * outputs[i];
        sum += examples_weight(validation, row) * squares;
    }
    return sum;
}

/* A held-out row hears one member of a bag, and a new row all of them. Members that overfit err far
 * apart, so their mean deserves more weight than one does: as much more as its variance is less,
 * given that they share most of their rows. But not if they may have been picked by chance. */
static void favour_overfitting_bags(const struct run *run, double *picks)
{
    /* Chance takes about one row's worth off the error, as a chi-squared of one degree. */
    constexpr double CLEAR_GAIN_ROWS = 12;
    double others[MAX_RECIPES] = {}, total = 0;
    for (size_t r = 0; r < run->recipe_count; r++)
        total += others[r] = run->recipes[r].keeps_last ? 0 : picks[r];
    if (run->recipes->networks->fold == NO_FOLD || total == 0 || total == BLEND_ROUNDS)
        return;
    const double gain = blend_error(run, others) / blend_error(run, picks) - 1;
    for (size_t r = 0; r < run->recipe_count; r++)
        if (run->recipes[r].keeps_last &&
            gain * (double)run->plan.validation.rows > CLEAR_GAIN_ROWS)
            picks[r] *= (double)(run->bag + 1) / 2;
}

/* Greedy selection with replacement (Caruana et al., 2004), which leaves out what does not help. */
static void fit_weights(struct run *run)
{
    double picks[MAX_RECIPES] = {};
    for (int round = 0; round < BLEND_ROUNDS; round++) {
        size_t best = 0;
        double lowest = INFINITY;
        for (size_t r = 0; r < run->recipe_count; r++) {
            picks[r]++;
            const double loss = blend_error(run, picks);
            picks[r]--;
            if (loss < lowest) {
                lowest = loss;
                best = r;
            }
        }
        picks[best]++;
    }
    favour_overfitting_bags(run, picks);
    double total = 0;
    for (size_t r = 0; r < run->recipe_count; r++)
        total += picks[r];
    for (size_t r = 0; r < run->recipe_count; r++)
        run->recipes[r].weight = picks[r] / total;
}

/* Under early stopping, a recipe that the blend has no use for need not wait out its patience. */
static void stop_unused(struct run *run)
{
    const struct early_stopping *stopping = &run->plan.training.early_stopping;
    for (struct run_recipe *recipe = run->recipes; recipe < run->recipes + run->recipe_count;
         recipe++)
        recipe->stopped |= stopping->enabled && recipe->weight == 0 &&
                           2 * recipe->stale_epochs >= stopping->patience;
}

/* Feeds a recipe's watched loss to early stopping. Returns whether it is the lowest yet. */
static bool watch(struct run *run, struct run_recipe *recipe, double loss)
{
    const struct early_stopping *stopping = &recipe->networks->plan.training.early_stopping;
    const bool lowest = loss < recipe->lowest_loss;
    if (lowest)
        recipe->lowest_loss = loss;
    recipe->stale_epochs = lowest ? 0 : recipe->stale_epochs + 1;
    recipe->stopped = stopping->enabled && recipe->stale_epochs >= stopping->patience;
    for (size_t i = 0; lowest && stopping->enabled && i < run->networks_per_recipe; i++) {
        const struct trainer *trainer = recipe->networks[i].trainer;
        memcpy(trainer->tensors[TENSOR_BEST], trainer->tensors[current_tensor(run)],
               trainer->packed_size * sizeof(float));
    }
    if (recipe->served_outputs && (lowest || served_tensor(run, recipe) != TENSOR_BEST))
        memcpy(recipe->served_outputs, recipe->outputs,
               run->plan.validation.rows * outputs_of(run) * sizeof(float));
    return lowest;
}

static bool is_fit_due(const struct run *run, int64_t epoch, bool going)
{
    const int64_t epochs = run->length.epochs;
    return !going || epoch == 1 || epoch * BLEND_FITS / epochs > (epoch - 1) * BLEND_FITS / epochs;
}

bool blend_update(struct run *run, struct epoch_record *record)
{
    const size_t rows = run->plan.validation.rows;
    struct validation_score score = {.loss = record->loss};
    bool improved = false, going = false;
    for (struct run_recipe *recipe = run->recipes; recipe < run->recipes + run->recipe_count;
         recipe++) {
        if (recipe->stopped)
            continue;
        if (rows > 0)
            score = score_outputs(run, recipe->outputs);
        const bool lowest = watch(run, recipe, score.loss);
        if (lowest || served_tensor(run, recipe) != TENSOR_BEST) {
            recipe->served = *record;
            recipe->served.validation_loss = rows > 0 ? score.loss : NAN;
        }
        improved |= lowest;
        going |= !recipe->stopped;
    }
    if (rows == 0)
        return improved;
    if (run->recipe_count > 1) {
        if (is_fit_due(run, record->epoch, going)) {
            fit_weights(run);
            stop_unused(run);
        }
        double weights[MAX_RECIPES];
        for (size_t r = 0; r < run->recipe_count; r++)
            weights[r] = run->recipes[r].weight;
        score = score_outputs(run, blend_outputs(run, weights));
    }
    const bool classifies = architecture_task(&run->plan.architecture) == TASK_CLASSIFICATION;
    record->validation_loss = score.loss;
    record->validation_metric =
        1 - score.errors / (classifies ? (double)rows : run->validation_squares);
    return improved;
}
