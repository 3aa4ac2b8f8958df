/* What the files of server/http/ share: the server, and a request on its way to a reply. */
#pragma once

#include "server/base/wakeups.h"
#include "server/http/allowance.h"
#include "server/http/guard.h"
#include "server/http/pool.h"
#include "server/http/reply.h"
#include "server/http/request.h"
#include "server/http/router.h"
#include "server/http/spool.h"
#include "server/service.h"

#include <glib.h>
#include <inttypes.h>
#include <microhttpd.h>
#include <stdatomic.h>

enum { EXECUTION_COUNT = EXECUTION_UPLOAD + 1, MAX_REPLY_HEADERS = 12, MAX_INLINE_BODY = 16 << 10 };
/* A suspended connection does not notice that its client has left, so we look this often. */
enum { HEARTBEAT_SECONDS = 5 };

struct server {
    struct service *service;
    const struct route *const *tables;
    struct guard guard;
    struct pool *pools[EXECUTION_COUNT];
    struct allowance parsing;
    struct connections *connections;
    struct traffic *traffic;
    struct MHD_Daemon *daemon;
    char *url, *tls_cert, *tls_key;
    int64_t max_connections;
    atomic_int requests, suspended;
    atomic_int waiting;   /* long polls and event streams */
    atomic_size_t unsent; /* bytes of large replies in memory */
    atomic_bool stopping;
};

enum step { STEP_RECEIVE, STEP_DISCARD, STEP_HANDLE, STEP_PARK, STEP_REPLY };

struct reply {
    unsigned status;
    const char *type;
    const void *data; /* of a body in memory */
    size_t size;
    void *owned;                   /* `data`, if it is ours to free */
    struct MHD_Response *response; /* of any other body */
    struct {
        const char *name;
        char *value;
    } headers[MAX_REPLY_HEADERS];
    size_t header_count;
};

struct intake {
    struct spool spool;
    size_t received;
    struct MHD_PostProcessor *form;
    bool has_part;
    char *part_type;
};

/* While its connection is suspended, a request belongs to the thread that will resume it. */
struct request {
    struct server *server;
    struct MHD_Connection *connection;
    const char *method;
    double arrival;
    enum step step;
    enum execution execution;
    struct match match;
    char *id;
    void *query;
    struct texts query_texts;
    struct intake intake;
    json_t *json;
    size_t reserved; /* of the server's `parsing` */
    struct task task;
    struct waiter waiter;
    char *topic;
    bool counts_as_waiting;
    size_t unsent;      /* its part of the server's */
    bool refused_early; /* answered while its body was still coming */
    double discard_until;
    struct error error; /* becomes the reply if it has a kind */
    unsigned error_status;
    struct reply reply;
};

/* dispatch.c: libmicrohttpd's callbacks for a request's progress and its end. */
enum MHD_Result dispatch_request(void *server, struct MHD_Connection *connection, const char *path,
                                 const char *method, const char *version, const char *data,
                                 size_t *size, void **context);
void dispatch_completed(void *server, struct MHD_Connection *connection, void **context,
                        enum MHD_RequestTerminationCode reason);

/* admit.c: false fills the request's error. With no route, true has set the reply. */
bool admit_request(struct request *request, const char *path);

/* suspend.c: each suspends the connection, and is false if the server is stopping. */
bool suspend_for_task(struct request *request, enum execution execution, void (*run)(void *),
                      void *context);
bool suspend_until(struct request *request, double deadline);
/* Readies the request to wait on a topic, or fails it if too many others are waiting. */
bool suspend_reserve(struct request *request, const char *topic);

/* intake.c: the body's way in. */
bool intake_begin(struct request *request, struct error *error);
bool intake_add(struct request *request, const char *data, size_t size, struct error *error);
bool intake_finish(struct request *request, struct error *error);
void intake_clear(struct request *request);
/* The length that the headers declare; SIZE_MAX for a chunked body. */
size_t intake_declared_size(const struct request *request);

/* json_body.c */
void json_body_release(struct request *request);

/* reply.c */
/* Counts a large reply until the request ends, or refuses it if too many are still being sent. */
bool reply_reserve(struct request *request, struct error *error);
enum MHD_Result reply_send(struct request *request);
/* Drops the body and all but the first `kept_headers` headers. */
void reply_clear(struct reply *reply, size_t kept_headers);

/* problem.c: makes the request's error its reply. */
void problem_reply(struct request *request);
