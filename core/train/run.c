#include "core/train/run.h"

#include "core/base/cpu.h"
#include "core/base/random.h"
#include "core/base/variance.h"
#include "core/data/split.h"
#include "core/optim/average.h"
#include "core/train/trainer.h"

#include <stdlib.h>

/* With the trainer's tensors and the trend, all that a run remembers. */
struct run_state {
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

    /* Of a step that was interrupted: which networks have taken it, and the served one's record. */
    uint8_t ahead[1 + MAX_FOLDS];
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
    each.start = NULL;
    return each;
}

size_t run_bytes(const struct run_plan *plan)
{
    const struct run_plan each = plan_of_each(plan);
    const size_t trainer = trainer_bytes(&each);
    const size_t places = (shuffles(plan) ? plan->train.rows : 0) +
                          plan->folds * training_batch_rows(&plan->training, plan->train.rows);
    return trainer > SIZE_MAX / 64
               ? SIZE_MAX
               : sizeof(struct run) + (1 + plan->folds) * trainer + places * sizeof(uint32_t);
}

/* The targets' squared distances from their means. NaN if there are none, as R² then is. */
static double total_squares(const struct examples *examples, size_t outputs)
{
    double squares = 0;
    for (size_t output = 0; output < outputs; output++) {
        struct running_variance variance = {0};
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
    struct network *fresh = NULL;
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
    return trend_start(&run->trend, plan, error) && set_first_weights(run, plan->start, error);
}

struct run *run_new(const struct run_plan *plan, struct error *error)
{
    if (!architecture_check(&plan->architecture, error))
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
        return NULL;
    }
    struct network *network = network_new(&run->plan.architecture, error);
    if (network)
        pass_unpack(run->trainers[0]->passes[0], run->trainers[0]->tensors[served_tensor(run)],
                    network->parameters);
    return network;
}

/* A loss can blow up and stay finite. An epoch has diverged if over a tenth of its steps have a
 * loss this many times both that of the first weights and that of answering zeros; a few outlying
 * rows can't do that. */
enum { BLOWN_RATIO = 1000 };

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

/* Every network takes the same batch, less the rows that are withheld from it. */
struct joint_step {
    struct run *run;
    struct batch batch;
    double rate;
};

/* Returns the network's loss, or 0 if it had nothing to do. */
static double step_network(void *context, size_t network, size_t thread)
{
    (void)thread;
    const struct joint_step *step = context;
    struct run *run = step->run;
    struct batch batch = step->batch;
    struct examples kept; /* the batch is all of them, so that nothing looks ahead past its end */
    if (run->at.ahead[network])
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
    struct step_record record = {0};
    run->at.ahead[network] =
        batch.count == 0 ||
        trainer_step(run->trainers[network], batch, run->at.step + 1, step->rate, &record);
    if (network == 0)
        run->at.pending = record;
    return record.loss;
}

/* False if it was interrupted. */
static bool step_networks(struct run *run, struct batch batch, double rate,
                          struct step_record *record)
{
    const size_t networks = 1 + run->plan.folds;
    if (networks == 1)
        return trainer_step(run->trainers[0], batch, run->at.step + 1, rate, record);
    struct thread_pool *pool =
        thread_pool_for(run->pool, (batch.count + 16) * run->trainers[0]->packed_size);
    const double losses =
        parallel_for(pool, networks, step_network, &(struct joint_step){run, batch, rate});
    if (memchr(run->at.ahead, false, networks))
        return false;
    memset(run->at.ahead, false, networks);
    *record = run->at.pending;
    if (!isfinite(losses))
        run->at.status = RUN_DIVERGED;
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
    if ((at->step == 0 && !at->ahead[0] && !measure_first_loss(run)) ||
        !step_networks(run, batch, rate, record))
        return false;

    at->step++;
    at->samples += (int64_t)batch.count;
    average_add(&at->recent_loss, record->loss);
    at->loss_sum += (double)record->loss * (double)batch.count;
    at->grad_norm_sum += record->grad_norm;
    at->last_rate = rate;
    at->blown_steps +=
        record->loss > BLOWN_RATIO * at->first_loss && record->loss > BLOWN_RATIO * run->zeros_loss;
    if (!isfinite(record->loss) || !isfinite(record->grad_norm) ||
        at->blown_steps * 10 > run->length.steps_per_epoch)
        at->status = RUN_DIVERGED;
    return true;
}

