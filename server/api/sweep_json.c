#include "server/api/sweep_json.h"

#include "core/base/numbers.h"
#include "server/api/job_json.h"
#include "server/json/emit.h"
#include "server/sweeps/comparison.h"
#include "server/sweeps/range_test.h"
#include "server/sweeps/ranking.h"

const struct schema sweep_request_schema = {"SweepRequest", .fields = sweep_fields};

static const struct schema progress_schema = {
    "SweepProgress",
    MEMBERS(
        {"round", MEMBER_INTEGER, .help = "The present round, from 1."},
        {"rounds", MEMBER_INTEGER, .help = "How many there are."},
        {"trials", MEMBER_INTEGER, .help = "So far: each round of a comparison adds more."},
        {"pending", MEMBER_INTEGER, .help = "Trials that the round still waits for."},
        {"steps", MEMBER_INTEGER, .help = "That the trials had taken when they last reported."})};

const struct schema sweep_summary_schema = {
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

void emit_sweep_summary(struct bytes *out, const struct sweep *sweep)
{
    emit_object(out, NULL);
    emit_summary_members(out, sweep, *sweep->best_job ? sweep->best_job : NULL);
    emit_object_end(out);
}

static const struct schema row_schema = {
    "LeaderboardRow",
    MEMBERS({"params", MEMBER_OBJECT, .help = "What the point changes in the job, by path."},
            {"stage", MEMBER_INTEGER,
             .help = "Rounds of halving survived; 1 for a comparison's rerun."},
            {.type = MEMBER_GROUP, .schema = &standing_schema})};

const struct schema sweep_schema = {
    "Sweep", MEMBERS({.type = MEMBER_GROUP, .schema = &sweep_summary_schema},
                     {"leaderboard", MEMBER_OBJECT, .schema = &row_schema, .lists = 1,
                      .help = "Best first."},
                     {"comparison", MEMBER_OBJECT, .schema = &comparison_schema, .nullable = true,
                      .help = "Once a comparison has succeeded."},
                     {"range_test", MEMBER_OBJECT, .schema = &range_test_schema, .nullable = true,
                      .help = "Once a range test has succeeded."})};

void emit_sweep(struct bytes *out, const struct sweep *sweep, size_t top)
{
    g_autofree struct standing *ranking = ranking_new(sweep);
    emit_object(out, NULL);
    emit_summary_members(out, sweep, ranking_best_job(sweep, ranking));
    emit_array(out, "leaderboard");
    for (size_t i = 0; i < min_size(top, sweep->point_count); i++) {
        emit_object(out, NULL);
        emit_raw(out, "params", ranking[i].point->params);
        emit_integer(out, "stage", ranking[i].point->stage);
        emit_standing(out, sweep, &ranking[i]);
        emit_object_end(out);
    }
    emit_array_end(out);
    emit_raw(out, "comparison", sweep->kind == SWEEP_COMPARISON ? sweep->report : NULL);
    emit_raw(out, "range_test", sweep->kind == SWEEP_RANGE_TEST ? sweep->report : NULL);
    emit_object_end(out);
}
