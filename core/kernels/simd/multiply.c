/* Matrix products. One tile routine serves forward, backward and the weights' gradient. */
#include "core/kernels/simd/tile.h"

#include <cblas.h>

enum {
    STRIP_VECTORS = REGISTERS / 8, /* the widest tile */
    MAX_DEPTH = 1024, /* of one sweep, so that the right operand stays in the second-level cache */
};

INLINE void tile_multiply(const struct product *product, struct tile tile, bool pairs)
{
    tile_sums sums;
    tile_start(product, tile, sums);
    for (size_t k = 0; k < product->right.rows; k++) {
        const float *left =
            product->left + tile.row * product->left_row_stride + k * product->left_depth_stride;
        vector right[STRIP_VECTORS];
        UNROLL
        for (int v = 0; v < tile.vectors; v++)
            right[v] = vector_load(matrix_row(product->right, k) + tile.column + v * LANES);
        UNROLL
        for (int r = 0; r < tile.rows; r++) {
            vector factor = vector_splat(left[r * product->left_row_stride]);
            UNROLL
            for (int v = 0; v < tile.vectors; v++)
                sums[r][v] = vector_multiply_add(sums[r][v], right[v], factor, pairs);
        }
    }
    tile_finish(product, tile, sums);
}

/* Covers rows with tiles of one height while they fit, and returns the first row left. */
INLINE size_t tiles_multiply(const struct product *product, struct tile tile, bool pairs)
{
    for (; tile.row + tile.rows <= product->out.rows; tile.row += tile.rows)
        tile_multiply(product, tile, pairs);
    return tile.row;
}

INLINE void strip_multiply(const struct product *product, size_t column, int vectors, bool pairs)
{
    int tallest = (int)min_size(TILE_MAX_ROWS, TILE_SUMS / vectors);
    size_t row = tiles_multiply(product, (struct tile){0, column, tallest, vectors}, pairs);
    row = tiles_multiply(product, (struct tile){row, column, 4, vectors}, pairs);
    row = tiles_multiply(product, (struct tile){row, column, 2, vectors}, pairs);
    tiles_multiply(product, (struct tile){row, column, 1, vectors}, pairs);
}

INLINE void sweep(const struct product *product, bool pairs)
{
    size_t left = divide_up(product->out.columns, LANES);
    for (size_t column = 0; left > 0;) {
        /* A strip of one vector is slow, so leave two rather than one. */
        size_t vectors =
            min_size(left, STRIP_VECTORS - (STRIP_VECTORS > 2 && left == STRIP_VECTORS + 1));
        /* One copy of the loop for each width. */
        UNROLL
        for (int each = 1; each <= STRIP_VECTORS; each++) {
            if ((size_t)each == vectors)
                strip_multiply(product, column, each, pairs);
        }
        column += vectors * LANES;
        left -= vectors;
    }
}

INLINE void multiply(const struct product *whole, bool pairs)
{
    size_t depth = 0;
    do {
        const struct product part = product_part(whole, depth, MAX_DEPTH);
        sweep(&part, pairs);
        depth += part.right.rows;
    } while (depth < whole->right.rows);
}

void SIMD(multiply)(const struct product *product)
{
    multiply(product, false);
}

#if HAS_PAIRS
void SIMD(multiply_pairs)(const struct product *product)
{
    multiply(product, true);
}
#endif

void SIMD(multiply_openblas)(const struct product *product)
{
    const struct matrix out = product->out, right = product->right;
    /* Our own product, with no depth, applies the start and the ending. */
    const struct product start = {out, .start = product->start,
                                  .start_stride = product->start_stride};
    const struct product ending = {out, .start = out.values, .start_stride = out.stride,
                                   .ending = product->ending, .factors = product->factors};
    if (product->start != out.values)
        SIMD(multiply)(&start);
    if (right.rows > 0) {
        bool transposed = product->left_depth_stride != 1;
        size_t left_stride = transposed ? product->left_depth_stride : product->left_row_stride;
        cblas_sgemm(CblasRowMajor, transposed ? CblasTrans : CblasNoTrans, CblasNoTrans,
                    (int)out.rows, (int)round_up(out.columns, LANES), (int)right.rows, 1,
                    product->left, (int)left_stride, right.values, (int)right.stride, 1, out.values,
                    (int)out.stride);
    }
    if (product->ending != ENDING_NONE)
        SIMD(multiply)(&ending);
}
