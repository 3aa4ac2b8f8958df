#include "core/kernels/gemm.h"

#include <cblas.h>

enum {
    TILE_MAX_ROWS = 8,
    STRIP_VECTORS = REGISTERS / 8, /* the widest dense tile */
    MAX_K = 1024,                  /* of one slice, so that B stays in the L2 cache */
};

/* A few rows of C, whose sums stay in registers from the bias to the epilogue. Its size is constant
 * wherever it is instantiated. */
struct tile {
    size_t row, column;
    int rows, vectors;
};

typedef vector tile_sums[TILE_MAX_ROWS][PANEL_VECTORS];

INLINE void tile_start(const struct gemm *gemm, struct tile tile, tile_sums sums)
{
    UNROLL
    for (int r = 0; r < tile.rows; r++) {
        size_t at = (tile.row + r) * gemm->bias_stride + tile.column;
        UNROLL
        for (int v = 0; v < tile.vectors; v++)
            sums[r][v] = gemm->bias ? vector_load(gemm->bias + at + v * LANES) : VECTOR_ZERO;
    }
}

INLINE void tile_store(const struct gemm *gemm, struct tile tile, tile_sums sums,
                       enum epilogue epilogue)
{
    UNROLL
    for (int r = 0; r < tile.rows; r++) {
        UNROLL
        for (int v = 0; v < tile.vectors; v++) {
            size_t at = (tile.row + r) * gemm->c.stride + tile.column + v * LANES;
            vector sum = sums[r][v];
            if (epilogue == EPILOGUE_RELU)
                sum = vector_max(VECTOR_ZERO, sum);
            else if (epilogue == EPILOGUE_RELU_BACKWARD)
                sum = vector_keep(vector_load(gemm->aux + at) > 0, sum);
            else if (epilogue == EPILOGUE_MULTIPLY)
                sum *= vector_load(gemm->aux + at);
            vector_store(gemm->c.values + at, sum);
        }
    }
}

INLINE void tile_finish(const struct gemm *gemm, struct tile tile, tile_sums sums)
{
    if (gemm->epilogue == EPILOGUE_NONE)
        tile_store(gemm, tile, sums, EPILOGUE_NONE);
    else if (gemm->epilogue == EPILOGUE_RELU)
        tile_store(gemm, tile, sums, EPILOGUE_RELU);
    else if (gemm->epilogue == EPILOGUE_RELU_BACKWARD)
        tile_store(gemm, tile, sums, EPILOGUE_RELU_BACKWARD);
    else
        tile_store(gemm, tile, sums, EPILOGUE_MULTIPLY);
}

/* At most `most` of a GEMM's K, from `k` on. Partial sums rest in C between the slices, which does
 * not change their rounding. */
INLINE struct gemm gemm_slice(const struct gemm *whole, size_t k, size_t most)
{
    struct gemm slice = *whole;
    if (k > 0) {
        slice.a += k * slice.a_k_stride;
        slice.b = matrix_rows(slice.b, k, slice.b.rows - k);
        slice.bias = slice.c.values;
        slice.bias_stride = slice.c.stride;
    }
    if (slice.b.rows > most) {
        slice.b.rows = most;
        slice.epilogue = EPILOGUE_NONE;
    }
    return slice;
}

INLINE void tile_multiply(const struct gemm *gemm, struct tile tile, bool bf16)
{
    tile_sums sums;
    tile_start(gemm, tile, sums);
    for (size_t k = 0; k < gemm->b.rows; k++) {
        const float *a = gemm->a + tile.row * gemm->a_row_stride + k * gemm->a_k_stride;
        vector b[STRIP_VECTORS];
        UNROLL
        for (int v = 0; v < tile.vectors; v++)
            b[v] = vector_load(matrix_row(gemm->b, k) + tile.column + v * LANES);
        UNROLL
        for (int r = 0; r < tile.rows; r++) {
            vector factor = vector_splat(a[r * gemm->a_row_stride]);
            UNROLL
            for (int v = 0; v < tile.vectors; v++)
                sums[r][v] = vector_multiply_add(sums[r][v], b[v], factor, bf16);
        }
    }
    tile_finish(gemm, tile, sums);
}

/* Covers rows with tiles of one height while they fit, and returns the first row not covered. */
INLINE size_t tiles_multiply(const struct gemm *gemm, struct tile tile, bool bf16)
{
    for (; tile.row + tile.rows <= gemm->c.rows; tile.row += tile.rows)
        tile_multiply(gemm, tile, bf16);
    return tile.row;
}

INLINE void strip_multiply(const struct gemm *gemm, size_t column, int vectors, bool bf16)
{
    int tallest = (int)min_size(TILE_MAX_ROWS, TILE_SUMS / vectors);
    size_t row = tiles_multiply(gemm, (struct tile){0, column, tallest, vectors}, bf16);
    row = tiles_multiply(gemm, (struct tile){row, column, 4, vectors}, bf16);
    row = tiles_multiply(gemm, (struct tile){row, column, 2, vectors}, bf16);
    tiles_multiply(gemm, (struct tile){row, column, 1, vectors}, bf16);
}

/* Most of the work. Inlined among the narrower strips, it has GCC spill in its innermost loop. */
[[gnu::noinline]] static void widest_strip_multiply(const struct gemm *restrict gemm, size_t column,
                                                    bool bf16)
{
    if (HAS_BF16 && bf16)
        strip_multiply(gemm, column, STRIP_VECTORS, true);
    else
        strip_multiply(gemm, column, STRIP_VECTORS, false);
}

