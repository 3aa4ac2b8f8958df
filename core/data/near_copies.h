/* Rows that differ only by a little noise in their measurements, as jittered copies do. */
#pragma once

#include "core/data/encoder.h"

/* Near rows may fall into neighbouring cells of one grid, but seldom of this many shifted ones. */
enum { COPY_GRIDS = 6 };

/* Each row's cell in one of the grids, as a hash, to free. A cell's sides are `width` times the
 * ranges of some inputs that are measurements. Without any, each row is alone. */
uint64_t *hash_grid_cells(const struct table *table, const struct encoder *encoder, double width,
                          size_t grid, struct error *error);

/* The width of cells that gather near copies and little else, or 0 if the table has few. */
bool find_near_copies(const struct table *table, const struct encoder *encoder, double *width,
                      struct error *error);
