#include "server/jobs/attempt/attempt.h"

#include "server/base/clock.h"
#include "server/jobs/attempt/scoring.h"
#include "server/json/emit.h"
#include "server/models/validation_rows.h"

#include <glib.h>
#include <inttypes.h>
#include <link.h>
#include <xxhash.h>

constexpr double SLICE_SECONDS = 0.01;
/* Checkpoints of a large network are spaced out to this many times what it takes to make one. */
constexpr double CHECKPOINT_SPACING = 200;
enum { MAX_SLICE_STEPS = 1 << 14, MAX_UNSENT_BYTES = 4 << 20 };

struct attempt {
    struct executor *executor;
    struct assignment *assignment;
    struct job_plan plan;
    struct run *run;
    struct row_buffer background;
    struct job_progress progress;
    struct report filling, sent;    /* training fills one while the other is stored */
    struct bytes checkpoint, model; /* that `sent` borrows */
    size_t slice_steps;
    double report_due, checkpoint_due, checkpoint_interval;
    int64_t checkpoint_samples; /* that had been trained on by the last */
    struct error error;
};

static void begin_report(struct attempt *attempt)
{
    const struct run_plan *run = &attempt->plan.run;
    struct report *report = &attempt->filling;
    report->rows = (int64_t)run->train.rows;
    report->batch_rows = (int64_t)training_batch_rows(&run->training, run->train.rows);
    report->after_step = attempt->progress.run.step;
    report->after_epoch = attempt->progress.run.epoch;
    report->seconds_before = attempt->progress.seconds;
    attempt->report_due = attempt->progress.seconds + attempt->executor->report_seconds;
}

/* The linker's notes hold the build's id. The program itself is listed first. */
static int hash_notes(struct dl_phdr_info *program, [[maybe_unused]] size_t size, void *hash)
{
    for (const ElfW(Phdr) *part = program->dlpi_phdr;
         part < program->dlpi_phdr + program->dlpi_phnum; part++) {
        if (part->p_type == PT_NOTE)
            *(uint64_t *)hash = XXH3_64bits_withSeed((void *)(program->dlpi_addr + part->p_vaddr),
                                                     part->p_memsz, *(uint64_t *)hash);
    }
    return 1;
}

/* Differs whenever rounding may. */
static uint64_t platform_of(const struct run *run)
{
    g_autofree char *kernels = g_strjoin(" ", run_kernel(run), precision_names[run_precision(run)],
                                         kernels_openblas_core(), nullptr);
    uint64_t hash = XXH3_64bits(kernels, strlen(kernels));
    dl_iterate_phdr(hash_notes, &hash);
    return hash;
}

/* The run is a function of its spec, so a checkpoint that can't be read costs nothing but time. */
static bool restore(struct attempt *attempt, const struct bytes *checkpoint)
{
    struct texts *warnings = &attempt->filling.warnings;
    struct error *error = &attempt->error;
    struct archive archive = archive_open(cursor_of(checkpoint));
    uint64_t platform;
    ARCHIVE_VALUE(&archive, "platform", platform);
    if (run_restore(attempt->run, &archive, error))
        return platform == platform_of(attempt->run) ||
               texts_add(warnings,
                         "From step %" PRId64 " the job ran on another build or type of CPU, so it "
                         "may differ in rounding from an unbroken run.",
                         run_progress(attempt->run).step + 1) ||
               error_no_memory(error);
    if (error->kind == ERROR_NO_MEMORY)
        return false;
    run_free(attempt->run);
    attempt->assignment->seconds = 0;
    attempt->assignment->after_crash = true;
    return (attempt->run = run_new(&attempt->plan.run, error)) &&
           (texts_add(warnings,
                      "The job's checkpoint could not be read, so it started again from step 1.") ||
            error_no_memory(error));
}

