#include "server/api/curves_reply.h"
#include "server/api/events.h"
#include "server/api/routes.h"
#include "server/http/reply.h"
#include "server/http/request.h"

enum { DEFAULT_LIMIT = 10000 };

struct history_query {
    struct curve_options options;
    int64_t format;
    struct texts jobs;
};

#define AT(member) .offset = offsetof(struct history_query, member)

static const struct field common_fields[] = {
    {.name = "by",
     .help = "Whether the points are made of steps or of epochs.",
     .type = FIELD_CHOICE,
     AT(options.by),
     .choices = (const char *const[]){"step", "epoch", NULL}},
    {.name = "after",
     .help = "The range starts after this step or epoch.",
     .type = FIELD_INTEGER,
     AT(options.after),
     .max = INFINITY},
    {.name = "until",
     .help = "The range ends with this step or epoch.",
     .type = FIELD_INTEGER,
     AT(options.until),
     .max = INFINITY,
     .optional = true},
    {.name = "smoothing",
     .help = "Adds `smoothed`, the losses' weighted average with this beta.",
     .type = FIELD_NUMBER,
     AT(options.smoothing),
     .max = 1,
     .below_max = true,
     .optional = true},
    {.name = "bias_correction",
     .help = "Takes the pull of its zero start out of `smoothed`.",
     .type = FIELD_FLAG,
     AT(options.bias_correction),
     .fallback = true},
    {.name = "format",
     .help = "The form of the reply.",
     .type = FIELD_CHOICE,
     AT(format),
     .choices = (const char *const[]){"json", "csv", NULL}},
    {0},
};

static const struct field history_fields[] = {
    {.type = FIELD_GROUP, .fields = common_fields},
    {.name = "limit",
     .help = "The most points in the reply. By default 10,000, and all of them for buckets or CSV.",
     .type = FIELD_INTEGER,
     AT(options.limit),
     .min = 1,
     .max = INFINITY,
     .optional = true},
    {.name = "max_points",
     .help = "Sums the whole range up in at most this many buckets.",
     .type = FIELD_INTEGER,
     AT(options.max_points),
     .min = 1,
     .max = 1e6,
     .optional = true},
    {0},
};

static const struct field curves_fields[] = {
    {.name = "jobs",
     .help = "The jobs' ids, separated by commas.",
     .type = FIELD_TEXTS,
     AT(jobs),
     .max = 100,
     .required = true},
    {.name = "x",
     .help = "What each point's `x` counts.",
     .type = FIELD_CHOICE,
     AT(options.x),
     .choices = axis_names},
    {.name = "max_points",
     .help = "The most buckets in each curve.",
     .type = FIELD_INTEGER,
     AT(options.max_points),
     .min = 1,
     .max = 1e4,
     .fallback = 1000},
    {.type = FIELD_GROUP, .fields = common_fields},
    {0},
};

static bool get_history(struct service *service, struct request *request, struct error *error)
{
    struct history_query *query = request_query(request);
    const char *id = request_id(request);
    query->options.x = UNSET;
    if (query->format == POINTS_JSON && query->options.max_points == UNSET)
        integer_default(&query->options.limit, DEFAULT_LIMIT);
    return curves_reply(service, request, &id, 1, &query->options, query->format, error);
}

static bool get_curves(struct service *service, struct request *request, struct error *error)
{
    struct history_query *query = request_query(request);
    query->options.limit = UNSET;
    return curves_reply(service, request, (const char *const *)query->jobs.items, query->jobs.count,
                        &query->options, query->format, error);
}

const struct route history_routes[] = {
    {
        .method = "GET",
        .path = "/v1/jobs/{id}/history",
        .operation = "get_history",
        .summary = "Read a job's history",
        .description = "Every step or epoch, in pages or in buckets, also while the job runs.",
        .access = ACCESS_READ,
        .execution = EXECUTION_BLOCKING,
        QUERY(history_fields, struct history_query),
        .reply = &history_schema,
        .reply_types = MEDIA_TYPES(MEDIA_CSV),
        .handle = get_history,
    },
    {
        .method = "GET",
        .path = "/v1/curves",
        .operation = "get_curves",
        .summary = "Read several jobs' curves",
        .description = "Each job's history in buckets, against steps, epochs, samples or seconds.",
        .access = ACCESS_READ,
        .execution = EXECUTION_BLOCKING,
        QUERY(curves_fields, struct history_query),
        .reply = &curves_schema,
        .reply_types = MEDIA_TYPES(MEDIA_CSV),
        .handle = get_curves,
    },
    {
        .method = "GET",
        .path = "/v1/jobs/{id}/events",
        .operation = "get_events",
        .summary = "Follow a job",
        .description =
            "Server-Sent Events: `progress` as the job goes, then `end`. The data of each "
            "has the job's `id`, `state` and `progress`, and `points` that sum up the "
            "steps since the event before.",
        .access = ACCESS_READ,
        .headers = events_headers,
        .reply_types = MEDIA_TYPES(MEDIA_EVENTS),
        .handle = events_handle,
    },
    {0},
};
