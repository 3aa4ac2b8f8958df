/* Jobs: how they are shown, and submitting, reading, steering and listing them. */
#include "server/api/jobs.h"

#include "core/train/diagnosis.h"
#include "server/api/routes.h"
#include "server/http/page.h"
#include "server/jobs/queue/queue.h"
#include "server/jobs/resolve/resolve.h"
#include "server/jobs/resolve/spec.h"
#include "server/models/evaluation.h"

#include <string.h>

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
                                           nullptr};

static const struct schema result_schema = {
    "JobResult",
    MEMBERS({"best_epoch", MEMBER_INTEGER, .nullable = true,
             .help = "The epoch that the figures are of: the best under early stopping, and else "
                     "the last."},
            {"loss", MEMBER_NUMBER, .help = "On the training rows."},
            {"validation_loss", MEMBER_NUMBER, .help = "Null without validation."},
            {"validation_accuracy", MEMBER_NUMBER, .optional = true,
             .help = "For classification: that of `metrics`."},
            {"validation_r2", MEMBER_NUMBER, .optional = true,
             .help = "For regression: that of `metrics`."},
            {"metrics", MEMBER_OBJECT, .schema = &evaluation_schema, .nullable = true,
             .help = "The served model's scores on rows that it did not learn from; null without "
                     "validation. A list of jobs leaves out its curves and other lists."},
            {"known_group_metrics", MEMBER_OBJECT, .schema = &evaluation_schema, .optional = true,
             .help = "The same on new rows of groups that it did learn from."},
            {"stop_reason", MEMBER_TEXT, .nullable = true, .choices = stop_reasons,
             .help = "Null for a job that is paused or was cancelled."})};

static void emit_result(struct bytes *out, const struct job *job)
{
    const struct run_progress *run = &job->progress.run;
    bool interrupted = job->state == JOB_PAUSED || job->state == JOB_CANCELLED;
    if (job->state != JOB_SUCCEEDED && !(interrupted && (run->served.epoch > 0 || job->metrics))) {
        emit_null(out, "result");
        return;
    }
    emit_object(out, "result");
    emit_integer(out, "best_epoch", run->served.epoch ? run->served.epoch : UNSET);
    emit_number(out, "loss", run->served.loss);
    emit_number(out, "validation_loss", run->served.validation_loss);
    emit_number(out, job->task == TASK_CLASSIFICATION ? "validation_accuracy" : "validation_r2",
                run->served.validation_metric);
    emit_raw(out, "metrics", job->metrics);
    if (job->known_group_metrics)
        emit_raw(out, "known_group_metrics", job->known_group_metrics);
    emit_text(out, "stop_reason", interrupted ? nullptr : stop_reasons[run->status]);
    emit_object_end(out);
}

static const struct schema job_spec_schema = {"JobSpec", .fields = job_fields};

static const struct schema finding_schema = {
    "Finding", MEMBERS({"kind", MEMBER_TEXT, .choices = fault_names, .help = "What is wrong."},
                       {"since_epoch", MEMBER_INTEGER, .help = "About when it began."},
                       {"evidence", MEMBER_TEXT, .help = "The figures that show it."},
                       {"advice", MEMBER_TEXT, .help = "One thing to try."})};

const struct schema failure_schema = {
    "Failure", MEMBERS({"code", MEMBER_TEXT, .help = "Stable, such as `diverged`."},
                       {"detail", MEMBER_TEXT, .help = "What happened, and what to do."})};

