#include "server/http/metrics.h"

#include "server/http/request.h"
#include "server/http/socket.h"

#include <inttypes.h>

#define REQUESTS "descentd_http_requests_total"
#define DURATION "descentd_http_request_duration_seconds"

static const double bounds[] = {0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, INFINITY};
enum { BUCKETS = G_N_ELEMENTS(bounds), STATUS_CLASSES = 6 };

struct route_metrics {
    const struct route *route;
    _Atomic uint64_t by_class[STATUS_CLASSES], by_bucket[BUCKETS], microseconds;
};

struct http_metrics {
    size_t count;
    struct route_metrics routes[]; /* the last is for requests with no route */
};

void metric_append_header(GString *out, const char *name, const char *type, const char *help)
{
    g_string_append_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void metric_append(GString *out, const char *name, double value, const char *help)
{
    metric_append_header(out, name, g_str_has_suffix(name, "_total") ? "counter" : "gauge", help);
    g_string_append_printf(out, "%s %.15g\n", name, value);
}

struct http_metrics *http_metrics_new(const struct route *const *tables)
{
    static const struct route no_route = {.method = "other", .path = "other"};
    g_autoptr(GPtrArray) all = g_ptr_array_new();
    for (const struct route *const *table = tables; *table; table++)
        for (const struct route *route = *table; route->path; route++)
            g_ptr_array_add(all, (void *)route);
    g_ptr_array_add(all, (void *)&no_route);
    struct http_metrics *metrics =
        g_malloc0(sizeof *metrics + all->len * sizeof(struct route_metrics));
    metrics->count = all->len;
    for (size_t i = 0; i < all->len; i++)
        metrics->routes[i].route = all->pdata[i];
    return metrics;
}

void http_metrics_observe(struct http_metrics *metrics, const struct route_match *match,
                          unsigned status, double seconds)
{
    struct route_metrics *counts =
        &metrics->routes[match->route ? match->index : metrics->count - 1];
    size_t bucket = 0;
    while (bucket < BUCKETS - 1 && seconds > bounds[bucket])
        bucket++;
    counts->by_class[status / 100]++;
    counts->by_bucket[bucket]++;
    counts->microseconds += (uint64_t)(seconds * 1e6);
}

static void start_sample(GString *out, const char *name, const struct route *route)
{
    g_string_append_printf(out, "%s{method=\"%s\",route=\"%s\"", name, route->method, route->path);
}

static void append_requests(GString *out, const struct route_metrics *counts)
{
    for (int digit = 0; digit < STATUS_CLASSES; digit++) {
        uint64_t count = counts->by_class[digit];
        if (!count)
            continue;
        start_sample(out, REQUESTS, counts->route);
        g_string_append_printf(out, ",status=\"%dxx\"} %" PRIu64 "\n", digit, count);
    }
}

static void append_durations(GString *out, const struct route_metrics *counts)
{
    uint64_t count = 0;
    for (size_t i = 0; i < BUCKETS; i++) {
        count += counts->by_bucket[i];
        start_sample(out, DURATION "_bucket", counts->route);
        if (isinf(bounds[i]))
            g_string_append_printf(out, ",le=\"+Inf\"} %" PRIu64 "\n", count);
        else
            g_string_append_printf(out, ",le=\"%g\"} %" PRIu64 "\n", bounds[i], count);
    }
    start_sample(out, DURATION "_sum", counts->route);
    g_string_append_printf(out, "} %.6f\n", (double)counts->microseconds / 1e6);
    start_sample(out, DURATION "_count", counts->route);
    g_string_append_printf(out, "} %" PRIu64 "\n", count);
}

void http_metrics_append(const struct request *request, GString *out)
{
    const struct http_context *context = request->context;
    const struct http_metrics *metrics = context->metrics;
    metric_append(out, "descentd_http_connections", (double)connections_count(context->connections),
                  "Open connections.");
    metric_append(out, "descentd_http_waiting", context->waiting,
                  "Open long polls and event streams.");
    metric_append_header(out, REQUESTS, "counter", "Requests that were answered.");
    for (size_t i = 0; i < metrics->count; i++)
        append_requests(out, &metrics->routes[i]);
    metric_append_header(out, DURATION, "histogram",
                         "Time from a request's headers to its reply's.");
    for (size_t i = 0; i < metrics->count; i++)
        if (metrics->routes[i].microseconds)
            append_durations(out, &metrics->routes[i]);
}
