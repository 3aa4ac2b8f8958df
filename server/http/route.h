/* Routes, and matching a URL to one. One row describes an endpoint: routing, access, query parsing,
 * threading and OpenAPI all read these rows. A table ends with a row of zeros. */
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
    /* On a connection thread: a millisecond at most, and no waiting. A request with more than a few
     * kilobytes of body runs as EXECUTION_HEAVY instead. */
    EXECUTION_INLINE,
    EXECUTION_BLOCKING, /* waits for a commit, or reads a fair amount */
    EXECUTION_HEAVY,    /* computes for long */
    EXECUTION_UPLOAD,   /* takes in a whole file */
    EXECUTION_COUNT,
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

    const struct field *query; /* read into `query_size` bytes; NULL takes none */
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
    int action; /* tells a handler of several routes what this one asks for */
};

/* .query and .query_size in one: QUERY(list_fields, struct list_query) */
#define QUERY(fields, type) .query = (fields), .query_size = sizeof(type)
#define MEDIA_TYPES(...) ((const char *const[]){__VA_ARGS__, nullptr})

struct route_match {
    const struct route *route; /* NULL if none has both the path and the method */
    size_t index;              /* of the route, counted through all the tables */
    const char *id;            /* the parameter within the path, still escaped */
    size_t id_length;
};

/* A literal segment wins over a parameter. HEAD finds a GET route. */
struct route_match route_find(const struct route *const *tables, const char *method,
                              const char *path);
/* The value for an Allow header, to g_free; NULL if no route has the path. */
char *route_allowed_methods(const struct route *const *tables, const char *path);

/* The UTF-8 text that `length` escaped bytes stand for, to g_free. libmicrohttpd's own decoding
 * would let %00 cut it short. */
char *url_decode(const char *escaped, size_t length, struct error *error);

/* Sets a field from one escaped pair. `value` is NULL for a name with no equals sign. The decoded
 * value goes into `kept`, as a custom field borrows it. */
bool query_read_pair(const struct field *fields, void *base, const char *name, const char *value,
                     struct texts *kept, struct error *error);
