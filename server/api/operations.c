/* Health probes, metrics, and what a token may do. */
#include "server/api/routes.h"
#include "server/http/exposition.h"
#include "server/http/problem.h"
#include "server/http/reply.h"
#include "server/http/request.h"
#include "server/http/traffic.h"
#include "server/jobs/queue/queue.h"
#include "server/json/emit.h"
#include "server/service.h"
#include "server/store/store.h"

#include <inttypes.h>
#include <unistd.h>

static const struct schema health_schema = {
    "Health", MEMBERS({"status", MEMBER_TEXT, .help = "Always \"ok\"."})};

static bool get_health(struct service *service G_GNUC_UNUSED, struct request *request,
                       struct error *error)
{
    struct bytes out = {0};
    emit_object(&out, NULL);
    emit_text(&out, "status", "ok");
    emit_object_end(&out);
    return reply_json(request, &out, error);
}

static bool get_readiness(struct service *service, struct request *request, struct error *error)
{
    if (service->stopping)
        return refuse(request, 503, error, "stopping", "the daemon is stopping");
    return get_health(service, request, error);
}

static const char *const access_names[] = {[ACCESS_WRITE] = "write", [ACCESS_READ] = "read", NULL};

static const struct schema access_schema = {
    "Access",
    MEMBERS({"access", MEMBER_TEXT, .choices = access_names, .help = "What this request may do."},
            {"token_required", MEMBER_FLAG, .help = "Whether the daemon asks for a token."})};

static bool get_access(struct service *service G_GNUC_UNUSED, struct request *request,
                       struct error *error)
{
    struct bytes out = {0};
    emit_object(&out, NULL);
    emit_text(&out, "access", access_names[request_access(request)]);
    emit_flag(&out, "token_required", request_needs_token(request));
    emit_object_end(&out);
    return reply_json(request, &out, error);
}

static void expose_process(GString *out)
{
    struct timespec cpu;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
    expose_value(out, "process_cpu_seconds_total", (double)cpu.tv_sec + (double)cpu.tv_nsec / 1e9,
                 "User and system CPU time.");
    g_autofree char *pages = NULL; /* "total resident ..." */
    if (g_file_get_contents("/proc/self/statm", &pages, NULL, NULL))
        expose_value(out, "process_resident_memory_bytes",
                     strtod(pages + strcspn(pages, " "), NULL) * getpagesize(), "Resident memory.");
}

static bool expose_jobs(struct service *service, GString *out, struct error *error)
{
    int64_t counts[JOB_STATE_COUNT] = {0};
    struct db *db = store_read(service->store);
    store_count_jobs(db, counts);
    if (!store_read_end(db, true, error))
        return false;
    expose_family(out, "descentd_jobs", "gauge", "Jobs in each state.");
    for (size_t state = 0; state < JOB_STATE_COUNT; state++)
        g_string_append_printf(out, "descentd_jobs{state=\"%s\"} %" PRId64 "\n",
                               job_state_names[state], counts[state]);
    struct queue_load load = queue_load(service->queue);
    expose_value(out, "descentd_memory_admitted_bytes", (double)load.admitted_bytes,
                 "Memory that the running jobs were admitted with.");
    expose_value(out, "descentd_steps_total", (double)load.steps_trained, "Steps trained.");
    return true;
}

static bool get_metrics(struct service *service, struct request *request, struct error *error)
{
    g_autoptr(GString) out = g_string_new(NULL);
    expose_family(out, "descentd_build_info", "gauge", "The version that is running.");
    g_string_append(out, "descentd_build_info{version=\"" DESCENT_VERSION "\"} 1\n");
    expose_value(out, "descentd_workers", (double)service->config->workers, "Compute threads.");
    expose_value(out, "descentd_memory_budget_bytes", (double)service->config->memory_bytes,
                 "Memory that running jobs may take together.");
    expose_value(out, "descentd_store_failing", store_is_failing(service->store),
                 "1 while the disk is full or failing.");
    if (!expose_jobs(service, out, error))
        return false;
    expose_process(out);
    traffic_expose(request, out);
    struct bytes body = {0};
    bytes_put(&body, out->str, out->len);
    return reply_bytes(request, MEDIA_METRICS, &body, error);
}

const struct route operation_routes[] = {
    {.method = "GET",
     .path = "/healthz",
     .operation = "get_health",
     .summary = "Whether the daemon is alive",
     .access = ACCESS_OPEN,
     .reply = &health_schema,
     .handle = get_health},
    {.method = "GET",
     .path = "/readyz",
     .operation = "get_readiness",
     .summary = "Whether the daemon should be sent requests",
     .description = "503 once it is stopping. A full disk leaves it ready, because deleting "
                    "through the API is how room is made.",
     .access = ACCESS_OPEN,
     .reply = &health_schema,
     .handle = get_readiness},
    {.method = "GET",
     .path = "/v1/access",
     .operation = "get_access",
     .summary = "What the caller's token allows",
     .access = ACCESS_READ,
     .reply = &access_schema,
     .handle = get_access},
    {.method = "GET",
     .path = "/metrics",
     .operation = "get_metrics",
     .summary = "Metrics for Prometheus",
     .access = ACCESS_READ,
     .execution = EXECUTION_BLOCKING,
     .reply_types = MEDIA_TYPES(MEDIA_METRICS),
     .handle = get_metrics},
    {0},
};
