#include "core/train/run.h"

#include "core/base/cpu.h"
#include "core/base/random.h"
#include "core/base/variance.h"
#include "core/train/run_state.h"

#include <stdlib.h>

/* The tensor that is judged after each epoch. */
static enum tensor current_tensor(const struct run *run)
{
    return run->trainers[0]->tensors[TENSOR_AVERAGE] && run->at.step > 0 ? TENSOR_AVERAGE
                                                                         : TENSOR_WEIGHTS;
}

static enum tensor served_tensor(const struct run *run)
{
    return run->trainers[0]->tensors[TENSOR_BEST] && run->at.served.epoch > 0 ? TENSOR_BEST
                                                                              : current_tensor(run);
}

/* The order of a full batch's rows changes nothing. */
static bool shuffles(const struct run_plan *plan)
{
    return plan->training.shuffle &&
           training_batch_rows(&plan->training, plan->train.rows) < plan->train.rows;
}

/* Each network gets its share of the threads. */
static struct run_plan plan_of_each(const struct run_plan *plan)
{
    struct run_plan each = *plan;
    each.max_threads = max_size(1, plan->max_threads / (1 + plan->folds));
    each.start = nullptr;
    return each;
}

size_t run_bytes(const struct run_plan *plan)
{
    const struct run_plan each = plan_of_each(plan);
    const size_t trainer = trainer_bytes(&each);
    const size_t places = (shuffles(plan) ? plan->train.rows : 0) +
                          plan->folds * training_batch_rows(&plan->training, plan->train.rows);
    /* At most one for each network, and one on which folds step side by side. */
    const size_t pools =
        plan->max_threads > 1 ? (2 + plan->folds) * thread_pool_bytes(plan->max_threads) : 0;
    return trainer > SIZE_MAX / 64 ? SIZE_MAX
                                   : sizeof(struct run) + (1 + plan->folds) * trainer + pools +
                                         places * sizeof(uint32_t);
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

static bool set_first_weights(struct run *run, const struct network *start, struct error *error)
{
    if (start && !architecture_equal(&start->architecture, &run->plan.architecture))
        return error_set(error, ERROR_INVALID, "invalid_shape",
                         "the starting weights are for another shape of network");
    struct network *fresh = nullptr;
    if (!start && !(start = fresh = network_new(&run->plan.architecture, error)))
        return false;
    if (fresh)
        network_initialize(fresh, run->plan.training.seed);
    for (size_t i = 0; i <= run->plan.folds; i++)
        pass_pack(run->trainers[i]->passes[0], start->parameters,
                  run->trainers[i]->tensors[TENSOR_WEIGHTS]);
    network_free(fresh);
    return true;
}

static bool set_up(struct run *run, const struct run_plan *plan, struct error *error)
{
    size_t rows = plan->train.rows, outputs = architecture_outputs(&plan->architecture);
    run->plan = plan_of_each(plan);
    run->length = training_length(&plan->training, rows);
    run->batch_rows = training_batch_rows(&plan->training, rows);
    run->at = (struct run_state){
        .recent_loss = {.beta = 0.98},
        .lowest_loss = INFINITY,
        .served = {0, 0, NAN, NAN, NAN, NAN, NAN, NAN},
    };
    run->ordered_epoch = -1;
    run->zeros_loss = loss_of_zeros(&plan->architecture.loss, &plan->train, outputs);
    if (architecture_task(&plan->architecture) == TASK_REGRESSION)
        run->validation_squares = total_squares(&plan->validation, outputs);
    if (shuffles(plan) && !(run->order = malloc(rows * sizeof *run->order)))
        return error_no_memory(error);
    if (plan->folds &&
        !(run->fold_batches = calloc(plan->folds, run->batch_rows * sizeof(uint32_t))))
        return error_no_memory(error);
    if (plan->folds && plan->max_threads > 1)
        run->pool = thread_pool_new(min_size(plan->max_threads, 1 + plan->folds));
    for (size_t i = 0; i <= plan->folds; i++)
        if (!(run->trainers[i] = trainer_new(&run->plan, error)))
            return false;
    return set_first_weights(run, plan->start, error) &&
           trend_start(&run->trend, &run->plan, plan->start, error);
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
    for (size_t i = 0; i <= run->plan.folds; i++)
        trainer_free(run->trainers[i]);
    free(run->fold_batches);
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
    return run->trainers[0]->kernels->name;
}

enum precision run_precision(const struct run *run)
{
    return run->trainers[0]->passes[0]->work.options.bf16 ? PRECISION_BF16 : PRECISION_FP32;
}

size_t run_diagnose(const struct run *run, struct finding findings[FAULT_COUNT])
{
    return trend_diagnose(&run->trend, (enum run_status)run->at.status, findings);
}

struct network *run_network(const struct run *run, struct error *error)
{
    if (run->at.status == RUN_DIVERGED) {
        (void)error_set(error, ERROR_CONFLICT, "diverged",
                        "the run diverged, so it has no model; lower the learning rate");
        return nullptr;
    }
    struct network *network = network_new(&run->plan.architecture, error);
    if (network)
        pass_unpack(run->trainers[0]->passes[0], run->trainers[0]->tensors[served_tensor(run)],
                    network->parameters);
    return network;
}

/* A loss can blow up and stay finite: it is then this many times both that of the first weights and
 * that of answering zeros. A run has diverged if that holds for over a tenth of the steps in a
 * window of whole epochs. A few outlying rows can't do that, nor can a spike that it recovers from.
 */
enum { BLOWN_RATIO = 1000, MIN_WINDOW_STEPS = 100 };

/* Dead units are counted once in this many trained rows. */
enum { PROBE_PERIOD_ROWS = 1 << 15 };

/* Evenly spaced training rows. */
struct probe_rows {
    struct examples examples;
    uint32_t rows[256];
};

static struct batch take_sample(const struct examples *train, struct probe_rows *sample)
{
    /* The batch is all of its examples, so that nothing looks ahead in the order past its end. */
    size_t count = min_size(COUNT_OF(sample->rows), train->rows);
    sample->examples = *train;
    sample->examples.rows = count;
    for (size_t i = 0; i < count; i++)
        sample->rows[i] = (uint32_t)(i * train->rows / count);
    return (struct batch){&sample->examples, sample->rows, 0, count};
}

static bool measure_first_loss(struct run *run)
{
    struct probe_rows sample;
    struct validation_score score;
    bool done = trainer_score(run->trainers[0], TENSOR_WEIGHTS,
                              take_sample(&run->plan.train, &sample), &score);
    run->at.first_loss = score.loss;
    return done;
}

static bool is_blown(const struct run *run, double loss)
{
    return loss > BLOWN_RATIO * run->at.first_loss && loss > BLOWN_RATIO * run->zeros_loss;
}

static int64_t window_epochs(const struct run *run)
{
    return (int64_t)divide_up(MIN_WINDOW_STEPS, run->length.steps_per_epoch);
}

/* Every network takes the same batch, less the rows that are withheld from it. */
struct joint_step {
    struct run *run;
    struct batch batch;
    double rate;
};

static double step_network(void *context, size_t network, [[maybe_unused]] size_t thread)
{
    const struct joint_step *step = context;
    struct run *run = step->run;
    struct batch batch = step->batch;
    struct examples kept; /* the batch is all of them, so that nothing looks ahead past its end */
    if (run->at.taken[network] != STEP_NOT_TAKEN)
        return 0;
    if (network > 0) {
        uint32_t *rows = run->fold_batches + (network - 1) * run->batch_rows;
        kept = *batch.examples;
        kept.rows = 0;
        for (size_t i = batch.first; i < batch.first + batch.count; i++) {
            rows[kept.rows] = batch.order ? batch.order[i] : (uint32_t)i;
            kept.rows += !(kept.withheld[rows[kept.rows]] >> (network - 1) & 1);
        }
        batch = (struct batch){&kept, rows, 0, kept.rows};
    }
    struct step_record record = {};
    if (batch.count == 0 ||
        trainer_step(run->trainers[network], batch, run->at.step + 1, step->rate, &record))
        run->at.taken[network] =
            isfinite(record.loss) && isfinite(record.grad_norm) ? STEP_TAKEN : STEP_OVERFLOWED;
    if (network == 0)
        run->at.pending = record;
    return 0;
}

/* The pool, if each network has enough to do in this many rows to repay waking it. */
static struct thread_pool *pool_for(const struct run *run, size_t rows)
{
    return thread_pool_for(run->pool, rows * run->trainers[0]->packed_size);
}

/* False if it was interrupted. A fold that overflows ends the run too, since it leaves no score. */
static bool step_networks(struct run *run, struct batch batch, double rate,
                          struct step_record *record)
{
    const size_t networks = 1 + run->plan.folds;
    /* Updating the weights costs about as much as 16 more rows. */
    parallel_for(pool_for(run, batch.count + 16), networks, step_network,
                 &(struct joint_step){run, batch, rate});
    if (memchr(run->at.taken, STEP_NOT_TAKEN, networks))
        return false;
    if (memchr(run->at.taken, STEP_OVERFLOWED, networks))
        run->at.status = RUN_DIVERGED;
    memset(run->at.taken, STEP_NOT_TAKEN, networks);
    *record = run->at.pending;
    return true;
}

static bool take_step(struct run *run, struct step_record *record)
{
    const struct training *training = &run->plan.training;
    struct run_state *at = &run->at;
    if (run->order && run->ordered_epoch != at->epoch) {
        random_order(random_bits(random_key(training->seed, RANDOM_SHUFFLE), at->epoch), run->order,
                     run->plan.train.rows);
        run->ordered_epoch = at->epoch;
    }
    size_t first = (at->step - at->epoch * run->length.steps_per_epoch) * run->batch_rows;
    struct batch batch = {&run->plan.train, run->order, first,
                          min_size(run->batch_rows, run->plan.train.rows - first)};
    double rate = training->optimizer.learning_rate *
                  schedule_factor(&training->schedule, run->length, at->step, at->cuts);
    if ((at->step == 0 && at->taken[0] == STEP_NOT_TAKEN && !measure_first_loss(run)) ||
        !step_networks(run, batch, rate, record))
        return false;

    at->step++;
    at->samples += (int64_t)batch.count;
    average_add(&at->recent_loss, record->loss);
    at->loss_sum += (double)record->loss * (double)batch.count;
    at->grad_norm_sum += record->grad_norm;
    at->last_rate = rate;
    at->blown_steps += is_blown(run, record->loss);
    if (at->blown_steps * 10 > window_epochs(run) * run->length.steps_per_epoch)
        at->status = RUN_DIVERGED;
    return true;
}

/* Takes the first of the rows that one network answers for off `rows`, and returns its trainer. */
static struct trainer *take_fold(const struct run *run, const struct examples *held_out,
                                 struct range *rows, struct batch *batch)
{
    const size_t fold = run->plan.folds ? held_out->folds[rows->first] : 0;
    *batch = (struct batch){held_out, nullptr, rows->first, run->plan.folds ? 0 : rows->count};
    while (batch->count < rows->count && held_out->folds[rows->first + batch->count] == fold)
        batch->count++;
    *rows = (struct range){rows->first + batch->count, rows->count - batch->count};
    return run->trainers[run->plan.folds ? 1 + fold : 0];
}

void run_predict(struct run *run, const struct examples *held_out, struct range rows,
                 float *outputs)
{
    uint64_t mode = flush_to_zero_begin();
    for (struct batch batch; rows.count > 0;) {
        struct trainer *trainer = take_fold(run, held_out, &rows, &batch);
        trainer_predict(trainer, served_tensor(run), batch, outputs);
        outputs += batch.count * architecture_outputs(&run->plan.architecture);
    }
    flush_to_zero_end(mode);
}

/* One network's share of the validation rows. */
struct fold_score {
    struct trainer *trainer;
    enum tensor tensor;
    struct batch batch;
    struct validation_score score;
};

/* Returns 1 if it was interrupted. */
static double score_fold(void *context, size_t index, [[maybe_unused]] size_t thread)
{
    struct fold_score *fold = (struct fold_score *)context + index;
    return !trainer_score(fold->trainer, fold->tensor, fold->batch, &fold->score);
}

static bool validate(struct run *run, struct epoch_record *record)
{
    const struct examples *validation = &run->plan.validation;
    if (validation->rows == 0)
        return true;
    struct fold_score folds[MAX_FOLDS];
    size_t count = 0;
    for (struct range rows = {0, validation->rows}; rows.count > 0; count++) {
        folds[count].tensor = current_tensor(run);
        folds[count].trainer = take_fold(run, validation, &rows, &folds[count].batch);
    }
    if (parallel_for(pool_for(run, folds[0].batch.count), count, score_fold, folds) > 0)
        return false;
    struct validation_score all = {};
    for (const struct fold_score *fold = folds; fold < folds + count; fold++) {
        all.loss += fold->score.loss * ((double)fold->batch.count / (double)validation->rows);
        all.errors += fold->score.errors;
    }
    bool classifies = architecture_task(&run->plan.architecture) == TASK_CLASSIFICATION;
    record->validation_loss = all.loss;
    record->validation_metric =
        1 - all.errors / (classifies ? (double)validation->rows : run->validation_squares);
    return true;
}

static double count_dead_units(struct run *run, int64_t epoch)
{
    const struct run_plan *plan = &run->plan;
    bool due = (epoch - 1) % (int64_t)divide_up(PROBE_PERIOD_ROWS, plan->train.rows) == 0 ||
               epoch == run->length.epochs;
    if (!due)
        return NAN;
    struct probe_rows sample;
    return trainer_dead_units(run->trainers[0], take_sample(&plan->train, &sample));
}

/* Feeds the watched loss to early stopping and to the plateau schedule. */
static void watch(struct run *run, const struct epoch_record *record)
{
    const struct training *training = &run->plan.training;
    struct run_state *at = &run->at;
    double loss = run->plan.validation.rows > 0 ? record->validation_loss : record->loss;
    bool lowest = loss < at->lowest_loss;
    if (lowest)
        at->lowest_loss = loss;
    at->stale_epochs = lowest ? 0 : at->stale_epochs + 1;

    if (training->schedule.kind == SCHEDULE_PLATEAU) {
        bool warming_up = schedule_is_warming_up(&training->schedule, run->length,
                                                 at->step - run->length.steps_per_epoch);
        at->plateau_epochs = lowest || warming_up ? 0 : at->plateau_epochs + 1;
        if (at->plateau_epochs >= training->schedule.patience) {
            at->cuts++;
            at->plateau_epochs = 0;
        }
    }

    if (lowest || !training->early_stopping.enabled)
        at->served = *record;
    for (size_t i = 0; lowest && training->early_stopping.enabled && i <= run->plan.folds; i++) {
        float *const *tensors = run->trainers[i]->tensors;
        memcpy(tensors[TENSOR_BEST], tensors[current_tensor(run)],
               run->trainers[i]->packed_size * sizeof(float));
    }
    if (at->epoch == run->length.epochs)
        at->status = RUN_FINISHED;
    else if (training->early_stopping.enabled &&
             at->stale_epochs >= training->early_stopping.patience)
        at->status = RUN_STOPPED_EARLY;
}

/* Whether the run ends on weights that overflowed, or has had no time to recover from a spike. No
 * later step would show either. */
static bool ends_blown(struct run *run)
{
    for (size_t i = 0; i <= run->plan.folds; i++) {
        const struct trainer *each = run->trainers[i];
        if (!isfinite(
                each->kernels->sum_squares(each->tensors[current_tensor(run)], each->packed_size)))
            return true;
    }
    if (run->at.blown_steps == 0)
        return false;
    struct probe_rows sample;
    const struct batch batch = take_sample(&run->plan.train, &sample);
    struct validation_score last, served;
    run->trainers[0]->stop = nullptr; /* the epoch is closed, so this can't be taken up again */
    trainer_score(run->trainers[0], TENSOR_WEIGHTS, batch, &last);
    trainer_score(run->trainers[0], served_tensor(run), batch, &served);
    return is_blown(run, last.loss) || is_blown(run, served.loss);
}

static bool close_epoch(struct run *run, struct epoch_record *record)
{
    struct run_state *at = &run->at;
    *record = (struct epoch_record){
        .epoch = at->epoch + 1,
        .step = at->step,
        .loss = at->loss_sum / (double)run->plan.train.rows,
        .learning_rate = at->last_rate,
        .grad_norm = at->grad_norm_sum / (double)run->length.steps_per_epoch,
        .validation_loss = NAN,
        .validation_metric = NAN,
    };
    if (!validate(run, record))
        return false;
    record->dead_units = count_dead_units(run, record->epoch);
    at->epoch++;
    at->loss_sum = at->grad_norm_sum = 0;
    watch(run, record);
    trend_add(&run->trend, record);
    if (at->status != RUN_GOING && ends_blown(run))
        at->status = RUN_DIVERGED;
    if (at->epoch % window_epochs(run) == 0)
        at->blown_steps = 0;
    return true;
}

static bool advance_once(struct run *run, struct run_slice *slice)
{
    if (run->at.step == (run->at.epoch + 1) * run->length.steps_per_epoch) {
        if (slice->epoch_count == slice->max_epochs ||
            !close_epoch(run, &slice->epochs[slice->epoch_count]))
            return false;
        slice->epoch_count++;
        return slice->epoch_count < slice->max_epochs;
    }
    if (slice->step_count == slice->max_steps || (slice->stop && *slice->stop) ||
        !take_step(run, &slice->steps[slice->step_count]))
        return false;
    slice->step_count++;
    return true;
}

enum run_status run_advance(struct run *run, struct run_slice *slice)
{
    uint64_t mode = flush_to_zero_begin();
    if (run->pool)
        thread_pool_set_threads(run->pool, slice->threads);
    for (size_t i = 0; i <= run->plan.folds; i++) {
        run->trainers[i]->stop = slice->stop;
        if (run->trainers[i]->pool)
            thread_pool_set_threads(run->trainers[i]->pool, slice->threads / (1 + run->plan.folds));
    }
    slice->step_count = slice->epoch_count = 0;
    while (run->at.status == RUN_GOING && advance_once(run, slice))
        continue;
    flush_to_zero_end(mode);
    return (enum run_status)run->at.status;
}
