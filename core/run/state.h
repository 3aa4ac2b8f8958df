/* A run's insides, for the files that implement core/train/run.h. */
#pragma once

#include "core/optim/average.h"
#include "core/run/engine.h"

/* With the engine's tensors, all that a run remembers. It is stored as it stands, so it has only
 * 8-byte members, and any change needs a new checkpoint format. */
struct position {
    int64_t status;
    int64_t step, epoch; /* done; an epoch is done when its record is out */
    int64_t samples;
    struct average recent_loss;
    double first_loss; /* of the first weights, on a sample */

    /* Over the epoch under way. */
    double loss_sum, grad_norm_sum, last_rate;
    int64_t blown_steps;

    double lowest_loss; /* of the watched ones */
    int64_t stale_epochs, plateau_epochs, cuts;
    struct epoch_record served;
};

struct run {
    struct run_plan plan;
    struct run_length length;
    size_t batch_rows;
    struct engine *engine;
    struct position at;

    uint32_t *order; /* NULL for file order */
    int64_t ordered_epoch;
    double blind_loss;        /* about what a model that knows nothing would get */
    double validation_spread; /* the validation targets' squared distances from their means */
};

/* The tensor that is judged after each epoch. */
static inline enum tensor run_current_tensor(const struct run *run)
{
    return engine_has(run->engine, TENSOR_AVERAGE) && run->at.step > 0 ? TENSOR_AVERAGE
                                                                       : TENSOR_WEIGHTS;
}

static inline enum tensor run_served_tensor(const struct run *run)
{
    return engine_has(run->engine, TENSOR_BEST) && run->at.served.epoch > 0
               ? TENSOR_BEST
               : run_current_tensor(run);
}
