/* Prometheus's text format, and the server's own metrics. */
#pragma once

#include "server/http/route.h"

#include <glib.h>

#define MEDIA_METRICS "text/plain; version=0.0.4; charset=utf-8"

/* Starts a metric whose samples the caller appends. `type` is counter, gauge or histogram. */
void metric_append_header(GString *out, const char *name, const char *type, const char *help);
/* A metric with no labels: a counter if its name ends in _total, and otherwise a gauge. */
void metric_append(GString *out, const char *name, double value, const char *help);

/* Counts of requests, labelled by route so that no client can add a label. */
struct http_metrics;

/* For g_free. */
struct http_metrics *http_metrics_new(const struct route *const *tables);
void http_metrics_observe(struct http_metrics *metrics, const struct route_match *match,
                          unsigned status, double seconds);
/* Appends the metrics of the server that took `request`. */
void http_metrics_append(const struct request *request, GString *out);
