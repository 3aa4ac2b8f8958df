/* What a handler may ask of its request. Everything returned lives as long as the request. */
#pragma once

#include "server/http/route.h"

#include <jansson.h>

struct body {
    const char *data; /* never NULL, and not NUL-terminated */
    size_t size;
    const char *type; /* the Content-Type of the body or its `file` part; may be NULL */
};

/* The decoded path parameter, as valid UTF-8; NULL if the route has none. */
const char *request_id(const struct request *request);
/* The route's query struct: checked, and with its defaults. */
void *request_query(const struct request *request);
/* NULL if absent. Not checked to be UTF-8. */
const char *request_header(const struct request *request, const char *name);
/* The token of the Authorization header, or NULL. */
const char *request_bearer(const struct request *request);
const struct body *request_body(const struct request *request);
/* The most that the request's token allows, and whether the daemon asks for one at all. */
enum access request_access(const struct request *request);
bool request_needs_token(const struct request *request);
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
 *     if (!ended && request_park(request, id, query->wait))
 *         return true; */
bool request_park(struct request *request, const char *topic, double seconds);
