/* Finding inputs that give the target away. */
#pragma once

#include "core/data/encoder.h"

/* Warns of inputs that were probably made from the target, or filled in once it was known. A
 * model's only input is what it is meant to learn from, and `groups`, a place in the table or
 * NO_COLUMN, is what its split already guards against. */
bool warn_of_leaks(const struct table *table, const struct encoder *encoder, size_t groups,
                   struct texts *warnings, struct error *error);
