#include "server/executors/remote/worker.h"

#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/executors/remote/cache.h"
#include "server/executors/remote/wire.h"
#include "server/jobs/attempt/attempt.h"

#include <glib.h>
#include <inttypes.h>
#include <pthread.h>

static const double REPORT_SECONDS = 1;
/* How long the daemon may be away: enough for a reboot, or until the scheduler would kill us. */
enum { PATIENCE_SECONDS = 1800, TERMINATED_PATIENCE_SECONDS = 20, RETRY_MS = 500 };

struct remote_worker {
    const struct config *config;
    const atomic_bool *terminated;
    struct feature_cache *features;

    char credential[SECRET_SIZE];
    struct client as_attempt;
    atomic_bool stop;

    /* The report on its way. */
    struct bytes message;
    pthread_t sender;
    bool has_sender, delivered;
    atomic_bool in_flight;
    struct error error;
};

/* After a failed call: waits and says to try again, if the daemon is only away. */
static bool should_retry(const struct remote_worker *worker, double since,
                         const struct error *error)
{
    double waited = clock_seconds() - since;
    if (error->kind != ERROR_BUSY ||
        waited > (*worker->terminated ? TERMINATED_PATIENCE_SECONDS : PATIENCE_SECONDS))
        return false;
    /* At random, so that a cluster's workers don't all come back at once. */
    g_usleep(1000UL *
             g_random_int_range(RETRY_MS / 2, RETRY_MS + (int)fmin(10 * RETRY_MS, 100 * waited)));
    return true;
}

static bool post(const struct remote_worker *worker, const struct client *client, const char *path,
                 const struct bytes *body, struct bytes *reply, struct error *error)
{
    for (double since = clock_seconds(); !client_fetch(client, path, body, reply, error);) {
        bytes_clear(reply);
        if (!should_retry(worker, since, error))
            return false;
    }
    return true;
}

static void *deliver(void *context)
{
    struct remote_worker *worker = context;
    struct bytes reply = {0};
    worker->delivered = (!worker->message.failed || error_no_memory(&worker->error)) &&
                        post(worker, &worker->as_attempt, "/v1/work/report", &worker->message,
                             &reply, &worker->error);
    json_t *answer = json_loadb((const char *)reply.data, reply.size, 0, NULL);
    if (!worker->delivered || json_is_true(json_object_get(answer, "stop")))
        worker->stop = true;
    json_decref(answer);
    bytes_clear(&reply);
    bytes_clear(&worker->message);
    worker->in_flight = false;
    return NULL;
}

static void send_report(void *context, const struct report *report)
{
    struct remote_worker *worker = context;
    wire_put_report(&worker->message, report);
    worker->in_flight = true;
    worker->has_sender = pthread_create(&worker->sender, NULL, deliver, worker) == 0;
    if (!worker->has_sender)
        deliver(worker);
}

static bool is_ready(void *context)
{
    return !((struct remote_worker *)context)->in_flight;
}

static bool await_report(void *context)
{
    struct remote_worker *worker = context;
    if (worker->has_sender)
        pthread_join(worker->sender, NULL);
    worker->has_sender = false;
    return worker->delivered;
}

static size_t on_progress(void *context, const struct job_progress *progress)
{
    (void)progress;
    struct remote_worker *worker = context;
    if (*worker->terminated)
        worker->stop = true;
    return worker->config->cores;
}

static bool open_datasets(const struct remote_worker *worker, struct assignment *assignment,
                          struct error *error)
{
    for (int i = 0; i < 2 && *assignment->digests[i]; i++) {
        double since = clock_seconds();
        while (!(assignment->datasets[i] =
                     cache_open_dataset(worker->config->work_cache, &worker->as_attempt,
                                        assignment->digests[i], error))) {
            if (!should_retry(worker, since, error))
                return false;
        }
    }
    return true;
}

static struct client client_with(const struct config *config, const char *token)
{
    return (struct client){
        .url = config->work_for, .token = token, .authority = config->work_authority};
}

/* Leaves the reply empty if no job is left. */
static bool claim(const struct remote_worker *worker, struct bytes *reply, struct error *error)
{
    const struct config *config = worker->config;
    const struct client as_bundle = client_with(config, config->work_token);
    g_autofree char *name =
        g_uri_escape_string(config->work_node ? config->work_node : g_get_host_name(), NULL, false);
    g_autofree char *path =
        g_strdup_printf("/v1/work/claim?version=" DESCENT_VERSION "&restart=%" PRId64 "&node=%s",
                        config->work_restart, name);
    return post(worker, &as_bundle, path, &(struct bytes){0}, reply, error);
}

/* A stale attempt is no failure: the next claim shows whether there is more to do. */
static bool run_assignment(struct remote_worker *worker, struct assignment *assignment,
                           struct error *error)
{
    const struct executor executor = {
        .on_progress = on_progress,
        .send = send_report,
        .is_ready = is_ready,
        .await = await_report,
        .context = worker,
        .stop = &worker->stop,
        .features = worker->features,
        .max_threads = worker->config->cores,
        .report_seconds = REPORT_SECONDS,
    };
    worker->as_attempt = client_with(worker->config, worker->credential);
    worker->stop = false;
    worker->delivered = true;
    log_info("running job %s", assignment->job);
    if (kernels_prepare((enum kernel_choice)assignment->kernel, error) &&
                open_datasets(worker, assignment, error)
            ? attempt_run(assignment, &executor)
            : attempt_fail(error, &executor))
        return true;
    log_warning("job %s: %s", assignment->job, worker->error.detail);
    *error = worker->error;
    return error->kind == ERROR_CONFLICT;
}

bool remote_work(const struct config *config, const atomic_bool *terminated, struct error *error)
{
    struct remote_worker worker = {
        .config = config, .terminated = terminated, .features = feature_cache_new()};
    bool ok = true, assigned = true;
    while (ok && assigned && !*terminated) {
        struct bytes reply = {0};
        struct assignment assignment = {0};
        ok = claim(&worker, &reply, error);
        assigned = reply.size > 0 && (ok = wire_get_assignment(cursor_of(&reply), &assignment,
                                                               worker.credential, error));
        bytes_clear(&reply);
        if (assigned)
            ok = run_assignment(&worker, &assignment, error);
        assignment_clear(&assignment);
    }
    feature_cache_free(worker.features);
    return ok;
}
