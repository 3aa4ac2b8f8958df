#include "server/api/routes.h"
#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/demo.h"
#include "server/executors/local.h"
#include "server/executors/remote/client.h"
#include "server/executors/remote/worker.h"
#include "server/executors/slurm.h"
#include "server/http/server.h"
#include "server/service.h"
#include "server/store/datasets.h"
#include "server/sweeps/sweeps.h"

#include <glib.h>
#include <inttypes.h>
#include <malloc.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

enum { EXIT_USAGE = 2 };

/* Counted from the signal, so that requests and checkpoints together stay within two seconds. */
constexpr double REQUEST_GRACE_SECONDS = 1.5;
constexpr double CHECKPOINT_GRACE_SECONDS = 1.4;

static sem_t stop_wanted;
static atomic_bool terminated;

static void on_stop_signal([[maybe_unused]] int number)
{
    terminated = true;
    sem_post(&stop_wanted);
}

/* A handler, not sigwait: OpenBLAS starts threads before main, and they block no signals. */
static void catch_signals(void)
{
    sem_init(&stop_wanted, 0, 0);
    const struct sigaction stop = {.sa_handler = on_stop_signal, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &stop, nullptr);
    sigaction(SIGINT, &stop, nullptr);
    /* The write fails instead, and is dealt with where it happens. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

/* Opens the data folder and starts the workers. Call service_close even if this fails. */
static bool service_open(struct service *service, const struct config *config, struct error *error)
{
    *service = (struct service){.config = config};
    umask(S_IRWXG | S_IRWXO); /* a folder that exists already may be open to others */
    if (g_mkdir_with_parents(config->data_dir, S_IRWXU) != 0)
        return bad_setting(error, "can't create the data folder %s: %m; choose another --data-dir",
                           config->data_dir);
    if (!(service->wakeups = wakeups_new(error)) ||
        !(service->store = store_open(config->data_dir, error)))
        return false;
    if (!store_sweep_datasets(service->store, true, error))
        log_warning("can't clear away unfinished uploads: %s", error->detail);
    service->models = model_cache_new(service->store, (enum kernel_choice)config->kernel);
    service->fits = fit_cache_new();
    service->features = feature_cache_new();
    service->queue = queue_new(config, service->store, service->wakeups, service->models, error);
    if (!service->queue || (config->executor == EXECUTOR_LOCAL &&
                            !(service->local = local_start(config, service->store, service->queue,
                                                           service->features, error))))
        return false;
    service->sweeps = sweeps_start(config, service->store, service->wakeups, service->queue,
                                   service->fits, error);
    return service->sweeps != nullptr;
}

/* Checkpoints the running jobs and ends the workers. Handlers may still run until service_close.
 * False if a worker is still busy: then exit without closing. */
static bool service_stop(struct service *service)
{
    service->stopping = true;
    sweeps_stop(service->sweeps);
    queue_close(service->queue);
    return local_stop(g_steal_pointer(&service->local), clock_seconds() + CHECKPOINT_GRACE_SECONDS);
}

static void service_close(struct service *service)
{
    sweeps_stop(service->sweeps);
    if (service->local) { /* the start failed, so service_stop has not run */
        queue_close(service->queue);
        local_stop(service->local, INFINITY);
    }
    queue_free(service->queue);
    feature_cache_free(service->features);
    fit_cache_free(service->fits);
    model_cache_free(service->models);
    store_close(service->store);
    wakeups_free(service->wakeups);
    sweeps_free(service->sweeps);
}

static void log_start(const struct config *config, const struct server *server)
{
    log_info("descentd %s listening on %s", DESCENT_VERSION, server_url(server));
    log_info("data in %s; workers: %" PRId64 "; memory for jobs: %" PRId64
             " MiB; kernel: %s; OpenBLAS core: %s",
             config->data_dir, config->workers, config->memory_bytes >> 20,
             kernel_names[config->kernel], kernels_openblas_core());
}

static bool serve_until_signal(struct service *service, struct server *server, struct error *error)
{
    struct slurm_executor *slurm = nullptr;
    if (service->config->executor == EXECUTOR_SLURM &&
        !(slurm = slurm_start(service->config, service->store, service->queue, server_url(server),
                              error))) {
        server_stop(server, 0);
        return false;
    }
    log_start(service->config, server);
    struct demo demo = {};
    if (service->config->demo)
        demo_start(&demo, server);
    while (sem_wait(&stop_wanted) != 0)
        continue;
    log_info("stopping");
    double deadline = clock_seconds() + REQUEST_GRACE_SECONDS;
    if (!service_stop(service) || !slurm_stop(slurm, deadline) || !server_stop(server, deadline)) {
        /* As after a crash, the next start goes on from what was committed. */
        log_warning("stopped without waiting for the work that was still under way");
        _exit(EXIT_SUCCESS);
    }
    demo_finish(&demo);
    return true;
}

static bool run_daemon(const struct config *config, struct error *error)
{
    if (!kernels_prepare((enum kernel_choice)config->kernel, error))
        return false;
    struct service service;
    struct server *server = nullptr;
    bool ok = service_open(&service, config, error) &&
              (server = server_start(config, service.wakeups, route_tables, &service, error)) &&
              serve_until_signal(&service, server, error);
    service_close(&service);
    return ok;
}

static bool check_health(const struct config *config, struct error *error)
{
    /* Linux takes a wildcard address to mean this machine. */
    g_autofree char *url =
        g_strconcat(config->tls_cert ? "https://" : "http://",
                    *config->listen == ':' ? "127.0.0.1" : "", config->listen, nullptr);
    const struct client client = {.url = url, .local = true};
    json_t *reply = client_call(&client, "/healthz", nullptr, error);
    bool healthy = reply != nullptr;
    json_decref(reply);
    return healthy;
}

static bool run_mode(const struct config *config, struct error *error)
{
    log_configure((enum log_format)config->log_format, (enum log_level)config->log_level);
    json_object_seed(0);
    if (config->health_check || config->work_for || config->demo)
        client_init();
    if (config->health_check)
        return check_health(config, error);
    catch_signals();
    return config->work_for ? remote_work(config, &terminated, error) : run_daemon(config, error);
}

/* Left alone, glibc raises both limits with the largest block that was ever freed, until the heap
 * of each thread keeps up to 64 MiB that no other thread can use. */
static void bound_idle_heaps(void)
{
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
}

int main(int argc, char **argv)
{
    bound_idle_heaps();
    struct config config;
    struct error error = {};
    int status = EXIT_SUCCESS;
    if (!config_load(&config, argv + (argc > 0), &error)) {
        fprintf(stderr, "descentd: %s\n", error.detail);
        status = EXIT_USAGE;
    } else if (config.help) {
        config_print_help(stdout);
    } else if (config.version) {
        puts("descentd " DESCENT_VERSION);
    } else if (!run_mode(&config, &error)) {
        log_error("%s", error.detail);
        status = EXIT_FAILURE;
    }
    config_clear(&config);
    return status;
}
