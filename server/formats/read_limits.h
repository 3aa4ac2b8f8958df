/* How large a file may be, in any format. */
#pragma once

#include "core/base/error.h"

#include <stddef.h>

struct read_limits {
    size_t inflated_bytes, columns, cell_bytes;
};

/* Each refuses what is above its limit, and names the flag that sets it. */
bool require_column_count(size_t count, const struct read_limits *limits, struct error *error);
bool require_inflated_size(size_t size, const struct read_limits *limits, struct error *error);
