/* Starting and stopping the pool, and offering it work. */
#include "server/jobs/pool.h"
#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/base/thread.h"
#include "server/base/wakeups.h"
#include "server/store/bundles.h"

#include <glib.h>

static size_t local_workers(const struct config *config)
{
    return config->executor == EXECUTOR_LOCAL ? (size_t)config->workers : 0;
}

static struct jobs *jobs_new(const struct service *service)
{
    size_t workers = local_workers(service->config);
    struct jobs *jobs = g_malloc0(sizeof *jobs + workers * sizeof *jobs->workers);
    jobs->service = service;
    jobs->has_offer = true;
    pthread_mutex_init(&jobs->lock, NULL);
    thread_condition_init(&jobs->offered);
    thread_condition_init(&jobs->changed);
    return jobs;
}

static bool start_workers(struct jobs *jobs, struct error *error)
{
    bool ok = true;
    pthread_mutex_lock(&jobs->lock);
    while (ok && jobs->worker_count < local_workers(jobs->service->config)) {
        struct worker *worker = &jobs->workers[jobs->worker_count];
        worker->jobs = jobs;
        ok = thread_start(&worker->thread, worker_main, worker, "each of --workers", error);
        jobs->worker_count += ok;
    }
    jobs->live_workers = jobs->worker_count;
    pthread_mutex_unlock(&jobs->lock);
    return ok;
}

static bool recover(struct db *db, void *context, struct error *error)
{
    const struct jobs *jobs = context;
    return store_recover_jobs(db, error) && (jobs->service->config->executor != EXECUTOR_LOCAL ||
                                             store_dissolve_all_bundles(db, error));
}

bool pool_recover(struct jobs *jobs, struct error *error)
{
    jobs->recovered = store_write_freeing(jobs->service->store, recover, jobs, error);
    jobs_wake(jobs);
    return jobs->recovered;
}

/* A full disk must not keep the daemon from starting, as room is made through it. */
static bool recover_or_defer(struct jobs *jobs, struct error *error)
{
    if (pool_recover(jobs, error))
        return true;
    log_warning("no job starts until the store can be written: %s", error->detail);
    return error->kind == ERROR_DISK_FULL && local_workers(jobs->service->config) > 0;
}

struct jobs *jobs_start(const struct service *service, struct error *error)
{
    struct jobs *jobs = jobs_new(service);
    jobs->fits = fit_cache_new();
    jobs->features = feature_cache_new();
    if (((jobs->fits && jobs->features) || error_no_memory(error)) &&
        recover_or_defer(jobs, error) && start_workers(jobs, error))
        return jobs;
    jobs_free(jobs);
    return NULL;
}

bool jobs_stop(struct jobs *jobs, double seconds)
{
    double deadline = clock_seconds() + seconds;
    pthread_mutex_lock(&jobs->lock);
    jobs->stopping = true;
    for (size_t i = 0; i < jobs->worker_count; i++)
        jobs->workers[i].stop = true;
    pthread_cond_broadcast(&jobs->offered);
    pthread_cond_broadcast(&jobs->changed);
    while (jobs->live_workers > 0 && thread_wait_until(&jobs->changed, &jobs->lock, deadline))
        continue;
    bool stopped = jobs->live_workers == 0;
    pthread_mutex_unlock(&jobs->lock);
    return stopped;
}

void jobs_free(struct jobs *jobs)
{
    if (!jobs)
        return;
    jobs_stop(jobs, 0);
    for (size_t i = 0; i < jobs->worker_count; i++)
        pthread_join(jobs->workers[i].thread, NULL);
    feature_cache_free(jobs->features);
    fit_cache_free(jobs->fits);
    pthread_cond_destroy(&jobs->offered);
    pthread_cond_destroy(&jobs->changed);
    pthread_mutex_destroy(&jobs->lock);
    g_free(jobs);
}

void jobs_wake(struct jobs *jobs)
{
    pthread_mutex_lock(&jobs->lock);
    jobs->has_offer = true;
    pthread_cond_signal(&jobs->offered);
    pthread_mutex_unlock(&jobs->lock);
}

enum offer jobs_await_offer(struct jobs *jobs, double seconds)
{
    double deadline = clock_seconds() + seconds;
    pthread_mutex_lock(&jobs->lock);
    while (!jobs->has_offer && !jobs->stopping &&
           thread_wait_until(&jobs->offered, &jobs->lock, deadline))
        continue;
    enum offer offer = jobs->stopping ? OFFER_STOPPING : jobs->has_offer ? OFFER_MADE : OFFER_NONE;
    jobs->has_offer = false;
    pthread_mutex_unlock(&jobs->lock);
    return offer;
}

void jobs_announce(struct jobs *jobs, const struct claim *claim)
{
    wakeups_announce(jobs->service->wakeups, claim->id);
    if (*claim->sweep)
        wakeups_announce(jobs->service->wakeups, claim->sweep);
}

/* Features count only for the first job that has them. */
static int64_t bytes_added(const struct footprint *footprint, GHashTable *counted)
{
    bool first = g_hash_table_add(counted, (char *)footprint->features_key);
    return footprint->run_bytes + (first ? footprint->feature_bytes : 0);
}

int64_t pool_admitted_bytes(const struct jobs *jobs, const struct footprint *extra)
{
    g_autoptr(GHashTable) counted = g_hash_table_new(g_str_hash, g_str_equal);
    int64_t bytes = extra ? bytes_added(extra, counted) : 0;
    for (size_t i = 0; i < jobs->worker_count; i++) {
        if (jobs->workers[i].busy)
            bytes += bytes_added(&jobs->workers[i].claim.footprint, counted);
    }
    return bytes;
}

struct jobs_load jobs_load(struct jobs *jobs)
{
    pthread_mutex_lock(&jobs->lock);
    struct jobs_load load = {.admitted_bytes = pool_admitted_bytes(jobs, NULL),
                             .steps_trained = jobs->steps_trained};
    for (size_t i = 0; i < jobs->worker_count; i++)
        load.running += jobs->workers[i].busy;
    pthread_mutex_unlock(&jobs->lock);
    return load;
}

uint64_t jobs_model_era(const struct jobs *jobs)
{
    return jobs->model_era;
}
