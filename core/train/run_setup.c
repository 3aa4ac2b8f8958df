/* From a plan to a run: its recipes and networks, the memory that they take, and their first
 * weights. */
#include "core/base/random.h"
#include "core/base/variance.h"
#include "core/train/run.h"
#include "core/train/run_state.h"

#include <stdlib.h>

/* The order of a full batch's rows changes nothing. */
static bool shuffles(const struct run_plan *plan)
{
    return plan->training.shuffle &&
           training_batch_rows(&plan->training, plan->train.rows) < plan->train.rows;
}

/* With as many members of each recipe as folds, each member leaves one fold out and so validates
 * itself. Otherwise each learns from every row, beside a network for each fold. */
bool run_is_bagged(const struct run *run)
{
    return run->bag > 1 && run->bag == run->plan.folds && !run->plan.folds_in_time;
}

/* Counts the recipes and networks. */
static struct run outline_run(const struct run_plan *plan)
{
    struct run run = {*plan, training_length(&plan->training, plan->train.rows),
                      training_batch_rows(&plan->training, plan->train.rows),
                      .recipe_count = training_recipes(&plan->training),
                      .bag = training_members(&plan->training) / training_recipes(&plan->training)};
    run.networks_per_recipe = run.bag * (run_is_bagged(&run) ? 1 : 1 + plan->folds);
    run.network_count = run.recipe_count * run.networks_per_recipe;
    return run;
}

size_t run_fold_left_out(const struct run_plan *plan, size_t place_in_bag)
{
    const struct run run = outline_run(plan);
    return run_is_bagged(&run) ? place_in_bag : NO_FOLD;
}

/* Each network gets its share of the threads. */
static struct run_plan plan_of_recipe(const struct run *run, size_t index)
{
    struct run_plan plan = run->plan;
    plan.architecture = recipe_architecture(&plan.training, index, &plan.architecture, &plan.train);
    plan.max_threads = max_size(1, plan.max_threads / run->network_count);
    plan.start = nullptr;
    if (plan.training.model.recipes.count > 0) {
        const struct recipe *recipe = &plan.training.model.recipes.items[index];
        if (!isnan(recipe->weight_decay))
            plan.training.optimizer.weight_decay = recipe->weight_decay;
        plan.training.early_stopping.enabled &= !recipe->keeps_last;
    }
    return plan;
}

static bool learns_log(const struct run *run, size_t recipe)
{
    const struct recipes *recipes = &run->plan.training.model.recipes;
    return recipes->count > 0 && recipes->items[recipe].log_target;
}

/* Call it before and after arena_allocate. */
static void take_arrays(struct run *run)
{
    const struct run_plan *plan = &run->plan;
    struct arena *arena = &run->arena;
    const size_t values = plan->validation.rows * architecture_outputs(&plan->architecture),
                 blended = run->recipe_count > 1 ? values : 0;
    run->networks = arena_take(arena, run->network_count, sizeof *run->networks);
    run->order = arena_take(arena, shuffles(plan) ? plan->train.rows : 0, sizeof *run->order);
    run->blend = arena_take(arena, run->recipe_count * run->bag > 1 ? values : 0, sizeof(float));
    for (size_t i = 0; i < run->recipe_count; i++) {
        struct run_recipe *recipe = &run->recipes[i];
        recipe->targets =
            arena_take(arena, learns_log(run, i) ? plan->train.rows : 0, sizeof(float));
        recipe->outputs = arena_take(arena, values, sizeof(float));
        recipe->served_outputs = arena_take(arena, blended, sizeof(float));
    }
    for (size_t i = 0; plan->folds && i < run->network_count; i++) {
        uint32_t *rows = arena_take(arena, run->batch_rows, sizeof *rows);
        if (run->networks)
            run->networks[i].rows = rows;
    }
}

size_t run_bytes(const struct run_plan *plan)
{
    struct run run = outline_run(plan);
    take_arrays(&run);
    /* At most a pool for each network, and one on which they step side by side. */
    const size_t pools = plan->max_threads > 1 ? 1 + run.network_count : 0;
    size_t bytes = sizeof run + run.arena.used + pools * thread_pool_bytes(plan->max_threads);
    for (size_t i = 0; i < run.recipe_count; i++) {
        const struct run_plan each = plan_of_recipe(&run, i);
        const size_t trainer = trainer_bytes(&each);
        if (trainer > SIZE_MAX / 2 / run.network_count)
            return SIZE_MAX;
        bytes += run.networks_per_recipe * trainer;
    }
    return bytes;
}

/* The targets' squared distances from their means. NaN if there are none, as R² then is. */
static double total_squares(const struct examples *examples, size_t outputs)
{
    double squares = 0;
    for (size_t output = 0; output < outputs; output++) {
        struct running_variance variance = {};
        for (size_t row = 0; row < examples->rows; row++)
            variance_add(&variance, examples->targets[row * outputs + output], 1);
        squares += variance.squares;
    }
    return squares > 0 ? squares : NAN;
}

