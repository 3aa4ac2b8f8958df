/* How a handler answers. The status is the route's unless set here; a handler that succeeds without
 * a body sends none. A GET answered from memory gets an ETag, and a 304 when that matches.
 * These take ownership even when they fail, so a handler can end with `return reply_...`. */
#pragma once

#include "core/base/bytes.h"
#include "server/http/request.h"

#include <stdint.h>

#define MEDIA_JSON "application/json"
#define MEDIA_CSV "text/csv; charset=utf-8"
#define MEDIA_BINARY "application/octet-stream"
#define MEDIA_EVENTS "text/event-stream"
#define MEDIA_PROBLEM "application/problem+json"

void reply_status(struct request *request, unsigned status);
/* `name` must outlive the request. */
[[gnu::format(printf, 3, 4)]]
void reply_header(struct request *request, const char *name, const char *format, ...);
/* Has browsers save the reply under this name, which may be any text. */
[[gnu::format(printf, 2, 3)]]
void reply_filename(struct request *request, const char *format, ...);

/* Takes the buffer and leaves it empty. Fails if the buffer has failed. */
bool reply_bytes(struct request *request, const char *type, struct bytes *body,
                 struct error *error);
static inline bool reply_json(struct request *request, struct bytes *body, struct error *error)
{
    return reply_bytes(request, MEDIA_JSON, body, error);
}
/* Sends the JSON if making it succeeded, and frees it otherwise. */
bool reply_json_if(bool ok, struct request *request, struct bytes *body, struct error *error);
/* Sends bytes that outlive the server. */
bool reply_static(struct request *request, const char *type, const void *data, size_t size);
/* Sends a whole file, then closes it. */
bool reply_file(struct request *request, const char *type, int file, struct error *error);

/* A reply that is made piece by piece, after its handler has returned. */
struct stream {
    /* Appends the next piece, and sets `*ended` with the last. Failing cuts the connection. */
    bool (*next)(void *state, struct bytes *piece, bool *ended, struct error *error);
    void (*release)(void *state);
    void *state;
};

/* Calls `next` on an EXECUTION_HEAVY thread whenever the client has taken the piece before. Pieces
 * of a few hundred kilobytes suit it best. */
bool reply_stream(struct request *request, const char *type, struct stream stream);

/* Server-Sent Events. Calls `next` on a connection thread, so it must be quick: at once, whenever
 * `topic` is announced, and every `interval_ms`. It may append nothing; heartbeats are added. */
bool reply_events(struct request *request, const char *topic, unsigned interval_ms,
                  struct stream stream);
/* Appends one event. `data` is a single line. */
void event_append(struct bytes *piece, const char *name, int64_t id, const void *data, size_t size);

/* An error is sent as RFC 9457 problem details, with the status of its kind. */
extern const struct schema problem_schema;
/* Like error_set, for a status that no kind of error has. */
#define refuse(request, status, error, code, ...)                                                  \
    ((request)->reply.error_status = (status), error_set(error, ERROR_INVALID, code, __VA_ARGS__))

/* The rest is for server/http/ alone. */

void reply_clear(struct request *request);
/* Drops what a handler has set. */
void reply_reset(struct reply *reply);
/* Counts a large reply until the request ends, or refuses it if too many are still being sent. */
bool reply_reserve(struct request *request, struct error *error);
/* Queues the reply, or the request's error if it has one, and tells with which status. */
bool reply_send(struct request *request, unsigned *status);
