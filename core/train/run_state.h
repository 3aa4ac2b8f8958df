/* The inside of a run: run_setup.c builds it, run.c advances it, blend.c validates it, and
 * checkpoint.c saves it. */
#pragma once

#include "core/data/split.h"
#include "core/optim/average.h"
#include "core/train/diagnosis.h"
#include "core/train/trainer.h"

/* The values are stored: append only. */
enum step_outcome { STEP_NOT_TAKEN, STEP_TAKEN, STEP_OVERFLOWED, STEP_EMPTY };

/* A member of the served ensemble, a network that validates for one, or both at once. */
struct run_network {
    struct run_plan plan; /* with its own layers, seed and targets */
    struct trainer *trainer;
    struct run_recipe *recipe;
    bool serves;
    size_t fold;    /* whose rows it never learns from, or NO_FOLD */
    uint32_t *rows; /* room for the rest of a batch */

    /* Of the step under way, which may have been interrupted. */
    uint8_t outcome; /* enum step_outcome */
    struct step_record record;
};

/* The networks of one recipe stop together, and keep the weights of the same best epoch. */
struct run_recipe {
    struct run_network *networks;
    bool keeps_last;
    struct log_scale log_scale;
    float *targets; /* the training rows', on that scale; NULL without one */
    /* For the validation rows: now, and as served. The second only if there are other recipes. */
    float *outputs, *served_outputs;

    double weight;      /* in the blend */
    double lowest_loss; /* of the watched ones */
    int64_t stale_epochs;
    uint8_t stopped;
    /* The epoch whose weights it serves, with the run's loss then and its own validation loss. */
    struct epoch_record served;
};

/* With its networks, its recipes and the trend, all that a run remembers. */
struct run_state {
    int64_t status;
    int64_t step, epoch; /* done; an epoch is done when its record is out */
    int64_t samples;
    struct average recent_loss;
    double first_loss; /* of the first weights, on a sample */

    /* Over the epoch under way. */
    double loss_sum, grad_norm_sum, last_rate;
    int64_t blown_steps; /* in the window under way */

    int64_t plateau_epochs, cuts;
    struct epoch_record served;
};

struct run {
    struct run_plan plan;
    struct run_length length;
    size_t batch_rows;
    struct run_state at;
    struct trend trend;

    size_t recipe_count, bag; /* and the members of each */
    size_t networks_per_recipe, network_count;
    struct run_recipe recipes[MAX_RECIPES];
    struct run_network *networks;
    struct thread_pool *pool; /* on which they work side by side; may be NULL */
    struct arena arena;
    float *blend; /* of the recipes' outputs */

    uint32_t *order; /* NULL for file order */
    int64_t ordered_epoch;
    double zeros_loss;         /* of a network whose outputs are all zero */
    double validation_squares; /* the validation targets' squared distances from their means */
};

/* The tensor that is judged after each epoch. */
static inline enum tensor current_tensor(const struct run *run)
{
    return run->networks->trainer->tensors[TENSOR_AVERAGE] && run->at.step > 0 ? TENSOR_AVERAGE
                                                                               : TENSOR_WEIGHTS;
}

static inline enum tensor served_tensor(const struct run *run, const struct run_recipe *recipe)
{
    return recipe->networks->plan.training.early_stopping.enabled && recipe->lowest_loss < INFINITY
               ? TENSOR_BEST
               : current_tensor(run);
}

/* The pool, if the networks have enough to do in this many rows to repay waking it. */
static inline struct thread_pool *pool_for(const struct run *run, size_t rows)
{
    const struct trainer *first = run->networks->trainer;
    return thread_pool_for(run->pool, rows * first->packed_size * run->recipe_count * run->bag);
}
