/* Choosing a text column's terms, by counting the rows that have each. */
#pragma once

#include "core/data/split.h"

/* Keeps up to `most` terms, those that the most training rows have. */
bool lexicon_fit(struct lexicon *lexicon, const struct table *table, size_t column,
                 const struct split *split, size_t most, struct error *error);
