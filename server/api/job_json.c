#include "server/api/job_json.h"

#include "core/train/diagnosis.h"
#include "server/jobs/resolve/spec.h"
#include "server/json/emit.h"

enum { RATE_SAMPLES = 200 };

static const struct schema progress_schema = {
    "JobProgress",
    MEMBERS(
        {"epoch", MEMBER_INTEGER, .help = "Epochs done."},
        {"epochs", MEMBER_INTEGER, .help = "Epochs planned."},
        {"step", MEMBER_INTEGER, .help = "Steps done."},
        {"steps", MEMBER_INTEGER, .help = "Steps planned."},
        {"loss", MEMBER_NUMBER, .help = "A weighted average of the last 50 or so steps' losses."},
        {"seconds", MEMBER_NUMBER, .help = "Spent training."},
        {"samples_per_second", MEMBER_NUMBER, .help = "Over those seconds."},
        {"eta_seconds", MEMBER_NUMBER, .help = "Of training left, unless it stops early."})};

void emit_job_progress(struct bytes *out, const struct job *job)
{
    const struct run_progress *run = &job->progress.run;
    double seconds = job->progress.seconds;
    emit_object(out, "progress");
    emit_integer(out, "epoch", run->epoch);
    emit_integer(out, "epochs", run->epochs);
    emit_integer(out, "step", run->step);
    emit_integer(out, "steps", run->steps);
    emit_float(out, "loss", (float)run->recent_loss);
    emit_float(out, "seconds", (float)seconds);
    emit_float(out, "samples_per_second", (float)((double)run->samples / seconds));
    emit_float(out, "eta_seconds",
               job_has_ended(job->state)
                   ? 0
                   : (float)(seconds * (double)(run->steps - run->step) / (double)run->step));
    emit_object_end(out);
}

static const char *const stop_reasons[] = {[RUN_GOING] = "time_limit",
                                           [RUN_FINISHED] = "completed",
                                           [RUN_STOPPED_EARLY] = "early_stopping",
                                           NULL};

static const struct schema result_schema = {
    "JobResult",
    MEMBERS({"best_epoch", MEMBER_INTEGER, .nullable = true,
             .help = "The epoch that the figures are of: the best under early stopping, and else "
                     "the last."},
            {"loss", MEMBER_NUMBER, .help = "On the training rows."},
            {"validation_loss", MEMBER_NUMBER, .help = "Null without validation."},
            {"validation_accuracy", MEMBER_NUMBER, .optional = true, .help = "For classification."},
            {"validation_r2", MEMBER_NUMBER, .optional = true, .help = "For regression."},
            {"stop_reason", MEMBER_TEXT, .nullable = true, .choices = stop_reasons,
             .help = "Null for a job that is paused or was cancelled."})};

static void emit_result(struct bytes *out, const struct job *job)
{
    const struct run_progress *run = &job->progress.run;
    bool interrupted = job->state == JOB_PAUSED || job->state == JOB_CANCELLED;
    if (job->state != JOB_SUCCEEDED && !(interrupted && run->served.epoch > 0)) {
        emit_null(out, "result");
        return;
    }
    emit_object(out, "result");
    emit_integer(out, "best_epoch", run->served.epoch ? run->served.epoch : UNSET);
    emit_number(out, "loss", run->served.loss);
    emit_number(out, "validation_loss", run->served.validation_loss);
    emit_number(out, job->task == TASK_CLASSIFICATION ? "validation_accuracy" : "validation_r2",
                run->served.validation_metric);
    emit_text(out, "stop_reason", interrupted ? NULL : stop_reasons[run->status]);
    emit_object_end(out);
}

const struct schema job_spec_schema = {"JobSpec", .fields = job_fields};

static const struct schema finding_schema = {
    "Finding", MEMBERS({"kind", MEMBER_TEXT, .choices = fault_names, .help = "What is wrong."},
                       {"since_epoch", MEMBER_INTEGER, .help = "About when it began."},
                       {"evidence", MEMBER_TEXT, .help = "The figures that show it."},
                       {"advice", MEMBER_TEXT, .help = "One thing to try."})};

const struct schema failure_schema = {
    "Failure", MEMBERS({"code", MEMBER_TEXT, .help = "Stable, such as `diverged`."},
                       {"detail", MEMBER_TEXT, .help = "What happened, and what to do."})};