/* Takes the first of the rows that one network answers for off `rows`, and returns its trainer. */
static struct trainer *take_fold(const struct run *run, const struct examples *held_out,
                                 struct range *rows, struct batch *batch)
{
    const size_t fold = run->plan.folds ? held_out->folds[rows->first] : 0;
    *batch = (struct batch){held_out, NULL, rows->first, run->plan.folds ? 0 : rows->count};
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

static bool validate(struct run *run, struct epoch_record *record)
{
    const struct examples *validation = &run->plan.validation;
    struct validation_score all = {0}, score;
    if (validation->rows == 0)
        return true;
    for (struct range rows = {0, validation->rows}; rows.count > 0;) {
        struct batch batch;
        struct trainer *trainer = take_fold(run, validation, &rows, &batch);
        if (!trainer_score(trainer, current_tensor(run), batch, &score))
            return false;
        all.loss += score.loss * ((double)batch.count / (double)validation->rows);
        all.errors += score.errors;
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
    at->blown_steps = 0;
    watch(run, record);
    trend_add(&run->trend, record);
    /* No later step would show it, if the last update overflowed. */
    if (at->status != RUN_GOING &&
        !isfinite(run->trainers[0]->kernels->sum_squares(
            run->trainers[0]->tensors[current_tensor(run)], run->trainers[0]->packed_size)))
        at->status = RUN_DIVERGED;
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

static bool is_within(int64_t value, int64_t low, int64_t high)
{
    return value >= low && value <= high;
}

static bool is_reachable(const struct run *run, const struct run_state *at)
{
    int64_t per_epoch = run->length.steps_per_epoch, rows = (int64_t)run->plan.train.rows;
    int64_t last_epoch = run->length.epochs - (at->status == RUN_GOING);
    return is_within(at->status, RUN_GOING, RUN_DIVERGED) && is_within(at->epoch, 0, last_epoch) &&
           is_within(at->step, at->epoch * per_epoch, (at->epoch + 1) * per_epoch) &&
           is_within(at->samples, 0, (at->epoch + 1) * rows) &&
           is_within(at->blown_steps, 0, per_epoch) && is_within(at->stale_epochs, 0, at->epoch) &&
           is_within(at->plateau_epochs, 0, at->epoch) && is_within(at->cuts, 0, at->epoch) &&
           is_within(at->served.epoch, 0, at->epoch);
}

/* These write or read, as the archive does. */

static void archive_epoch(struct archive *archive, const char *prefix, struct epoch_record *epoch)
{
    archive_prefix(archive, "%s", prefix);
    ARCHIVE_VALUE(archive, "epoch", epoch->epoch);
    ARCHIVE_VALUE(archive, "step", epoch->step);
    ARCHIVE_VALUE(archive, "loss", epoch->loss);
    ARCHIVE_VALUE(archive, "learning_rate", epoch->learning_rate);
    ARCHIVE_VALUE(archive, "grad_norm", epoch->grad_norm);
    ARCHIVE_VALUE(archive, "validation_loss", epoch->validation_loss);
    ARCHIVE_VALUE(archive, "validation_metric", epoch->validation_metric);
    ARCHIVE_VALUE(archive, "dead_units", epoch->dead_units);
}

static void archive_state(struct archive *archive, struct run_state *at)
{
    archive_prefix(archive, "run.");
    ARCHIVE_VALUE(archive, "status", at->status);
    ARCHIVE_VALUE(archive, "step", at->step);
    ARCHIVE_VALUE(archive, "epoch", at->epoch);
    ARCHIVE_VALUE(archive, "samples", at->samples);
    ARCHIVE_VALUE(archive, "recent_loss", at->recent_loss.value);
    ARCHIVE_VALUE(archive, "first_loss", at->first_loss);
    ARCHIVE_VALUE(archive, "loss_sum", at->loss_sum);
    ARCHIVE_VALUE(archive, "grad_norm_sum", at->grad_norm_sum);
    ARCHIVE_VALUE(archive, "last_rate", at->last_rate);
    ARCHIVE_VALUE(archive, "blown_steps", at->blown_steps);
    ARCHIVE_VALUE(archive, "lowest_loss", at->lowest_loss);
    ARCHIVE_VALUE(archive, "stale_epochs", at->stale_epochs);
    ARCHIVE_VALUE(archive, "plateau_epochs", at->plateau_epochs);
    ARCHIVE_VALUE(archive, "cuts", at->cuts);
    archive_epoch(archive, "run.served.", &at->served);
}

static void archive_trend(struct archive *archive, struct trend *trend)
{
    archive_prefix(archive, "trend.");
    ARCHIVE_VALUE(archive, "span_epochs", trend->span_epochs);
    ARCHIVE_VALUE(archive, "span_count", trend->span_count);
    ARCHIVE_MEMBERS(archive, "spans.epochs", trend->spans, TREND_SPANS, epochs);
    ARCHIVE_MEMBERS(archive, "spans.loss", trend->spans, TREND_SPANS, loss);
    ARCHIVE_MEMBERS(archive, "spans.validation_loss", trend->spans, TREND_SPANS, validation_loss);
    ARCHIVE_MEMBERS(archive, "spans.learning_rate", trend->spans, TREND_SPANS, learning_rate);
    ARCHIVE_MEMBERS(archive, "spans.grad_norm", trend->spans, TREND_SPANS, grad_norm);
    ARCHIVE_MEMBERS(archive, "spans.rise", trend->spans, TREND_SPANS, rise);
    ARCHIVE_VALUE(archive, "peak_rate", trend->peak_rate);
    ARCHIVE_VALUE(archive, "dead_since", trend->dead_since);
    ARCHIVE_VALUE(archive, "dead_units", trend->dead_units);
    archive_epoch(archive, "trend.first.", &trend->first);
    archive_epoch(archive, "trend.last.", &trend->last);
}

static void archive_tensors(struct archive *archive, struct trainer *trainer, size_t network_number,
                            struct network *network)
{
    static const char *const names[] = {[TENSOR_WEIGHTS] = "weights",
                                        [TENSOR_FIRST_MOMENT] = "first_moment",
                                        [TENSOR_SECOND_MOMENT] = "second_moment",
                                        [TENSOR_AVERAGE] = "average",
                                        [TENSOR_BEST] = "best"};
    for (enum tensor tensor = 0; tensor < TENSOR_COUNT; tensor++) {
        if (!trainer->tensors[tensor])
            continue;
        if (network_number == 0)
            archive_prefix(archive, "%s.", names[tensor]);
        else
            archive_prefix(archive, "folds.%zu.%s.", network_number - 1, names[tensor]);
        if (archive->out)
            pass_unpack(trainer->passes[0], trainer->tensors[tensor], network->parameters);
        network_archive_parameters(network, archive);
        if (!archive->out)
            pass_pack(trainer->passes[0], network->parameters, trainer->tensors[tensor]);
    }
}

static bool archive_run(struct archive *archive, struct run *run, struct error *error)
{
    struct network *network = network_new(&run->plan.architecture, error);
    if (!network)
        return false;
    archive_state(archive, &run->at);
    archive_trend(archive, &run->trend);
    if (run->plan.folds) {
        archive_prefix(archive, "run.interrupted.");
        archive_vector(archive, "ahead", DTYPE_U8, run->at.ahead, 1 + run->plan.folds, 1);
        ARCHIVE_VALUE(archive, "loss", run->at.pending.loss);
        ARCHIVE_VALUE(archive, "learning_rate", run->at.pending.learning_rate);
        ARCHIVE_VALUE(archive, "grad_norm", run->at.pending.grad_norm);
    }
    for (size_t i = 0; i <= run->plan.folds; i++)
        archive_tensors(archive, run->trainers[i], i, network);
    network_free(network);
    return true;
}

void run_save(const struct run *run, struct archive *archive)
{
    if (!archive_run(archive, (struct run *)run, &(struct error){0}))
        archive->out->failed = true;
}

bool run_restore(struct run *run, struct archive *archive, struct error *error)
{
    if (!archive_run(archive, run, error))
        return false;
    run->at.recent_loss.count = run->at.step;
    archive_require(archive, is_reachable(run, &run->at) &&
                                 is_within(run->trend.span_count, 0, TREND_SPANS) &&
                                 is_within(run->trend.span_epochs, 1, run->length.epochs));
    return archive_check(archive, "damaged_checkpoint", "checkpoint", error);
}
