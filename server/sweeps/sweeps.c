#include "server/sweeps/sweeps.h"

#include "core/base/numbers.h"
#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/base/thread.h"
#include "server/base/wakeups.h"
#include "server/json/emit.h"
#include "server/json/read.h"
#include "server/sweeps/comparison.h"
#include "server/sweeps/measure.h"
#include "server/sweeps/range_test.h"
#include "server/sweeps/ranking.h"
#include "server/sweeps/trials.h"

#include <stdatomic.h>
#include <string.h>

constexpr double RETRY_SECONDS = 1;

struct sweeps {
    const struct config *config;
    struct store *store;
    struct wakeups *wakeups;
    struct job_queue *queue;
    struct fit_cache *fits;
    struct task_pool *pool; /* of one thread, which closes the rounds */
    pthread_mutex_t lock;   /* lets no task into the pool once `stopping` is set */
    atomic_bool stopping;
};

/* Pausing, resuming, cancelling and deleting. */

/* Does nothing to a trial that is deleted, or for which it is too late. */
static bool trial_act(struct db *db, const struct trial *trial, enum job_action action,
                      struct error *error)
{
    bool applies = action == ACTION_DELETE || trial->outcome == TRIAL_PENDING ||
                   (action == ACTION_CANCEL && trial->outcome == TRIAL_HELD);
    if (!trial->job || !applies)
        return true;
    struct job job = {};
    bool ok =
        store_get_job(db, trial->job_id, &job, error) && store_act_on_job(db, &job, action, error);
    job_clear(&job);
    return ok;
}

static bool change_state(struct db *db, struct sweep *sweep, enum job_action action,
                         struct error *error)
{
    static const enum job_state goals[] = {[ACTION_PAUSE] = JOB_PAUSED,
                                           [ACTION_RESUME] = JOB_RUNNING,
                                           [ACTION_CANCEL] = JOB_CANCELLED};
    if (action == ACTION_DELETE)
        return store_delete_sweep(db, sweep->key);
    if (job_has_ended(sweep->state))
        return sweep->state == goals[action] ||
               error_set(error, ERROR_CONFLICT, "sweep_ended",
                         "the sweep has ended (%s); post its `spec` to run it again",
                         job_state_names[sweep->state]);
    sweep->state = goals[action];
    sweep->finished_ms = job_has_ended(sweep->state) ? stamp_now_ms() : 0;
    return store_update_sweep(db, sweep);
}

/* After a commit: tells the workers, and whoever waits for the sweep or for one of its trials. */
static void announce(struct sweeps *sweeps, const struct sweep *sweep, enum job_action action)
{
    queue_after_action(sweeps->queue, sweep->id, action);
    for (int64_t i = 0; i < sweep->trial_count; i++)
        wakeups_announce(sweeps->wakeups, sweep->trials[i].job_id);
}

struct sweep_change {
    const char *id;
    enum job_action action;
    struct sweep sweep;
};

static bool write_change(struct db *db, void *context, struct error *error)
{
    struct sweep_change *change = context;
    struct sweep *sweep = &change->sweep;
    bool ok = store_get_sweep(db, change->id, sweep, error) &&
              change_state(db, sweep, change->action, error);
    for (int64_t i = 0; ok && i < sweep->trial_count; i++)
        ok = trial_act(db, &sweep->trials[i], change->action, error);
    return ok;
}

bool sweeps_act(struct sweeps *sweeps, const char *id, enum job_action action, struct error *error)
{
    struct sweep_change change = {.id = id, .action = action};
    bool ok = store_write_freeing(sweeps->store, write_change, &change, error);
    if (ok)
        announce(sweeps, &change.sweep, action);
    sweep_clear(&change.sweep);
    return ok;
}

/* Closing a round: what follows depends on the stored results alone, and is one commit. */

struct round_end {
    struct sweep sweep;
    struct sweep_spec spec;
    struct trial_batch batch;
    struct error failure; /* why the next round can't start */
};