static bool set_up(struct attempt *attempt)
{
    struct executor *executor = attempt->executor;
    struct assignment *assignment = attempt->assignment;
    struct error *error = &attempt->error;
    bool ok = job_plan_open(&attempt->plan, executor->features, assignment, executor->stop, error);
    attempt->plan.run.max_threads = executor->max_threads;
    /* Only the checkpoint is still needed, and the run is about to take its own memory. */
    struct bytes checkpoint = assignment->checkpoint;
    assignment->checkpoint = (struct bytes){};
    assignment_clear(assignment);
    ok = ok &&
         background_choose(&attempt->background, attempt->plan.encoder, &attempt->plan.run.train,
                           error) &&
         (attempt->run = run_new(&attempt->plan.run, error)) &&
         (!checkpoint.size || restore(attempt, &checkpoint));
    bytes_clear(&checkpoint);
    if (!ok)
        return false;

    struct job_progress *progress = &attempt->progress;
    *progress =
        (struct job_progress){.run = run_progress(attempt->run), .seconds = assignment->seconds};
    g_strlcpy(progress->kernel, run_kernel(attempt->run), sizeof progress->kernel);
    g_strlcpy(progress->precision, precision_names[run_precision(attempt->run)],
              sizeof progress->precision);
    attempt->slice_steps = 1;
    attempt->checkpoint_samples = progress->run.samples;
    attempt->checkpoint_interval = assignment->after_crash ? 0 : assignment->checkpoint_seconds;
    attempt->checkpoint_due = assignment->seconds + attempt->checkpoint_interval;
    begin_report(attempt);
    return run_precision(attempt->run) == attempt->plan.run.training.precision ||
           texts_add(&attempt->filling.warnings,
                     "The %s kernels have no bf16 on this CPU, so the job runs in fp32.",
                     progress->kernel) ||
           error_no_memory(error);
}

static bool train_slice(struct attempt *attempt)
{
    struct job_progress *progress = &attempt->progress;
    struct report *report = &attempt->filling;
    size_t steps = attempt->slice_steps, epoch_steps = progress->run.steps / progress->run.epochs;
    if (attempt->assignment->hold_epoch)
        steps = min_size(steps, attempt->assignment->hold_epoch * epoch_steps - progress->run.step);
    struct run_slice slice = {
        .max_steps = steps,
        .max_epochs = steps / epoch_steps + 2,
        .threads = attempt->executor->on_progress(attempt->executor, progress),
        .stop = attempt->executor->stop,
    };
    slice.steps = bytes_extend(&report->steps, slice.max_steps * sizeof *slice.steps);
    slice.epochs = bytes_extend(&report->epochs, slice.max_epochs * sizeof *slice.epochs);
    if (!slice.steps || !slice.epochs)
        return error_no_memory(&attempt->error);

    double start = clock_seconds();
    run_advance(attempt->run, &slice);
    double taken = clock_seconds() - start;
    report->steps.size -= (slice.max_steps - slice.step_count) * sizeof *slice.steps;
    report->epochs.size -= (slice.max_epochs - slice.epoch_count) * sizeof *slice.epochs;
    progress->run = run_progress(attempt->run);
    progress->seconds += taken;
    attempt->slice_steps =
        (size_t)fmin(MAX_SLICE_STEPS, fmax(1, (double)steps * fmin(4, SLICE_SECONDS / taken)));
    return true;
}

static enum job_state next_state(const struct attempt *attempt)
{
    const struct job_progress *progress = &attempt->progress;
    if (progress->run.status == RUN_DIVERGED)
        return JOB_FAILED;
    if (progress->run.status != RUN_GOING || progress->seconds >= attempt->plan.time_limit_seconds)
        return JOB_SUCCEEDED;
    if (attempt->assignment->hold_epoch && progress->run.epoch >= attempt->assignment->hold_epoch)
        return JOB_PAUSED;
    return *attempt->executor->stop ? JOB_QUEUED : JOB_RUNNING;
}

static char *diagnosis_json(const struct attempt *attempt)
{
    struct finding findings[FAULT_COUNT];
    size_t count = run_diagnose(attempt->run, findings);
    struct bytes out = {};
    emit_array(&out, nullptr);
    for (size_t i = 0; i < count; i++) {
        emit_object(&out, nullptr);
        emit_text(&out, "kind", fault_names[findings[i].fault]);
        emit_integer(&out, "since_epoch", findings[i].since_epoch);
        emit_text(&out, "evidence", findings[i].evidence);
        emit_text(&out, "advice", findings[i].advice);
        emit_object_end(&out);
    }
    emit_array_end(&out);
    return emit_finish(&out);
}

