#include "server/jobs/attempt.h"

#include "core/base/numbers.h"
#include "server/base/clock.h"
#include "server/jobs/checkpoint.h"
#include "server/json/emit.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const double SLICE_SECONDS = 0.01;
/* Checkpoints of a large network are spaced out to this many times what it takes to copy one. */
static const double CHECKPOINT_SPACING = 200;
enum { MAX_SLICE_STEPS = 1 << 14, MAX_UNSENT_BYTES = 4 << 20 };

/* A report with what it borrows. */
struct parcel {
    struct report report;
    struct bytes steps, epochs;
    struct texts warnings;
    char *diagnosis;
};

struct attempt {
    const struct attempt_host *host;
    struct terms terms;
    double time_limit_seconds;
    struct job_plan plan;
    struct run *run;
    struct trend trend;
    struct job_progress progress;
    struct parcel filling, sent; /* training fills one while the other is stored */
    size_t slice_steps;
    double report_due, checkpoint_due, checkpoint_interval;
    struct error error;
};

static void parcel_clear(struct parcel *parcel)
{
    free(parcel->report.checkpoint.data);
    free(parcel->report.model.data);
    free(parcel->steps.data);
    free(parcel->epochs.data);
    free(parcel->diagnosis);
    texts_clear(&parcel->warnings);
    *parcel = (struct parcel){0};
}

static void begin_history(struct attempt *attempt)
{
    const struct run_plan *run = &attempt->plan.run;
    attempt->filling.report.history = (struct history_batch){
        .rows = (int64_t)run->train.rows,
        .batch_rows = (int64_t)training_batch_rows(&run->training, run->train.rows),
        .after_step = attempt->progress.run.step,
        .after_epoch = attempt->progress.run.epoch,
        .seconds_before = attempt->progress.seconds,
    };
    attempt->report_due = attempt->progress.seconds + attempt->host->report_seconds;
}

static bool start_afresh(struct attempt *attempt)
{
    return (attempt->run = run_new(&attempt->plan.run, &attempt->error)) &&
           trend_start(&attempt->trend, &attempt->plan.run, &attempt->error);
}

/* The run is a function of its spec, so a checkpoint that can't be read costs nothing but time. */
static bool start_from(struct attempt *attempt, const struct bytes *checkpoint)
{
    struct texts *warnings = &attempt->filling.warnings;
    if (!start_afresh(attempt))
        return false;
    if (!checkpoint->size ||
        checkpoint_restore(attempt->run, &attempt->trend, checkpoint, warnings, &attempt->error))
        return true;
    if (attempt->error.kind == ERROR_NO_MEMORY)
        return false;
    run_free(attempt->run);
    attempt->terms.seconds = 0;
    attempt->terms.after_crash = true;
    return start_afresh(attempt) &&
           (texts_add(warnings,
                      "The job's checkpoint could not be read, so it started again from step 1.") ||
            error_no_memory(&attempt->error));
}

static bool set_up(struct attempt *attempt, struct assignment *assignment)
{
    const struct attempt_host *host = attempt->host;
    const struct terms *terms = &attempt->terms;
    struct error *error = &attempt->error;
    struct texts *warnings = &attempt->filling.warnings;
    bool ok = assignment_open_plan(assignment, &host->tables, host->stop, &attempt->plan,
                                   &attempt->time_limit_seconds, error);
    attempt->plan.run.kernel = (enum kernel_choice)terms->kernel;
    attempt->plan.run.max_threads = host->max_threads;
    ok = ok && start_from(attempt, &assignment->checkpoint);
    assignment_clear(assignment);
    if (!ok)
        return false;

    struct job_progress *progress = &attempt->progress;
    *progress = (struct job_progress){.run = run_progress(attempt->run), .seconds = terms->seconds};
    snprintf(progress->kernel, sizeof progress->kernel, "%s", run_kernel(attempt->run));
    snprintf(progress->precision, sizeof progress->precision, "%s",
             precision_names[run_precision(attempt->run)]);
    attempt->slice_steps = 1;
    attempt->checkpoint_interval = terms->after_crash ? 0 : terms->checkpoint_seconds;
    attempt->checkpoint_due = terms->seconds + attempt->checkpoint_interval;
    begin_history(attempt);
    return run_precision(attempt->run) == attempt->plan.run.training.precision ||
           texts_add(warnings, "The %s kernels have no bf16 on this CPU, so the job runs in fp32.",
                     progress->kernel) ||
           error_no_memory(error);
}

