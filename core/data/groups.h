/* Walking a table in the order in which it is cheap to read:
 *
 *     for (struct group g = group_at(table, 0); g.count; g = group_after(table, g))
 */
#pragma once

#include "core/base/numbers.h"
#include "core/data/table.h"

#include <stdlib.h>

struct group {
    size_t first, count;
};

static inline struct group group_at(const struct table *table, size_t first_row)
{
    return (struct group){first_row, min_size(table->group_rows, table->rows - first_row)};
}

static inline struct group group_after(const struct table *table, struct group group)
{
    return group_at(table, group.first + group.count);
}

/* Zeroed room for one item for each row of any group. */
static inline void *group_buffer(const struct table *table, size_t item_size)
{
    return calloc(group_at(table, 0).count + 1, item_size);
}
