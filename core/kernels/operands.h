/* The cheaper forms in which a GEMM may read its operands: sparse, bf16, and differenced. */
#pragma once

#include "core/base/thread_pool.h"
#include "core/kernels/kernels.h"

/* The cost of a GEMM of this K and N that skips the zeros of `a`, or of its transpose, as a share
 * of the dense one's. Both give the same sums, so the choice never shows in a result. */
double sparse_gemm_cost(const struct kernels *kernels, struct matrix a, size_t k, size_t n);

enum conversion {
    CONVERT_TRANSPOSE,
    CONVERT_BF16_COLUMNS,
    CONVERT_BF16_ROWS,
    CONVERT_DIFFERENCES, /* along each row; may work in place */
};

/* Converts a whole matrix into `to`, on the pool if that pays, and describes the result. */
struct matrix operand_convert(const struct kernels *kernels, struct thread_pool *pool,
                              enum conversion conversion, struct matrix from, float *to);

/* The piecewise-linear bins of a number are a run of equal values, a value in between, and another
 * run. By summation by parts,
 *
 *     the sum of a[k] * b[k]  =  the sum of (a[k] - a[k + 1]) * (b[0] + ... + b[k])
 *
 * and nearly all of those differences are zeros, which a sparse GEMM skips. The sums start again
 * every SPARSE_K, so that slices stay independent and rounding errors small. */

/* Writes those prefix sums of B's rows to `sums`, which may be B itself. */
struct matrix prefix_sums(const struct kernels *kernels, struct matrix b, float *sums);
/* Turns the gradient of the sums into that of B. It must start at a multiple of SPARSE_K. */
void prefix_sums_backward(const struct kernels *kernels, struct matrix gradient);