static bool continue_point(struct db *db, const struct round_end *end,
                           const struct sweep_point *point, struct error *error)
{
    const struct sweep *sweep = &end->sweep;
    bool ok = store_promote_point(db, sweep->key, point->number);
    for (size_t i = 0; ok && i < point->trial_count; i++) {
        struct trial trial = point->trials[i];
        int64_t hold = halving_hold(&end->spec.halving, sweep->round + 1, trial.planned_epochs);
        if (trial.outcome != TRIAL_HELD || hold == trial.epochs)
            continue;
        trial.outcome = store_extend_trial(db, sweep->key, point->number, i, hold);
        ok = trial_act(db, &trial, ACTION_RESUME, error);
    }
    return ok;
}

/* Successive halving: the best points of the round go on, and the others are cancelled. */
static bool halve(struct db *db, const struct round_end *end, struct error *error)
{
    const struct sweep *sweep = &end->sweep;
    size_t entrants = 0;
    for (size_t i = 0; i < sweep->point_count; i++)
        entrants += sweep->points[i].stage == sweep->round;
    g_autofree struct standing *ranking = ranking_new(sweep);
    bool *survives = g_new0(bool, sweep->point_count);
    size_t kept = divide_up(entrants, end->spec.halving.factor);
    for (size_t i = 0; i < sweep->point_count && i < kept; i++)
        survives[ranking[i].point->number] =
            ranking[i].point->stage == sweep->round && !isnan(ranking[i].score.mean);

    bool ok = true;
    for (size_t i = 0; ok && i < sweep->point_count; i++) {
        const struct sweep_point *point = &sweep->points[i];
        if (survives[i])
            ok = continue_point(db, end, point, error);
        else
            for (size_t seed = 0; ok && seed < point->trial_count; seed++)
                ok = trial_act(db, &point->trials[seed], ACTION_CANCEL, error);
    }
    g_free(survives);
    return ok;
}

static bool succeed(struct db *db, struct round_end *end, struct error *error)
{
    struct sweep *sweep = &end->sweep;
    g_autofree struct standing *ranking = ranking_new(sweep);
    const char *best = ranking_best_job(sweep, ranking);
    g_strlcpy(sweep->best_job, best ? best : "", sizeof sweep->best_job);
    sweep->state = JOB_SUCCEEDED;
    if (sweep->kind == SWEEP_SEARCH)
        return !isnan(ranking->score.mean) ||
               store_warn_of_sweep(db, sweep->key,
                                   "No trial gave a result. If they diverged, try lower rates.");
    struct bytes out = {};
    if (sweep->kind == SWEEP_COMPARISON)
        comparison_emit(&out, db, &end->spec, sweep);
    else
        range_test_emit(&out, db, sweep);
    return (sweep->report = emit_finish(&out)) || error_no_memory(error);
}

static bool is_last_round(const struct sweep *sweep)
{
    return sweep->round + 1 == sweep->rounds;
}

static bool write_round_end(struct db *db, void *context, struct error *error)
{
    struct round_end *end = context;
    struct sweep *sweep = &end->sweep;
    /* A user may have paused it, or deleted a trial, since it was read. */
    struct sweep stale = *sweep;
    *sweep = (struct sweep){};
    bool ok = store_get_sweep(db, stale.id, sweep, error);
    sweep_clear(&stale);
    if (!ok || sweep->state != JOB_RUNNING)
        return ok;

    if (end->failure.kind != ERROR_NONE) {
        sweep->state = JOB_FAILED;
        g_strlcpy(sweep->error_code, end->failure.code, sizeof sweep->error_code);
        sweep->error_detail = g_strdup(end->failure.detail);
    } else if (is_last_round(sweep)) {
        ok = succeed(db, end, error);
    } else {
        ok = sweep->kind == SWEEP_SEARCH ? halve(db, end, error)
                                         : trials_insert(db, &end->batch, sweep, error);
        sweep->round++;
    }
    sweep->finished_ms = job_has_ended(sweep->state) ? stamp_now_ms() : 0;
    return ok && store_update_sweep(db, sweep);
}

