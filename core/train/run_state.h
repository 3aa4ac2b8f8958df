/* The inside of a run, for run.c, which advances it, and checkpoint.c, which saves it. */
#pragma once

#include "core/data/split.h"
#include "core/optim/average.h"
#include "core/train/diagnosis.h"
#include "core/train/trainer.h"

/* The values are stored: append only. */
enum step_outcome { STEP_NOT_TAKEN, STEP_TAKEN, STEP_OVERFLOWED };

/* With the trainer's tensors and the trend, all that a run remembers. */
struct run_state {
    int64_t status;
    int64_t step, epoch; /* done; an epoch is done when its record is out */
    int64_t samples;
    struct average recent_loss;
    double first_loss; /* of the first weights, on a sample */

    /* Over the epoch under way. */
    double loss_sum, grad_norm_sum, last_rate;
    int64_t blown_steps; /* in the window under way */

    double lowest_loss; /* of the watched ones */
    int64_t stale_epochs, plateau_epochs, cuts;
    struct epoch_record served;

    /* Of a step that was interrupted: how far each network got, and the served one's record. */
    uint8_t taken[1 + MAX_FOLDS]; /* enum step_outcome */
    struct step_record pending;
};

struct run {
    struct run_plan plan;
    struct run_length length;
    size_t batch_rows;
    struct trainer *trainers[1 + MAX_FOLDS]; /* of the served network, and then of each fold's */
    struct thread_pool *pool;                /* on which those step side by side; may be NULL */
    uint32_t *fold_batches;                  /* room for each fold's rows of a batch */
    struct run_state at;
    struct trend trend;

    uint32_t *order; /* NULL for file order */
    int64_t ordered_epoch;
    double zeros_loss;         /* of a network whose outputs are all zero */
    double validation_squares; /* the validation targets' squared distances from their means */
};
