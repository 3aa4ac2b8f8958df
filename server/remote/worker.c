#include "server/remote/worker.h"

#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/jobs/attempt.h"
#include "server/remote/cache.h"
#include "server/remote/wire.h"

#include <glib.h>
#include <inttypes.h>
#include <pthread.h>

static const double REPORT_SECONDS = 1;
/* How long the daemon may be away: enough for a reboot, or until the scheduler would kill us. */
enum { PATIENCE_SECONDS = 1800, TERMINATED_PATIENCE_SECONDS = 20, RETRY_MS = 500 };

struct node {
    const struct config *config;
    const atomic_bool *terminated;
    struct feature_cache *features;

    struct grant grant;
    struct client as_attempt;
    atomic_bool stop;

    /* The report on its way. */
    struct bytes message;
    pthread_t courier;
    bool has_courier, delivered;
    atomic_bool in_flight;
    struct error error;
};

/* After a failed call: waits and says to try again, if the daemon is only away. */
static bool should_retry(const struct node *node, double since, const struct error *error)
{
    double waited = clock_seconds() - since;
    if (error->kind != ERROR_BUSY ||
        waited > (*node->terminated ? TERMINATED_PATIENCE_SECONDS : PATIENCE_SECONDS))
        return false;
    /* At random, so that a cluster's workers don't all come back at once. */
    g_usleep(1000UL *
             g_random_int_range(RETRY_MS / 2, RETRY_MS + (int)fmin(10 * RETRY_MS, 100 * waited)));
    return true;
}

static bool post(const struct node *node, const struct client *client, const char *path,
                 const struct bytes *body, struct bytes *reply, struct error *error)
{
    for (double since = clock_seconds(); !client_fetch(client, path, body, reply, error);) {
        free(reply->data);
        *reply = (struct bytes){0};
        if (!should_retry(node, since, error))
            return false;
    }
    return true;
}

static void *deliver(void *context)
{
    struct node *node = context;
    struct bytes reply = {0};
    node->delivered =
        (!node->message.failed || error_no_memory(&node->error)) &&
        post(node, &node->as_attempt, "/v1/work/report", &node->message, &reply, &node->error);
    json_t *answer = json_loadb((const char *)reply.data, reply.size, 0, NULL);
    if (!node->delivered || json_is_true(json_object_get(answer, "stop")))
        node->stop = true;
    json_decref(answer);
    free(reply.data);
    free(node->message.data);
    node->message = (struct bytes){0};
    node->in_flight = false;
    return NULL;
}

static void send_report(void *context, const struct report *report)
{
    struct node *node = context;
    wire_put_report(&node->message, report);
    node->in_flight = true;
    node->has_courier = pthread_create(&node->courier, NULL, deliver, node) == 0;
    if (!node->has_courier)
        deliver(node);
}

static bool is_ready(void *context)
{
    return !((struct node *)context)->in_flight;
}

static bool await_report(void *context)
{
    struct node *node = context;
    if (node->has_courier)
        pthread_join(node->courier, NULL);
    node->has_courier = false;
    return node->delivered;
}

static size_t on_progress(void *context, const struct job_progress *progress)
{
    (void)progress;
    struct node *node = context;
    if (*node->terminated)
        node->stop = true;
    return node->config->cores;
}

static struct dataset *open_dataset(void *context, const char *id, bool for_validation,
                                    struct error *error)
{
    (void)id;
    const struct node *node = context;
    for (double since = clock_seconds();;) {
        struct dataset *dataset = cache_open_dataset(node->config->work_cache, &node->as_attempt,
                                                     node->grant.digests[for_validation], error);
        if (dataset || !should_retry(node, since, error))
            return dataset;
    }
}

static struct client client_with(const struct config *config, const char *token)
{
    return (struct client){
        .url = config->work_for, .token = token, .authority = config->work_authority};
}

/* Leaves the reply empty if no job is left. */
static bool claim(const struct node *node, struct bytes *reply, struct error *error)
{
    const struct config *config = node->config;
    const struct client as_bundle = client_with(config, config->work_token);
    g_autofree char *name =
        g_uri_escape_string(config->work_node ? config->work_node : g_get_host_name(), NULL, false);
    g_autofree char *path =
        g_strdup_printf("/v1/work/claim?version=" DESCENT_VERSION "&restart=%" PRId64 "&node=%s",
                        config->work_restart, name);
    return post(node, &as_bundle, path, &(struct bytes){0}, reply, error);
}

/* A stale attempt is no failure: the next claim shows whether there is more to do. */
static bool run_granted(struct node *node, struct assignment *assignment, struct error *error)
{
    const struct attempt_host host = {
        .on_progress = on_progress,
        .send = send_report,
        .is_ready = is_ready,
        .await = await_report,
        .context = node,
        .stop = &node->stop,
        .tables = {open_dataset, node, node->features},
        .max_threads = node->config->cores,
        .report_seconds = REPORT_SECONDS,
    };
    node->as_attempt = client_with(node->config, node->grant.credential);
    node->stop = false;
    node->delivered = true;
    log_info("running job %s", node->grant.job);
    if (kernels_prepare((enum kernel_choice)assignment->terms.kernel, error)
            ? attempt_run(assignment, &host)
            : attempt_fail(error, &host))
        return true;
    log_warning("job %s: %s", node->grant.job, node->error.detail);
    *error = node->error;
    return error->kind == ERROR_CONFLICT;
}

bool remote_work(const struct config *config, const atomic_bool *terminated, struct error *error)
{
    struct node node = {
        .config = config, .terminated = terminated, .features = feature_cache_new()};
    bool ok = node.features || error_no_memory(error), granted = true;
    while (ok && granted && !*terminated) {
        struct bytes reply = {0};
        struct assignment assignment = {0};
        ok = claim(&node, &reply, error);
        granted =
            reply.size > 0 && (ok = wire_get_grant((struct cursor){reply.data, reply.size, false},
                                                   &node.grant, &assignment, error));
        free(reply.data);
        if (granted)
            ok = run_granted(&node, &assignment, error);
        assignment_clear(&assignment);
    }
    feature_cache_free(node.features);
    return ok;
}
