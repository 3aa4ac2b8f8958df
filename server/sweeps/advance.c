#include "server/sweeps/advance.h"

#include "server/json/emit.h"
#include "server/json/read.h"
#include "server/sweeps/batch.h"
#include "server/sweeps/halving.h"
#include "server/sweeps/range_test.h"
#include "server/sweeps/steer.h"
#include "server/sweeps/tuning.h"
#include "server/sweeps/verdict.h"

#include <string.h>

struct advance {
    struct sweep sweep;
    struct sweep_spec spec;
    struct trial_batch batch;
    struct error failure; /* why the next round can't start */
};

static bool continue_point(struct db *db, const struct advance *advance,
                           const struct sweep_point *point, struct error *error)
{
    const struct sweep *sweep = &advance->sweep;
    bool ok = store_promote_point(db, sweep->key, point->number);
    for (size_t i = 0; ok && i < point->trial_count; i++) {
        struct trial trial = point->trials[i];
        int64_t hold = halving_hold(&advance->spec.halving, sweep->round + 1, trial.planned_epochs);
        if (trial.outcome != TRIAL_HELD || hold == trial.epochs)
            continue;
        trial.outcome = store_extend_trial(db, sweep->key, point->number, i, hold);
        ok = trial_act(db, &trial, ACTION_RESUME, error);
    }
    return ok;
}

static bool drop_point(struct db *db, const struct sweep_point *point, struct error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < point->trial_count; i++)
        ok = trial_act(db, &point->trials[i], ACTION_CANCEL, error);
    return ok;
}

static bool halve(struct db *db, const struct advance *advance, struct error *error)
{
    const struct sweep *sweep = &advance->sweep;
    g_autofree bool *survives = halving_survivors(&advance->spec.halving, sweep);
    bool ok = true;
    for (size_t i = 0; ok && i < sweep->point_count; i++)
        ok = survives[i] ? continue_point(db, advance, &sweep->points[i], error)
                         : drop_point(db, &sweep->points[i], error);
    return ok;
}

static bool succeed(struct db *db, struct advance *advance, struct error *error)
{
    struct sweep *sweep = &advance->sweep;
    g_autofree struct standing *ranking = ranking_new(sweep);
    const char *best = ranking_best_job(sweep, ranking);
    g_strlcpy(sweep->best_job, best ? best : "", sizeof sweep->best_job);
    sweep->state = JOB_SUCCEEDED;
    if (sweep->kind == SWEEP_SEARCH)
        return !isnan(ranking->score.mean) ||
               store_warn_of_sweep(db, sweep->key,
                                   "No trial gave a result. If they diverged, try lower rates.");
    struct bytes out = {0};
    if (sweep->kind == SWEEP_COMPARISON)
        verdict_emit(&out, db, &advance->spec, sweep);
    else
        range_test_emit(&out, db, sweep);
    return (sweep->report = emit_finish(&out)) || error_no_memory(error);
}

static bool is_last_round(const struct sweep *sweep)
{
    return sweep->round + 1 == sweep->rounds;
}

static bool start_round(struct db *db, struct advance *advance, struct error *error)
{
    bool ok = advance->sweep.kind == SWEEP_SEARCH
                  ? halve(db, advance, error)
                  : batch_insert(db, &advance->batch, &advance->sweep, error);
    advance->sweep.round++;
    return ok;
}

static bool close_round(struct db *db, void *context, struct error *error)
{
    struct advance *advance = context;
    struct sweep *sweep = &advance->sweep;
    /* A user may have paused it, or deleted a trial, since it was read. */
    struct sweep stale = *sweep;
    *sweep = (struct sweep){0};
    bool ok = store_get_sweep(db, stale.id, sweep, error);
    sweep_clear(&stale);
    if (!ok || sweep->state != JOB_RUNNING)
        return ok;

    if (advance->failure.kind != ERROR_NONE) {
        sweep->state = JOB_FAILED;
        g_strlcpy(sweep->error_code, advance->failure.code, sizeof sweep->error_code);
        sweep->error_detail = g_strdup(advance->failure.detail);
    } else if (!(is_last_round(sweep) ? succeed : start_round)(db, advance, error)) {
        return false;
    }
    sweep->finished_ms = job_has_ended(sweep->state) ? stamp_now_ms() : 0;
    return store_update_sweep(db, sweep);
}

/* False for a fault that may pass. One that won't is left in `advance->failure`. */
static bool prepare_round(struct advance *advance, struct error *error)
{
    if (advance->sweep.kind != SWEEP_COMPARISON || is_last_round(&advance->sweep))
        return true;
    g_autoptr(GArray) proposals = proposals_new();
    tuning_continue(&advance->spec, &advance->sweep, proposals);
    if (batch_prepare(&advance->batch, proposals, error))
        return true;
    advance->failure = *error;
    return error->kind == ERROR_INVALID || error->kind == ERROR_CONFLICT ||
           error->kind == ERROR_TOO_LARGE;
}

static bool advance_due(const struct sweep_context *context, struct advance *advance,
                        struct error *error)
{
    const char *text = advance->sweep.spec;
    json_t *document = document_parse(text, strlen(text), DOCUMENT_MAX_DEPTH, error);
    bool ok = document && sweep_spec_read(&advance->spec, document, error) &&
              prepare_round(advance, error) &&
              store_write(context->store, close_round, advance, error);
    batch_clear(&advance->batch);
    sweep_spec_clear(&advance->spec);
    json_decref(document);
    return ok;
}

bool sweep_advance(const struct sweep_context *context, const char *id, struct error *error)
{
    struct advance advance = {
        .batch = {.spec = &advance.spec,
                  .resolver = {context->config, context->store, context->fits}}};
    struct db *db = store_read(context->store);
    bool ok = store_read_end(db, store_get_sweep(db, id, &advance.sweep, error), error) &&
              advance_due(context, &advance, error);
    if (ok)
        sweep_announce(context, &advance.sweep, ACTION_RESUME);
    sweep_clear(&advance.sweep);
    return ok;
}
