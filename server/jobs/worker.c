/* A worker thread: claims a job, trains it, and carries its reports to the store. */
#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/base/thread.h"
#include "server/base/wakeups.h"
#include "server/jobs/attempt.h"
#include "server/jobs/pool.h"
#include "server/jobs/submission.h"

#include <glib.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

static const double REPORT_SECONDS = 0.25, RETRY_SECONDS = 0.25, IDLE_SECONDS = 5;
enum {
    NICENESS = 10,       /* so that requests are answered while every core trains */
    SUSPECT_CRASHES = 2, /* a job with this many runs alone, until it has made progress */
};

static bool may_start(const struct jobs *jobs, const struct claim *claim)
{
    for (const struct worker *other = jobs->workers; other < jobs->workers + jobs->worker_count;
         other++) {
        if (other->busy &&
            (claim->crashes >= SUSPECT_CRASHES || other->claim.crashes >= SUSPECT_CRASHES))
            return false;
    }
    return jobs->recovered && !jobs->stopping &&
           pool_admitted_bytes(jobs, &claim->footprint) <= jobs->service->config->memory_bytes;
}

/* The worker is busy from within the write, so an action that is committed after it finds the
 * worker. A job that waits for memory holds up those behind it, or small jobs could starve it. */
static bool claim_next(struct db *db, void *context, struct error *error)
{
    struct worker *worker = context;
    struct jobs *jobs = worker->jobs;
    struct claim claim;
    for (;;) {
        if (!store_next_job(db, &claim))
            return true;
        if (footprint_check(&claim.footprint, jobs->service->config, error))
            break;
        store_set_job_aside(db, claim.job, error); /* the budget has shrunk since it was accepted */
    }
    pthread_mutex_lock(&jobs->lock);
    bool starts = may_start(jobs, &claim);
    if (starts) {
        worker->busy = true;
        worker->claim = claim;
        worker->progress = (struct job_progress){0};
        worker->stop = false;
    }
    pthread_mutex_unlock(&jobs->lock);
    return !starts || store_start_job(db, &claim);
}

/* Returns how many threads the job may use: its share of the cores. */
static size_t on_progress(void *context, const struct job_progress *progress)
{
    struct worker *worker = context;
    struct jobs *jobs = worker->jobs;
    size_t busy = 1, before = 0;
    pthread_mutex_lock(&jobs->lock);
    if (worker->progress.run.steps)
        jobs->steps_trained += progress->run.step - worker->progress.run.step;
    worker->progress = *progress;
    for (const struct worker *other = jobs->workers; other < jobs->workers + jobs->worker_count;
         other++) {
        busy += other->busy && other != worker;
        before += other->busy && other < worker;
    }
    pthread_mutex_unlock(&jobs->lock);
    size_t cores = jobs->service->config->cores;
    return MAX(1, cores / busy + (before < cores % busy));
}

static bool write_report(struct db *db, void *context, struct error *error)
{
    const struct worker *worker = context;
    return store_report(db, &worker->claim, worker->report, error);
}

static void on_written(void *context, const struct error *failure)
{
    struct worker *worker = context;
    struct jobs *jobs = worker->jobs;
    pool_show(worker, !failure && worker->report->next == JOB_RUNNING);
    pthread_mutex_lock(&jobs->lock);
    if (!failure && worker->report->checkpoint.size && worker->claim.crashes) {
        worker->claim.crashes = 0;
        jobs->has_offer = true;
        pthread_cond_signal(&jobs->offered);
    }
    worker->in_flight = false;
    pthread_cond_broadcast(&jobs->changed);
    pthread_mutex_unlock(&jobs->lock);
}

static void send_report(void *context, const struct report *report)
{
    struct worker *worker = context;
    enum write_kind kind = report_is_durable(report) ? WRITE_SYNCED : WRITE_UNSYNCED;
    if (report->next != JOB_RUNNING && !report->checkpoint.size && !report->model.size &&
        !report->history.step_count)
        kind = WRITE_FREEING;
    if (report->next != JOB_RUNNING)
        pool_show(worker, false);
    worker->report = report;
    worker->request = (struct store_request){
        .change = write_report, .done = on_written, .context = worker, .kind = kind};
    worker->in_flight = true;
    store_submit(worker->jobs->service->store, &worker->request);
}

static bool is_ready(void *context)
{
    struct worker *worker = context;
    pthread_mutex_lock(&worker->jobs->lock);
    bool ready = !worker->in_flight;
    pthread_mutex_unlock(&worker->jobs->lock);
    return ready;
}

