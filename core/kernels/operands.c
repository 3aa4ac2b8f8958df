#include "core/kernels/operands.h"

#include "core/base/cpu.h"

#include <string.h>

/* Skipping zeros never repays a smaller K, or an N of no more vectors than this. */
enum { SPARSE_MIN_K = 16, DENSE_VECTORS = 3 };
enum { TASK_LINES = 32 }; /* rows or columns */

double sparse_gemm_cost(const struct kernels *kernels, struct matrix a, size_t k, size_t n)
{
    if (!kernels->gemm_sparse || k < SPARSE_MIN_K || a.columns == 0 ||
        n <= DENSE_VECTORS * kernels->lanes)
        return INFINITY;
    /* In multiply-adds. A term also loads its factor, and waits for the last term's sums. A slice
     * of K loads and stores the sums, and finds its terms. */
    double vectors = (double)divide_up(min_size(n, kernels->panel), kernels->lanes);
    double term = fmax(vectors + 1.3, 6), slice = 2 * vectors + 25;
    double slices_per_term = (double)divide_up(k, SPARSE_K) / (double)k;
    return (kernels->density(a) * term + slices_per_term * slice) / vectors;
}

VECTORIZED static void take_differences(struct matrix from, float *to, size_t to_stride)
{
    for (size_t row = 0; row < from.rows; row++) {
        const float *values = matrix_row(from, row);
        float *differences = to + row * to_stride;
        for (size_t first = 0; first < from.columns; first += SPARSE_K) {
            size_t last = min_size(first + SPARSE_K, from.columns) - 1;
#pragma omp simd
            for (size_t i = first; i < last; i++)
                differences[i] = values[i] - values[i + 1];
            differences[last] = values[last];
        }
    }
}

struct converter {
    void (*kernel)(struct matrix from, float *to, size_t to_stride);
    struct matrix from, to;
    size_t lines_per_row; /* how many rows or columns of `from` make a row of `to` */
    bool by_columns;
};

static size_t lines_of(const struct converter *job)
{
    return job->by_columns ? job->from.columns : job->from.rows;
}

static double convert_lines(void *context, size_t task, [[maybe_unused]] size_t thread)
{
    const struct converter *job = context;
    size_t first = task * TASK_LINES, count = min_size(TASK_LINES, lines_of(job) - first);
    job->kernel((job->by_columns ? matrix_columns : matrix_rows)(job->from, first, count),
                matrix_row(job->to, first / job->lines_per_row), job->to.stride);
    return 0;
}

struct matrix operand_convert(const struct kernels *kernels, struct thread_pool *pool,
                              enum conversion conversion, struct matrix from, float *to)
{
    struct converter job = {
        take_differences, from, {to, from.rows, from.columns, from.stride}, 1, false};
    if (conversion == CONVERT_TRANSPOSE) {
        job.kernel = kernels->transpose;
        job.by_columns = true;
        job.to = (struct matrix){to, from.columns, from.rows, kernels_stride(kernels, from.rows)};
    } else if (conversion == CONVERT_BF16_COLUMNS) {
        job.kernel = kernels->pack_bf16_columns;
        job.to.columns = divide_up(from.columns, 2);
        job.to.stride = kernels_stride(kernels, job.to.columns);
    } else if (conversion == CONVERT_BF16_ROWS) {
        job.kernel = kernels->pack_bf16_rows;
        job.lines_per_row = 2;
        job.to.rows = divide_up(from.rows, 2);
    }
    parallel_for(thread_pool_for(pool, 8 * from.rows * from.columns),
                 divide_up(lines_of(&job), TASK_LINES), convert_lines, &job);
    return job.to;
}

struct matrix prefix_sums(const struct kernels *kernels, struct matrix b, float *sums)
{
    const struct matrix summed = {sums, b.rows, b.columns, b.stride};
    for (size_t row = 0; row < b.rows; row++) {
        float *sum = matrix_row(summed, row);
        if (row % SPARSE_K == 0)
            memmove(sum, matrix_row(b, row), b.stride * sizeof *sum);
        else
            kernels->add(sum, sum - b.stride, matrix_row(b, row), b.stride);
    }
    return summed;
}

void prefix_sums_backward(const struct kernels *kernels, struct matrix gradient)
{
    for (size_t row = gradient.rows - 1; row > 0; row--) {
        float *earlier = matrix_row(gradient, row - 1);
        if (row % SPARSE_K > 0)
            kernels->add(earlier, earlier, matrix_row(gradient, row), gradient.stride);
    }
}
