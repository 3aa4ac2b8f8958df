/* A length cut into ranges that are as even as they can be, in whole units. */
#pragma once

#include "core/base/numbers.h"

#include <assert.h>

struct range {
    size_t first, count;
};

struct partition {
    size_t length, unit, count;
    size_t units;  /* in each range */
    size_t longer; /* the first ranges, which have one unit more */
};

/* The fewest ranges of at most `most`, which is a multiple of the unit. */
static inline struct partition partition_evenly(size_t length, size_t most, size_t unit)
{
    if (length <= most) /* a small step would feel the divisions */
        return (struct partition){length, length, length > 0, 1, 0};
    assert(most > 0);
    size_t units = divide_up(length, unit), count = divide_up(length, most);
    return (struct partition){length, unit, count, units / count, units % count};
}

static inline struct range partition_range(const struct partition *partition, size_t index)
{
    size_t first =
        (index * partition->units + min_size(index, partition->longer)) * partition->unit;
    size_t count = (partition->units + (index < partition->longer)) * partition->unit;
    return (struct range){first, min_size(count, partition->length - first)};
}
