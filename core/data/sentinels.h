/* Finding the numbers that stand for a missing cell, such as -9999. */
#pragma once

#include "core/data/encoder.h"
#include "core/data/sample.h"

/* Fills in `sentinels`, which are by place and start as zeros. They depend on the table alone, so
 * that every job reads it the same way. */
bool find_sentinels(const struct table *table, struct sentinels *sentinels, struct error *error);

/* The same for one column from its sampled cells, and makes those cells missing. False if memory
 * ran out. */
bool take_sentinels(const struct table *table, size_t place, const struct sample *sample,
                    struct sentinels *sentinels);
