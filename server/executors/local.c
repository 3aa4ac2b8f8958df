#include "server/executors/local.h"

#include "server/base/log.h"
#include "server/base/thread.h"
#include "server/jobs/attempt/attempt.h"

#include <malloc.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <unistd.h>

constexpr double REPORT_SECONDS = 0.25;
constexpr double IDLE_SECONDS = 5;
enum { NICENESS = 10 }; /* so that requests are answered while every core trains */

struct local_worker {
    struct executor executor;
    struct local_executor *local;
    pthread_t thread;
    struct running_job job;

    const struct report *report; /* the last one sent, until it has been awaited */
    struct store_request request;
    sem_t written;
};

struct local_executor {
    struct store *store;
    struct job_queue *queue;
    size_t thread_count; /* that have started */
    struct local_worker workers[];
};

static size_t on_progress(struct executor *self, const struct job_progress *progress)
{
    return queue_set_progress(&((struct local_worker *)self)->job, progress);
}

static bool write_report(struct db *db, void *context, struct error *error)
{
    const struct local_worker *worker = context;
    return store_report(db, &worker->job.claim, worker->report, error);
}

static void on_written(void *context, const struct error *failure)
{
    struct local_worker *worker = context;
    queue_after_report(&worker->job, worker->report, !failure);
    worker->executor.in_flight = false;
    sem_post(&worker->written);
}

static void send_report(struct executor *self, const struct report *report)
{
    struct local_worker *worker = (struct local_worker *)self;
    enum write_kind kind = report_is_durable(report) ? WRITE_SYNCED : WRITE_UNSYNCED;
    if (report->next != JOB_RUNNING && !report->model.left && !report->steps.size)
        kind = WRITE_FREEING;
    queue_before_report(&worker->job, report);
    worker->report = report;
    worker->request = (struct store_request){
        .change = write_report, .done = on_written, .context = worker, .kind = kind};
    self->in_flight = true;
    store_submit(worker->local->store, &worker->request);
}

/* While the disk is full or failing, holds the job and tries again, until it is told to stop. */
static bool await_report(struct executor *self)
{
    struct local_worker *worker = (struct local_worker *)self;
    const struct error *failure = &worker->request.error;
    for (int tries = 0; worker->report; tries++) {
        while (sem_wait(&worker->written) != 0)
            continue;
        const struct report *report = g_steal_pointer(&worker->report);
        if (failure->kind == ERROR_NONE || failure->kind == ERROR_CONFLICT)
            return failure->kind == ERROR_NONE;
        if (tries > 0) {
            queue_back_off(worker->local->queue, self->stop);
            if (*self->stop)
                return false;
        }
        if (tries == 1)
            log_warning("job %s is held until it can be stored: %s", worker->job.claim.id,
                        failure->detail);
        send_report(self, report);
    }
    return true;
}

static void train(struct local_worker *worker)
{
    struct local_executor *local = worker->local;
    struct executor *executor = &worker->executor;
    struct assignment assignment = {};
    struct error error = {};
    bool ready = queue_read_assignment(local->queue, &worker->job.claim, &assignment, &error) &&
                 store_open_assigned_datasets(local->store, &assignment, &error);
    bool stored = ready ? attempt_run(&assignment, executor) : attempt_fail(&error, executor);
    assignment_clear(&assignment);

    /* If even this can't be written before the daemon stops, the next start does the same. */
    static const struct report requeue = {.next = JOB_QUEUED};
    while (!stored && !g_str_equal(worker->request.error.code, "stale_attempt")) {
        send_report(executor, &requeue);
        stored = await_report(executor) || !queue_back_off(local->queue, nullptr);
    }
}

static void *work(void *argument)
{
    struct local_worker *worker = argument;
    struct local_executor *local = worker->local;
    setpriority(PRIO_PROCESS, (id_t)gettid(), getpriority(PRIO_PROCESS, 0) + NICENESS);
    if (worker == local->workers)
        queue_await_recovery(local->queue);
    double patience = IDLE_SECONDS;
    for (enum queue_event event; (event = queue_wait(local->queue, patience)) != QUEUE_CLOSED;) {
        patience = event == QUEUE_IDLE ? INFINITY : IDLE_SECONDS;
        if (event == QUEUE_IDLE) { /* there has been no work for a while, so give memory back */
            feature_cache_trim(worker->executor.features);
            malloc_trim(0);
        } else if (queue_claim(local->queue, &worker->job)) {
            train(worker);
            queue_release(&worker->job);
        }
    }
    return nullptr;
}

struct local_executor *local_start(const struct config *config, struct store *store,
                                   struct job_queue *queue, struct feature_cache *features,
                                   struct error *error)
{
    const size_t count = (size_t)config->workers;
    struct local_executor *local = g_malloc0(sizeof *local + count * sizeof *local->workers);
    *local = (struct local_executor){.store = store, .queue = queue};
    for (; local->thread_count < count; local->thread_count++) {
        struct local_worker *worker = &local->workers[local->thread_count];
        worker->executor = (struct executor){on_progress,
                                             send_report,
                                             await_report,
                                             &worker->job.stop,
                                             features,
                                             config->cores,
                                             .report_seconds = REPORT_SECONDS};
        worker->local = local;
        sem_init(&worker->written, 0, 0);
        if (!thread_start(&worker->thread, work, worker, "each of --workers", error)) {
            queue_close(queue);
            local_stop(local, INFINITY);
            return nullptr;
        }
    }
    return local;
}

bool local_stop(struct local_executor *local, double deadline)
{
    for (size_t i = 0; local && i < local->thread_count; i++) {
        if (!thread_join_until(local->workers[i].thread, deadline))
            return false;
    }
    g_free(local);
    return true;
}
