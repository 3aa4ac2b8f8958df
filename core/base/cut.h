/* A length cut into parts that are as even as they can be, in whole units. */
#pragma once

#include "core/base/numbers.h"

struct cut {
    size_t length, unit, parts;
    size_t units;  /* in each part */
    size_t longer; /* the first parts, which have one unit more */
};

struct part {
    size_t first, count;
};

/* The fewest parts of at most `most`, which is a multiple of the unit. */
static inline struct cut cut_evenly(size_t length, size_t most, size_t unit)
{
    if (length <= most) /* a small step would feel the divisions */
        return (struct cut){length, length, length > 0, 1, 0};
    size_t units = divide_up(length, unit), parts = divide_up(length, most);
    return (struct cut){length, unit, parts, units / parts, units % parts};
}

static inline struct part cut_part(const struct cut *cut, size_t index)
{
    size_t first = (index * cut->units + min_size(index, cut->longer)) * cut->unit;
    size_t count = (cut->units + (index < cut->longer)) * cut->unit;
    return (struct part){first, min_size(count, cut->length - first)};
}
