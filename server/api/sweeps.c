/* Sweeps: how they are shown, and submitting, reading, listing and steering them. */
#include "server/sweeps/sweeps.h"
#include "core/base/numbers.h"
#include "server/api/jobs.h"
#include "server/api/routes.h"
#include "server/http/page.h"
#include "server/sweeps/comparison.h"
#include "server/sweeps/range_test.h"
#include "server/sweeps/winner.h"

static const struct schema sweep_request_schema = {"SweepRequest", .fields = sweep_fields};

static const struct schema progress_schema = {
    "SweepProgress",
    MEMBERS(
        {"round", MEMBER_INTEGER, .help = "The present round, from 1."},
        {"rounds", MEMBER_INTEGER, .help = "How many there are."},
        {"trials", MEMBER_INTEGER, .help = "So far: each round of a comparison adds more."},
        {"pending", MEMBER_INTEGER, .help = "Trials that the round still waits for."},
        {"steps", MEMBER_INTEGER, .help = "That the trials had taken when they last reported."})};

static const struct schema sweep_summary_schema = {
    "SweepSummary",
    MEMBERS(
        {"id", MEMBER_TEXT, .help = "Opaque."},
        {"name", MEMBER_TEXT, .nullable = true, .help = "As it was given."},
        {"kind", MEMBER_TEXT, .choices = sweep_kind_names, .help = "What it was asked for."},
        {"state", MEMBER_TEXT, .choices = job_state_names + JOB_RUNNING, .help = "Of the whole."},
        {"spec", MEMBER_OBJECT, .schema = &sweep_request_schema, .help = "With its defaults."},
        {"created_at", MEMBER_TIME, .help = "When it was accepted."},
        {"finished_at", MEMBER_TIME, .nullable = true, .help = "When it ended."},
        {"rank_by", MEMBER_TEXT, .choices = rank_by_names, .help = "What a trial's score is."},
        {"figure", MEMBER_TEXT, .nullable = true,
         .help = "The figure that `rank_by` stands for. Null if 0.1.0 stored the sweep, whose "
                 "scores are those of the trials' best epochs."},
        {"warnings", MEMBER_TEXT, .lists = 1, .help = "What to know when reading the results."},
        {"error", MEMBER_OBJECT, .schema = &failure_schema, .nullable = true,
         .help = "Why a round could not start."},
        {"progress", MEMBER_OBJECT, .schema = &progress_schema, .help = "How far it is."},
        {"best_job", MEMBER_TEXT, .nullable = true,
         .help =
             "The best trial of the best point; in a list, only once the sweep has succeeded."})};

static void emit_summary_members(struct bytes *out, const struct sweep *sweep, const char *best_job)
{
    emit_text(out, "id", sweep->id);
    emit_text(out, "name", sweep->name);
    emit_text(out, "kind", sweep_kind_names[sweep->kind]);
    emit_text(out, "state", job_state_names[sweep->state]);
    emit_raw(out, "spec", sweep->spec);
    emit_time(out, "created_at", sweep->created_ms);
    emit_time(out, "finished_at", sweep->finished_ms);
    emit_text(out, "rank_by", rank_by_names[sweep->rank_by]);
    emit_text(out, "figure",
              sweep_predates_scores(sweep) ? nullptr : figure_types[sweep->figure].name);
    emit_raw(out, "warnings", sweep->warnings);
    emit_failure(out, sweep->error_code, sweep->error_detail);
    emit_object(out, "progress");
    emit_integer(out, "round", sweep->round + 1);
    emit_integer(out, "rounds", sweep->rounds);
    emit_integer(out, "trials", sweep->trial_count);
    emit_integer(out, "pending", sweep->pending);
    emit_integer(out, "steps", sweep->steps);
    emit_object_end(out);
    emit_text(out, "best_job", best_job);
}

static const struct schema row_schema = {
    "LeaderboardRow",
    MEMBERS({"params", MEMBER_OBJECT, .help = "What the point changes in the job, by path."},
            {"stage", MEMBER_INTEGER,
             .help = "Rounds of halving survived; 1 for a comparison's rerun."},
            {.type = MEMBER_GROUP, .schema = &standing_schema})};

