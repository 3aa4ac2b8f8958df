/* One row describes an endpoint. Routing, access, query parsing, threading and OpenAPI all read
 * these rows. A table ends with a row of zeros. */
#pragma once

#include "core/base/error.h"
#include "server/json/schema.h"

struct request;
struct service;

/* Who may call a route when the daemon has a token, from the fewest to the most. */
enum access {
    ACCESS_WRITE, /* the full token: changes, and also data rows, models and backups */
    ACCESS_READ,  /* the read-only token too */
    ACCESS_OPEN,  /* anyone */
};

enum body_kind {
    BODY_NONE,
    BODY_SMALL, /* up to max_body_bytes */
    BODY_LARGE, /* up to max_upload_bytes; also as a multipart form with a part named `file` */
};

/* Where the handler runs. Each kind but the first has its own threads, so none holds up another. */
enum execution {
    EXECUTION_INLINE,   /* on a connection thread: a millisecond at most, and no waiting. A request
                         * with   more than a few kilobytes of body runs as EXECUTION_HEAVY instead.
                         */
    EXECUTION_BLOCKING, /* waits for a commit, or reads a fair amount */
    EXECUTION_HEAVY,    /* computes for long */
    EXECUTION_UPLOAD,   /* takes in a whole file */
};

struct route {
    const char *method;    /* a GET route also answers HEAD */
    const char *path;      /* "/v1/jobs/{id}/history": at most one segment is a parameter */
    const char *operation; /* a unique snake_case name, for generated clients */
    const char *summary, *description;
    enum access access;
    /* Lets in a request with a token of the route's own kind. May be NULL. */
    bool (*admits)(struct service *service, const struct request *request);
    enum execution execution;

    const struct field *query; /* read into a struct of `query_size` bytes; NULL takes none */
    size_t query_size;
    const struct field *headers; /* request headers worth documenting */

    enum body_kind body_kind;
    const struct schema *body;     /* describes a JSON body */
    const char *const *body_types; /* other media types that it takes, ending with NULL */

    unsigned status;                  /* of success; 0 means 200 */
    unsigned other_status;            /* a second status of success, if any */
    const struct schema *reply;       /* describes a JSON reply */
    const struct schema *other_reply; /* with the second status, if it differs */
    const char *const *reply_types;   /* other media types that it gives, ending with NULL */

    /* Replies through reply.h, or fails with an error, which becomes problem+json. */
    bool (*handle)(struct service *service, struct request *request, struct error *error);
};

/* .query and .query_size in one: QUERY(list_fields, struct list_query) */
#define QUERY(fields, type) .query = (fields), .query_size = sizeof(type)
#define MEDIA_TYPES(...) ((const char *const[]){__VA_ARGS__, NULL})
