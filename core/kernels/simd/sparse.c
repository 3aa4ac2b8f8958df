/* Products that skip the zeros of their left operand, of which ReLU leaves about half. A tile is
 * one row of a whole panel. It loads a vector for each multiply-add, so it goes only as deep at a
 * time as the first-level cache holds of the right operand. Its sums are the dense product's. */
#include "core/kernels/simd/tile.h"

/* Bit i says whether values[i] is not zero. */
INLINE uint64_t nonzeros(const float *values, size_t count)
{
    uint64_t bits = 0;
    UNROLL
    for (size_t i = 0; i < SPARSE_DEPTH; i += LANES) {
        if (i < count)
            bits |= vector_nonzero_bits(vector_load(values + i)) << i;
    }
    return count < SPARSE_DEPTH ? bits & ((UINT64_C(1) << count) - 1) : bits;
}

double SIMD(density)(struct matrix matrix)
{
    enum { SAMPLES = 8 };
    size_t seen = 0, found = 0;
    for (size_t i = 0; i < SAMPLES; i++) {
        size_t column = i * divide_up(matrix.columns, SPARSE_DEPTH) / SAMPLES * SPARSE_DEPTH;
        size_t count = min_size(SPARSE_DEPTH, matrix.columns - column);
        found += __builtin_popcountll(
            nonzeros(matrix_row(matrix, i * matrix.rows / SAMPLES) + column, count));
        seen += count;
    }
    return (double)found / (double)seen;
}

INLINE void sweep(const struct product *product, int vectors)
{
    const size_t rows = product->out.rows, depth = product->right.rows;
    uint64_t next = nonzeros(product->left, depth);
    for (size_t row = 0; row < rows; row++) {
        /* Known a row early, the terms let their loop's end be found while it is still busy. */
        const float *left = product->left + row * product->left_row_stride;
        uint64_t terms = next;
        if (row + 1 < rows)
            next = nonzeros(left + product->left_row_stride, depth);

        const struct tile tile = {row, 0, 1, vectors};
        tile_sums sums;
        tile_start(product, tile, sums);
        for (; terms; terms &= terms - 1) {
            size_t k = (unsigned)__builtin_ctzll(terms);
            const float *right = matrix_row(product->right, k);
            vector factor = vector_splat(left[k]);
            UNROLL
            for (int v = 0; v < vectors; v++)
                sums[0][v] += vector_load(right + v * LANES) * factor;
        }
        tile_finish(product, tile, sums);
    }
}

void SIMD(multiply_sparse)(const struct product *whole)
{
    const size_t vectors = divide_up(whole->out.columns, LANES);
    size_t depth = 0;
    do {
        const struct product part = product_part(whole, depth, SPARSE_DEPTH);
        /* One copy of the loop for each width. */
        UNROLL
        for (int each = 1; each <= PANEL_VECTORS; each++) {
            if ((size_t)each == vectors)
                sweep(&part, each);
        }
        depth += part.right.rows;
    } while (depth < whole->right.rows);
}
