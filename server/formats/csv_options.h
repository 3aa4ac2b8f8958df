/* What users may declare about a CSV file. Whatever is unset is guessed from the file. */
#pragma once

#include "core/base/field.h"
#include "server/formats/cell.h"

struct csv_options {
    char *delimiter, *quote, *decimal, *charset, *date_format;
    int64_t header, skip_rows, units_row, total_row;
    struct texts missing, types;
};

/* For a FIELD_GROUP row of a query table. */
extern const struct field csv_option_fields[];

/* Sets what the options declare, and leaves the rest as it is. It borrows from them. */
bool csv_options_spelling(const struct csv_options *options, struct spelling *spelling,
                          struct error *error);
/* The same for the two characters. No quote is 0. */
bool csv_options_characters(const struct csv_options *options, char *delimiter, char *quote,
                            struct error *error);
