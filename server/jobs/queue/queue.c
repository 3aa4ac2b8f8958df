#include "server/jobs/queue/queue.h"

#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/base/thread.h"
#include "server/jobs/resolve/resolve.h"
#include "server/store/bundles.h"
#include "server/store/datasets.h"

constexpr double RETRY_SECONDS = 0.25;
enum {
    STOP_WAIT_SECONDS = 10,
    SUSPECT_CRASHES = 2, /* a job with this many runs alone, until it has made progress */
};

struct job_queue {
    const struct config *config;
    struct store *store;
    struct wakeups *wakeups;
    struct model_cache *models;
    atomic_bool recovered, closed;

    pthread_mutex_t lock;   /* guards the rest; never held while waiting for the store */
    pthread_cond_t woken;   /* there may be a job to claim */
    pthread_cond_t changed; /* a running job was told to stop, or has been released */
    bool is_woken;
    int64_t steps_trained;
    size_t running_count;
    struct running_job *running[]; /* room for config->workers */
};

static bool write_recovery(struct db *db, void *context, struct error *error)
{
    const struct job_queue *queue = context;
    return store_recover_jobs(db, error) &&
           (queue->config->executor != EXECUTOR_LOCAL || store_dissolve_all_bundles(db, error));
}

/* No job starts before this has succeeded. */
static bool recover(struct job_queue *queue, struct error *error)
{
    queue->recovered = store_write_freeing(queue->store, write_recovery, queue, error);
    queue_wake(queue);
    return queue->recovered;
}

void queue_await_recovery(struct job_queue *queue)
{
    while (!queue->recovered && !recover(queue, &(struct error){}) &&
           queue_back_off(queue, nullptr))
        continue;
}

struct job_queue *queue_new(const struct config *config, struct store *store,
                            struct wakeups *wakeups, struct model_cache *models,
                            struct error *error)
{
    struct job_queue *queue = g_malloc(sizeof *queue + config->workers * sizeof *queue->running);
    *queue = (struct job_queue){config,
                                store,
                                wakeups,
                                models,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .woken = PTHREAD_COND_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER};
    if (recover(queue, error))
        return queue;
    /* A full disk must not keep the daemon from starting, as room is made through it. */
    log_warning("no job starts until the store can be written: %s", error->detail);
    if (error->kind == ERROR_DISK_FULL && config->executor == EXECUTOR_LOCAL)
        return queue;
    queue_free(queue);
    return nullptr;
}

void queue_close(struct job_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->closed = true;
    for (size_t i = 0; i < queue->running_count; i++)
        queue->running[i]->stop = true;
    pthread_cond_broadcast(&queue->woken);
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}

void queue_free(struct job_queue *queue)
{
    g_free(queue);
}

void queue_wake(struct job_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->is_woken = true;
    pthread_cond_signal(&queue->woken);
    pthread_mutex_unlock(&queue->lock);
}

enum queue_event queue_wait(struct job_queue *queue, double seconds)
{
    double deadline = clock_seconds() + seconds;
    pthread_mutex_lock(&queue->lock);
    while (!queue->is_woken && !queue->closed &&
           thread_wait_until(&queue->woken, &queue->lock, deadline))
        continue;
    enum queue_event event = queue->closed     ? QUEUE_CLOSED
                             : queue->is_woken ? QUEUE_WOKEN
                                               : QUEUE_IDLE;
    queue->is_woken = false;
    pthread_mutex_unlock(&queue->lock);
    return event;
}

bool queue_back_off(struct job_queue *queue, const atomic_bool *stop)
{
    double deadline = clock_seconds() + RETRY_SECONDS;
    pthread_mutex_lock(&queue->lock);
    while (!queue->closed && !(stop && *stop) &&
           thread_wait_until(&queue->changed, &queue->lock, deadline))
        continue;
    pthread_mutex_unlock(&queue->lock);
    return !queue->closed;
}

void queue_announce(struct job_queue *queue, const struct claim *claim)
{
    wakeups_announce(queue->wakeups, claim->id);
    if (*claim->sweep)
        wakeups_announce(queue->wakeups, claim->sweep);
}

/* Features count only for the first job that has them. */
static int64_t bytes_added(const struct footprint *footprint, GHashTable *counted)
{
    bool first = g_hash_table_add(counted, (char *)footprint->features_key);
    return footprint->run_bytes + (first ? footprint->feature_bytes : 0);
}

/* The memory of the running jobs, and of `extra` if given. Needs the lock. */
static int64_t admitted_bytes(const struct job_queue *queue, const struct footprint *extra)
{
    g_autoptr(GHashTable) counted = g_hash_table_new(g_str_hash, g_str_equal);
    int64_t bytes = extra ? bytes_added(extra, counted) : 0;
    for (size_t i = 0; i < queue->running_count; i++)
        bytes += bytes_added(&queue->running[i]->claim.footprint, counted);
    return bytes;
}

