/* Writing CSV that a spreadsheet opens safely. Each call appends one cell and its separator. */
#pragma once

#include "core/base/bytes.h"

/* Quotes where needed. Text that a spreadsheet would run as a formula gets a leading apostrophe;
 * a plain number such as -1 does not. */
void csv_cell_text(struct bytes *out, const char *text);
/* Non-finite is an empty cell. */
void csv_cell_number(struct bytes *out, double value);
void csv_cell_float(struct bytes *out, float value);
/* Ends a row of at least one cell. */
void csv_row_end(struct bytes *out);
