#include "core/net/operands.h"

/* Skipping zeros never repays a shallower product, or one no wider than this. */
enum { SPARSE_MIN_DEPTH = 16, DENSE_VECTORS = 3 };

double operands_sparse_cost(const struct pass *pass, struct matrix left, size_t depth, size_t width)
{
    const struct kernels *kernels = pass->plan.layout->kernels;
    if (!kernels->multiply_sparse || depth < SPARSE_MIN_DEPTH || left.columns == 0 ||
        width <= DENSE_VECTORS * kernels->lanes)
        return INFINITY;
    /* In multiply-adds. A term also loads its factor, and waits for the last term's sums. A sweep
     * loads and stores the sums, and finds its terms. */
    double vectors = (double)divide_up(min_size(width, kernels->panel), kernels->lanes);
    double term = fmax(vectors + 1.3, 6), sweep = 2 * vectors + 25;
    double sweeps_per_term = (double)divide_up(depth, SPARSE_DEPTH) / (double)depth;
    return (kernels->density(left) * term + sweeps_per_term * sweep) / vectors;
}

bool operands_are_sparse(const struct pass *pass, size_t layer, struct matrix left, size_t width)
{
    if (pass->count == 1) /* its dense product has as many loads, and fewer sums under way */
        return pass->plan.layout->kernels->multiply_sparse != NULL;
    return pass_by_differences(pass, layer) ||
           operands_sparse_cost(pass, left, left.columns, width) < 1;
}

enum { TASK_LINES = 32 }; /* rows or columns */

struct rearranging {
    void (*kernel)(struct matrix from, float *to, size_t to_stride);
    struct matrix from, to;
    size_t lines_in_row; /* how many rows or columns of `from` make a row of `to` */
    bool by_columns;
};

static size_t lines_of(const struct rearranging *job)
{
    return job->by_columns ? job->from.columns : job->from.rows;
}

static double rearrange_some(void *context, size_t task, size_t thread)
{
    (void)thread;
    const struct rearranging *job = context;
    size_t first = task * TASK_LINES, count = min_size(TASK_LINES, lines_of(job) - first);
    job->kernel((job->by_columns ? matrix_columns : matrix_rows)(job->from, first, count),
                matrix_row(job->to, first / job->lines_in_row), job->to.stride);
    return 0;
}

static struct matrix rearrange(const struct pass *pass, struct rearranging job)
{
    team_run(pass_team(pass, 8 * job.from.rows * job.from.columns),
             divide_up(lines_of(&job), TASK_LINES), rearrange_some, &job);
    return job.to;
}

struct matrix operands_pair_columns(const struct pass *pass, struct matrix from, float *to)
{
    const size_t columns = divide_up(from.columns, 2);
    const struct matrix pairs = {to, from.rows, columns, pass_stride(pass, columns)};
    return rearrange(pass, (struct rearranging){pass->plan.layout->kernels->pair_columns, from,
                                                pairs, 1, false});
}

struct matrix operands_pair_rows(const struct pass *pass, struct matrix from, float *to)
{
    const struct matrix pairs = {to, divide_up(from.rows, 2), from.columns, from.stride};
    return rearrange(
        pass, (struct rearranging){pass->plan.layout->kernels->pair_rows, from, pairs, 2, false});
}

struct matrix operands_transpose(const struct pass *pass, struct matrix from, float *to)
{
    const struct matrix transposed = {to, from.columns, from.rows, pass_stride(pass, from.rows)};
    return rearrange(pass, (struct rearranging){pass->plan.layout->kernels->transpose, from,
                                                transposed, 1, true});
}