static char *model_summary_json(const struct attempt *attempt, const struct model *model)
{
    struct bytes out = {};
    emit_object(&out, nullptr);
    emit_integer(&out, "members", (int64_t)model->ensemble.count);
    emit_integer(&out, "parameters", (int64_t)ensemble_parameters(&model->ensemble));
    emit_array(&out, "recipes");
    for (size_t i = 0; i < training_recipes(&attempt->plan.run.training); i++) {
        const struct recipe_result recipe = run_recipe_result(attempt->run, i);
        emit_object(&out, nullptr);
        emit_integer(&out, "members", (int64_t)recipe.members);
        emit_integer(&out, "parameters", (int64_t)recipe.parameters);
        emit_number(&out, "weight", recipe.weight);
        emit_number(&out, "validation_loss", recipe.validation_loss);
        emit_integer(&out, "best_epoch", recipe.best_epoch ? recipe.best_epoch : UNSET);
        emit_object_end(&out);
    }
    emit_array_end(&out);
    emit_object_end(&out);
    return emit_finish(&out);
}

/* A running job's model is served only if the job is stopped right after a crash, which is worth a
 * percent or two of its time. */
static bool is_scoring_due(const struct attempt *attempt)
{
    enum { SLIGHT_WORK = 1 << 27, TRAINED_PER_SCORED = 30 };
    const struct job_plan *plan = &attempt->plan;
    const size_t rows = plan->data->validation.examples.rows + plan->data->known.examples.rows;
    return attempt->sent.next != JOB_RUNNING ||
           rows * plan->run.architecture.parameter_count * training_recipes(&plan->run.training) <=
               SLIGHT_WORK ||
           attempt->progress.run.samples - attempt->checkpoint_samples >=
               (int64_t)rows * TRAINED_PER_SCORED;
}

static bool add_scores(struct attempt *attempt, struct model *model)
{
    struct report *report = &attempt->sent;
    const size_t row_bytes =
        attempt->assignment->is_trial ? TRIAL_VALIDATION_BYTES : JOB_VALIDATION_BYTES;
    if (!score_run(attempt->run, &attempt->plan, model, row_bytes, &report->scores,
                   &attempt->error))
        return false;
    attempt->plan.decision = model->decision; /* its threshold stands until the next is chosen */
    const enum figure metric =
        model->encoder->task == TASK_REGRESSION ? FIGURE_R2 : FIGURE_ACCURACY;
    if (report->scores.metrics)
        report->progress.run.served.validation_metric = report->scores.figures[metric].value;
    return report->next != JOB_SUCCEEDED || attempt->assignment->is_trial ||
           score_columns(attempt->run, &attempt->plan, model, &report->scores, &attempt->error);
}

static bool add_model(struct attempt *attempt)
{
    struct model model = {attempt->plan.encoder, .decision = attempt->plan.decision,
                          .background = attempt->background};
    bool ok = run_ensemble(attempt->run, &model.ensemble, &attempt->error) &&
              (!is_scoring_due(attempt) || add_scores(attempt, &model)) &&
              ((attempt->sent.model_summary = model_summary_json(attempt, &model)) ||
               error_no_memory(&attempt->error));
    if (ok)
        model_save(&model, &attempt->model);
    conformal_clear(&model.conformal);
    ensemble_clear(&model.ensemble);
    attempt->sent.model = cursor_of(&attempt->model);
    return ok && (!attempt->model.failed || error_no_memory(&attempt->error));
}

/* The model goes with it, so a job that stops at this checkpoint can serve. */
static bool add_checkpoint(struct attempt *attempt)
{
    double start = clock_seconds();
    if (!add_model(attempt))
        return false;
    struct archive archive = archive_create(&attempt->checkpoint);
    ARCHIVE_VALUE(&archive, "platform", (uint64_t){platform_of(attempt->run)});
    run_save(attempt->run, &archive);
    archive_finish(&archive);
    attempt->sent.checkpoint = cursor_of(&attempt->checkpoint);
    double usual = attempt->assignment->checkpoint_seconds;
    double spaced = fmax(usual, fmin(10 * usual, CHECKPOINT_SPACING * (clock_seconds() - start)));
    attempt->checkpoint_interval = fmin(spaced, 2 * attempt->checkpoint_interval + SLICE_SECONDS);
    attempt->checkpoint_due = attempt->progress.seconds + attempt->checkpoint_interval;
    attempt->checkpoint_samples = attempt->progress.run.samples;
    return !attempt->checkpoint.failed || error_no_memory(&attempt->error);
}

