/* Receiving a request's body, raw or as the `file` part of a multipart form, within the limits. It
 * is held in memory while it is small, and then in an unlinked file in the data folder. */
#pragma once

#include "server/config.h"
#include "server/http/route.h"

struct MHD_Connection;
struct body_reader;

struct body {
    const char *data; /* never NULL, and not NUL-terminated */
    size_t size;
    const char *type; /* the Content-Type of the body or its `file` part; may be NULL */
};

/* The length that the headers declare; SIZE_MAX for a chunked body. */
size_t body_declared_size(struct MHD_Connection *connection);
/* Refuses headers that leave the body's length in doubt. */
bool body_check_framing(struct MHD_Connection *connection, struct error *error);

/* NULL if the headers show that the route can't take the body. Later failures of the reader fill
 * the same `error`. */
struct body_reader *body_reader_new(struct MHD_Connection *connection, const struct route *route,
                                    const struct config *config, struct error *error);
bool body_reader_add(struct body_reader *reader, const char *data, size_t size);
/* Call after the last chunk. The body lives as long as the reader. */
bool body_reader_finish(struct body_reader *reader, const char *method, struct body *body);
void body_reader_free(struct body_reader *reader);

/* An upper bound on the memory that jansson needs for the largest value that lies inside `depth`
 * lists and objects. It can be 80 times the size of the text. */
size_t body_parsed_size(const struct body *body, int64_t depth);
