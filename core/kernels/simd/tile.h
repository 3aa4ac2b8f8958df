/* A few rows of a product, whose sums stay in registers from their start to their ending. */
#pragma once

#include "core/kernels/simd/simd.h"

enum { TILE_MAX_ROWS = 8 };

/* Where a tile is. Its size is constant wherever it is instantiated. */
struct tile {
    size_t row, column;
    int rows, vectors;
};

typedef vector tile_sums[TILE_MAX_ROWS][PANEL_VECTORS];

INLINE void tile_start(const struct product *product, struct tile tile, tile_sums sums)
{
    UNROLL
    for (int r = 0; r < tile.rows; r++) {
        size_t at = (tile.row + r) * product->start_stride + tile.column;
        UNROLL
        for (int v = 0; v < tile.vectors; v++)
            sums[r][v] =
                product->start ? vector_load(product->start + at + v * LANES) : VECTOR_ZERO;
    }
}

INLINE void tile_store(const struct product *product, struct tile tile, tile_sums sums,
                       enum ending ending)
{
    UNROLL
    for (int r = 0; r < tile.rows; r++) {
        UNROLL
        for (int v = 0; v < tile.vectors; v++) {
            size_t at = (tile.row + r) * product->out.stride + tile.column + v * LANES;
            vector sum = sums[r][v];
            if (ending == ENDING_RELU)
                sum = vector_max(VECTOR_ZERO, sum);
            else if (ending == ENDING_GATE)
                sum = vector_keep(vector_load(product->factors + at) > 0, sum);
            else if (ending == ENDING_SCALE)
                sum *= vector_load(product->factors + at);
            vector_store(product->out.values + at, sum);
        }
    }
}

INLINE void tile_finish(const struct product *product, struct tile tile, tile_sums sums)
{
    if (product->ending == ENDING_NONE)
        tile_store(product, tile, sums, ENDING_NONE);
    else if (product->ending == ENDING_RELU)
        tile_store(product, tile, sums, ENDING_RELU);
    else if (product->ending == ENDING_GATE)
        tile_store(product, tile, sums, ENDING_GATE);
    else
        tile_store(product, tile, sums, ENDING_SCALE);
}

/* The part of a product from some depth on, and at most `most` deep. Partial sums rest in `out`
 * between the parts, which does not change their rounding. */
INLINE struct product product_part(const struct product *whole, size_t depth, size_t most)
{
    struct product part = *whole;
    if (depth > 0) {
        part.left += depth * part.left_depth_stride;
        part.right = matrix_rows(part.right, depth, part.right.rows - depth);
        part.start = part.out.values;
        part.start_stride = part.out.stride;
    }
    if (part.right.rows > most) {
        part.right.rows = most;
        part.ending = ENDING_NONE;
    }
    return part;
}
