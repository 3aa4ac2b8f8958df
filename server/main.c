#include "core/kernels/dispatch.h"
#include "server/api/routes.h"
#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/demo.h"
#include "server/executors/remote/client.h"
#include "server/executors/remote/worker.h"
#include "server/executors/slurm.h"
#include "server/http/server.h"
#include "server/service.h"

#include <glib.h>
#include <inttypes.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { EXIT_USAGE = 2 };

/* Counted from the signal, so that requests and checkpoints together stay within two seconds. */
static const double REQUEST_GRACE_SECONDS = 1.5;

static sem_t stop_wanted;
static atomic_bool terminated;

static void on_stop_signal(int number)
{
    (void)number;
    terminated = true;
    sem_post(&stop_wanted);
}

/* A handler, not sigwait: OpenBLAS starts threads before main, and they block no signals. */
static void catch_signals(void)
{
    sem_init(&stop_wanted, 0, 0);
    const struct sigaction stop = {.sa_handler = on_stop_signal, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &stop, NULL);
    sigaction(SIGINT, &stop, NULL);
    /* The write fails instead, and is dealt with where it happens. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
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
    struct slurm_executor *slurm = NULL;
    if (service->config->executor == EXECUTOR_SLURM &&
        !(slurm = slurm_start(service->config, service->store, service->queue, server_url(server),
                              error))) {
        server_stop(server, 0);
        return false;
    }
    log_start(service->config, server);
    struct demo *demo = service->config->demo ? demo_start(server) : NULL;
    while (sem_wait(&stop_wanted) != 0)
        continue;
    log_info("stopping");
    double deadline = clock_seconds() + REQUEST_GRACE_SECONDS;
    if (!service_stop(service) || !slurm_stop(slurm, deadline) || !server_stop(server, deadline)) {
        /* As after a crash, the next start goes on from what was committed. */
        log_warning("stopped without waiting for the work that was still under way");
        _exit(EXIT_SUCCESS);
    }
    demo_finish(demo);
    return true;
}

static bool run_daemon(const struct config *config, struct error *error)
{
    if (!kernels_prepare((enum kernel_choice)config->kernel, error))
        return false;
    struct service service;
    struct server *server = NULL;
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
                    *config->listen == ':' ? "127.0.0.1" : "", config->listen, NULL);
    const struct client client = {.url = url, .local = true};
    json_t *reply = client_call(&client, "/healthz", NULL, error);
    bool healthy = reply != NULL;
    json_decref(reply);
    return healthy;
}

static bool run_mode(const struct config *config, struct error *error)
{
    json_object_seed(0);
    if (config->health_check || config->work_for || config->demo)
        client_init();
    if (config->health_check)
        return check_health(config, error);
    catch_signals();
    return config->work_for ? remote_work(config, &terminated, error) : run_daemon(config, error);
}

static int run(const struct config *config)
{
    struct error error = {0};
    log_configure((enum log_format)config->log_format, (enum log_level)config->log_level);
    if (config->help) {
        config_print_help(stdout);
    } else if (config->version) {
        puts("descentd " DESCENT_VERSION);
    } else if (!run_mode(config, &error)) {
        log_error("%s", error.detail);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct config config;
    struct error error = {0};
    int status = EXIT_USAGE;
    if (config_load(&config, argv + (argc > 0), &error))
        status = run(&config);
    else
        fprintf(stderr, "descentd: %s\n", error.detail);
    config_clear(&config);
    return status;
}