static bool train_slice(struct attempt *attempt)
{
    struct job_progress *progress = &attempt->progress;
    struct parcel *parcel = &attempt->filling;
    size_t steps = attempt->slice_steps, epoch_steps = progress->run.steps / progress->run.epochs;
    if (attempt->terms.hold_epoch)
        steps = min_size(steps, attempt->terms.hold_epoch * epoch_steps - progress->run.step);
    struct run_slice slice = {
        .max_steps = steps,
        .max_epochs = steps / epoch_steps + 2,
        .threads = attempt->host->on_progress(attempt->host->context, progress),
        .stop = attempt->host->stop,
    };
    slice.steps = bytes_extend(&parcel->steps, slice.max_steps * sizeof *slice.steps);
    slice.epochs = bytes_extend(&parcel->epochs, slice.max_epochs * sizeof *slice.epochs);
    if (!slice.steps || !slice.epochs)
        return error_no_memory(&attempt->error);

    double start = clock_seconds();
    run_advance(attempt->run, &slice);
    double taken = clock_seconds() - start;
    parcel->steps.size -= (slice.max_steps - slice.step_count) * sizeof *slice.steps;
    parcel->epochs.size -= (slice.max_epochs - slice.epoch_count) * sizeof *slice.epochs;
    for (size_t i = 0; i < slice.epoch_count; i++)
        trend_add(&attempt->trend, &slice.epochs[i]);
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
    if (progress->run.status != RUN_GOING || progress->seconds >= attempt->time_limit_seconds)
        return JOB_SUCCEEDED;
    if (attempt->terms.hold_epoch && progress->run.epoch >= attempt->terms.hold_epoch)
        return JOB_PAUSED;
    return *attempt->host->stop ? JOB_QUEUED : JOB_RUNNING;
}

static char *diagnosis_json(const struct attempt *attempt)
{
    struct finding findings[FAULT_COUNT];
    size_t count = trend_diagnose(&attempt->trend, attempt->progress.run.status, findings);
    struct bytes out = {0};
    emit_array(&out, NULL);
    for (size_t i = 0; i < count; i++) {
        emit_object(&out, NULL);
        emit_text(&out, "kind", fault_names[findings[i].fault]);
        emit_integer(&out, "since_epoch", findings[i].since_epoch);
        emit_text(&out, "evidence", findings[i].evidence);
        emit_text(&out, "advice", findings[i].advice);
        emit_object_end(&out);
    }
    emit_array_end(&out);
    return emit_finish(&out);
}

static void add_checkpoint(struct attempt *attempt, struct report *report)
{
    double start = clock_seconds();
    checkpoint_save(attempt->run, &attempt->trend, &report->checkpoint);
    double usual = attempt->terms.checkpoint_seconds;
    double spaced = fmax(usual, fmin(10 * usual, CHECKPOINT_SPACING * (clock_seconds() - start)));
    attempt->checkpoint_interval = fmin(spaced, 2 * attempt->checkpoint_interval + SLICE_SECONDS);
    attempt->checkpoint_due = attempt->progress.seconds + attempt->checkpoint_interval;
}

static bool add_model(struct attempt *attempt, struct parcel *parcel)
{
    struct network *network = run_network(attempt->run, &attempt->error);
    if (!network)
        return false;
    network_save(network, &parcel->report.model);
    network_free(network);
    const struct run_progress *run = &attempt->progress.run;
    return run->status != RUN_GOING ||
           texts_add(&parcel->warnings,
                     "The time limit ended the job after step %" PRId64 " of %" PRId64 ".",
                     run->step, run->steps) ||
           error_no_memory(&attempt->error);
}

