#include "server/executors/slurm.h"

#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/base/secret.h"
#include "server/base/thread.h"
#include "server/store/bundles.h"

#include <inttypes.h>

constexpr double POLL_SECONDS = 2;

#define JOB_NAME "descentd"

/* A constant: what varies reaches it in variables, which the shell does not read as code. */
#define SCRIPT                                                                                     \
    "DESCENTD_WORK_RESTART=$SLURM_RESTART_COUNT DESCENTD_WORK_NODE=$SLURMD_NODENAME exec "         \
    "\"$DESCENTD_SLURM_PROGRAM\""

/* Ours without the daemon's settings, which hold its tokens, and without squeue's own filters. */
static GStrv clean_environment(void)
{
    GStrv environment = g_get_environ();
    g_auto(GStrv) names = g_listenv();
    for (char **name = names; *name; name++) {
        if (g_str_has_prefix(*name, "DESCENTD_") || g_str_has_prefix(*name, "SQUEUE_") ||
            g_str_has_prefix(*name, "SCANCEL_"))
            environment = g_environ_unsetenv(environment, *name);
    }
    return environment;
}

/* Returns what one of Slurm's commands printed. Their arguments are the operator's settings and
 * Slurm's own ids: nothing from a request. */
static char *run(const char *const *words, GStrv environment, struct error *error)
{
    g_autofree char *output = nullptr, *complaint = nullptr;
    g_autoptr(GError) failure = nullptr;
    int status;
    if (g_spawn_sync(nullptr, (char **)words, environment, G_SPAWN_SEARCH_PATH, nullptr, nullptr,
                     &output, &complaint, &status, &failure) &&
        g_spawn_check_wait_status(status, &failure))
        return g_steal_pointer(&output);
    /* A command that can't be started won't be later either; one that fails may have met a busy
     * controller. */
    error_record(error, complaint ? ERROR_BUSY : ERROR_INTERNAL, "slurm_rejected", "",
                 "%s failed: %s", words[0],
                 complaint && *complaint ? g_strstrip(complaint) : failure->message);
    return nullptr;
}

/* Submits a worker for the bundle, and sets its handle. The ticket goes in the environment. */
static bool slurm_submit(const struct config *config, const char *url, const char *ticket,
                         struct bundle *bundle, struct error *error)
{
    g_autofree char *cpus = g_strdup_printf("%" PRId64, config->slurm_cpus);
    g_autofree char *own_path = g_file_read_link("/proc/self/exe", nullptr);
    /* What has no value is left out. */
    const char *options[][2] = {
        {"job-name", JOB_NAME},
        {"cpus-per-task", cpus},
        {"partition", config->slurm_partition},
        {"account", config->slurm_account},
        {"time", config->slurm_time},
        {"output", config->slurm_output},
        {"nice", bundle->of_sweep ? "100" : nullptr}, /* single jobs go ahead of sweeps */
        {"wrap", SCRIPT},
    };
    const char *variables[][2] = {
        {"DESCENTD_SLURM_PROGRAM", config->slurm_program ? config->slurm_program : own_path},
        {"DESCENTD_WORK_FOR", url},
        {"DESCENTD_WORK_TOKEN", ticket},
        {"DESCENTD_WORK_CACHE", config->work_cache},
        {"DESCENTD_WORK_AUTHORITY", config->work_authority},
        {"DESCENTD_WORKERS", cpus},
    };
    g_autoptr(GStrvBuilder) command = g_strv_builder_new();
    g_strv_builder_add_many(command, "sbatch", "--parsable", "--requeue", "--ntasks=1", "--chdir=/",
                            "--export=ALL", "--open-mode=append", nullptr);
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++) {
        g_autofree char *word = g_strconcat("--", options[i][0], "=", options[i][1], nullptr);
        if (options[i][1])
            g_strv_builder_add(command, word);
    }
    g_auto(GStrv) words = g_strv_builder_end(command);
    g_auto(GStrv) environment = clean_environment();
    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++)
        if (variables[i][1])
            environment = g_environ_setenv(environment, variables[i][0], variables[i][1], true);

    g_autofree char *printed = run((const char *const *)words, environment, error);
    if (!printed)
        return false;
    printed[strspn(printed, G_CSET_DIGITS)] = '\0'; /* "ID" or "ID;CLUSTER" */
    g_strlcpy(bundle->handle, printed, sizeof bundle->handle);
    return *printed ||
           error_set(error, ERROR_INTERNAL, "slurm_rejected", "sbatch printed no job id");
}

