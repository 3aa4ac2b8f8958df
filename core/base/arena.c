#include "core/base/arena.h"

#include "core/base/numbers.h"

#include <stdckdint.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };

void *arena_take(struct arena *arena, size_t count, size_t item_size)
{
    size_t offset = arena->used, size = 0;
    if (ckd_mul(&size, count, item_size) || size > SIZE_MAX / 4 || offset > SIZE_MAX / 4) {
        arena->used = SIZE_MAX;
        return nullptr;
    }
    arena->used += round_up(size, CACHE_LINE);
    return arena->start && size ? arena->start + offset : nullptr;
}

bool arena_allocate(struct arena *arena, struct error *error)
{
    /* Huge pages spare the TLB, and keep the arrays from colliding in the caches by chance. */
    size_t alignment = arena->used >= HUGE_PAGE ? HUGE_PAGE : CACHE_LINE;
    arena->allocation = arena->used == SIZE_MAX ? nullptr : calloc(1, arena->used + alignment);
    if (!arena->allocation)
        return error_no_memory(error);
    arena->start = (char *)round_up((uintptr_t)arena->allocation, alignment);
    if (alignment == HUGE_PAGE)
        madvise(arena->start, arena->used, MADV_HUGEPAGE);
    arena->used = 0;
    return true;
}
