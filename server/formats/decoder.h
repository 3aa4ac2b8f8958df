/* Turns a file's bytes into pieces of text: inflated if it is gzipped, converted to UTF-8 if it
 * has a declared charset, and without a byte-order mark. */
#pragma once

#include "server/formats/read_limits.h"
#include "server/formats/text.h"

struct text_file {
    struct span bytes;
    const char *charset; /* NULL for UTF-8 */
    const struct read_limits *limits;
};

enum flow { FLOW_MORE, FLOW_ENOUGH, FLOW_FAILED };

typedef enum flow piece_taker(void *context, struct span piece, struct error *error);

/* FLOW_MORE means that the file has ended. No piece is empty. */
enum flow decode_file(const struct text_file *file, piece_taker *take, void *context,
                      struct error *error);
