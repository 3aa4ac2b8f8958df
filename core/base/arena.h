/* One zeroed allocation for many arrays. Take them twice, with the same calls: a new arena, {0},
 * only counts, and arena_allocate then makes room for what it counted. */
#pragma once

#include "core/base/error.h"

#include <stddef.h>

enum { CACHE_LINE = 64 }; /* bytes */

struct arena {
    void *allocation; /* for free */
    char *start;
    size_t used; /* SIZE_MAX after an overflow */
};

/* Room for `count` items, on a cache line of its own. NULL while counting, or for no items. */
void *arena_take(struct arena *arena, size_t count, size_t item_size);
bool arena_allocate(struct arena *arena, struct error *error);