/* While the disk is full or failing, holds the job and tries again, until it is told to stop. */
static bool await_report(void *context)
{
    struct worker *worker = context;
    struct jobs *jobs = worker->jobs;
    const struct error *failure = &worker->request.error;
    for (int tries = 0;; tries++) {
        pthread_mutex_lock(&jobs->lock);
        while (worker->in_flight)
            pthread_cond_wait(&jobs->changed, &jobs->lock);
        bool retries = failure->kind != ERROR_NONE && failure->kind != ERROR_CONFLICT;
        for (double until = clock_seconds() + RETRY_SECONDS;
             retries && tries > 0 && !worker->stop &&
             thread_wait_until(&jobs->changed, &jobs->lock, until);)
            continue;
        pthread_mutex_unlock(&jobs->lock);
        if (!retries || (tries > 0 && worker->stop))
            return failure->kind == ERROR_NONE;
        if (tries == 1)
            log_warning("job %s is held until it can be stored: %s", worker->claim.id,
                        failure->detail);
        send_report(worker, worker->report);
    }
}

static void sleep_before_retry(struct jobs *jobs)
{
    pthread_mutex_lock(&jobs->lock);
    for (double until = clock_seconds() + RETRY_SECONDS;
         !jobs->stopping && thread_wait_until(&jobs->changed, &jobs->lock, until);)
        continue;
    pthread_mutex_unlock(&jobs->lock);
}

static bool is_stopping(struct jobs *jobs)
{
    pthread_mutex_lock(&jobs->lock);
    bool stopping = jobs->stopping;
    pthread_mutex_unlock(&jobs->lock);
    return stopping;
}

static void train(struct worker *worker)
{
    struct jobs *jobs = worker->jobs;
    const struct attempt_host host = {
        .on_progress = on_progress,
        .send = send_report,
        .is_ready = is_ready,
        .await = await_report,
        .context = worker,
        .stop = &worker->stop,
        .tables = pool_tables(jobs),
        .max_threads = jobs->service->config->cores,
        .report_seconds = REPORT_SECONDS,
    };
    struct assignment assignment = {0};
    struct error error = {0};
    worker->request.error.kind = ERROR_NONE;
    bool stored = jobs_read_assignment(jobs, &worker->claim, &assignment, &error)
                      ? attempt_run(&assignment, &host)
                      : attempt_fail(&error, &host);
    assignment_clear(&assignment);

    /* If even this can't be written before the daemon stops, the next start does the same. */
    const struct report release = {.next = JOB_QUEUED};
    while (!stored && !g_str_equal(worker->request.error.code, "stale_attempt")) {
        send_report(worker, &release);
        stored = await_report(worker) || is_stopping(jobs);
        if (!stored)
            sleep_before_retry(jobs);
    }
}

/* False when it is time to stop. Gives back memory once there has been no work for a while. */
static bool await_offer(struct jobs *jobs)
{
    enum offer offer = jobs_await_offer(jobs, IDLE_SECONDS);
    if (offer == OFFER_NONE) {
        feature_cache_trim(jobs->features);
        malloc_trim(0);
        offer = jobs_await_offer(jobs, INFINITY);
    }
    return offer == OFFER_MADE;
}

void *worker_main(void *argument)
{
    struct worker *worker = argument;
    struct jobs *jobs = worker->jobs;
    setpriority(PRIO_PROCESS, (id_t)gettid(), getpriority(PRIO_PROCESS, 0) + NICENESS);
    while (worker == jobs->workers && !jobs->recovered && !is_stopping(jobs) &&
           !pool_recover(jobs, &(struct error){0}))
        sleep_before_retry(jobs);
    while (await_offer(jobs)) {
        bool claimed =
            store_write_unsynced(jobs->service->store, claim_next, worker, &(struct error){0});
        if (claimed && !worker->busy)
            continue;
        if (claimed) {
            jobs_wake(jobs); /* more may be waiting */
            wakeups_announce(jobs->service->wakeups, worker->claim.id);
            train(worker);
            jobs_announce(jobs, &worker->claim);
        }
        pthread_mutex_lock(&jobs->lock);
        worker->busy = false;
        pthread_cond_broadcast(&jobs->changed);
        pthread_mutex_unlock(&jobs->lock);
        if (!claimed)
            sleep_before_retry(jobs);
        jobs_wake(jobs);
    }
    pthread_mutex_lock(&jobs->lock);
    jobs->live_workers--;
    pthread_cond_broadcast(&jobs->changed);
    pthread_mutex_unlock(&jobs->lock);
    return NULL;
}
