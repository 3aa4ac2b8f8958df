/* A request in flight: what its handler may ask of it, and how it waits without holding a thread.
 * Everything returned lives as long as the request. */
#pragma once

#include "server/base/thread.h"
#include "server/base/wakeups.h"
#include "server/http/body.h"
#include "server/http/route.h"

#include <jansson.h>
#include <stdatomic.h>

/* NULL if absent. Not checked to be UTF-8. */
const char *request_header(const struct request *request, const char *name);
/* The token of the Authorization header, or NULL. */
const char *request_bearer(const struct request *request);
/* The body as JSON, which lives only until the handler returns. No body at all reads as {}. */
json_t *request_json(struct request *request, struct error *error);
/* For a handler that itself parses the values inside `depth` lists and objects, one at a time:
 * waits for the memory that the largest needs, which is then held until the handler returns. */
bool request_reserve_json(struct request *request, int64_t depth, struct error *error);

/* For an inline handler that finds it has slow work to do. If this is true, return true at once
 * without a reply: the handler is called again with that kind of execution, and then this is false.
 *
 *     if (!cached && request_defer(request, EXECUTION_HEAVY))
 *         return true; */
bool request_defer(struct request *request, enum execution execution);

/* For long polls. If this is true, return true at once without a reply: the handler is called again
 * when `topic` is announced (see wakeups.h) or `seconds` after the request came. False once that
 * time is up, or the daemon is stopping. No announcement since the handler began is missed.
 *
 *     if (!ended && request_wait(request, id, query->wait))
 *         return true; */
bool request_wait(struct request *request, const char *topic, double seconds);

/* The rest is for server/http/ alone, but for the first members of struct request. */

/* The largest body that is handled on a connection thread. */
enum { MAX_INLINE_BODY = 16 << 10 };
/* A suspended connection does not notice that its client has left, so we look this often. */
enum { HEARTBEAT_SECONDS = 5 };

/* What the requests of one server share. */
struct http_context {
    const struct config *config;
    struct service *service;
    struct wakeups *wakeups;
    struct task_pool *pools[EXECUTION_COUNT];
    struct semaphore json_memory; /* the bytes of --max-parsed-bytes */
    struct connections *connections;
    struct http_metrics *metrics;
    int64_t max_connections;
    atomic_int requests, suspended;
    atomic_int waiting;         /* long polls and event streams */
    atomic_size_t unsent_bytes; /* of large replies in memory */
    atomic_bool stopping;
};

enum request_state {
    REQUEST_RECEIVING,
    REQUEST_DISCARDING, /* it has failed, and the rest of its body is dropped */
    REQUEST_HANDLING,
    REQUEST_WAITING, /* a long poll, between two calls of its handler */
    REQUEST_REPLYING,
};

enum { MAX_REPLY_HEADERS = 12 };

/* What a handler has set through reply.h. */
struct reply {
    unsigned status, error_status;
    const char *type;
    const void *data; /* of a body in memory */
    size_t size;
    void *owned;                   /* `data`, if it is ours to free */
    struct MHD_Response *response; /* of any other body */
    struct {
        const char *name;
        char *value;
    } headers[MAX_REPLY_HEADERS];
    size_t header_count, kept_headers; /* so many outlast reply_reset */
    size_t reserved;                   /* its share of the context's unsent_bytes */
};

/* While its connection is suspended, a request belongs to the thread that will resume it. */
struct request {
    struct route_match match;
    char *id;    /* the decoded path parameter, as valid UTF-8; NULL if the route has none */
    void *query; /* the route's query values: checked, and with their defaults */
    struct body body;
    enum access access;  /* the most that its token allows */
    bool token_required; /* the daemon asks for a token */

    struct http_context *context;
    struct MHD_Connection *connection;
    const char *method;
    double arrival;
    enum request_state state;
    enum execution execution;

    struct texts query_texts;
    struct body_reader *reader;
    json_t *json;
    size_t json_bytes;  /* its share of json_memory */
    bool refused_early; /* answered while its body was still coming */
    double discard_until;

    struct pool_task task;
    struct waiter waiter;
    char *topic; /* if set, it counts as waiting */

    struct error error; /* becomes the reply if it has a kind */
    struct reply reply;
};

struct request *request_new(struct http_context *context, struct MHD_Connection *connection,
                            const char *method);
void request_free(struct request *request);
/* Decodes the path parameter and the query, as the matched route says. */
bool request_read_url(struct request *request);
/* These free the parsed JSON, and the body itself, before the request ends. */
void request_release_json(struct request *request);
void request_release_body(struct request *request);

/* Names the topic that the request will wait on, or fails it if too many others are waiting. */
bool request_subscribe(struct request *request, const char *topic);
/* These suspend the connection, and are false if the server is stopping. The first resumes it after
 * `run` has run on a pool, and the second at the deadline or when the topic is announced. */
bool request_suspend_for_task(struct request *request, enum execution execution,
                              void (*run)(void *), void *argument);
bool request_suspend_until(struct request *request, double deadline);
