#include "core/train/recipes.h"

#include "core/base/numbers.h"

enum {
    FOLDS = 5,
    MIN_FOLDS_TO_BAG = 4, /* with fewer, each member would miss too many rows */
    MAX_ROWS_TO_BAG = 60000,
    MAX_ROWS_TO_BLEND = 300000, /* beyond that, one network needs all of the budget */
    MAX_BAG = 10,
    MANY_QUANTILES = 40,
    FEW_CLASSES = 4,
    MAX_STEPS = 3000,
    MIN_STEPS = 1000,
    MAX_EPOCHS = 300,
};

/* What a run may cost, in multiplications of its forward passes: a few seconds on one core. A table
 * of 1,000 rows gets the first, and one of more rows in proportion, up to the second.
 * A table so large that it gets one network is well learnt in a few epochs, and gets the third. */
constexpr double SMALL_BUDGET = 4.5e10;
constexpr double LARGE_BUDGET = 2e11;
constexpr double HUGE_TABLE_BUDGET = 1.3e11;

enum { ROUGH, SMOOTH, LOGARITHMIC, RECIPE_KINDS };

/* In the order in which they are worth having. */
static const struct recipe recipes[RECIPE_KINDS] = {
    /* Vectors that start as random walks let it cut at sharp thresholds. In a bag it is like a
     * random forest: each member fits its own rows closely, and their mean is smooth. */
    [ROUGH] = {{2, {128, 128}},
               LAYER_RELU,
               .embedding = 4,
               .bins = 64,
               .roughness = 2,
               .keeps_last = true,
               .weight_decay = 0.15},
    /* It starts as a network on the plain numbers, and draws formulas closely. */
    [SMOOTH] = {{3, {96, 96, 96}},
                LAYER_SILU,
                .embedding = 4,
                .bins = 16,
                .roughness = 0.1,
                .weight_decay = 0.1},
    /* For a target whose causes multiply. */
    [LOGARITHMIC] = {{2, {64, 64}},
                     LAYER_SILU,
                     .embedding = 4,
                     .bins = 16,
                     .roughness = 0.1,
                     .log_target = true,
                     .weight_decay = 0.1},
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

static bool stops_early(const struct training *training, const struct workload *workload)
{
    return training->early_stopping.enabled == UNSET
               ? workload->validation_rows > 0 && !workload->stopping_misleads
               : training->early_stopping.enabled;
}

static bool has_only_text(const struct encoder *encoder)
{
    return encoder->term_count == encoder->inputs;
}

/* Text adds a linear recipe, as in fastText (Joulin et al., 2017). The others learn words slowly,
 * or they would have them by heart before they had made sense of the numbers. If there are
 * enough, the first ignores words, so that the blend can do without text that does not help. */
static struct recipe recipe_with_text(size_t index, size_t count, const struct encoder *encoder)
{
    const size_t linear = has_only_text(encoder) ? 0 : 1;
    if (index == linear)
        return (struct recipe){.activation = LAYER_RELU,
                               .embedding = (int64_t)round_up(
                                   min_size(encoder_outputs(encoder) + 4, 32), EMBEDDING_MULTIPLE),
                               .bins = 16,
                               .roughness = 0.1,
                               .weight_decay = 0.05,
                               .term_gain = 0.3};
    struct recipe recipe = recipes[index - (index > linear)];
    if (index == 0 && count > 2)
        return recipe;
    recipe.keeps_last = false;
    recipe.term_gain = count > linear ? 0.01 : 0.1;
    return recipe;
}

static size_t count_recipes(const struct training *training, const struct workload *workload)
{
    const bool takes_log = workload->skewed && !loss_has_log_link(&training->loss);
    const bool mixed = workload->encoder->term_count && !has_only_text(workload->encoder);
    const size_t most =
        (takes_log && !has_only_text(workload->encoder) ? RECIPE_KINDS : LOGARITHMIC) + mixed;
    const int64_t members = training->model.members, folds = (int64_t)workload->folds;
    if (members == UNSET)
        return workload->training_rows > MAX_ROWS_TO_BLEND ? 1U + mixed : most;
    return folds && members % folds == 0 && (size_t)(members / folds) <= most
               ? (size_t)(members / folds)
               : recipes_for(members, most, 1);
}

/* Without early stopping, only dropout and decay keep a network from learning the noise. Fewer rows
 * need more, and each recipe gets a quarter of the one's before it, for the blend to choose. */
static void regularize(struct recipe *recipe, size_t index, const struct workload *workload)
{
    const double share = pow(4, -(double)index);
    recipe->dropout = significant(0.2 * share * fmin(1, 20 * workload->noise), 2);
    recipe->roughness = fmin(recipe->roughness, 0.5);
    recipe->weight_decay = significant(
        fmax(recipe->weight_decay, share * 60 / sqrt((double)workload->training_rows)), 2);
}

/* A little dropout, which would blur a formula, does classes good. Many classes need more units. */
static void suit_classes(struct recipe *recipe, size_t classes)
{
    recipe->dropout = 0.07;
    recipe->weight_decay /= 2;
    if (classes > FEW_CLASSES)
        recipe->hidden = (struct integers){3, {128, 128, 128}};
}

/* With many numbers, their vectors make the first layer most of the work, which is better spent on
 * more steps. The rough recipe keeps them, in front of fewer units. */
static void slim(struct recipe *recipe)
{
    if (recipe->roughness > 1)
        recipe->hidden.items[0] /= 2;
    else
        recipe->bins = 0;
}

/* Whatever the job names holds for every recipe. */
static void fill_recipes(struct training *training, const struct workload *workload)
{
    struct model_settings *model = &training->model;
    const struct early_stopping *stopping = &training->early_stopping;
    const bool own_decay =
        training->optimizer.kind == OPTIMIZER_ADAMW && isnan(training->optimizer.weight_decay);
    model->recipes.count = (int64_t)count_recipes(training, workload);
    for (int64_t i = 0; i < model->recipes.count; i++) {
        struct recipe *recipe = &model->recipes.items[i];
        if (workload->encoder->term_count) {
            *recipe = recipe_with_text((size_t)i, (size_t)model->recipes.count, workload->encoder);
        } else {
            *recipe = recipes[i];
            recipe->term_gain = NAN;
            if (i == SMOOTH && workload->encoder->task == TASK_CLASSIFICATION)
                suit_classes(recipe, encoder_outputs(workload->encoder));
        }
        if (workload->encoder->quantile_count > MANY_QUANTILES)
            slim(recipe);
        recipe->keeps_last &= stopping->enabled == UNSET && stops_early(training, workload) &&
                              model->recipes.count > 1 && workload->folds >= MIN_FOLDS_TO_BAG;
        if (!stops_early(training, workload) && recipe->hidden.count)
            regularize(recipe, (size_t)i, workload);
        if (model->hidden.count != UNSET)
            recipe->hidden = model->hidden;
        if (model->activation != UNSET)
            recipe->activation = model->activation;
        if (!isnan(model->dropout))
            recipe->dropout = model->dropout;
        if (!own_decay)
            recipe->weight_decay = NAN;
        if (!workload->encoder->quantile_count)
            recipe->bins = 0;
    }
}

/* Of all the members, for one row. An embedding's parameters are not multiplied, but its levels
 * and terms may be so many that updating them counts, with `update_share` of a step's work. */
static double multiplications(const struct training *training, const struct encoder *encoder,
                              double update_share)
{
    const struct examples like = encoder_examples(encoder, 0);
    const struct architecture base =
        training_architecture(training, encoder->task, encoder->inputs, encoder_outputs(encoder));
    double count = 0;
    for (size_t i = 0; i < training_recipes(training); i++) {
        const struct architecture each = recipe_architecture(training, i, &base, &like);
        count += (double)each.parameter_count;
        if (each.layers->kind == LAYER_EMBEDDING)
            count += update_share * (double)(encoder->inputs - encoder->dense_width) *
                         (double)each.layers->units -
                     (double)each.layers[1].first_parameter;
    }
    return count * (double)training_members(training) / (double)training_recipes(training);
}

static void choose_length(struct training *training, const struct workload *workload)
{
    const double rows = (double)workload->training_rows;
    /* An update costs about as much as 16 more rows in the batch. Muon's costs a thousand, so it
     * takes fewer and larger steps. */
    const bool muon = training->optimizer.kind == OPTIMIZER_MUON;
    const double update_rows = muon ? 1000 : 16, least_steps = muon ? MIN_STEPS / 8.0 : MIN_STEPS;
    /* Few epochs of these would be too few steps, which the preset then sees to. */
    if (training->epochs == UNSET || (double)training->epochs * rows >= 300 * 80)
        integer_default(&training->batch_size, (muon ? 4 : 1) * (rows < 6000               ? 80
                                                                 : rows <= MAX_ROWS_TO_BAG ? 160
                                                                                           : 256));
    const double batch = (double)training_batch_rows(training, workload->training_rows);
    const double budget = rows > MAX_ROWS_TO_BLEND
                              ? HUGE_TABLE_BUDGET
                              : clamp(SMALL_BUDGET * rows / 1000, SMALL_BUDGET, LARGE_BUDGET);
    const double affordable =
        budget / multiplications(training, workload->encoder, 16 / (batch + update_rows)) /
        (batch + update_rows);
    const double useful = stops_early(training, workload) ? fmax(MAX_STEPS, 30 * rows / batch)
                                                          : fmax(MIN_STEPS, 20 * rows / batch);
    const double epochs = clamp(affordable, least_steps, useful) / ceil(rows / batch);
    integer_default(&training->epochs,
                    lround(clamp(epochs, rows <= MAX_ROWS_TO_BAG ? 8 : 3, MAX_EPOCHS)));
}

void recipes_choose(struct training *training, const struct workload *workload)
{
    struct model_settings *model = &training->model;
    struct optimizer *optimizer = &training->optimizer;
    const bool epochs_named = training->epochs != UNSET;
    integer_default(&optimizer->kind, OPTIMIZER_ADAMW);
    if (model->recipes.count == UNSET)
        fill_recipes(training, workload);
    const int64_t bagged = model->recipes.count * (int64_t)workload->folds;
    integer_default(&model->members,
                    bagged > 0 && bagged <= MAX_MEMBERS ? bagged : model->recipes.count);
    const struct recipe *first = &model->recipes.items[0];
    if (model->hidden.count == UNSET)
        model->hidden = first->hidden.count == UNSET ? recipes->hidden : first->hidden;
    number_default(&model->dropout, 0);
    recipes_default(model);
    choose_length(training, workload);

    struct early_stopping *stopping = &training->early_stopping;
    if (stopping->enabled == UNSET && (stopping->enabled = stops_early(training, workload)))
        stopping->patience = epochs_named ? training->epochs : training->epochs / 5 + 3;
    if (optimizer->kind == OPTIMIZER_ADAMW || optimizer->kind == OPTIMIZER_ADAM) {
        number_default(&optimizer->learning_rate, workload->fine_tuning ? 0.0025 : 0.01);
        number_default(&optimizer->beta2, 0.99);
    }
    if (optimizer->kind == OPTIMIZER_ADAMW)
        number_default(&optimizer->weight_decay, 0.05);
    number_default(&training->averaging, 0.98);
}