struct queue_load queue_load(struct job_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    struct queue_load load = {queue->running_count, admitted_bytes(queue, nullptr),
                              queue->steps_trained};
    pthread_mutex_unlock(&queue->lock);
    return load;
}

static bool may_start(const struct job_queue *queue, const struct claim *claim)
{
    for (size_t i = 0; i < queue->running_count; i++) {
        if (claim->crashes >= SUSPECT_CRASHES ||
            queue->running[i]->claim.crashes >= SUSPECT_CRASHES)
            return false;
    }
    return queue->recovered && !queue->closed &&
           admitted_bytes(queue, &claim->footprint) <= queue->config->memory_bytes;
}

/* The job counts as running from within the write, so an action that is committed after it finds
 * the job. One that waits for memory holds up those behind it, or small jobs could starve it. */
static bool claim_next(struct db *db, void *context, struct error *error)
{
    struct running_job *running = context;
    struct job_queue *queue = running->queue;
    struct claim claim;
    for (;;) {
        if (!store_next_job(db, &claim))
            return true;
        if (footprint_check(&claim.footprint, queue->config, error))
            break;
        store_set_job_aside(db, claim.job, error); /* the budget has shrunk since it was accepted */
    }
    pthread_mutex_lock(&queue->lock);
    bool starts = may_start(queue, &claim);
    if (starts) {
        running->claim = claim;
        queue->running[queue->running_count++] = running;
    }
    pthread_mutex_unlock(&queue->lock);
    return !starts || store_start_job(db, &claim);
}

/* Its place among the running jobs, or their count if it is not one. Needs the lock. */
static size_t place_of(const struct running_job *running)
{
    size_t place = 0;
    while (place < running->queue->running_count && running->queue->running[place] != running)
        place++;
    return place;
}

static void forget(struct running_job *running)
{
    struct job_queue *queue = running->queue;
    pthread_mutex_lock(&queue->lock);
    size_t place = place_of(running);
    if (place < queue->running_count)
        queue->running[place] = queue->running[--queue->running_count];
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    job_clear(&running->cached);
}

bool queue_claim(struct job_queue *queue, struct running_job *running)
{
    *running = (struct running_job){.queue = queue};
    if (!store_write_unsynced(queue->store, claim_next, running, &(struct error){})) {
        forget(running);
        queue_back_off(queue, nullptr);
        queue_wake(queue);
        return false;
    }
    if (!running->claim.job)
        return false;
    queue_wake(queue); /* more may be waiting */
    wakeups_announce(queue->wakeups, running->claim.id);
    return true;
}

void queue_release(struct running_job *running)
{
    queue_announce(running->queue, &running->claim);
    forget(running);
    queue_wake(running->queue);
}

bool queue_read_assignment(struct job_queue *queue, const struct claim *claim,
                           struct assignment *assignment, struct error *error)
{
    assignment->checkpoint_seconds = queue->config->checkpoint_seconds;
    assignment->kernel = queue->config->kernel;
    struct db *db = store_read(queue->store);
    return store_read_end(db, store_get_assignment(db, claim, assignment, error), error);
}

size_t queue_set_progress(struct running_job *running, const struct job_progress *progress)
{
    struct job_queue *queue = running->queue;
    pthread_mutex_lock(&queue->lock);
    if (running->progress.run.steps)
        queue->steps_trained += progress->run.step - running->progress.run.step;
    running->progress = *progress;
    size_t jobs = queue->running_count, place = place_of(running);
    pthread_mutex_unlock(&queue->lock);
    size_t cores = queue->config->cores;
    return MAX(1, cores / jobs + (place < cores % jobs));
}

static bool read_job(struct job_queue *queue, const char *id, struct job *job, struct error *error)
{
    struct db *db = store_read(queue->store);
    return store_read_end(db, store_get_job(db, id, job, error), error);
}

/* Reads the job's row for polls to copy, or forgets it. */
static void cache_row(struct running_job *running, bool goes_on)
{
    struct job row = {};
    if (goes_on && !read_job(running->queue, running->claim.id, &row, &(struct error){}))
        job_clear(&row);
    pthread_mutex_lock(&running->queue->lock);
    struct job old = running->cached;
    running->cached = row;
    pthread_mutex_unlock(&running->queue->lock);
    job_clear(&old);
}

void queue_before_report(struct running_job *running, const struct report *report)
{
    if (report->next != JOB_RUNNING)
        cache_row(running, false);
}

void queue_after_report(struct running_job *running, const struct report *report, bool stored)
{
    cache_row(running, stored && report->next == JOB_RUNNING);
    if (!stored || !report->checkpoint.left || !running->claim.crashes)
        return;
    /* It has made progress, so others may run beside it again. */
    pthread_mutex_lock(&running->queue->lock);
    running->claim.crashes = 0;
    pthread_mutex_unlock(&running->queue->lock);
    queue_wake(running->queue);
}

