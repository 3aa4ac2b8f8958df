#include "server/slurm/executor.h"

#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/base/secret.h"
#include "server/base/thread.h"
#include "server/jobs/jobs.h"
#include "server/slurm/commands.h"

static const double LOOK_SECONDS = 2;

struct executor {
    struct service *service;
    char *url;
    pthread_t thread;
    double next_look;
    GHashTable *seemed_over; /* the handles that did at the last look */
};

struct dissolution {
    int64_t bundle;
    const struct error *failure;
    struct bytes jobs;
};

static bool write_dissolution(struct db *db, void *context, struct error *error)
{
    struct dissolution *dissolution = context;
    return store_dissolve_bundle(db, dissolution->bundle, dissolution->failure, &dissolution->jobs,
                                 error);
}

static bool dissolve(struct executor *executor, int64_t bundle, const struct error *failure,
                     struct error *error)
{
    struct dissolution dissolution = {bundle, failure, {0}};
    bool ok = store_write_freeing(executor->service->store, write_dissolution, &dissolution, error);
    const struct claim *jobs = (const struct claim *)dissolution.jobs.data;
    for (size_t i = 0; ok && i < dissolution.jobs.size / sizeof *jobs; i++)
        jobs_announce(executor->service->jobs, &jobs[i]);
    free(dissolution.jobs.data);
    return ok;
}

struct handover {
    char ticket_hash[SECRET_SIZE];
    int64_t size;
    struct bundle bundle;
};

static bool write_bundle(struct db *db, void *context, struct error *error)
{
    (void)error;
    struct handover *handover = context;
    return store_make_bundle(db, handover->ticket_hash, handover->size, &handover->bundle);
}

static bool write_handle(struct db *db, void *bundle, struct error *error)
{
    (void)error;
    return store_set_bundle_handle(db, bundle);
}

static bool controller_answers(void)
{
    g_autoptr(GHashTable) jobs = slurm_list(&(struct error){0});
    return jobs != NULL;
}

static bool hand_over(struct executor *executor, struct error *error)
{
    const struct service *service = executor->service;
    struct handover handover = {.size = service->config->slurm_bundle};
    char ticket[SECRET_SIZE];
    if (!secret_draw(ticket, error))
        return false;
    secret_hash(ticket, handover.ticket_hash);
    if (!store_write(service->store, write_bundle, &handover, error))
        return false;
    if (!handover.bundle.key)
        return true;
    /* A refusal counts only between two answers from the controller: it may just have come back. */
    struct error refusal;
    for (int tries = 0;
         !slurm_submit(service->config, executor->url, ticket, &handover.bundle, &refusal);
         tries++) {
        if (refusal.kind == ERROR_BUSY && !controller_answers()) {
            if (dissolve(executor, handover.bundle.key, NULL, error))
                *error = refusal;
            return false;
        }
        if (tries > 0)
            return dissolve(executor, handover.bundle.key, &refusal, error);
    }
    return store_write(service->store, write_handle, &handover.bundle, error);
}

static bool write_withdrawal(struct db *db, void *key, struct error *error)
{
    (void)error;
    return store_withdraw_bundle(db, *(int64_t *)key);
}

static bool is_one_of(const char *word, const char *words)
{
    g_auto(GStrv) list = g_strsplit(words, " ", -1);
    return g_strv_contains((const char *const *)list, word);
}

/* A state must last for two looks, as Slurm passes through final ones when it requeues. */
static bool settle(struct executor *executor, const struct bundle *bundle, GStrv listed,
                   GHashTable *seem_over, struct error *error)
{
    const char *state = listed ? listed[1] : "no longer listed",
               *reason = listed ? listed[2] : "None";
    bool stuck = is_one_of(reason, "BadConstraints InvalidAccount InvalidQOS JobHoldMaxRequeue "
                                   "PartitionConfig PartitionNodeLimit PartitionTimeLimit");
    /* The first scancel may have met an absent controller, or been lost in a crash. */
    if (bundle->withdrawn && is_one_of(state, "PENDING RUNNING SUSPENDED"))
        return slurm_cancel(bundle->handle, error);
    if (listed && !stuck &&
        !is_one_of(state, "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY "
                          "PREEMPTED TIMEOUT"))
        return true;
    g_hash_table_add(seem_over, g_strdup(bundle->handle));
    if (!bundle->withdrawn && !g_hash_table_contains(executor->seemed_over, bundle->handle))
        return true;
    if (stuck && !slurm_cancel(bundle->handle, error))
        return false;
    struct error failure;
    error_record(
        &failure, ERROR_INTERNAL, "slurm_dropped", "",
        "Slurm job %s is %s (reason: %s); the daemon's --slurm-output can keep the worker's log",
        bundle->handle, state, reason);
    bool goes_on =
        bundle->withdrawn || (bundle->progressed && is_one_of(state, "PREEMPTED TIMEOUT"));
    return dissolve(executor, bundle->key, goes_on ? NULL : &failure, error);
}

