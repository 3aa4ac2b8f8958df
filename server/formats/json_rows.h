/* Reading {"rows": [{"column": value}]} one row at a time, as a whole parsed document can take many
 * times its size in memory. */
#pragma once

#include "server/formats/input.h"

/* Whether the text starts as JSON does, and so is no CSV file. */
bool json_rows_likely(struct span body);

/* No row may be longer than `max_row_bytes`. */
struct dataset *json_rows_read(const struct input_form *form, struct span body,
                               const struct csv_options *options, size_t max_row_bytes,
                               struct texts *warnings, struct error *error);
