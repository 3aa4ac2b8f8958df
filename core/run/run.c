/* Making a run, and reading what it has come to. */
#include "core/base/variance.h"
#include "core/run/state.h"

#include <stdlib.h>

/* The order of a full batch's rows changes nothing. */
static bool shuffles(const struct run_plan *plan)
{
    return plan->training.shuffle &&
           training_batch_rows(&plan->training, plan->train.rows) < plan->train.rows;
}

size_t run_bytes(const struct run_plan *plan)
{
    size_t engine = engine_bytes(plan);
    return engine == SIZE_MAX ? engine
                              : sizeof(struct run) + engine +
                                    (shuffles(plan) ? plan->train.rows * sizeof(uint32_t) : 0);
}

static double mean_square(const float *values, size_t count)
{
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += (double)values[i] * values[i];
    return squares / (double)count;
}

/* The targets' squared distances from their means. NaN if there are none, as R² then is. */
static double target_spread(const struct examples *examples, size_t outputs)
{
    double squares = 0;
    for (size_t output = 0; output < outputs; output++) {
        struct running_variance spread = {0};
        for (size_t row = 0; row < examples->rows; row++)
            variance_add(&spread, examples->targets[row * outputs + output], 1);
        squares += spread.squares;
    }
    return squares > 0 ? squares : NAN;
}

static bool set_first_weights(struct run *run, const struct network *start, struct error *error)
{
    if (start) {
        if (!shape_equal(&start->shape, &run->plan.shape))
            return error_set(error, ERROR_INVALID, "invalid_shape",
                             "the starting weights are for another shape of network");
        engine_import(run->engine, start, TENSOR_WEIGHTS);
        return true;
    }
    struct network *fresh = network_new(&run->plan.shape, error);
    if (!fresh)
        return false;
    network_randomize(fresh, run->plan.training.seed);
    engine_import(run->engine, fresh, TENSOR_WEIGHTS);
    network_free(fresh);
    return true;
}

static bool set_up(struct run *run, const struct run_plan *plan, struct error *error)
{
    size_t rows = plan->train.rows, outputs = plan->shape.width[plan->shape.layers];
    run->plan = *plan;
    run->plan.start = NULL;
    run->length = training_length(&plan->training, rows);
    run->batch_rows = training_batch_rows(&plan->training, rows);
    run->at = (struct position){
        .recent_loss = {.beta = 0.98},
        .lowest_loss = INFINITY,
        .served = {0, 0, NAN, NAN, NAN, NAN, NAN, NAN},
    };
    run->ordered_epoch = -1;
    run->blind_loss = log((double)outputs);
    if (plan->shape.task == TASK_REGRESSION) {
        run->blind_loss = mean_square(plan->train.targets, rows * outputs);
        run->validation_spread = target_spread(&plan->validation, outputs);
    }
    if (shuffles(plan) && !(run->order = malloc(rows * sizeof *run->order)))
        return error_no_memory(error);
    run->engine = engine_new(&run->plan, error);
    return run->engine && set_first_weights(run, plan->start, error);
}

struct run *run_new(const struct run_plan *plan, struct error *error)
{
    if (!shape_check(&plan->shape, error))
        return NULL;
    struct run *run = calloc(1, sizeof *run);
    if (run ? set_up(run, plan, error) : error_no_memory(error))
        return run;
    run_free(run);
    return NULL;
}

void run_free(struct run *run)
{
    if (!run)
        return;
    engine_free(run->engine);
    free(run->order);
    free(run);
}

struct run_progress run_progress(const struct run *run)
{
    return (struct run_progress){
        .status = (enum run_status)run->at.status,
        .step = run->at.step,
        .steps = run->length.epochs * run->length.steps_per_epoch,
        .epoch = run->at.epoch,
        .epochs = run->length.epochs,
        .samples = run->at.samples,
        .recent_loss = average_corrected(&run->at.recent_loss),
        .served = run->at.served,
    };
}

const char *run_kernel(const struct run *run)
{
    return engine_kernel(run->engine);
}

enum precision run_precision(const struct run *run)
{
    return engine_precision(run->engine);
}

struct network *run_network(const struct run *run, struct error *error)
{
    if (run->at.status == RUN_DIVERGED) {
        (void)error_set(error, ERROR_CONFLICT, "diverged",
                        "the run diverged, so it has no model; lower the learning rate");
        return NULL;
    }
    struct network *network = network_new(&run->plan.shape, error);
    if (network)
        engine_export(run->engine, run_served_tensor(run), network);
    return network;
}