static bool look_at_slurm(struct executor *executor, const struct bundle *bundles, size_t count,
                          struct error *error)
{
    executor->next_look = clock_seconds() + LOOK_SECONDS;
    g_autoptr(GHashTable) listed = slurm_list(error);
    GHashTable *seem_over = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    bool ok = listed != NULL;
    for (size_t i = 0; ok && i < count; i++)
        ok = !*bundles[i].handle ||
             settle(executor, &bundles[i], g_hash_table_lookup(listed, bundles[i].handle),
                    seem_over, error);
    g_hash_table_unref(executor->seemed_over);
    executor->seemed_over = seem_over;
    return ok;
}

static bool tend(struct executor *executor, struct bundle *bundle, struct error *error)
{
    /* A crash cut its handover short. If Slurm has it, its ticket is now void. */
    if (!*bundle->handle)
        return dissolve(executor, bundle->key, NULL, error);
    return bundle->needed || bundle->withdrawn ||
           (store_write_freeing(executor->service->store, write_withdrawal, &bundle->key, error) &&
            slurm_cancel(bundle->handle, error));
}

/* Sets `more` if there is reason to go round again at once. */
static bool go_round(struct executor *executor, bool *more, struct error *error)
{
    const struct service *service = executor->service;
    struct bytes list = {0};
    struct db *db = store_read(service->store);
    *more = store_has_unbundled_job(db);
    bool ok = store_read_end(db, store_list_bundles(db, &list), error);
    struct bundle *bundles = (struct bundle *)list.data;
    size_t count = list.size / sizeof *bundles;
    for (size_t i = 0; ok && i < count; i++)
        ok = tend(executor, &bundles[i], error);
    if (ok && count > 0 && clock_seconds() >= executor->next_look)
        ok = look_at_slurm(executor, bundles, count, error);
    free(list.data);
    *more = ok && *more && count < (size_t)service->config->slurm_max_jobs &&
            (ok = hand_over(executor, error));
    return ok;
}

static void *execute(void *context)
{
    struct executor *executor = context;
    bool was_ok = true;
    for (bool more = true;
         jobs_await_offer(executor->service->jobs, more ? 0 : LOOK_SECONDS) != OFFER_STOPPING;) {
        struct error error = {0};
        bool ok = go_round(executor, &more, &error);
        if (was_ok && !ok)
            log_warning("jobs wait until this passes: %s", error.detail);
        was_ok = ok;
    }
    return NULL;
}

static void executor_free(struct executor *executor)
{
    g_hash_table_unref(executor->seemed_over);
    g_free(executor->url);
    g_free(executor);
}

static char *url_for_nodes(const struct config *config, const char *listening)
{
    if (config->slurm_url)
        return g_strndup(config->slurm_url,
                         strlen(config->slurm_url) - g_str_has_suffix(config->slurm_url, "/"));
    if (!strstr(listening, "//0.0.0.0:") && !strstr(listening, "//[::]:"))
        return g_strdup(listening);
    return g_strconcat(config->tls_cert ? "https://" : "http://", g_get_host_name(),
                       strrchr(listening, ':'), NULL);
}

struct executor *executor_start(struct service *service, const char *url, struct error *error)
{
    struct executor *executor = g_new(struct executor, 1);
    *executor = (struct executor){.service = service,
                                  .url = url_for_nodes(service->config, url),
                                  .seemed_over = g_hash_table_new(g_str_hash, g_str_equal)};
    if (thread_start(&executor->thread, execute, executor, "the executor", error))
        return executor;
    executor_free(executor);
    return NULL;
}

bool executor_stop(struct executor *executor, double deadline)
{
    if (!executor)
        return true;
    if (!thread_join_until(executor->thread, deadline))
        return false;
    executor_free(executor);
    return true;
}