/* False for a fault that may pass. One that won't is left in `end->failure`. */
static bool prepare_round(struct round_end *end, struct error *error)
{
    if (end->sweep.kind != SWEEP_COMPARISON || is_last_round(&end->sweep))
        return true;
    if (sweep_predates_scores(&end->sweep) && !measure_keep_released_split(&end->spec, error))
        return false;
    g_autoptr(GArray) proposals = proposals_new();
    comparison_propose_next(&end->spec, &end->sweep, proposals);
    if (trials_prepare(&end->batch, proposals, error))
        return true;
    end->failure = *error;
    return error->kind == ERROR_INVALID || error->kind == ERROR_CONFLICT ||
           error->kind == ERROR_TOO_LARGE;
}

/* Starts the sweep's next round, or ends it; as failed, if that round can never start. After false,
 * try again later. */
static bool close_round(struct sweeps *sweeps, const char *id, struct error *error)
{
    struct round_end end = {
        .batch = {.spec = &end.spec,
                  .resolver = {sweeps->config, sweeps->store, sweeps->fits, .of_trials = true}}};
    struct db *db = store_read(sweeps->store);
    json_t *document = nullptr;
    if (store_read_end(db, store_get_sweep(db, id, &end.sweep, error), error))
        document =
            document_parse(end.sweep.spec, strlen(end.sweep.spec), DOCUMENT_MAX_DEPTH, error);
    bool ok = document && sweep_spec_read(&end.spec, document, error) &&
              prepare_round(&end, error) &&
              store_write(sweeps->store, write_round_end, &end, error);
    if (ok)
        announce(sweeps, &end.sweep, ACTION_RESUME);
    trials_clear(&end.batch);
    sweep_spec_clear(&end.spec);
    json_decref(document);
    sweep_clear(&end.sweep);
    return ok;
}

/* Watching for the end of a round. */

/* One for each sweep that has not ended. It is either waiting for news or a task of the pool. */
struct sweep_watch {
    struct sweeps *sweeps;
    char id[ID_SIZE];
    struct waiter waiter;
    struct pool_task task;
    bool failing, over;
};

/* A closed round is announced too, so the next is checked even if it has nothing to wait for. */
static void check_round(void *context)
{
    struct sweep_watch *watch = context;
    struct sweeps *sweeps = watch->sweeps;
    if ((watch->over = sweeps->stopping))
        return;
    struct error error = {};
    watch->waiter.mark = wakeups_mark(sweeps->wakeups);
    struct db *db = store_read(sweeps->store);
    enum sweep_status status = store_sweep_status(db, watch->id);
    bool ok = store_read_end(db, true, &error) &&
              (status != SWEEP_DUE || close_round(sweeps, watch->id, &error));
    if (!ok && !watch->failing)
        log_warning("sweep %s is held until its round can be closed: %s", watch->id, error.detail);
    watch->failing = !ok;
    watch->over = ok && status == SWEEP_OVER;
    watch->waiter.deadline = ok ? INFINITY : clock_seconds() + RETRY_SECONDS;
}

static void wait_again(void *context)
{
    struct sweep_watch *watch = context;
    if (watch->over)
        g_free(watch);
    else
        wakeups_wait(watch->sweeps->wakeups, &watch->waiter);
}

static void wake(void *context)
{
    struct sweep_watch *watch = context;
    struct sweeps *sweeps = watch->sweeps;
    pthread_mutex_lock(&sweeps->lock);
    if (sweeps->stopping)
        g_free(watch);
    else
        task_pool_submit(sweeps->pool, &watch->task);
    pthread_mutex_unlock(&sweeps->lock);
}

static void start_watching(struct sweeps *sweeps, const char *id)
{
    struct sweep_watch *watch = g_new(struct sweep_watch, 1);
    *watch = (struct sweep_watch){
        sweeps, .waiter = {.topic = watch->id, .wake = wake, .context = watch},
        .task = {.run = check_round, .context = watch, .done = wait_again, .owner = watch}};
    g_strlcpy(watch->id, id, sizeof watch->id);
    wake(watch);
}

