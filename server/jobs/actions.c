/* Pausing, resuming, cancelling and deleting a job. */
#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/base/thread.h"
#include "server/base/wakeups.h"
#include "server/jobs/pool.h"
#include "server/store/datasets.h"

#include <glib.h>

enum { STOP_WAIT_SECONDS = 10 };

static bool works_on(const struct worker *worker, const char *topic)
{
    return worker->busy &&
           (g_str_equal(worker->claim.id, topic) || g_str_equal(worker->claim.sweep, topic));
}

static void stop_attempts(struct jobs *jobs, const char *topic)
{
    double deadline = clock_seconds() + STOP_WAIT_SECONDS;
    pthread_mutex_lock(&jobs->lock);
    for (size_t i = 0; i < jobs->worker_count; i++) {
        if (works_on(&jobs->workers[i], topic))
            jobs->workers[i].stop = true;
    }
    pthread_cond_broadcast(&jobs->changed);
    for (struct worker *worker = jobs->workers; worker < jobs->workers + jobs->worker_count;
         worker++) {
        while (works_on(worker, topic) && worker->stop &&
               thread_wait_until(&jobs->changed, &jobs->lock, deadline))
            continue;
    }
    pthread_mutex_unlock(&jobs->lock);
}

void jobs_after_action(struct jobs *jobs, const char *topic, enum job_action action)
{
    if (action == ACTION_RESUME || action == ACTION_DELETE)
        jobs->model_era++;
    if (action != ACTION_RESUME)
        stop_attempts(jobs, topic);
    /* Whatever the action, it may have changed what is first in line. */
    jobs_wake(jobs);
    wakeups_announce(jobs->service->wakeups, topic);
    struct error error;
    if (action == ACTION_DELETE && !store_sweep_datasets(jobs->service->store, false, &error))
        log_warning("can't tidy up deleted data sets: %s", error.detail);
}

struct request_to_act {
    const char *id;
    enum job_action action;
    char sweep[ID_SIZE];
};

static bool act(struct db *db, void *context, struct error *error)
{
    struct request_to_act *request = context;
    struct job job = {0};
    bool ok = store_get_job(db, request->id, &job, error) &&
              store_act_on_job(db, &job, request->action, error);
    g_strlcpy(request->sweep, job.sweep, sizeof request->sweep);
    job_clear(&job);
    return ok;
}

/* A worker on another machine hears of it in the answer to its next report. */
static void await_remote_stop(struct jobs *jobs, const char *id)
{
    struct job job = {0};
    double deadline = clock_seconds() + STOP_WAIT_SECONDS;
    while (jobs_get(jobs, id, &job, &(struct error){0}) && job.state == JOB_RUNNING && job.node &&
           clock_seconds() < deadline && !jobs->service->stopping) {
        job_clear(&job);
        g_usleep(G_USEC_PER_SEC / 20);
    }
    job_clear(&job);
}

bool jobs_act(struct jobs *jobs, const char *id, enum job_action action, struct error *error)
{
    struct request_to_act request = {.id = id, .action = action};
    if (!store_write_freeing(jobs->service->store, act, &request, error))
        return false;
    jobs_after_action(jobs, id, action);
    if (action == ACTION_PAUSE || action == ACTION_CANCEL)
        await_remote_stop(jobs, id);
    if (*request.sweep)
        wakeups_announce(jobs->service->wakeups, request.sweep);
    return true;
}
