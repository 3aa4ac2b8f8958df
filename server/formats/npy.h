/* One NumPy array inside a zip file, read as a table: its first axis gives the rows, and the others
 * are flattened into columns. */
#pragma once

#include "core/base/bytes.h"
#include "server/formats/read_limits.h"

#include <zip.h>

enum { NPY_MAX_RANK = 32 };

struct npy {
    const char *name;
    zip_file_t *file;
    char kind; /* NumPy's letter: b, i, u or f for numbers, and U or S for strings */
    size_t item_size;
    bool swapped, fortran_order;
    size_t rank, shape[NPY_MAX_RANK];
    size_t rows, columns;

    struct bytes items; /* the rows in hand; in Fortran's order, all of them */
    size_t first_row, row_count;
};

/* Call npy_close even if this fails. */
bool npy_open(struct npy *array, zip_t *archive, const char *name, const struct read_limits *limits,
              struct error *error);
void npy_close(struct npy *array);

static inline bool npy_has_strings(const struct npy *array)
{
    return array->kind == 'U' || array->kind == 'S';
}

/* Takes the next rows in hand. */
bool npy_advance(struct npy *array, size_t count, struct error *error);
/* One column of the rows in hand. */
void npy_numbers(const struct npy *array, size_t column, double *values);
/* Replaces `text` with one string of the rows in hand, as UTF-8 if it is valid. */
void npy_string(const struct npy *array, size_t row, size_t column, struct bytes *text);