INLINE void strips_multiply(const struct gemm *gemm, bool bf16)
{
    size_t remaining = divide_up(gemm->c.columns, LANES);
    for (size_t column = 0; remaining > 0;) {
        /* A strip of one vector is slow, so leave two rather than one. */
        size_t vectors = min_size(
            remaining, STRIP_VECTORS - (STRIP_VECTORS > 2 && remaining == STRIP_VECTORS + 1));
        if (vectors == STRIP_VECTORS)
            widest_strip_multiply(gemm, column, bf16);
        /* One copy of the loop for each other width. */
        UNROLL
        for (int each = 1; each < STRIP_VECTORS; each++) {
            if ((size_t)each == vectors)
                strip_multiply(gemm, column, each, bf16);
        }
        column += vectors * LANES;
        remaining -= vectors;
    }
}

INLINE void multiply(const struct gemm *whole, bool bf16)
{
    size_t k = 0;
    do {
        const struct gemm slice = gemm_slice(whole, k, MAX_K);
        strips_multiply(&slice, bf16);
        k += slice.b.rows;
    } while (k < whole->b.rows);
}

void SIMD(gemm)(const struct gemm *gemm)
{
    multiply(gemm, false);
}

#if HAS_BF16
void SIMD(gemm_bf16)(const struct gemm *gemm)
{
    multiply(gemm, true);
}
#endif

void SIMD(gemm_openblas)(const struct gemm *gemm)
{
    const struct matrix c = gemm->c, b = gemm->b;
    /* Our own GEMM, with K = 0, applies the bias and the epilogue. */
    const struct gemm bias = {c, .bias = gemm->bias, .bias_stride = gemm->bias_stride};
    const struct gemm epilogue = {c, .bias = c.values, .bias_stride = c.stride,
                                  .epilogue = gemm->epilogue, .aux = gemm->aux};
    if (gemm->bias != c.values)
        SIMD(gemm)(&bias);
    if (b.rows > 0) {
        bool transposed = gemm->a_k_stride != 1;
        size_t a_stride = transposed ? gemm->a_k_stride : gemm->a_row_stride;
        cblas_sgemm(CblasRowMajor, transposed ? CblasTrans : CblasNoTrans, CblasNoTrans,
                    (int)c.rows, (int)round_up(c.columns, LANES), (int)b.rows, 1, gemm->a,
                    (int)a_stride, b.values, (int)b.stride, 1, c.values, (int)c.stride);
    }
    if (gemm->epilogue != EPILOGUE_NONE)
        SIMD(gemm)(&epilogue);
}

/* Bit i says whether values[i] is not zero. */
INLINE uint64_t nonzeros(const float *values, size_t count)
{
    uint64_t bits = 0;
    UNROLL
    for (size_t i = 0; i < SPARSE_K; i += LANES) {
        if (i < count)
            bits |= vector_nonzero_bits(vector_load(values + i)) << i;
    }
    return count < SPARSE_K ? bits & ((UINT64_C(1) << count) - 1) : bits;
}

double SIMD(density)(struct matrix matrix)
{
    enum { SAMPLES = 8 };
    size_t seen = 0, found = 0;
    for (size_t i = 0; i < SAMPLES; i++) {
        size_t column = i * divide_up(matrix.columns, SPARSE_K) / SAMPLES * SPARSE_K;
        size_t count = min_size(SPARSE_K, matrix.columns - column);
        found += __builtin_popcountll(
            nonzeros(matrix_row(matrix, i * matrix.rows / SAMPLES) + column, count));
        seen += count;
    }
    return (double)found / (double)seen;
}

/* Skips the zeros of A, of which ReLU leaves about half. A tile is one row of a whole panel. It
 * loads a vector for each multiply-add, so K is sliced to what the L1 cache holds of B. Its sums
 * are the dense GEMM's. */
INLINE void sparse_rows(const struct gemm *gemm, int vectors)
{
    const size_t rows = gemm->c.rows, k_size = gemm->b.rows;
    uint64_t next = nonzeros(gemm->a, k_size);
    for (size_t row = 0; row < rows; row++) {
        /* Known a row early, the terms let their loop's end be found while it is still busy. */
        const float *a = gemm->a + row * gemm->a_row_stride;
        uint64_t terms = next;
        if (row + 1 < rows)
            next = nonzeros(a + gemm->a_row_stride, k_size);

        const struct tile tile = {row, 0, 1, vectors};
        tile_sums sums;
        tile_start(gemm, tile, sums);
        for (; terms; terms &= terms - 1) {
            size_t k = (unsigned)__builtin_ctzll(terms);
            const float *b = matrix_row(gemm->b, k);
            vector factor = vector_splat(a[k]);
            UNROLL
            for (int v = 0; v < vectors; v++)
                sums[0][v] = vector_fma(vector_load(b + v * LANES), factor, sums[0][v]);
        }
        tile_finish(gemm, tile, sums);
    }
}

void SIMD(gemm_sparse)(const struct gemm *whole)
{
    const size_t vectors = divide_up(whole->c.columns, LANES);
    size_t k = 0;
    do {
        const struct gemm slice = gemm_slice(whole, k, SPARSE_K);
        /* One copy of the loop for each width. */
        UNROLL
        for (int each = 1; each <= PANEL_VECTORS; each++) {
            if ((size_t)each == vectors)
                sparse_rows(&slice, each);
        }
        k += slice.b.rows;
    } while (k < whole->b.rows);
}
