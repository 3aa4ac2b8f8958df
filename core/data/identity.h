/* Which rows are the same: copies within a table, and rows that another table had too. */
#pragma once

#include "core/data/encoder.h"

/* A text that spells a number is that number, as another table may have typed it so. */
uint64_t hash_text(const char *text);
/* Mixes a column's cells into each row's hash. Equal cells do so alike in any table. */
bool hash_column(const struct table *table, size_t column, uint64_t *hashes, struct error *error);
/* Each row's hash over the encoder's columns and targets, to free. */
uint64_t *hash_rows(const struct table *table, const struct encoder *encoder, struct error *error);
/* The same without the targets. */
uint64_t *hash_inputs(const struct table *table, const struct encoder *encoder,
                      struct error *error);

/* For each of `count` hashes, the place of the first that equals it, to free. NULL if memory ran
 * out. */
uint32_t *first_equals(const uint64_t *hashes, size_t count);
/* The same, except that a very common row, such as one of zeros, is no copy: it will come again. */
uint32_t *first_copies(const uint64_t *hashes, size_t count);

/* Rows by their hashes, sorted. All zeros is empty. */
struct row_set {
    const uint64_t *hashes;
    size_t count;
};

/* Sorts the hashes in place, drops repeats, and borrows them. */
struct row_set row_set_of(uint64_t *hashes, size_t count);
bool row_set_has(struct row_set set, uint64_t hash);
