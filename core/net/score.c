/* The loss of the rows in hand. */
#include "core/net/pass.h"

enum { LOSS_ROWS = 64 };

struct scoring_sweep {
    const struct pass *pass;
    float scale;
};

static double loss_task(void *context, size_t task, size_t thread)
{
    (void)thread;
    const struct scoring_sweep *sweep = context;
    const struct pass *pass = sweep->pass;
    const struct layout *layout = pass->plan.layout;
    const size_t last = layout->shape.layers, first = task * LOSS_ROWS;
    struct scoring scoring = {
        .outputs = matrix_rows(pass->values[last], first, min_size(LOSS_ROWS, pass->count - first)),
        .deltas = matrix_row(pass_deltas(pass, last), first),
        .rows = pass->rows + first,
        .labels = pass->examples->labels,
        .targets = pass->examples->targets,
        .weights = pass->examples->weights,
        .scale = sweep->scale,
    };
    return layout->shape.task == TASK_CLASSIFICATION ? layout->kernels->cross_entropy(&scoring)
                                                     : layout->kernels->squared_error(&scoring);
}

double pass_loss(struct pass *pass, float scale)
{
    size_t work = 32 * pass->count * pass->values[pass->plan.layout->shape.layers].stride;
    return team_run(pass_team(pass, work), divide_up(pass->count, LOSS_ROWS), loss_task,
                    &(struct scoring_sweep){pass, scale});
}