static bool slurm_cancel(const char *handle, struct error *error)
{
    g_auto(GStrv) environment = clean_environment();
    g_autofree char *printed =
        run((const char *[]){"scancel", "--quiet", handle, nullptr}, environment, error);
    return printed != nullptr;
}

/* From each of our Slurm jobs' ids to its state and reason, as a vector of those three words. */
static GHashTable *slurm_list(struct error *error)
{
    static const char name_filter[] = "--name=" JOB_NAME;
    g_auto(GStrv) environment = clean_environment();
    g_autofree char *printed =
        run((const char *[]){"squeue", "--noheader", "--me", "--all", "--states=all", name_filter,
                             "--format=%i %T %r", nullptr},
            environment, error);
    if (!printed)
        return nullptr;
    GHashTable *jobs =
        g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, (GDestroyNotify)g_strfreev);
    g_auto(GStrv) lines = g_strsplit(printed, "\n", -1);
    for (char **line = lines; *line; line++) {
        GStrv words = g_strsplit(*line, " ", 3);
        if (g_strv_length(words) == 3)
            g_hash_table_replace(jobs, words[0], words);
        else
            g_strfreev(words);
    }
    return jobs;
}

struct slurm_executor {
    const struct config *config;
    struct store *store;
    struct job_queue *queue;
    char *url;
    pthread_t thread;
    double next_poll;
    GHashTable *seemed_over; /* the handles that did at the last poll */
};

struct bundle_ending {
    int64_t bundle;
    const struct error *failure;
    struct bytes jobs;
};

static bool write_ending(struct db *db, void *context, struct error *error)
{
    struct bundle_ending *ending = context;
    return store_dissolve_bundle(db, ending->bundle, ending->failure, &ending->jobs, error);
}

static bool dissolve(struct slurm_executor *executor, int64_t bundle, const struct error *failure,
                     struct error *error)
{
    struct bundle_ending ending = {bundle, failure, {}};
    bool ok = store_write_freeing(executor->store, write_ending, &ending, error);
    const struct claim *jobs = (const struct claim *)ending.jobs.data;
    for (size_t i = 0; ok && i < ending.jobs.size / sizeof *jobs; i++)
        queue_announce(executor->queue, &jobs[i]);
    bytes_clear(&ending.jobs);
    return ok;
}

struct new_bundle {
    char ticket_hash[SECRET_SIZE];
    int64_t size;
    struct bundle bundle;
};

static bool write_bundle(struct db *db, void *context, [[maybe_unused]] struct error *error)
{
    struct new_bundle *created = context;
    return store_make_bundle(db, created->ticket_hash, created->size, &created->bundle);
}

static bool write_update(struct db *db, void *bundle, [[maybe_unused]] struct error *error)
{
    return store_update_bundle(db, bundle);
}

static bool submit_bundle(struct slurm_executor *executor, struct error *error)
{
    struct new_bundle created = {.size = executor->config->slurm_bundle};
    char ticket[SECRET_SIZE];
    if (!secret_draw(ticket, error))
        return false;
    secret_hash(ticket, created.ticket_hash);
    if (!store_write(executor->store, write_bundle, &created, error))
        return false;
    if (!created.bundle.key)
        return true;
    /* A refusal counts only between two answers from the controller: it may just have come back. */
    struct error refusal;
    for (int tries = 0;
         !slurm_submit(executor->config, executor->url, ticket, &created.bundle, &refusal);
         tries++) {
        g_autoptr(GHashTable) answer =
            refusal.kind == ERROR_BUSY ? slurm_list(&(struct error){}) : nullptr;
        if (refusal.kind == ERROR_BUSY && !answer) {
            if (dissolve(executor, created.bundle.key, nullptr, error))
                *error = refusal;
            return false;
        }
        if (tries > 0)
            return dissolve(executor, created.bundle.key, &refusal, error);
    }
    return store_write(executor->store, write_update, &created.bundle, error);
}

