#include "core/train/run.h"

#include "core/base/cpu.h"
#include "core/base/random.h"
#include "core/train/blend.h"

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

struct recipe_result run_recipe_result(const struct run *run, size_t index)
{
    const struct run_recipe *recipe = &run->recipes[index];
    const struct epoch_record *served = run->recipe_count > 1 ? &recipe->served : &run->at.served;
    return (struct recipe_result){run->bag,
                                  run->bag * recipe->networks->plan.architecture.parameter_count,
                                  recipe->weight, served->validation_loss, served->epoch};
}

const char *run_kernel(const struct run *run)
{
    return run->networks->trainer->kernels->name;
}

enum precision run_precision(const struct run *run)
{
    return run->networks->trainer->passes[0]->work.options.bf16 ? PRECISION_BF16 : PRECISION_FP32;
}

size_t run_diagnose(const struct run *run, struct finding findings[FAULT_COUNT])
{
    return trend_diagnose(&run->trend, (enum run_status)run->at.status, findings);
}

bool run_ensemble(const struct run *run, struct ensemble *ensemble, struct error *error)
{
    *ensemble = (struct ensemble){.bag = run->bag};
    if (run->at.status == RUN_DIVERGED)
        return error_set(error, ERROR_CONFLICT, "diverged",
                         "the run diverged, so it has no model; lower the learning rate");
    for (const struct run_network *each = run->networks; each < run->networks + run->network_count;
         each++) {
        const struct run_recipe *recipe = each->recipe;
        if (!each->serves || recipe->weight == 0)
            continue;
        struct network *network = network_new(&each->plan.architecture, error);
        if (!network)
            return false;
        pass_unpack(each->trainer->passes[0], each->trainer->tensors[served_tensor(run, recipe)],
                    network->parameters);
        ensemble->members[ensemble->count++] =
            (struct ensemble_member){network, recipe->weight / (double)run->bag, recipe->log_scale,
                                     (uint32_t)(recipe - run->recipes)};
    }
    return true;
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
        sample->rows[i] = (uint32_t)even_sample(i, count, train->rows);
    return (struct batch){&sample->examples, sample->rows, 0, count};
}