static void add_divergence(struct attempt *attempt, struct report *report)
{
    error_record(
        &attempt->error, ERROR_INVALID, "diverged", "",
        "the loss blew up at step %" PRId64
        "; lower optimizer.learning_rate from %g, set optimizer.clip_norm, or scale the inputs",
        attempt->progress.run.step, attempt->plan.run.training.optimizer.learning_rate);
    report->error_code = attempt->error.code;
    report->error_detail = attempt->error.detail;
}

/* Sends what has been filled. The report before it must have been awaited. */
static bool send(struct attempt *attempt, enum job_state next)
{
    struct parcel *parcel = &attempt->sent;
    parcel_clear(parcel);
    *parcel = attempt->filling;
    attempt->filling = (struct parcel){0};
    begin_history(attempt);

    struct report *report = &parcel->report;
    report->history.steps = (const struct step_record *)parcel->steps.data;
    report->history.step_count = parcel->steps.size / sizeof(struct step_record);
    report->history.epochs = (const struct epoch_record *)parcel->epochs.data;
    report->history.epoch_count = parcel->epochs.size / sizeof(struct epoch_record);
    report->history.seconds_after = attempt->progress.seconds;
    report->progress = attempt->progress;
    report->diagnosis = parcel->diagnosis = diagnosis_json(attempt);
    report->warnings = &parcel->warnings;
    report->next = next;
    if (next == JOB_FAILED)
        add_divergence(attempt, report);
    else if (next == JOB_SUCCEEDED && !add_model(attempt, parcel))
        return false;
    else if (next != JOB_SUCCEEDED &&
             (next != JOB_RUNNING || attempt->progress.seconds >= attempt->checkpoint_due))
        add_checkpoint(attempt, report);
    if (report->checkpoint.failed || report->model.failed)
        return error_no_memory(&attempt->error);
    attempt->host->send(attempt->host->context, report);
    return true;
}

/* Training waits for the store only when too much has piled up. */
static bool is_report_due(const struct attempt *attempt)
{
    return attempt->filling.steps.size + attempt->filling.epochs.size > MAX_UNSENT_BYTES ||
           (attempt->progress.seconds >= fmin(attempt->report_due, attempt->checkpoint_due) &&
            attempt->host->is_ready(attempt->host->context));
}

static bool train_to_end(struct attempt *attempt)
{
    const struct attempt_host *host = attempt->host;
    for (;;) {
        bool ok = next_state(attempt) != JOB_RUNNING || train_slice(attempt);
        enum job_state next = next_state(attempt);
        if (ok && next == JOB_RUNNING && !is_report_due(attempt))
            continue;
        host->on_progress(host->context, &attempt->progress);
        if (!host->await(host->context))
            return false;
        if (!ok || !send(attempt, next))
            return attempt_fail(&attempt->error, host);
        if (next != JOB_RUNNING)
            return host->await(host->context);
    }
}

bool attempt_run(struct assignment *assignment, const struct attempt_host *host)
{
    struct attempt attempt = {.host = host, .terms = assignment->terms};
    bool stored =
        set_up(&attempt, assignment) ? train_to_end(&attempt) : attempt_fail(&attempt.error, host);
    parcel_clear(&attempt.filling);
    parcel_clear(&attempt.sent);
    run_free(attempt.run);
    job_plan_close(host->tables.features, &attempt.plan);
    return stored;
}

/* Unless the fault is the job's own, it keeps its checkpoint and can be resumed. */
bool attempt_fail(const struct error *cause, const struct attempt_host *host)
{
    struct report report = {.next = JOB_QUEUED};
    if (cause->kind != ERROR_BUSY || !*host->stop)
        report = (struct report){.next = cause->kind == ERROR_INVALID ? JOB_FAILED : JOB_PAUSED,
                                 .error_code = cause->code,
                                 .error_detail = cause->detail};
    host->send(host->context, &report);
    return host->await(host->context);
}