static void clear_sent(struct attempt *attempt)
{
    report_clear(&attempt->sent);
    bytes_clear(&attempt->checkpoint);
    bytes_clear(&attempt->model);
}

/* Makes `sent` of what has been filled. The report before it must have been awaited. */
static bool finish_report(struct attempt *attempt, enum job_state next)
{
    clear_sent(attempt);
    attempt->sent = attempt->filling;
    attempt->filling = (struct report){};
    begin_report(attempt);

    struct report *report = &attempt->sent;
    report->progress = attempt->progress;
    report->diagnosis = diagnosis_json(attempt);
    report->next = next;
    const struct run_progress *run = &attempt->progress.run;
    if (next == JOB_FAILED) {
        report->error_code = g_strdup("diverged");
        report->error_detail = g_strdup_printf(
            "the loss blew up at step %" PRId64
            "; lower optimizer.learning_rate from %g, set optimizer.clip_norm, or scale the inputs",
            run->step, attempt->plan.run.training.optimizer.learning_rate);
    } else if (next == JOB_SUCCEEDED) {
        if (run->status == RUN_GOING &&
            !texts_add(&report->warnings,
                       "The time limit ended the job after step %" PRId64 " of %" PRId64 ".",
                       run->step, run->steps))
            return error_no_memory(&attempt->error);
        return add_model(attempt);
    } else if (next != JOB_RUNNING || attempt->progress.seconds >= attempt->checkpoint_due) {
        return add_checkpoint(attempt);
    }
    return true;
}

/* Training waits for the store only when too much has piled up. */
static bool is_report_due(const struct attempt *attempt)
{
    return attempt->filling.steps.size + attempt->filling.epochs.size > MAX_UNSENT_BYTES ||
           (attempt->progress.seconds >= fmin(attempt->report_due, attempt->checkpoint_due) &&
            !attempt->executor->in_flight);
}

static bool train_to_end(struct attempt *attempt)
{
    struct executor *executor = attempt->executor;
    for (;;) {
        bool ok = next_state(attempt) != JOB_RUNNING || train_slice(attempt);
        enum job_state next = next_state(attempt);
        if (ok && next == JOB_RUNNING && !is_report_due(attempt))
            continue;
        executor->on_progress(executor, &attempt->progress);
        if (!executor->await(executor))
            return false;
        if (!ok || !finish_report(attempt, next))
            return attempt_fail(&attempt->error, executor);
        executor->send(executor, &attempt->sent);
        if (next != JOB_RUNNING)
            return executor->await(executor);
    }
}

bool attempt_run(struct assignment *assignment, struct executor *executor)
{
    struct attempt attempt = {.executor = executor, .assignment = assignment};
    bool stored =
        set_up(&attempt) ? train_to_end(&attempt) : attempt_fail(&attempt.error, executor);
    report_clear(&attempt.filling);
    clear_sent(&attempt);
    run_free(attempt.run);
    row_buffer_clear(&attempt.background);
    job_plan_close(&attempt.plan, executor->features);
    return stored;
}

/* Unless the fault is the job's own, it keeps its checkpoint and can be resumed. */
bool attempt_fail(const struct error *cause, struct executor *executor)
{
    struct report report = {.next = JOB_QUEUED};
    if (cause->kind != ERROR_BUSY || !*executor->stop)
        report = (struct report){.next = cause->kind == ERROR_INVALID ? JOB_FAILED : JOB_PAUSED,
                                 .error_code = g_strdup(cause->code),
                                 .error_detail = g_strdup(cause->detail)};
    executor->send(executor, &report);
    bool stored = executor->await(executor);
    report_clear(&report);
    return stored;
}
