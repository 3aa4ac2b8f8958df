/* Reads the rows of a table whose layout is known. The columns' plans are guesses, so a file that
 * proves them wrong late is read a second time. */
#pragma once

#include "server/formats/csv_layout.h"
#include "server/formats/table_reader.h"

struct csv_body {
    const struct text_file *file;
    const struct csv_layout *layout;
    const struct csv_options *options;
    struct table_reader *reader; /* with its plans and the file's format */
    const size_t *sources;       /* the cell of a row that each column reads */
    bool keeps_empty_rows;       /* above the last filled one, so that answers line up with rows */
};

/* Reads every row into the sink, or into memory if that is NULL, and leaves the reading ready to be
 * described. */
bool csv_body_read(const struct csv_body *body, const struct part_sink *sink, struct error *error);
