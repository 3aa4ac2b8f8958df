/* Submitting, reading and steering one job. */
#include "server/api/idempotency.h"
#include "server/api/job_json.h"
#include "server/api/routes.h"
#include "server/http/reply.h"
#include "server/jobs/queue/queue.h"
#include "server/jobs/resolve/resolve.h"
#include "server/service.h"

#include <glib.h>

static bool reply_job(struct request *request, const struct job *job, struct error *error)
{
    struct bytes out = {0};
    emit_job(&out, job);
    return reply_json(request, &out, error);
}

static bool reply_job_by_id(struct service *service, struct request *request, const char *id,
                            struct error *error)
{
    struct job job = {0};
    bool ok = queue_get_job(service->queue, id, &job, error) && reply_job(request, &job, error);
    job_clear(&job);
    return ok;
}

struct submit_query {
    int64_t dry_run;
};

static const struct field submit_fields[] = {
    {"dry_run", "Only resolves and checks the job, and answers 200.", FIELD_FLAG,
     .offset = offsetof(struct submit_query, dry_run)},
    {0},
};

struct admission {
    struct new_job job;
    struct idempotency idempotency;
    int64_t max_queue;
    char id[ID_SIZE];
};

static bool admit(struct db *db, void *context, struct error *error)
{
    struct admission *admission = context;
    if (!store_recall_key(db, &admission->idempotency, admission->id, error))
        return false;
    if (*admission->id)
        return true;
    g_strlcpy(admission->id, admission->job.id, sizeof admission->id);
    return store_require_queue_room(db, false, admission->max_queue, error) &&
           store_insert_job(db, &admission->job, NULL, 0, error) &&
           store_remember_key(db, &admission->idempotency, admission->id);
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
    struct new_job job = {0};
    struct bytes out = {0};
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
    const struct submit_query *query = request_query(request);
    const json_t *body = request_json(request, error);
    if (!body)
        return false;
    if (query->dry_run)
        return try_job(service, request, body, error);

    struct admission admission = {.max_queue = service->config->max_queue};
    bool ok =
        idempotency_read(service, request, body, &admission.idempotency, admission.id, error) &&
        (*admission.id || (resolve(service, body, &admission.job, error) &&
                           store_write(service->store, admit, &admission, error)));
    new_job_clear(&admission.job);
    if (!ok)
        return false;
    reply_header(request, "Location", "/v1/jobs/%s", admission.id);
    ok = reply_job_by_id(service, request, admission.id, error);
    queue_wake(service->queue);
    return ok;
}

struct wait_query {
    double wait;
};

static const struct field wait_fields[] = {
    {"wait", "Answers as soon as the job has ended, or after this many seconds.", FIELD_NUMBER,
     offsetof(struct wait_query, wait), .max = 3600},
    {0},
};

static bool get_job(struct service *service, struct request *request, struct error *error)
{
    const struct wait_query *query = request_query(request);
    struct job job = {0};
    bool ok =
        queue_get_job(service->queue, request_id(request), &job, error) &&
        ((!job_has_ended(job.state) && request_park(request, request_id(request), query->wait)) ||
         reply_job(request, &job, error));
    job_clear(&job);
    return ok;
}

static bool act(struct service *service, struct request *request, enum job_action action,
                struct error *error)
{
    const char *id = request_id(request);
    return queue_act(service->queue, id, action, error) &&
           (action == ACTION_DELETE || reply_job_by_id(service, request, id, error));
}

static bool pause_job(struct service *service, struct request *request, struct error *error)
{
    return act(service, request, ACTION_PAUSE, error);
}

static bool resume_job(struct service *service, struct request *request, struct error *error)
{
    return act(service, request, ACTION_RESUME, error);
}

static bool cancel_job(struct service *service, struct request *request, struct error *error)
{
    return act(service, request, ACTION_CANCEL, error);
}

static bool delete_job(struct service *service, struct request *request, struct error *error)
{
    return act(service, request, ACTION_DELETE, error);
}

const struct route job_routes[] = {
    {"POST", "/v1/jobs", "submit_job", "Submit a job", "Answers once the job is on disk.",
     .execution = EXECUTION_BLOCKING, QUERY(submit_fields, struct submit_query),
     .headers = idempotency_headers, .body_kind = BODY_SMALL, .body = &job_spec_schema,
     .status = 202, .reply = &job_schema, .other_status = 200, .other_reply = &dry_run_schema,
     .handle = submit_job},
    {"GET", "/v1/jobs/{id}", "get_job", "Read a job", .access = ACCESS_READ,
     QUERY(wait_fields, struct wait_query), .reply = &job_schema, .handle = get_job},
    {"POST", "/v1/jobs/{id}/pause", "pause_job", "Pause a job",
     "It keeps its place in the run, and serves its model so far.", .execution = EXECUTION_BLOCKING,
     .reply = &job_schema, .handle = pause_job},
    {"POST", "/v1/jobs/{id}/resume", "resume_job", "Resume a paused job",
     .execution = EXECUTION_BLOCKING, .reply = &job_schema, .handle = resume_job},
    {"POST", "/v1/jobs/{id}/cancel", "cancel_job", "Cancel a job",
     "It keeps its history, and serves its model so far.", .execution = EXECUTION_BLOCKING,
     .reply = &job_schema, .handle = cancel_job},
    {"DELETE", "/v1/jobs/{id}", "delete_job", "Delete a job",
     "With its history and model. A running job is stopped.", .execution = EXECUTION_BLOCKING,
     .status = 204, .handle = delete_job},
    {0},
};
