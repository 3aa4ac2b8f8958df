/* Splits a large file into rows on a second thread, ahead of the one that takes them. */
#pragma once

#include "server/formats/csv_rows.h"

/* As csv_rows_read. `take` runs on the calling thread, and sees the same rows and errors. */
enum flow csv_rows_read_ahead(const struct text_file *file, struct csv_dialect dialect,
                              row_taker *take, void *context, size_t *empty_after,
                              struct error *error);
