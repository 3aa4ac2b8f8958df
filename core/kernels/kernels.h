/* The hot loops over matrices, as a table for each instruction set. Sizes and strides count floats.
 * Unless a kernel says otherwise, it works in whole vectors: pad rows to multiples of `lanes`. */
#pragma once

#include "core/base/numbers.h"

#include <stdint.h>

/* SIMD_EXTERN declares the copies of something that was named with SIMD() in vector.h, and
 * SIMD_ADDRESSES lists them in the order of the enum. */
/* clang-format off */
#ifdef __x86_64__
enum isa { ISA_BASELINE, ISA_AVX2, ISA_AVX512, ISA_COUNT };
#define SIMD_EXTERN(type, name) extern type name##_baseline, name##_avx2, name##_avx512
#define SIMD_ADDRESSES(name) {&name##_baseline, &name##_avx2, &name##_avx512}
#else
enum isa { ISA_BASELINE, ISA_COUNT };
#define SIMD_EXTERN(type, name) extern type name##_baseline
#define SIMD_ADDRESSES(name) {&name##_baseline}
#endif
/* clang-format on */

/* A block of a row-major matrix. */
struct matrix {
    float *values;
    size_t rows, columns, stride;
};

static inline float *matrix_row(struct matrix matrix, size_t row)
{
    return matrix.values + row * matrix.stride;
}

static inline struct matrix matrix_rows(struct matrix matrix, size_t first, size_t count)
{
    return (struct matrix){matrix_row(matrix, first), count, matrix.columns, matrix.stride};
}

static inline struct matrix matrix_columns(struct matrix matrix, size_t first, size_t count)
{
    return (struct matrix){matrix.values + first, matrix.rows, count, matrix.stride};
}

/* What becomes of a GEMM's sums while they are still in registers. */
enum epilogue {
    EPILOGUE_NONE,
    EPILOGUE_RELU,
    EPILOGUE_RELU_BACKWARD, /* zero wherever `aux` is not positive */
    EPILOGUE_MULTIPLY,      /* times `aux` */
};

/* Whole tiles cover any multiple of this many rows. */
enum { TILE_ROWS_MULTIPLE = 24 };
/* A sparse GEMM goes through its rows once for each slice of K that is this long. */
enum { SPARSE_K = 64 };

/* C (M x N) = epilogue(bias + A (M x K) * B (K x N)). K may be 0. */
struct gemm {
    struct matrix c, b;
    /* Read one value at a time, so it needs no padding, and swapping the strides transposes it. */
    const float *a;
    size_t a_row_stride, a_k_stride;
    const float *bias; /* NULL for zeros; may be C itself; a stride of 0 repeats one row */
    size_t bias_stride;
    enum epilogue epilogue;
    const float *aux; /* laid out like C */
};

/* A matrix of zeros and ones, as each row's list of the columns that are 1, with a table that has
 * a row for each such column from `first` on. */
struct one_hot {
    const uint32_t *indices;
    size_t per_row;
    struct matrix table;
    size_t first;
    bool by_columns; /* the table is transposed */
};

struct kernels {
    const char *name;
    enum isa isa;
    size_t lanes;
    size_t panel;         /* the N that a GEMM should take at once */
    size_t block_rows;    /* and the M, in whole tiles */
    bool rounds_by_shape; /* a row's sums depend on M */

    void (*gemm)(const struct gemm *gemm);
    /* The same, skipping the zeros of A, whose rows must be contiguous and padded. N is at most a
     * panel. A table may lack this and the next, and the three for bf16. */
    void (*gemm_sparse)(const struct gemm *gemm);
    /* The share of a matrix that is not zero, from a sample. */
    double (*density)(struct matrix matrix);
    /* A GEMM in which each float of A and B holds two bf16 that are neighbours along K. */
    void (*gemm_bf16)(const struct gemm *gemm);
    /* These round neighbouring columns or rows into that form. The second may work in place. */
    void (*pack_bf16_columns)(struct matrix from, float *to, size_t to_stride);
    void (*pack_bf16_rows)(struct matrix from, float *to, size_t to_stride);

    /* Adds to out[r * out_stride] the dot product of row r and `with`. */
    void (*add_dots)(struct matrix rows, const float *with, float *out, size_t out_stride);
    /* Writes from.columns rows, which need not be a whole vector's worth, padded with zeros. */
    void (*transpose)(struct matrix from, float *to, size_t to_stride);
    void (*sum_rows)(struct matrix from, float *sums);
    void (*add)(float *sums, const float *left, const float *right, size_t count);
    double (*sum_squares)(const float *values, size_t count);
    /* Each row of `out` becomes `start` plus the table's rows that it lists. */
    void (*gather)(const struct one_hot *hot, const float *start, struct matrix out);
    /* Adds each row of `from` to the table's rows that it lists. */
    void (*scatter)(const struct one_hot *hot, struct matrix from);
};

/* A stride for rows of this width, padded, that keeps a column out of any one set of the cache. */
static inline size_t kernels_stride(const struct kernels *kernels, size_t width)
{
    enum { CLASHING_STRIDE = 128, CACHE_LINE_FLOATS = 16 };
    size_t padded = (width + kernels->lanes - 1) & -kernels->lanes;
    return padded % CLASHING_STRIDE == 0 ? padded + CACHE_LINE_FLOATS : padded;
}