const struct schema job_schema = {
    "Job",
    MEMBERS(
        {"id", MEMBER_TEXT, .help = "Opaque."},
        {"name", MEMBER_TEXT, .nullable = true, .help = "As in the spec."},
        {"state", MEMBER_TEXT, .choices = job_state_names, .help = "The last three are final."},
        {"sweep", MEMBER_TEXT, .nullable = true, .help = "The sweep that it is a trial of."},
        {"spec", MEMBER_OBJECT, .schema = &job_spec_schema,
         .help = "Every value in force. Posting it again gives the same run."},
        {"created_at", MEMBER_TIME, .help = "When it was accepted."},
        {"started_at", MEMBER_TIME, .nullable = true, .help = "When it first ran."},
        {"finished_at", MEMBER_TIME, .nullable = true, .help = "When it ended."},
        {"node", MEMBER_TEXT, .nullable = true, .help = "The cluster node that it last ran on."},
        {"kernel", MEMBER_TEXT, .nullable = true, .help = "The kernels that it last ran on."},
        {"precision", MEMBER_TEXT, .nullable = true, .choices = precision_names,
         .help = "The precision that it last ran in."},
        {"progress", MEMBER_OBJECT, .schema = &progress_schema, .help = "How far it has come."},
        {"result", MEMBER_OBJECT, .schema = &result_schema, .nullable = true,
         .help = "Once it has a model."},
        {"diagnosis", MEMBER_OBJECT, .schema = &finding_schema, .lists = 1,
         .help = "What its epochs show to be wrong."},
        {"warnings", MEMBER_TEXT, .lists = 1,
         .help = "Guesses that were made, and things to know."},
        {"error", MEMBER_OBJECT, .schema = &failure_schema, .nullable = true,
         .help = "Why it failed, or why the daemon paused it."})};

static void emit_unless_empty(struct bytes *out, const char *key, const char *text)
{
    emit_text(out, key, *text ? text : NULL);
}

void emit_failure(struct bytes *out, const char *code, const char *detail)
{
    if (!*code) {
        emit_null(out, "error");
        return;
    }
    emit_object(out, "error");
    emit_text(out, "code", code);
    emit_text(out, "detail", detail);
    emit_object_end(out);
}

void emit_job(struct bytes *out, const struct job *job)
{
    emit_object(out, NULL);
    emit_text(out, "id", job->id);
    emit_text(out, "name", job->name);
    emit_text(out, "state", job_state_names[job->state]);
    emit_unless_empty(out, "sweep", job->sweep);
    emit_raw(out, "spec", job->spec);
    emit_time(out, "created_at", job->created_ms);
    emit_time(out, "started_at", job->started_ms);
    emit_time(out, "finished_at", job->finished_ms);
    emit_text(out, "node", job->node);
    emit_unless_empty(out, "kernel", job->progress.kernel);
    emit_unless_empty(out, "precision", job->progress.precision);
    emit_job_progress(out, job);
    emit_result(out, job);
    emit_raw(out, "diagnosis", job->diagnosis);
    emit_raw(out, "warnings", job->warnings);
    emit_failure(out, job->error_code, job->error_detail);
    emit_object_end(out);
}

static const struct schema rate_schema = {
    "PlannedRate",
    MEMBERS({"step", MEMBER_INTEGER, .help = "From 1."},
            {"epoch", MEMBER_INTEGER, .help = "From 1."},
            {"learning_rate", MEMBER_NUMBER, .help = "Before any cut by `plateau`."})};

const struct schema dry_run_schema = {
    "DryRun", MEMBERS({"spec", MEMBER_OBJECT, .schema = &job_spec_schema,
                       .help = "Every value that would be in force."},
                      {"warnings", MEMBER_TEXT, .lists = 1, .help = "As the job would have."},
                      {"training_rows", MEMBER_INTEGER, .help = "Rows that would train."},
                      {"validation_rows", MEMBER_INTEGER, .help = "Rows that would validate."},
                      {"parameters", MEMBER_INTEGER, .help = "Weights and biases."},
                      {"memory_bytes", MEMBER_INTEGER,
                       .help = "What it would take from the memory budget, alone."},
                      {"rates", MEMBER_OBJECT, .schema = &rate_schema, .lists = 1,
                       .help = "The schedule at up to 200 steps, from the first to the last."})};

static void emit_rates(struct bytes *out, const struct training *training, struct run_length length)
{
    int64_t steps = length.epochs * length.steps_per_epoch,
            samples = steps < RATE_SAMPLES ? steps : RATE_SAMPLES;
    emit_array(out, "rates");
    for (int64_t i = 0; i < samples; i++) {
        int64_t done =
            i == 0 ? 0 : llround((double)(steps - 1) * (double)i / (double)(samples - 1));
        emit_object(out, NULL);
        emit_integer(out, "step", done + 1);
        emit_integer(out, "epoch", done / length.steps_per_epoch + 1);
        emit_float(out, "learning_rate",
                   (float)(training->optimizer.learning_rate *
                           schedule_factor(&training->schedule, length, done, 0)));
        emit_object_end(out);
    }
    emit_array_end(out);
}

void emit_dry_run(struct bytes *out, const struct new_job *job)
{
    emit_object(out, NULL);
    emit_raw(out, "spec", job->spec);
    emit_raw(out, "warnings", job->warnings);
    emit_integer(out, "training_rows", (int64_t)job->training_rows);
    emit_integer(out, "validation_rows", (int64_t)job->validation_rows);
    emit_integer(out, "parameters", (int64_t)job->parameters);
    emit_integer(out, "memory_bytes", job->footprint.run_bytes + job->footprint.feature_bytes);
    emit_rates(out, &job->training, job->length);
    emit_object_end(out);
}