static const struct schema job_schema = {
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
    emit_text(out, key, *text ? text : nullptr);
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

static void emit_job(struct bytes *out, const struct job *job)
{
    emit_object(out, nullptr);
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

static const struct schema dry_run_schema = {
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
        emit_object(out, nullptr);
        emit_integer(out, "step", done + 1);
        emit_integer(out, "epoch", done / length.steps_per_epoch + 1);
        emit_float(out, "learning_rate",
                   (float)(training->optimizer.learning_rate *
                           schedule_factor(&training->schedule, length, done, 0)));
        emit_object_end(out);
    }
    emit_array_end(out);
}

static void emit_dry_run(struct bytes *out, const struct new_job *job)
{
    emit_object(out, nullptr);
    emit_raw(out, "spec", job->spec);
    emit_raw(out, "warnings", job->warnings);
    emit_integer(out, "training_rows", (int64_t)job->rows.training);
    emit_integer(out, "validation_rows", (int64_t)job->rows.validation);
    emit_integer(out, "parameters", (int64_t)job->parameters);
    emit_integer(out, "memory_bytes", job->footprint.run_bytes + job->footprint.feature_bytes);
    emit_rates(out, &job->training, job->length);
    emit_object_end(out);
}

/* Submitting, reading and steering. */

static bool reply_job(struct request *request, const struct job *job, struct error *error)
{
    struct bytes out = {};
    emit_job(&out, job);
    return reply_json(request, &out, error);
}

static bool reply_job_by_id(struct service *service, struct request *request, const char *id,
                            struct error *error)
{
    struct job job = {};
    bool ok = queue_get_job(service->queue, id, &job, error) && reply_job(request, &job, error);
    job_clear(&job);
    return ok;
}

enum { MAX_KEY_BYTES = 255 };

const struct field idempotency_headers[] = {
    {"Idempotency-Key",
     "Makes a retry safe: the same key and body give what they made the first time.", FIELD_TEXT,
     .min = 1, .max = MAX_KEY_BYTES, .optional = true},
    {},
};

bool idempotency_read(struct service *service, const struct request *request, const json_t *body,
                      struct idempotency *idempotency, char id[ID_SIZE], struct error *error)
{
    const char *key = request_header(request, idempotency_headers->name);
    *idempotency = (struct idempotency){.key = key};
    *id = '\0';
    if (!key)
        return true;
    if (!*key || strlen(key) > MAX_KEY_BYTES || !g_utf8_validate(key, -1, nullptr))
        return error_set(error, ERROR_INVALID, "invalid_header",
                         "Idempotency-Key must be text of 1 to %d bytes", MAX_KEY_BYTES);
    g_autofree char *canonical = json_dumps(body, JSON_SORT_KEYS | JSON_ENCODE_ANY);
    if (!canonical)
        return error_no_memory(error);
    fingerprint_of(canonical, strlen(canonical), idempotency->fingerprint);
    struct db *db = store_read(service->store);
    return store_read_end(db, store_recall_key(db, idempotency, id, error), error);
}

static const struct field submit_fields[] = {
    {"dry_run", "Only resolves and checks the job, and answers 200.", FIELD_FLAG,
     .fallback = false},
    {},
};

struct job_submission {
    struct new_job job;
    struct idempotency idempotency;
    int64_t max_queue;
    char id[ID_SIZE];
};

static bool admit(struct db *db, void *context, struct error *error)
{
    struct job_submission *submission = context;
    if (!store_recall_key(db, &submission->idempotency, submission->id, error))
        return false;
    if (*submission->id)
        return true;
    g_strlcpy(submission->id, submission->job.id, sizeof submission->id);
    return store_require_queue_room(db, false, submission->max_queue, error) &&
           store_insert_job(db, &submission->job, nullptr, 0, error) &&
           store_remember_key(db, &submission->idempotency, submission->id);
}

static bool resolve(struct service *service, const json_t *body, struct new_job *job,
                    struct error *error)
{
    struct resolver resolver = {service->config, service->store, .fits = service->fits};
    bool ok = job_resolve(&resolver, body, job, error);
    resolver_clear(&resolver);
    return ok;
}

static bool try_job(struct service *service, struct request *request, const json_t *body,
                    struct error *error)
{
    struct new_job job = {};
    struct bytes out = {};
    bool ok = resolve(service, body, &job, error);
    if (ok) {
        emit_dry_run(&out, &job);
        reply_status(request, 200);
    }
    new_job_clear(&job);
    return ok && reply_json(request, &out, error);
}

static bool submit_job(struct service *service, struct request *request, struct error *error)
{
    const int64_t *dry_run = request->query;
    const json_t *body = request_json(request, error);
    if (!body)
        return false;
    if (*dry_run)
        return try_job(service, request, body, error);

    struct job_submission submission = {.max_queue = service->config->max_queue};
    bool ok =
        idempotency_read(service, request, body, &submission.idempotency, submission.id, error) &&
        (*submission.id || (resolve(service, body, &submission.job, error) &&
                            store_write(service->store, admit, &submission, error)));
    new_job_clear(&submission.job);
    if (!ok)
        return false;
    reply_header(request, "Location", "/v1/jobs/%s", submission.id);
    ok = reply_job_by_id(service, request, submission.id, error);
    queue_wake(service->queue);
    return ok;
}

static const struct field wait_fields[] = {
    {"wait", "Answers as soon as the job has ended, or after this many seconds.", FIELD_NUMBER,
     .max = 3600},
    {},
};

static bool get_job(struct service *service, struct request *request, struct error *error)
{
    const double *wait_seconds = request->query;
    struct job job = {};
    bool ok = queue_get_job(service->queue, request->id, &job, error) &&
              ((!job_has_ended(job.state) && request_wait(request, request->id, *wait_seconds)) ||
               reply_job(request, &job, error));
    job_clear(&job);
    return ok;
}

static bool act_on_job(struct service *service, struct request *request, struct error *error)
{
    enum job_action action = request->match.route->action;
    const char *id = request->id;
    return queue_act(service->queue, id, action, error) &&
           (action == ACTION_DELETE || reply_job_by_id(service, request, id, error));
}

/* Listing. */

struct list_query {
    struct page page;
    int64_t state, sort;
    char *optimizer, *schedule, *dataset, *sweep, *name, *tag;
};

static const char *const sort_names[] = {[ORDER_NEWEST] = "-created_at",
                                         [ORDER_OLDEST] = "created_at",
                                         [ORDER_BEST] = "best",
                                         [ORDER_METRIC] = "-validation_metric",
                                         nullptr};

/* clang-format off */
#define FILTER(member, text) \
    {#member, text, FIELD_TEXT, offsetof(struct list_query, member), .min = 1, .max = 2000, \
     .optional = true}
/* clang-format on */

static const struct field list_fields[] = {
    {"state", "Only jobs in this state.", FIELD_CHOICE, offsetof(struct list_query, state),
     .choices = job_state_names, .optional = true},
    FILTER(optimizer, "Only jobs with this optimizer."),
    FILTER(schedule, "Only jobs with this schedule."),
    FILTER(dataset, "Only jobs that train on this data set, by id or name."),
    FILTER(sweep, "Only this sweep's trials."),
    FILTER(name, "Only jobs with this in their name."),
    FILTER(tag, "Only jobs with this tag: `name`, `name:value` or `name=value`."),
    {"sort",
     "`best` is by validation loss, or by loss without validation. Jobs without a result come "
     "last.",
     FIELD_CHOICE, offsetof(struct list_query, sort), .choices = sort_names},
    {.type = FIELD_GROUP, .offset = offsetof(struct list_query, page), .fields = page_fields},
    {},
};

struct job_page {
    struct job_queue *queue;
    struct page_writer writer;
};

static void add_to_page(struct job *job, struct job_position position, void *context)
{
    struct job_page *page = context;
    if (page_admits(&page->writer, &position)) {
        queue_add_live_progress(page->queue, job);
        emit_job(&page->writer.out, job);
    }
}

static struct job_filter filter_of(const struct list_query *query)
{
    char *separator = query->tag ? strchr(query->tag, '=') : nullptr;
    if (query->tag && !separator)
        separator = strchr(query->tag, ':');
    if (separator)
        *separator = '\0';
    return (struct job_filter){
        query->state,    query->sort,    query->optimizer,
        query->schedule, query->dataset, query->sweep,
        query->name,     query->tag,     separator ? separator + 1 : nullptr};
}

static bool list_jobs(struct service *service, struct request *request, struct error *error)
{
    const struct list_query *query = request->query;
    const struct job_filter filter = filter_of(query);
    struct job_page page = {.queue = service->queue};
    struct job_position last = {};
    if (!page_begin(&page.writer, &query->page, "jobs", &last, sizeof last, error))
        return false;
    struct db *db = store_read(service->store);
    store_list_jobs(db, &filter, last, query->page.limit + 1, add_to_page, &page);
    return reply_json_if(store_read_end(db, true, error), request, page_end(&page.writer), error);
}

static const struct schema page_schema = {"JobPage",
                                          MEMBERS({"jobs", MEMBER_OBJECT, .schema = &job_schema,
                                                   .lists = 1, .help = "In the order of `sort`."},
                                                  PAGE_CURSOR_MEMBER)};

const struct route job_routes[] = {
    {"POST", "/v1/jobs", "submit_job", "Submit a job", "Answers once the job is on disk.",
     .execution = EXECUTION_BLOCKING, QUERY(submit_fields, int64_t), .headers = idempotency_headers,
     .body_kind = BODY_SMALL, .body = &job_spec_schema, .status = 202, .reply = &job_schema,
     .other_status = 200, .other_reply = &dry_run_schema, .handle = submit_job},
    {"GET", "/v1/jobs", "list_jobs", "List jobs", .access = ACCESS_READ,
     .execution = EXECUTION_BLOCKING, QUERY(list_fields, struct list_query), .reply = &page_schema,
     .handle = list_jobs},
    {"GET", "/v1/jobs/{id}", "get_job", "Read a job", .access = ACCESS_READ,
     QUERY(wait_fields, double), .reply = &job_schema, .handle = get_job},
    {"POST", "/v1/jobs/{id}/pause", "pause_job", "Pause a job",
     "It keeps its place in the run, and serves its model so far.", .execution = EXECUTION_BLOCKING,
     .reply = &job_schema, .handle = act_on_job, .action = ACTION_PAUSE},
    {"POST", "/v1/jobs/{id}/resume", "resume_job", "Resume a paused job",
     .execution = EXECUTION_BLOCKING, .reply = &job_schema, .handle = act_on_job,
     .action = ACTION_RESUME},
    {"POST", "/v1/jobs/{id}/cancel", "cancel_job", "Cancel a job",
     "It keeps its history, and serves its model so far.", .execution = EXECUTION_BLOCKING,
     .reply = &job_schema, .handle = act_on_job, .action = ACTION_CANCEL},
    {"DELETE", "/v1/jobs/{id}", "delete_job", "Delete a job",
     "With its history and model. A running job is stopped.", .execution = EXECUTION_BLOCKING,
     .status = 204, .handle = act_on_job, .action = ACTION_DELETE},
    {},
};
