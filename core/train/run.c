/* Advancing a run: steps, and what happens at the end of an epoch. */
#include "core/base/flush.h"
#include "core/base/random.h"
#include "core/run/state.h"

/* A loss can blow up and stay finite. An epoch has diverged if over a tenth of its steps have a
 * loss this many times both that of the first weights and that of knowing nothing; a few outlying
 * rows can't do that. */
enum { BLOWN_RATIO = 1000 };

/* Dead units are counted once in this many trained rows. */
enum { PROBE_PERIOD_ROWS = 1 << 15 };

/* Evenly spaced training rows. */
struct sample {
    struct examples examples;
    uint32_t rows[256];
};

static struct batch take_sample(const struct examples *train, struct sample *sample)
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
    struct sample sample;
    struct assessment assessment;
    bool done = engine_assess(run->engine, TENSOR_WEIGHTS, take_sample(&run->plan.train, &sample),
                              &assessment);
    run->at.first_loss = assessment.loss;
    return done;
}

static bool take_step(struct run *run, struct step_record *record)
{
    const struct training *training = &run->plan.training;
    struct position *at = &run->at;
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
    if ((at->step == 0 && !measure_first_loss(run)) ||
        !engine_step(run->engine, batch, at->step + 1, rate, record))
        return false;

    at->step++;
    at->samples += (int64_t)batch.count;
    average_add(&at->recent_loss, record->loss);
    at->loss_sum += (double)record->loss * (double)batch.count;
    at->grad_norm_sum += record->grad_norm;
    at->last_rate = rate;
    at->blown_steps +=
        record->loss > BLOWN_RATIO * at->first_loss && record->loss > BLOWN_RATIO * run->blind_loss;
    if (!isfinite(record->loss) || !isfinite(record->grad_norm) ||
        at->blown_steps * 10 > run->length.steps_per_epoch)
        at->status = RUN_DIVERGED;
    return true;
}

static bool validate(struct run *run, struct epoch_record *record)
{
    const struct examples *validation = &run->plan.validation;
    struct assessment assessment;
    if (validation->rows == 0)
        return true;
    if (!engine_assess(run->engine, run_current_tensor(run),
                       (struct batch){validation, NULL, 0, validation->rows}, &assessment))
        return false;
    bool classifies = run->plan.shape.task == TASK_CLASSIFICATION;
    record->validation_loss = assessment.loss;
    record->validation_metric =
        1 - assessment.misses / (classifies ? (double)validation->rows : run->validation_spread);
    return true;
}

static double count_dead_units(struct run *run, int64_t epoch)
{
    const struct run_plan *plan = &run->plan;
    bool due = (epoch - 1) % (int64_t)divide_up(PROBE_PERIOD_ROWS, plan->train.rows) == 0 ||
               epoch == run->length.epochs;
    if (!due || plan->shape.activation != ACTIVATION_RELU || plan->shape.layers == 1)
        return NAN;
    struct sample sample;
    return engine_dead_units(run->engine, take_sample(&plan->train, &sample));
}

/* Feeds the watched loss to early stopping and to the plateau schedule. */
static void watch(struct run *run, const struct epoch_record *record)
{
    const struct training *training = &run->plan.training;
    struct position *at = &run->at;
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
    if (lowest && training->early_stopping.enabled)
        engine_copy(run->engine, run_current_tensor(run), TENSOR_BEST);
    if (at->epoch == run->length.epochs)
        at->status = RUN_FINISHED;
    else if (training->early_stopping.enabled &&
             at->stale_epochs >= training->early_stopping.patience)
        at->status = RUN_STOPPED_EARLY;
}

static bool close_epoch(struct run *run, struct epoch_record *record)
{
    struct position *at = &run->at;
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
    /* No later step would show it, if the last update overflowed. */
    if (at->status != RUN_GOING && !engine_is_finite(run->engine, run_current_tensor(run)))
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
    engine_allow(run->engine, slice->threads, slice->stop);
    slice->step_count = slice->epoch_count = 0;
    while (run->at.status == RUN_GOING && advance_once(run, slice))
        continue;
    flush_to_zero_end(mode);
    return (enum run_status)run->at.status;
}
