#include "core/net/operands.h"

double operands_sparse_cost(const struct pass *pass, struct matrix left, size_t depth, size_t width)
{
    const struct kernels *kernels = pass->plan.layout->kernels;
    if (!kernels->multiply_sparse || depth < 16 || left.columns == 0 || width <= 3 * kernels->lanes)
        return INFINITY;
    /* In multiply-adds. A term also loads its factor, and waits for the last term's sums. */
    double vectors = (double)divide_up(smaller(width, kernels->panel), kernels->lanes);
    double term = fmax(vectors + 1.3, 6), sweep = 2 * vectors + 25;
    double sweeps_per_term = (double)divide_up(depth, SPARSE_DEPTH) / (double)depth;
    return (kernels->density(left) * term + sweeps_per_term * sweep) / vectors;
}

enum { TASK_ROWS = 32 };

struct rearranging {
    void (*kernel)(struct matrix from, float *to, size_t to_stride);
    struct matrix from, to;
    size_t task_stride; /* in `to` */
};

static double rearrange_rows(void *context, size_t task, size_t thread)
{
    (void)thread;
    const struct rearranging *job = context;
    size_t first = task * TASK_ROWS, count = smaller(TASK_ROWS, job->from.rows - first);
    job->kernel(matrix_rows(job->from, first, count), job->to.values + task * job->task_stride,
                job->to.stride);
    return 0;
}

static struct matrix rearrange(const struct pass *pass, struct rearranging job)
{
    team_run(pass_team(pass, 8 * job.from.rows * job.from.columns),
             divide_up(job.from.rows, TASK_ROWS), rearrange_rows, &job);
    return job.to;
}

struct matrix operands_pair_columns(const struct pass *pass, struct matrix from, float *to)
{
    size_t columns = divide_up(from.columns, 2), stride = pass_stride(pass, columns);
    return rearrange(pass, (struct rearranging){pass->plan.layout->kernels->pair_columns,
                                                from,
                                                {to, from.rows, columns, stride},
                                                TASK_ROWS * stride});
}

struct matrix operands_pair_rows(const struct pass *pass, struct matrix from, float *to)
{
    return rearrange(pass,
                     (struct rearranging){pass->plan.layout->kernels->pair_rows,
                                          from,
                                          {to, divide_up(from.rows, 2), from.columns, from.stride},
                                          TASK_ROWS / 2 * from.stride});
}

struct matrix operands_transpose(const struct pass *pass, struct matrix from, float *to)
{
    return rearrange(
        pass, (struct rearranging){pass->plan.layout->kernels->transpose,
                                   from,
                                   {to, from.columns, from.rows, pass_stride(pass, from.rows)},
                                   TASK_ROWS});
}
