/* Splits a file into rows of trimmed cells. Rows with nothing in them are left out. */
#pragma once

#include "server/formats/decoder.h"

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
typedef enum flow row_taker(void *context, const struct csv_row *row, struct error *error);

/* FLOW_MORE means that the file has ended. `empty_after`, unless it is NULL, gets the cells of the
 * empty rows at the end. */
enum flow csv_rows_read(const struct text_file *file, struct csv_dialect dialect, row_taker *take,
                        void *context, size_t *empty_after, struct error *error);

/* The bytes that a copy takes. Another may follow it directly. */
size_t csv_row_size(const struct csv_row *row);
struct csv_row *csv_row_copy_to(const struct csv_row *row, void *room);
/* A copy to free with free. NULL if memory ran out. */
struct csv_row *csv_row_copy(const struct csv_row *row);
