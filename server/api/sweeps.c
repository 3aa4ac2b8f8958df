/* Submitting, reading, listing and steering sweeps. */
#include "server/sweeps/sweeps.h"
#include "server/api/idempotency.h"
#include "server/api/routes.h"
#include "server/api/sweep_json.h"
#include "server/http/page.h"
#include "server/http/reply.h"
#include "server/json/emit.h"
#include "server/service.h"
#include "server/sweeps/spec.h"

static bool reply_sweep(struct service *service, struct request *request, const char *id,
                        size_t top, struct error *error)
{
    struct sweep sweep = {0};
    struct bytes out = {0};
    struct db *db = store_read(service->store);
    bool ok = store_read_end(db, store_get_sweep(db, id, &sweep, error), error);
    if (ok)
        emit_sweep(&out, &sweep, top);
    sweep_clear(&sweep);
    return ok && reply_json(request, &out, error);
}

static bool submit_sweep(struct service *service, struct request *request, struct error *error)
{
    json_t *body = request_json(request, error);
    struct idempotency idempotency;
    char id[ID_SIZE];
    if (!body || !idempotency_read(service, request, body, &idempotency, id, error) ||
        (!*id && !sweeps_submit(service->sweeps, body, &idempotency, id, error)))
        return false;
    reply_header(request, "Location", "/v1/sweeps/%s", id);
    return reply_sweep(service, request, id, SWEEP_MAX_TRIALS, error);
}

struct sweep_query {
    double wait;
    int64_t top;
};

static const struct field query_fields[] = {
    {"wait", "Answers as soon as the sweep has ended, or after this many seconds.", FIELD_NUMBER,
     offsetof(struct sweep_query, wait), .max = 3600},
    {"top", "The most rows of the leaderboard to give.", FIELD_INTEGER,
     offsetof(struct sweep_query, top), .max = SWEEP_MAX_TRIALS, .fallback = SWEEP_MAX_TRIALS},
    {0},
};

/* A long poll is woken by every trial, so it looks no further than it must until it answers. */
static bool get_sweep(struct service *service, struct request *request, struct error *error)
{
    const struct sweep_query *query = request_query(request);
    const char *id = request_id(request);
    struct db *db = store_read(service->store);
    enum sweep_status status = store_sweep_status(db, id);
    return store_read_end(db, true, error) &&
           ((status != SWEEP_OVER && request_park(request, id, query->wait)) ||
            request_defer(request, EXECUTION_BLOCKING) ||
            reply_sweep(service, request, id, query->top, error));
}

static bool list_sweeps(struct service *service, struct request *request, struct error *error)
{
    const struct page *page = request_query(request);
    int64_t last_key = INT64_MAX;
    if (!page_position(page, &last_key, sizeof last_key, error))
        return false;
    struct page_draft draft = {.room = page->limit};
    struct sweep sweep = {0};
    emit_object(&draft.out, NULL);
    emit_array(&draft.out, "sweeps");
    struct db *db = store_read(service->store);
    while (store_older_sweep(db, last_key, &sweep) && page_admits(&draft)) {
        emit_sweep_summary(&draft.out, &sweep);
        last_key = sweep.key;
        sweep_clear(&sweep);
    }
    page_end(&draft.out, draft.overflows ? &last_key : NULL, sizeof last_key);
    sweep_clear(&sweep);
    return reply_json_if(store_read_end(db, true, error), request, &draft.out, error);
}

static bool act(struct service *service, struct request *request, enum job_action action,
                struct error *error)
{
    const char *id = request_id(request);
    return sweeps_act(service->sweeps, id, action, error) &&
           (action == ACTION_DELETE || reply_sweep(service, request, id, SWEEP_MAX_TRIALS, error));
}

static bool pause_sweep(struct service *service, struct request *request, struct error *error)
{
    return act(service, request, ACTION_PAUSE, error);
}

static bool resume_sweep(struct service *service, struct request *request, struct error *error)
{
    return act(service, request, ACTION_RESUME, error);
}

static bool cancel_sweep(struct service *service, struct request *request, struct error *error)
{
    return act(service, request, ACTION_CANCEL, error);
}

static bool delete_sweep(struct service *service, struct request *request, struct error *error)
{
    return act(service, request, ACTION_DELETE, error);
}

static const struct schema page_schema = {
    "SweepPage", MEMBERS({"sweeps", MEMBER_OBJECT, .schema = &sweep_summary_schema, .lists = 1,
                          .help = "Newest first."},
                         PAGE_CURSOR_MEMBER)};

const struct route sweep_routes[] = {
    {"POST", "/v1/sweeps", "submit_sweep", "Start a search, a comparison or a range test",
     "Checks every trial, and stores them all or none.", .execution = EXECUTION_HEAVY,
     .headers = idempotency_headers, .body_kind = BODY_SMALL, .body = &sweep_request_schema,
     .status = 202, .reply = &sweep_schema, .handle = submit_sweep},
    {"GET", "/v1/sweeps", "list_sweeps", "List sweeps", .access = ACCESS_READ,
     .execution = EXECUTION_BLOCKING, QUERY(page_fields, struct page), .reply = &page_schema,
     .handle = list_sweeps},
    {"GET", "/v1/sweeps/{id}", "get_sweep", "Read a sweep and its leaderboard",
     .access = ACCESS_READ, QUERY(query_fields, struct sweep_query), .reply = &sweep_schema,
     .handle = get_sweep},
    {"POST", "/v1/sweeps/{id}/pause", "pause_sweep", "Pause a sweep and its trials",
     .execution = EXECUTION_BLOCKING, .reply = &sweep_schema, .handle = pause_sweep},
    {"POST", "/v1/sweeps/{id}/resume", "resume_sweep", "Resume a paused sweep",
     .execution = EXECUTION_BLOCKING, .reply = &sweep_schema, .handle = resume_sweep},
    {"POST", "/v1/sweeps/{id}/cancel", "cancel_sweep", "Cancel a sweep",
     "The results so far stay on its leaderboard.", .execution = EXECUTION_BLOCKING,
     .reply = &sweep_schema, .handle = cancel_sweep},
    {"DELETE", "/v1/sweeps/{id}", "delete_sweep", "Delete a sweep", "With all of its trials.",
     .execution = EXECUTION_BLOCKING, .status = 204, .handle = delete_sweep},
    {0},
};
