#include "core/train/recipes.h"

#include "core/base/numbers.h"

enum {
    FOLDS = 5,
    MIN_FOLDS_TO_BAG = 4, /* with fewer, each member would miss too many rows */
    MAX_ROWS_TO_BAG = 60000,
    MAX_BAG = 10,
    STEPS = 1500,
    MIN_BAGGED_EPOCHS = 12,
    MAX_EPOCHS = 300,
};

/* The rows that all the networks of a large table's run learn from, together. */
static const double SAMPLE_BUDGET = 6e6;

enum { ROUGH, SMOOTH, MEMORIZING, LOGARITHMIC, RECIPE_KINDS };

/* In the order in which they are worth having. */
static const struct recipe recipes[RECIPE_KINDS] = {
    /* Vectors that start as random walks let the first layer cut at sharp thresholds. */
    [ROUGH] = {{3, {96, 96, 96}}, LAYER_RELU, 0, NAN, 4, 64, 2, false, false, 0.3},
    /* It starts as a network on the plain numbers, and draws formulas closely. */
    [SMOOTH] = {{3, {96, 96, 96}}, LAYER_SILU, 0, NAN, 4, 16, 0.1, false, false, 0.05},
    /* Like a random forest, each member fits its rows exactly and their mean is smooth. */
    [MEMORIZING] = {{2, {128, 128}}, LAYER_RELU, 0, NAN, 4, 64, 2, false, true, 0.3},
    [LOGARITHMIC] = {{3, {96, 96, 96}}, LAYER_SILU, 0, NAN, 4, 16, 0.1, true, false, 0.05},
};

/* The most recipes, up to `most`, among which named members divide into bags of `least` or more. */
static size_t recipes_for(int64_t members, size_t most, size_t least)
{
    size_t count = most;
    while (count > 1 && (members % (int64_t)count || (size_t)members < count * least))
        count--;
    return count;
}

size_t recipes_folds(const struct model_settings *model, size_t rows)
{
    if (!wants_recipes(model) || rows > MAX_ROWS_TO_BAG)
        return 0;
    if (model->members == UNSET)
        return FOLDS;
    const size_t count = model->recipes.count != UNSET
                             ? (size_t)model->recipes.count
                             : recipes_for(model->members, LOGARITHMIC, MIN_FOLDS_TO_BAG);
    const size_t bag = (size_t)model->members / count;
    return bag >= MIN_FOLDS_TO_BAG && bag <= MAX_BAG ? bag : 0;
}

static size_t count_recipes(const struct training *training, const struct workload *workload)
{
    const bool takes_log = workload->skewed && !loss_has_log_link(&training->loss);
    const size_t most = takes_log ? RECIPE_KINDS : LOGARITHMIC;
    const int64_t members = training->model.members, folds = (int64_t)workload->folds;
    if (members == UNSET)
        return (size_t)clamp(SAMPLE_BUDGET / 6 / (double)workload->training_rows, 1, (double)most);
    return folds && members % folds == 0 && (size_t)(members / folds) <= most
               ? (size_t)(members / folds)
               : recipes_for(members, most, 1);
}

/* Whatever the job names holds for every recipe. */
static void fill_recipes(struct training *training, const struct workload *workload)
{
    struct model_settings *model = &training->model;
    const bool own_decay =
        training->optimizer.kind == OPTIMIZER_ADAMW && isnan(training->optimizer.weight_decay);
    model->recipes.count = (int64_t)count_recipes(training, workload);
    for (int64_t i = 0; i < model->recipes.count; i++) {
        struct recipe *recipe = &model->recipes.items[i];
        *recipe = recipes[i];
        if (model->hidden.count != UNSET)
            recipe->hidden = model->hidden;
        if (model->activation != UNSET)
            recipe->activation = model->activation;
        if (!isnan(model->dropout))
            recipe->dropout = model->dropout;
        if (!own_decay)
            recipe->weight_decay = NAN;
        recipe->keeps_last &= training->early_stopping.enabled == UNSET;
        if (!workload->encoder->quantile_count)
            recipe->bins = 0;
    }
}

static void choose_length(struct training *training, const struct workload *workload)
{
    const size_t rows = workload->training_rows;
    if (training->epochs == UNSET || (size_t)training->epochs * rows >= 300 * 80)
        integer_default(&training->batch_size, rows < 6000 ? 80 : rows < 100000 ? 160 : 256);
    const double per_epoch = (double)divide_up(rows, training_batch_rows(training, rows));
    const double affordable = SAMPLE_BUDGET / (double)rows / (double)training_members(training);
    const double least = clamp(affordable, workload->folds ? MIN_BAGGED_EPOCHS : 3, 30);
    integer_default(&training->epochs, lround(clamp(STEPS / per_epoch, least, MAX_EPOCHS)));
}

void recipes_choose(struct training *training, const struct workload *workload)
{
    struct model_settings *model = &training->model;
    struct optimizer *optimizer = &training->optimizer;
    const bool epochs_named = training->epochs != UNSET;
    integer_default(&optimizer->kind, OPTIMIZER_ADAMW);
    if (model->recipes.count == UNSET)
        fill_recipes(training, workload);
    integer_default(&model->members, model->recipes.count * (int64_t)max_size(1, workload->folds));
    const struct recipe *first = &model->recipes.items[0];
    if (model->hidden.count == UNSET)
        model->hidden = first->hidden.count == UNSET ? recipes->hidden : first->hidden;
    number_default(&model->dropout, 0);
    choose_length(training, workload);

    struct early_stopping *stopping = &training->early_stopping;
    if (stopping->enabled == UNSET &&
        (stopping->enabled = workload->validation_rows > 0 && !workload->stopping_misleads))
        stopping->patience = epochs_named ? training->epochs : (training->epochs + 11) / 4;
    if (optimizer->kind == OPTIMIZER_ADAMW || optimizer->kind == OPTIMIZER_ADAM) {
        number_default(&optimizer->learning_rate, workload->fine_tuning ? 0.0025 : 0.01);
        number_default(&optimizer->beta2, 0.99);
    }
    if (optimizer->kind == OPTIMIZER_ADAMW)
        number_default(&optimizer->weight_decay, 0.05);
    number_default(&training->averaging, 0.98);
}
