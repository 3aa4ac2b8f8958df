#include "server/sweeps/steer.h"

static bool applies(const struct trial *trial, enum job_action action)
{
    return trial->job && (action == ACTION_DELETE || trial->outcome == TRIAL_PENDING ||
                          (action == ACTION_CANCEL && trial->outcome == TRIAL_HELD));
}

bool trial_act(struct db *db, const struct trial *trial, enum job_action action,
               struct error *error)
{
    struct job job = {0};
    bool ok = !applies(trial, action) || (store_get_job(db, trial->job_id, &job, error) &&
                                          store_act_on_job(db, &job, action, error));
    job_clear(&job);
    return ok;
}

static bool change_sweep(struct db *db, struct sweep *sweep, enum job_action action,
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

void sweep_announce(const struct sweep_context *context, const struct sweep *sweep,
                    enum job_action action)
{
    queue_after_action(context->queue, sweep->id, action);
    for (int64_t i = 0; i < sweep->trial_count; i++)
        wakeups_announce(context->wakeups, sweep->trials[i].job_id);
}

struct steering {
    const char *id;
    enum job_action action;
    struct sweep sweep;
};

static bool steer(struct db *db, void *context, struct error *error)
{
    struct steering *steering = context;
    struct sweep *sweep = &steering->sweep;
    bool ok = store_get_sweep(db, steering->id, sweep, error) &&
              change_sweep(db, sweep, steering->action, error);
    for (int64_t i = 0; ok && i < sweep->trial_count; i++)
        ok = trial_act(db, &sweep->trials[i], steering->action, error);
    return ok;
}

bool sweep_act(const struct sweep_context *context, const char *id, enum job_action action,
               struct error *error)
{
    struct steering steering = {.id = id, .action = action};
    bool ok = store_write_freeing(context->store, steer, &steering, error);
    if (ok)
        sweep_announce(context, &steering.sweep, action);
    sweep_clear(&steering.sweep);
    return ok;
}