struct sweeps *sweeps_start(const struct config *config, struct store *store,
                            struct wakeups *wakeups, struct job_queue *queue,
                            struct fit_cache *fits, struct error *error)
{
    struct sweeps *sweeps = g_new(struct sweeps, 1);
    *sweeps =
        (struct sweeps){config, store, wakeups, queue, fits, .lock = PTHREAD_MUTEX_INITIALIZER};
    struct texts ids = {};
    struct db *db = store_read(store);
    bool ok = store_read_end(db, store_unended_sweeps(db, &ids), error) &&
              ((sweeps->pool = task_pool_new(1, 0)) || error_no_memory(error));
    for (size_t i = 0; ok && i < ids.count; i++)
        start_watching(sweeps, ids.items[i]);
    texts_clear(&ids);
    if (!ok)
        g_clear_pointer(&sweeps, sweeps_free);
    return sweeps;
}

void sweeps_stop(struct sweeps *sweeps)
{
    if (!sweeps)
        return;
    pthread_mutex_lock(&sweeps->lock);
    sweeps->stopping = true;
    pthread_mutex_unlock(&sweeps->lock);
    g_clear_pointer(&sweeps->pool, task_pool_free);
}

void sweeps_free(struct sweeps *sweeps)
{
    if (sweeps)
        pthread_mutex_destroy(&sweeps->lock);
    g_free(sweeps);
}

/* Submitting: all of a sweep and its first round is stored, or nothing. */

struct sweep_submission {
    int64_t max_queue;
    const struct idempotency *idempotency;
    struct sweep_spec spec;
    GArray *proposals;
    struct trial_batch batch;
    json_t *notes; /* from choosing the split */
    struct texts warnings;
    struct sweep sweep;
    char earlier_id[ID_SIZE]; /* set if a retry has overtaken this request */
};

static bool choose_split(struct sweep_submission *submission, const struct proposal *proposal,
                         struct error *error)
{
    return measure_choose_split(&submission->spec, &submission->batch.resolver, proposal,
                                &submission->notes, error);
}

/* The length of an epoch shows only once the job is resolved. */
static bool propose_range_test(struct sweep_submission *submission, struct error *error)
{
    struct new_job probe = {};
    bool resolved = job_resolve(&submission->batch.resolver, submission->spec.job, &probe, error);
    int64_t steps_per_epoch = probe.length.steps_per_epoch;
    new_job_clear(&probe);
    if (!resolved)
        proposal_locate_error(&(struct proposal){}, error);
    return resolved &&
           range_test_propose(&submission->spec, steps_per_epoch, submission->proposals, error);
}

static bool propose(struct sweep_submission *submission, struct error *error)
{
    const struct sweep_spec *spec = &submission->spec;
    struct sweep *sweep = &submission->sweep;
    sweep->kind = sweep_kind(spec);
    sweep->rounds = spec->halving.enabled == true ? spec->halving.rounds : 1;
    if (sweep->kind == SWEEP_RANGE_TEST)
        return choose_split(submission, &(struct proposal){}, error) &&
               propose_range_test(submission, error);
    if (sweep->kind == SWEEP_COMPARISON)
        sweep->rounds = COMPARISON_ROUNDS;
    GArray *proposals = submission->proposals;
    return (sweep->kind == SWEEP_SEARCH ? search_propose(spec, proposals, error)
                                        : comparison_propose_first(spec, proposals, error)) &&
           choose_split(submission, &g_array_index(proposals, struct proposal, 0), error);
}

static bool warn_of_duplicates(struct sweep_submission *submission)
{
    size_t asked = submission->proposals->len, kept = submission->batch.point_count;
    return kept == asked || texts_add(&submission->warnings,
                                      "%zu of the %zu points were the same job as an earlier one.",
                                      asked - kept, asked);
}