static bool is_one_of(const char *word, const char *words)
{
    g_auto(GStrv) list = g_strsplit(words, " ", -1);
    return g_strv_contains((const char *const *)list, word);
}

/* A state must last for two polls, as Slurm passes through final ones when it requeues. */
static bool apply_slurm_state(struct slurm_executor *executor, const struct bundle *bundle,
                              GStrv listed, GHashTable *seem_over, struct error *error)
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
    return dissolve(executor, bundle->key, goes_on ? nullptr : &failure, error);
}

static bool poll_slurm(struct slurm_executor *executor, const struct bundle *bundles, size_t count,
                       struct error *error)
{
    executor->next_poll = clock_seconds() + POLL_SECONDS;
    g_autoptr(GHashTable) listed = slurm_list(error);
    GHashTable *seem_over = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    bool ok = listed != nullptr;
    for (size_t i = 0; ok && i < count; i++)
        ok = !*bundles[i].handle ||
             apply_slurm_state(executor, &bundles[i],
                               g_hash_table_lookup(listed, bundles[i].handle), seem_over, error);
    g_hash_table_unref(executor->seemed_over);
    executor->seemed_over = seem_over;
    return ok;
}

static bool drop_if_unneeded(struct slurm_executor *executor, const struct bundle *bundle,
                             struct error *error)
{
    /* A crash cut its submission short. If Slurm has it, its ticket is now void. */
    if (!*bundle->handle)
        return dissolve(executor, bundle->key, nullptr, error);
    struct bundle withdrawn = *bundle;
    withdrawn.withdrawn = true;
    return bundle->needed || bundle->withdrawn ||
           (store_write_freeing(executor->store, write_update, &withdrawn, error) &&
            slurm_cancel(bundle->handle, error));
}

/* Sets `more` if there is reason to do so again at once. */
static bool reconcile(struct slurm_executor *executor, bool *more, struct error *error)
{
    struct bytes list = {};
    struct db *db = store_read(executor->store);
    *more = store_has_unbundled_job(db);
    bool ok = store_read_end(db, store_list_bundles(db, &list), error);
    struct bundle *bundles = (struct bundle *)list.data;
    size_t count = list.size / sizeof *bundles;
    for (size_t i = 0; ok && i < count; i++)
        ok = drop_if_unneeded(executor, &bundles[i], error);
    if (ok && count > 0 && clock_seconds() >= executor->next_poll)
        ok = poll_slurm(executor, bundles, count, error);
    bytes_clear(&list);
    *more = ok && *more && count < (size_t)executor->config->slurm_max_jobs &&
            (ok = submit_bundle(executor, error));
    return ok;
}

static void *execute(void *context)
{
    struct slurm_executor *executor = context;
    bool was_ok = true;
    for (bool more = true; queue_wait(executor->queue, more ? 0 : POLL_SECONDS) != QUEUE_CLOSED;) {
        struct error error = {};
        bool ok = reconcile(executor, &more, &error);
        if (was_ok && !ok)
            log_warning("jobs wait until this passes: %s", error.detail);
        was_ok = ok;
    }
    return nullptr;
}

static void executor_free(struct slurm_executor *executor)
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
                       strrchr(listening, ':'), nullptr);
}

struct slurm_executor *slurm_start(const struct config *config, struct store *store,
                                   struct job_queue *queue, const char *url, struct error *error)
{
    struct slurm_executor *executor = g_new(struct slurm_executor, 1);
    *executor = (struct slurm_executor){.config = config,
                                        .store = store,
                                        .queue = queue,
                                        .url = url_for_nodes(config, url),
                                        .seemed_over = g_hash_table_new(g_str_hash, g_str_equal)};
    if (thread_start(&executor->thread, execute, executor, "the executor", error))
        return executor;
    executor_free(executor);
    return nullptr;
}

bool slurm_stop(struct slurm_executor *executor, double deadline)
{
    if (!executor)
        return true;
    if (!thread_join_until(executor->thread, deadline))
        return false;
    executor_free(executor);
    return true;
}
