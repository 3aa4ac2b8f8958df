/* From a CSV file's bytes to rows of trimmed cells. */
#pragma once

#include "server/formats/options.h"
#include "server/formats/text.h"

struct text_file {
    struct span bytes;
    const char *charset; /* NULL for UTF-8 */
    const struct read_limits *limits;
};

enum read_status { READ_MORE, READ_STOP, READ_FAILED };

typedef enum read_status text_callback(void *context, struct span piece, struct error *error);

/* Gives a file's text in pieces, none empty: inflated if it is gzipped, converted to UTF-8 if it
 * has a declared charset, and without a byte-order mark. READ_MORE means that the file has ended.
 */
enum read_status decode_file(const struct text_file *file, text_callback *take, void *context,
                             struct error *error);

struct csv_dialect {
    char delimiter;
    char quote; /* 0 for none */
    size_t skipped_lines;
};

struct csv_row {
    struct span *cells;
    struct span text; /* holds them all */
    size_t count;
    size_t filled;       /* the cells that are not empty */
    size_t line;         /* where it starts, from 1 */
    size_t empty_before; /* the cells of the empty rows just above it */
};

/* The row is valid during the call. */
typedef enum read_status row_callback(void *context, const struct csv_row *row,
                                      struct error *error);

/* Rows with nothing in them are left out. `empty_after`, unless it is NULL, gets the cells of those
 * at the end. READ_MORE means that the file has ended. */
enum read_status csv_rows_read(const struct text_file *file, struct csv_dialect dialect,
                               row_callback *take, void *context, size_t *empty_after,
                               struct error *error);

/* The same, but a second thread splits a large file ahead of `take`, which runs on the calling
 * thread and sees the same rows and errors. */
enum read_status csv_rows_read_ahead(const struct text_file *file, struct csv_dialect dialect,
                                     row_callback *take, void *context, size_t *empty_after,
                                     struct error *error);

/* A copy to free with free. NULL if memory ran out. */
struct csv_row *csv_row_copy(const struct csv_row *row);