static const struct schema sweep_schema = {
    "Sweep",
    MEMBERS(
        {.type = MEMBER_GROUP, .schema = &sweep_summary_schema},
        {"winner", MEMBER_OBJECT, .schema = &winner_schema, .nullable = true,
         .help = "The score to report, of the best trial so far. Null without validation."},
        {"baseline", MEMBER_NUMBER, .help = "The score of the best constant answer."},
        {"leaderboard", MEMBER_OBJECT, .schema = &row_schema, .lists = 1, .help = "Best first."},
        {"comparison", MEMBER_OBJECT, .schema = &comparison_schema, .nullable = true,
         .help = "Once a comparison has succeeded."},
        {"range_test", MEMBER_OBJECT, .schema = &range_test_schema, .nullable = true,
         .help = "Once a range test has succeeded."})};

/* With the first `top` rows of its leaderboard. */
static void emit_sweep(struct bytes *out, const struct sweep *sweep, size_t top)
{
    g_autofree struct standing *ranking = ranking_new(sweep);
    emit_object(out, nullptr);
    emit_summary_members(out, sweep, ranking_best_job(sweep, ranking));
    emit_winner(out, sweep, ranking);
    emit_array(out, "leaderboard");
    for (size_t i = 0; i < min_size(top, sweep->point_count); i++) {
        emit_object(out, nullptr);
        emit_raw(out, "params", ranking[i].point->params);
        emit_integer(out, "stage", ranking[i].point->stage);
        emit_standing(out, &ranking[i]);
        emit_object_end(out);
    }
    emit_array_end(out);
    emit_raw(out, "comparison", sweep->kind == SWEEP_COMPARISON ? sweep->report : nullptr);
    emit_raw(out, "range_test", sweep->kind == SWEEP_RANGE_TEST ? sweep->report : nullptr);
    emit_object_end(out);
}

static bool reply_sweep(struct service *service, struct request *request, const char *id,
                        size_t top, struct error *error)
{
    struct sweep sweep = {};
    struct bytes out = {};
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
    {},
};

/* A long poll is woken by every trial, so it looks no further than it must until it answers. */
static bool get_sweep(struct service *service, struct request *request, struct error *error)
{
    const struct sweep_query *query = request->query;
    const char *id = request->id;
    struct db *db = store_read(service->store);
    enum sweep_status status = store_sweep_status(db, id);
    return store_read_end(db, true, error) &&
           ((status != SWEEP_OVER && request_wait(request, id, query->wait)) ||
            request_defer(request, EXECUTION_BLOCKING) ||
            reply_sweep(service, request, id, query->top, error));
}

static bool list_sweeps(struct service *service, struct request *request, struct error *error)
{
    struct page_writer writer;
    int64_t key = INT64_MAX;
    if (!page_begin(&writer, request->query, "sweeps", &key, sizeof key, error))
        return false;
    struct sweep sweep = {};
    struct db *db = store_read(service->store);
    while (store_older_sweep(db, key, &sweep) && page_admits(&writer, &sweep.key)) {
        emit_object(&writer.out, nullptr);
        emit_summary_members(&writer.out, &sweep, *sweep.best_job ? sweep.best_job : nullptr);
        emit_object_end(&writer.out);
        sweep_clear(&sweep);
    }
    sweep_clear(&sweep);
    return reply_json_if(store_read_end(db, true, error), request, page_end(&writer), error);
}

static bool act_on_sweep(struct service *service, struct request *request, struct error *error)
{
    enum job_action action = request->match.route->action;
    const char *id = request->id;
    return sweeps_act(service->sweeps, id, action, error) &&
           (action == ACTION_DELETE || reply_sweep(service, request, id, SWEEP_MAX_TRIALS, error));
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
     .execution = EXECUTION_BLOCKING, .reply = &sweep_schema, .handle = act_on_sweep,
     .action = ACTION_PAUSE},
    {"POST", "/v1/sweeps/{id}/resume", "resume_sweep", "Resume a paused sweep",
     .execution = EXECUTION_BLOCKING, .reply = &sweep_schema, .handle = act_on_sweep,
     .action = ACTION_RESUME},
    {"POST", "/v1/sweeps/{id}/cancel", "cancel_sweep", "Cancel a sweep",
     "The results so far stay on its leaderboard.", .execution = EXECUTION_BLOCKING,
     .reply = &sweep_schema, .handle = act_on_sweep, .action = ACTION_CANCEL},
    {"DELETE", "/v1/sweeps/{id}", "delete_sweep", "Delete a sweep", "With all of its trials.",
     .execution = EXECUTION_BLOCKING, .status = 204, .handle = act_on_sweep,
     .action = ACTION_DELETE},
    {},
};
