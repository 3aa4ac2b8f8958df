/* What is given about a file: how large it may be, and what its user declares. */
#pragma once

#include "core/base/error.h"
#include "core/base/field.h"
#include "server/formats/cell.h"

#include <stddef.h>

struct read_limits {
    size_t inflated_bytes, columns, cell_bytes;
};

/* Each refuses what is above its limit, and names the flag that sets it. */
bool require_column_count(size_t count, const struct read_limits *limits, struct error *error);
bool require_inflated_size(size_t size, const struct read_limits *limits, struct error *error);

/* Whatever is unset is inferred from the file. */
struct csv_options {
    char *delimiter, *quote, *decimal, *charset, *date_format;
    int64_t header, skip_rows, units_row, total_row;
    struct texts missing, types;
};

/* For a FIELD_GROUP row of a query table. */
extern const struct field csv_option_fields[];

/* Sets what the options declare, and leaves the rest as it is. It borrows from them. */
bool csv_options_format(const struct csv_options *options, struct file_format *file_format,
                        struct error *error);
/* The same for the two characters. No quote is 0. */
bool csv_options_characters(const struct csv_options *options, char *delimiter, char *quote,
                            struct error *error);
