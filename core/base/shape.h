/* The dimensions of a tensor, outermost first. */
#pragma once

#include <stddef.h>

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