bool queue_add_live_progress(struct job_queue *queue, struct job *job)
{
    if (job->state != JOB_RUNNING || job->node)
        return true;
    bool found = false;
    pthread_mutex_lock(&queue->lock);
    for (size_t i = 0; !found && i < queue->running_count; i++) {
        const struct running_job *running = queue->running[i];
        found = running->claim.job == job->key && running->claim.attempt == job->attempt;
        if (found && running->progress.run.steps)
            job->progress = running->progress;
    }
    pthread_mutex_unlock(&queue->lock);
    return found;
}

/* A job that was told to stop may have been deleted, so only the store can speak for it. */
static bool copy_cached(struct job_queue *queue, const char *id, struct job *job)
{
    bool copied = false;
    pthread_mutex_lock(&queue->lock);
    for (size_t i = 0; i < queue->running_count; i++) {
        const struct running_job *running = queue->running[i];
        if (running->cached.key && running->progress.run.steps && !running->stop &&
            g_str_equal(running->cached.id, id)) {
            copied = job_copy(&running->cached, job);
            job->progress = running->progress;
            break;
        }
    }
    pthread_mutex_unlock(&queue->lock);
    if (!copied)
        job_clear(job);
    return copied;
}

bool queue_get_job(struct job_queue *queue, const char *id, struct job *job, struct error *error)
{
    *job = (struct job){};
    if (copy_cached(queue, id, job))
        return true;
    if (!read_job(queue, id, job, error))
        return false;
    if (queue_add_live_progress(queue, job))
        return true;
    /* Its stored progress would be a step back from what the last poll showed. */
    job_clear(job);
    return read_job(queue, id, job, error);
}

static bool is_about(const struct running_job *running, const char *topic)
{
    return g_str_equal(running->claim.id, topic) || g_str_equal(running->claim.sweep, topic);
}

static bool any_is_stopping(const struct job_queue *queue, const char *topic)
{
    for (size_t i = 0; i < queue->running_count; i++) {
        if (is_about(queue->running[i], topic) && queue->running[i]->stop)
            return true;
    }
    return false;
}

static void stop_attempts(struct job_queue *queue, const char *topic)
{
    double deadline = clock_seconds() + STOP_WAIT_SECONDS;
    pthread_mutex_lock(&queue->lock);
    for (size_t i = 0; i < queue->running_count; i++) {
        if (is_about(queue->running[i], topic))
            queue->running[i]->stop = true;
    }
    pthread_cond_broadcast(&queue->changed);
    while (any_is_stopping(queue, topic) &&
           thread_wait_until(&queue->changed, &queue->lock, deadline))
        continue;
    pthread_mutex_unlock(&queue->lock);
}

void queue_after_action(struct job_queue *queue, const char *topic, enum job_action action)
{
    if (action == ACTION_RESUME || action == ACTION_DELETE)
        model_cache_invalidate(queue->models);
    if (action != ACTION_RESUME)
        stop_attempts(queue, topic);
    /* Whatever the action, it may have changed what is first in line. */
    queue_wake(queue);
    wakeups_announce(queue->wakeups, topic);
    struct error error;
    if (action == ACTION_DELETE && !store_sweep_datasets(queue->store, false, &error))
        log_warning("can't tidy up deleted data sets: %s", error.detail);
}

struct job_action_request {
    const char *id;
    enum job_action action;
    char sweep[ID_SIZE];
};

static bool act(struct db *db, void *context, struct error *error)
{
    struct job_action_request *request = context;
    struct job job = {};
    bool ok = store_get_job(db, request->id, &job, error) &&
              store_act_on_job(db, &job, request->action, error);
    g_strlcpy(request->sweep, job.sweep, sizeof request->sweep);
    job_clear(&job);
    return ok;
}

/* A worker on another machine hears of it in the answer to its next report. */
static void await_remote_stop(struct job_queue *queue, const char *id)
{
    struct job job = {};
    double deadline = clock_seconds() + STOP_WAIT_SECONDS;
    while (queue_get_job(queue, id, &job, &(struct error){}) && job.state == JOB_RUNNING &&
           job.node && clock_seconds() < deadline && !queue->closed) {
        job_clear(&job);
        g_usleep(G_USEC_PER_SEC / 20);
    }
    job_clear(&job);
}

bool queue_act(struct job_queue *queue, const char *id, enum job_action action, struct error *error)
{
    struct job_action_request request = {.id = id, .action = action};
    if (!store_write_freeing(queue->store, act, &request, error))
        return false;
    queue_after_action(queue, id, action);
    if (action == ACTION_PAUSE || action == ACTION_CANCEL)
        await_remote_stop(queue, id);
    if (*request.sweep)
        wakeups_announce(queue->wakeups, request.sweep);
    return true;
}