/* A name may pass to another data set before a later round, or a rerun of the spec. */
static bool pin_dataset(json_t *named, const json_t *resolved)
{
    json_t *id = json_object_get(resolved, "dataset");
    return !id || !json_object_get(named, "dataset") || !json_object_set(named, "dataset", id);
}

static bool fill_sweep(struct sweep_submission *submission, struct error *error)
{
    const struct sweep_spec *spec = &submission->spec;
    const json_t *first = submission->batch.first;
    bool ok =
        warn_of_duplicates(submission) && pin_dataset(spec->job, first) &&
        pin_dataset(json_object_get(spec->job, "validation"), json_object_get(first, "validation"));
    struct sweep *sweep = &submission->sweep;
    stamp_id(sweep->id, "sweep");
    sweep->name = g_strdup(spec->name);
    sweep->state = JOB_RUNNING;
    sweep->created_ms = stamp_now_ms();

    struct bytes out = {};
    emit_object(&out, nullptr);
    emit_fields(&out, sweep_fields, spec);
    emit_object_end(&out);
    sweep->spec = emit_finish(&out);
    emit_texts(&out, nullptr, &submission->warnings);
    sweep->warnings = emit_finish(&out);
    return (ok && sweep->spec && sweep->warnings) || error_no_memory(error);
}

static bool admit(struct db *db, void *context, struct error *error)
{
    struct sweep_submission *submission = context;
    if (!store_recall_key(db, submission->idempotency, submission->earlier_id, error))
        return false;
    return *submission->earlier_id ||
           (store_require_queue_room(db, (int64_t)submission->batch.trial_count,
                                     submission->max_queue, error) &&
            store_insert_sweep(db, &submission->sweep) &&
            trials_insert(db, &submission->batch, &submission->sweep, error) &&
            store_remember_key(db, submission->idempotency, submission->sweep.id));
}

/* The spec of an ensemble names both `hidden` and `recipes`. Its trials would each cost a dozen
 * networks, on which a change of `hidden`, `activation` or `dropout` would have no effect. */
static bool drop_copied_ensemble(struct sweep_submission *submission, struct error *error)
{
    json_t *model = json_object_get(submission->spec.job, "model");
    if (!json_is_array(json_object_get(model, "hidden")) ||
        !json_is_array(json_object_get(model, "recipes")))
        return true;
    json_object_del(model, "recipes");
    json_object_del(model, "members");
    return texts_add(&submission->warnings,
                     "The job names both `model.hidden` and `model.recipes`, so each trial is one "
                     "network of that shape. To sweep the ensemble, leave `model.hidden` out.") ||
           error_no_memory(error);
}

bool sweeps_submit(struct sweeps *sweeps, json_t *request, const struct idempotency *idempotency,
                   char id[ID_SIZE], struct error *error)
{
    struct sweep_submission submission = {
        .max_queue = sweeps->config->max_queue,
        .idempotency = idempotency,
        .proposals = proposals_new(),
        .batch = {.spec = &submission.spec,
                  .resolver = {sweeps->config, sweeps->store, sweeps->fits, .of_trials = true}}};
    bool ok = sweep_spec_read(&submission.spec, request, error) &&
              drop_copied_ensemble(&submission, error) && propose(&submission, error) &&
              trials_prepare(&submission.batch, submission.proposals, error) &&
              measure_choose_figure(&submission.spec, &submission.batch, submission.notes,
                                    &submission.sweep, &submission.warnings, error) &&
              fill_sweep(&submission, error) &&
              store_write(sweeps->store, admit, &submission, error);
    bool is_new = !*submission.earlier_id;
    g_strlcpy(id, is_new ? submission.sweep.id : submission.earlier_id, ID_SIZE);
    if (ok && is_new)
        start_watching(sweeps, id);
    if (ok)
        queue_wake(sweeps->queue);
    sweep_clear(&submission.sweep);
    json_decref(submission.notes);
    texts_clear(&submission.warnings);
    trials_clear(&submission.batch);
    g_array_unref(submission.proposals);
    sweep_spec_clear(&submission.spec);
    return ok;
}