/* What a member starts from, or NULL. One network may start them all. */
static const struct ensemble_member *start_of(const struct run *run, size_t member)
{
    const struct ensemble *start = run->plan.start;
    return start ? &start->members[member < start->count ? member : 0] : nullptr;
}

static bool set_first_weights(struct run_network *network, const struct ensemble_member *start,
                              struct error *error)
{
    const struct architecture *architecture = &network->plan.architecture;
    if (start && !architecture_equal(&start->network->architecture, architecture))
        return error_set(error, ERROR_INVALID, "invalid_shape",
                         "the starting weights are for another shape of network");
    struct network *fresh = nullptr;
    if (!start && !(fresh = network_new(architecture, error)))
        return false;
    if (fresh)
        network_initialize(fresh, network->plan.training.seed);
    pass_pack(network->trainer->passes[0], (start ? start->network : fresh)->parameters,
              network->trainer->tensors[TENSOR_WEIGHTS]);
    network_free(fresh);
    return true;
}

static bool set_up_recipe(struct run *run, size_t index, struct error *error)
{
    struct run_recipe *recipe = &run->recipes[index];
    const struct ensemble_member *start = start_of(run, index * run->bag);
    struct run_plan plan = plan_of_recipe(run, index);
    recipe->networks = run->networks + index * run->networks_per_recipe;
    recipe->keeps_last =
        plan.training.early_stopping.enabled != run->plan.training.early_stopping.enabled;
    recipe->lowest_loss = INFINITY;
    recipe->served = run->at.served;
    recipe->weight = start && run->plan.start->count > 1 ? start->weight * (double)run->bag
                                                         : 1 / (double)run->recipe_count;
    if (recipe->targets) {
        recipe->log_scale = start ? start->log_scale : log_scale_fit(&plan.train);
        log_scale_apply(recipe->log_scale, &plan.train, recipe->targets);
        plan.train.targets = recipe->targets;
    }
    const size_t per_member = run->networks_per_recipe / run->bag;
    bool ok = architecture_check(&plan.architecture, error);
    for (size_t i = 0; ok && i < run->networks_per_recipe; i++) {
        struct run_network *network = &recipe->networks[i];
        const size_t member = index * run->bag + i / per_member;
        network->plan = plan;
        if (member > 0)
            network->plan.training.seed =
                (int64_t)(random_bits(random_key(plan.training.seed, RANDOM_MEMBERS), member) >> 1);
        network->recipe = recipe;
        network->serves = i % per_member == 0;
        network->fold = run_is_bagged(run) ? i : network->serves ? NO_FOLD : i % per_member - 1;
        ok = (network->trainer = trainer_new(&network->plan, error)) &&
             set_first_weights(network, start_of(run, member), error);
    }
    return ok;
}

static bool set_up(struct run *run, const struct run_plan *plan, struct error *error)
{
    const size_t outputs = architecture_outputs(&plan->architecture);
    *run = outline_run(plan);
    run->at = (struct run_state){
        .recent_loss = {.beta = 0.98},
        .served = {0, 0, NAN, NAN, NAN, NAN, NAN, NAN},
    };
    run->ordered_epoch = -1;
    run->zeros_loss = loss_of_zeros(&plan->architecture.loss, &plan->train, outputs);
    if (architecture_task(&plan->architecture) == TASK_REGRESSION)
        run->validation_squares = total_squares(&plan->validation, outputs);
    take_arrays(run);
    if (!arena_allocate(&run->arena, error))
        return false;
    take_arrays(run);
    if (run->network_count > 1 && plan->max_threads > 1)
        run->pool = thread_pool_new(min_size(plan->max_threads, run->network_count));
    for (size_t i = 0; i < run->recipe_count; i++)
        if (!set_up_recipe(run, i, error))
            return false;
    const struct network *start = plan->start ? plan->start->members->network : nullptr;
    run->plan.start = nullptr;
    return trend_start(&run->trend, &run->plan, start, error);
}

struct run *run_new(const struct run_plan *plan, struct error *error)
{
    if (!architecture_check(&plan->architecture, error))
        return nullptr;
    struct run *run = calloc(1, sizeof *run);
    if (run ? set_up(run, plan, error) : error_no_memory(error))
        return run;
    run_free(run);
    return nullptr;
}

void run_free(struct run *run)
{
    if (!run)
        return;
    thread_pool_free(run->pool);
    for (size_t i = 0; run->networks && i < run->network_count; i++)
        trainer_free(run->networks[i].trainer);
    free(run->arena.allocation);
    free(run);
}