static bool measure_first_loss(struct run *run)
{
    struct probe_rows sample;
    struct validation_score score;
    bool done = trainer_score(run->networks->trainer, TENSOR_WEIGHTS,
                              take_sample(&run->networks->plan.train, &sample), &score);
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

static double step_network(void *context, size_t index, [[maybe_unused]] size_t thread)
{
    const struct joint_step *step = context;
    struct run_network *network = &step->run->networks[index];
    if (network->outcome != STEP_NOT_TAKEN || network->recipe->stopped)
        return 0;
    struct batch batch = step->batch;
    struct examples kept;
    batch.examples = &network->plan.train;
    if (network->fold != NO_FOLD) {
        kept = *batch.examples; /* the batch is all of them, so nothing looks ahead past its end */
        kept.rows = 0;
        for (size_t i = batch.first; i < batch.first + batch.count; i++) {
            network->rows[kept.rows] = batch.order ? batch.order[i] : (uint32_t)i;
            kept.rows += !(kept.withheld[network->rows[kept.rows]] >> network->fold & 1);
        }
        batch = (struct batch){&kept, network->rows, 0, kept.rows};
    }
    struct step_record *record = &network->record;
    *record = (struct step_record){};
    if (batch.count > 0 &&
        !trainer_step(network->trainer, batch, step->run->at.step + 1, step->rate, record))
        return 1;
    network->outcome = batch.count == 0                                        ? STEP_EMPTY
                       : isfinite(record->loss) && isfinite(record->grad_norm) ? STEP_TAKEN
                                                                               : STEP_OVERFLOWED;
    return 0;
}

/* The record is the mean over the members that took the step. False if it was interrupted. A fold
 * that overflows ends the run too, since it leaves no score. */
static bool step_networks(struct run *run, struct batch batch, double rate,
                          struct step_record *record)
{
    /* Updating the weights costs about as much as 16 more rows. */
    if (parallel_for(pool_for(run, batch.count + 16), run->network_count, step_network,
                     &(struct joint_step){run, batch, rate}) > 0)
        return false;
    double loss = 0, grad_norm = 0, members = 0;
    for (struct run_network *each = run->networks; each < run->networks + run->network_count;
         each++) {
        if (each->outcome == STEP_OVERFLOWED)
            run->at.status = RUN_DIVERGED;
        if (each->serves && (each->outcome == STEP_TAKEN || each->outcome == STEP_OVERFLOWED)) {
            loss += each->record.loss;
            grad_norm += each->record.grad_norm;
            members++;
        }
        each->outcome = STEP_NOT_TAKEN;
    }
    members = fmax(members, 1);
    *record =
        (struct step_record){(float)(loss / members), (float)rate, (float)(grad_norm / members)};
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
    if ((at->step == 0 && run->networks->outcome == STEP_NOT_TAKEN && !measure_first_loss(run)) ||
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

void run_predict(struct run *run, const struct examples *held_out, struct range rows,
                 float *outputs)
{
    uint64_t mode = flush_to_zero_begin();
    blend_predict(run, held_out, rows, outputs);
    flush_to_zero_end(mode);
}

static double count_dead_units(struct run *run, int64_t epoch)
{
    const struct run_plan *plan = &run->plan;
    bool due = (epoch - 1) % (int64_t)divide_up(PROBE_PERIOD_ROWS, plan->train.rows) == 0 ||
               epoch == run->length.epochs;
    if (!due)
        return NAN;
    struct probe_rows sample;
    return trainer_dead_units(run->networks->trainer,
                              take_sample(&run->networks->plan.train, &sample));
}

static bool has_stopped(const struct run *run)
{
    for (size_t i = 0; i < run->recipe_count; i++)
        if (!run->recipes[i].stopped)
            return false;
    return true;
}

/* Each record of a blend scores the served weights, which may be those of earlier epochs. */
static struct epoch_record blend_record(const struct run *run, const struct epoch_record *last)
{
    struct epoch_record served = *last;
    served.epoch = 0;
    for (const struct run_recipe *recipe = run->recipes; recipe < run->recipes + run->recipe_count;
         recipe++) {
        if (recipe->weight > 0 && recipe->served.epoch > served.epoch) {
            served.epoch = recipe->served.epoch;
            served.loss = recipe->served.loss;
        }
    }
    return served;
}

/* Acts on whether the watched loss has reached a new low. */
static void watch(struct run *run, const struct epoch_record *record, bool lowest)
{
    const struct training *training = &run->plan.training;
    struct run_state *at = &run->at;
    if (training->schedule.kind == SCHEDULE_PLATEAU) {
        bool warming_up = schedule_is_warming_up(&training->schedule, run->length,
                                                 at->step - run->length.steps_per_epoch);
        at->plateau_epochs = lowest || warming_up ? 0 : at->plateau_epochs + 1;
        if (at->plateau_epochs >= training->schedule.patience) {
            at->cuts++;
            at->plateau_epochs = 0;
        }
    }
    if (run->recipe_count > 1)
        at->served = blend_record(run, record);
    else if (lowest || !run->networks->plan.training.early_stopping.enabled)
        at->served = *record;
    if (at->epoch == run->length.epochs)
        at->status = RUN_FINISHED;
    else if (has_stopped(run))
        at->status = RUN_STOPPED_EARLY;
}

/* Whether the run ends on weights that overflowed, or has had no time to recover from a spike. No
 * later step would show either. */
static bool ends_blown(struct run *run)
{
    for (size_t i = 0; i < run->network_count; i++) {
        const struct trainer *each = run->networks[i].trainer;
        if (!isfinite(
                each->kernels->sum_squares(each->tensors[current_tensor(run)], each->packed_size)))
            return true;
    }
    if (run->at.blown_steps == 0)
        return false;
    struct probe_rows sample;
    const struct batch batch = take_sample(&run->networks->plan.train, &sample);
    struct validation_score last, served;
    /* The epoch is closed, so this can't be taken up again. */
    run->networks->trainer->stop = nullptr;
    trainer_score(run->networks->trainer, TENSOR_WEIGHTS, batch, &last);
    trainer_score(run->networks->trainer, served_tensor(run, run->recipes), batch, &served);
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
    if (!blend_validate(run))
        return false;
    record->dead_units = count_dead_units(run, record->epoch);
    at->epoch++;
    at->loss_sum = at->grad_norm_sum = 0;
    watch(run, record, blend_update(run, record));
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
    for (size_t i = 0; i < run->network_count; i++) {
        struct trainer *trainer = run->networks[i].trainer;
        trainer->stop = slice->stop;
        if (trainer->pool)
            thread_pool_set_threads(trainer->pool, slice->threads / run->network_count);
    }
    slice->step_count = slice->epoch_count = 0;
    while (run->at.status == RUN_GOING && advance_once(run, slice))
        continue;
    flush_to_zero_end(mode);
    return (enum run_status)run->at.status;
}
