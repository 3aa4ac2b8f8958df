/* Finds the table within a CSV file: its delimiter, its titles, its header and its first row. */
#pragma once

#include "server/formats/csv_rows.h"
#include "server/formats/notes.h"
#include "server/formats/options.h"

enum { SAMPLE_ROWS = 100 };

/* Tells the names of a model's columns, when reading rows to predict on. All zeros knows none. */
struct name_test {
    bool (*knows)(const void *context, struct span name);
    const void *context;
};

/* A file's first rows. */
struct csv_sample {
    struct csv_dialect dialect;
    struct csv_row *rows[SAMPLE_ROWS];
    size_t count, bytes;
    bool is_whole_file;
    size_t width;            /* the commonest count of cells */
    size_t known_row, known; /* the row with the most known names, and how many */
};

/* Whether it is a remark or a code fence, and no row of a table that wide. */
bool csv_row_is_remark(const struct csv_row *row, size_t width);

struct csv_layout {
    struct csv_sample sample;
    struct csv_dialect dialect;      /* skips all that lies above the rows */
    const struct csv_row *header;    /* or NULL */
    const struct csv_row *first_row; /* of the data */
    size_t width;
    size_t least_width;       /* beyond it lies only what trailing delimiters made */
    struct texts names, keys; /* unique; c1, c2 and so on where there are none */
};

/* Call csv_layout_clear even if this fails. */
bool csv_layout_find(struct csv_layout *layout, const struct text_file *file,
                     const struct csv_options *options, struct name_test names, struct notes *notes,
                     struct error *error);
void csv_layout_clear(struct csv_layout *layout);
