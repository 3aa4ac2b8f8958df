/* For operators: health probes, metrics, backups, and what a token may do. */
#include "server/api/routes.h"
#include "server/http/metrics.h"
#include "server/jobs/queue/queue.h"
#include "server/store/store.h"

#include <inttypes.h>
#include <unistd.h>

static const struct schema health_schema = {
    "Health", MEMBERS({"status", MEMBER_TEXT, .help = "Always \"ok\"."})};

static bool get_health([[maybe_unused]] struct service *service, struct request *request,
                       struct error *error)
{
    struct bytes out = {};
    emit_object(&out, nullptr);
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

static const char *const access_names[] = {
    [ACCESS_WRITE] = "write", [ACCESS_READ] = "read", nullptr};

static const struct schema access_schema = {
    "Access",
    MEMBERS({"access", MEMBER_TEXT, .choices = access_names, .help = "What this request may do."},
            {"token_required", MEMBER_FLAG, .help = "Whether the daemon asks for a token."})};

static bool get_access([[maybe_unused]] struct service *service, struct request *request,
                       struct error *error)
{
    struct bytes out = {};
    emit_object(&out, nullptr);
    emit_text(&out, "access", access_names[request->access]);
    emit_flag(&out, "token_required", request->token_required);
    emit_object_end(&out);
    return reply_json(request, &out, error);
}

static void append_process_metrics(GString *out)
{
    struct timespec cpu;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
    metric_append(out, "process_cpu_seconds_total", (double)cpu.tv_sec + (double)cpu.tv_nsec / 1e9,
                  "User and system CPU time.");
    g_autofree char *pages = nullptr; /* "total resident ..." */
    if (g_file_get_contents("/proc/self/statm", &pages, nullptr, nullptr))
        metric_append(out, "process_resident_memory_bytes",
                      strtod(pages + strcspn(pages, " "), nullptr) * getpagesize(),
                      "Resident memory.");
}

static bool append_job_metrics(struct service *service, GString *out, struct error *error)
{
    int64_t counts[JOB_STATE_COUNT] = {};
    struct db *db = store_read(service->store);
    store_count_jobs(db, counts);
    if (!store_read_end(db, true, error))
        return false;
    metric_append_header(out, "descentd_jobs", "gauge", "Jobs in each state.");
    for (size_t state = 0; state < JOB_STATE_COUNT; state++)
        g_string_append_printf(out, "descentd_jobs{state=\"%s\"} %" PRId64 "\n",
                               job_state_names[state], counts[state]);
    struct queue_load load = queue_load(service->queue);
    metric_append(out, "descentd_memory_admitted_bytes", (double)load.admitted_bytes,
                  "Memory that the running jobs were admitted with.");
    metric_append(out, "descentd_steps_total", (double)load.steps_trained, "Steps trained.");
    return true;
}

static bool get_metrics(struct service *service, struct request *request, struct error *error)
{
    g_autoptr(GString) out = g_string_new(nullptr);
    metric_append_header(out, "descentd_build_info", "gauge", "The version that is running.");
    g_string_append(out, "descentd_build_info{version=\"" DESCENT_VERSION "\"} 1\n");
    metric_append(out, "descentd_workers", (double)service->config->workers, "Compute threads.");
    metric_append(out, "descentd_memory_budget_bytes", (double)service->config->memory_bytes,
                  "Memory that running jobs may take together.");
    metric_append(out, "descentd_store_failing", store_is_failing(service->store),
                  "1 while the disk is full or failing.");
    if (!append_job_metrics(service, out, error))
        return false;
    append_process_metrics(out);
    http_metrics_append(request, out);
    struct bytes body = {};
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
    {},
};

#define MEDIA_SQLITE "application/vnd.sqlite3"

static bool get_backup(struct service *service, struct request *request, struct error *error)
{
    int copy = store_backup(service->store, error);
    if (copy < 0)
        return false;
    reply_filename(request, "descentd.db");
    return reply_file(request, MEDIA_SQLITE, copy, error);
}

const struct route backup_routes[] = {
    {"GET", "/v1/backup", "get_backup", "Download a consistent copy of all the data",
     "Jobs go on meanwhile. A daemon starts from the copy, saved as `descentd.db` in an empty data "
     "folder.",
     .execution = EXECUTION_UPLOAD, .reply_types = MEDIA_TYPES(MEDIA_SQLITE), .handle = get_backup},
    {},
};
