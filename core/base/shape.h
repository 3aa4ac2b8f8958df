/* The dimensions of a tensor, outermost first. */
#pragma once

#include <stddef.h>
#include <string.h>

enum { SHAPE_MAX_RANK = 4 };

struct shape {
    size_t rank;
    size_t dims[SHAPE_MAX_RANK];
};

#define SHAPE(...) ((struct shape){sizeof((size_t[]){__VA_ARGS__}) / sizeof(size_t), {__VA_ARGS__}})

static inline size_t shape_size(struct shape shape)
{
    size_t size = 1;
    for (size_t axis = 0; axis < shape.rank; axis++)
        size *= shape.dims[axis];
    return size;
}

static inline bool shape_equal(struct shape a, struct shape b)
{
    return a.rank == b.rank && memcmp(a.dims, b.dims, a.rank * sizeof *a.dims) == 0;
}
