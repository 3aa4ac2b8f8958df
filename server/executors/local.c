#include "server/executors/local.h"

#include "server/base/log.h"
#include "server/base/thread.h"
#include "server/jobs/attempt/attempt.h"

#include <glib.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

static const double REPORT_SECONDS = 0.25, IDLE_SECONDS = 5;
enum { NICENESS = 10 }; /* so that requests are answered while every core trains */

struct local_worker {
    struct local_executor *local;
    pthread_t thread;
    struct running_job job;

    /* The report on its way to the store. */
    const struct report *report;
    struct store_request request;
    bool in_flight; /* under the executor's lock */
};

struct local_executor {
    const struct config *config;
    struct store *store;
    struct job_queue *queue;
    struct feature_cache *features;

    pthread_mutex_t lock;
    pthread_cond_t written; /* a report is no longer in flight */
    size_t thread_count;    /* that have started, and not been joined */
    struct local_worker workers[];
};

static size_t on_progress(void *context, const struct job_progress *progress)
{
    struct local_worker *worker = context;
    return queue_set_progress(&worker->job, progress);
}

static bool write_report(struct db *db, void *context, struct error *error)
{
    const struct local_worker *worker = context;
    return store_report(db, &worker->job.claim, worker->report, error);
}

static void on_written(void *context, const struct error *failure)
{
    struct local_worker *worker = context;
    struct local_executor *local = worker->local;
    queue_after_report(&worker->job, worker->report, !failure);
    pthread_mutex_lock(&local->lock);
    worker->in_flight = false;
    pthread_cond_broadcast(&local->written);
    pthread_mutex_unlock(&local->lock);
}

static void send_report(void *context, const struct report *report)
{
    struct local_worker *worker = context;
    enum write_kind kind = report_is_durable(report) ? WRITE_SYNCED : WRITE_UNSYNCED;
    if (report->next != JOB_RUNNING && !report->model.left && !report->steps.size)
        kind = WRITE_FREEING;
    queue_before_report(&worker->job, report);
    worker->report = report;
    worker->request = (struct store_request){
        .change = write_report, .done = on_written, .context = worker, .kind = kind};
    worker->in_flight = true;
    store_submit(worker->local->store, &worker->request);
}

static bool is_ready(void *context)
{
    struct local_worker *worker = context;
    pthread_mutex_lock(&worker->local->lock);
    bool ready = !worker->in_flight;
    pthread_mutex_unlock(&worker->local->lock);
    return ready;
}

/* While the disk is full or failing, holds the job and tries again, until it is told to stop. */
static bool await_report(void *context)
{
    struct local_worker *worker = context;
    struct local_executor *local = worker->local;
    const struct error *failure = &worker->request.error;
    for (int tries = 0;; tries++) {
        pthread_mutex_lock(&local->lock);
        while (worker->in_flight)
            pthread_cond_wait(&local->written, &local->lock);
        pthread_mutex_unlock(&local->lock);
        if (failure->kind == ERROR_NONE || failure->kind == ERROR_CONFLICT)
            return failure->kind == ERROR_NONE;
        if (tries > 0) {
            queue_back_off(local->queue, &worker->job.stop);
            if (worker->job.stop)
                return false;
        }
        if (tries == 1)
            log_warning("job %s is held until it can be stored: %s", worker->job.claim.id,
                        failure->detail);
        send_report(worker, worker->report);
    }
}

static void train(struct local_worker *worker)
{
    struct local_executor *local = worker->local;
    const struct executor executor = {
        .on_progress = on_progress,
        .send = send_report,
        .is_ready = is_ready,
        .await = await_report,
        .context = worker,
        .stop = &worker->job.stop,
        .features = local->features,
        .max_threads = local->config->cores,
        .report_seconds = REPORT_SECONDS,
    };
    struct assignment assignment = {0};
    struct error error = {0};
    worker->request.error.kind = ERROR_NONE;
    bool ready = queue_read_assignment(local->queue, &worker->job.claim, &assignment, &error) &&
                 store_open_assigned_datasets(local->store, &assignment, &error);
    bool stored = ready ? attempt_run(&assignment, &executor) : attempt_fail(&error, &executor);
    assignment_clear(&assignment);

    /* If even this can't be written before the daemon stops, the next start does the same. */
    static const struct report requeue = {.next = JOB_QUEUED};
    while (!stored && !g_str_equal(worker->request.error.code, "stale_attempt")) {
        send_report(worker, &requeue);
        stored = await_report(worker) || !queue_back_off(local->queue, NULL);
    }
}

/* False when it is time to stop. Gives back memory once there has been no work for a while. */
static bool await_work(struct local_executor *local)
{
    enum queue_event event = queue_wait(local->queue, IDLE_SECONDS);
    if (event == QUEUE_IDLE) {
        feature_cache_trim(local->features);
        malloc_trim(0);
        event = queue_wait(local->queue, INFINITY);
    }
    return event == QUEUE_WOKEN;
}

static void *work(void *argument)
{
    struct local_worker *worker = argument;
    struct local_executor *local = worker->local;
    setpriority(PRIO_PROCESS, (id_t)gettid(), getpriority(PRIO_PROCESS, 0) + NICENESS);
    if (worker == local->workers)
        queue_await_recovery(local->queue);
    while (await_work(local)) {
        if (queue_claim(local->queue, &worker->job)) {
            train(worker);
            queue_release(&worker->job);
        }
    }
    return NULL;
}

struct local_executor *local_start(const struct config *config, struct store *store,
                                   struct job_queue *queue, struct feature_cache *features,
                                   struct error *error)
{
    const size_t count = (size_t)config->workers;
    struct local_executor *local = g_malloc0(sizeof *local + count * sizeof *local->workers);
    *local = (struct local_executor){
        .config = config, .store = store, .queue = queue, .features = features};
    pthread_mutex_init(&local->lock, NULL);
    pthread_cond_init(&local->written, NULL);
    for (; local->thread_count < count; local->thread_count++) {
        struct local_worker *worker = &local->workers[local->thread_count];
        worker->local = local;
        if (!thread_start(&worker->thread, work, worker, "each of --workers", error)) {
            local_free(local);
            return NULL;
        }
    }
    return local;
}

bool local_stop(struct local_executor *local, double deadline)
{
    for (; local && local->thread_count > 0; local->thread_count--) {
        if (!thread_join_until(local->workers[local->thread_count - 1].thread, deadline))
            return false;
    }
    return true;
}

void local_free(struct local_executor *local)
{
    if (!local)
        return;
    queue_close(local->queue);
    for (size_t i = 0; i < local->thread_count; i++)
        pthread_join(local->workers[i].thread, NULL);
    pthread_cond_destroy(&local->written);
    pthread_mutex_destroy(&local->lock);
    g_free(local);
}
