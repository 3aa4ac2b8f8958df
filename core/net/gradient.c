/* A layer's gradient, in blocks:
 *
 *     weights (in x out) = values[l]' (in x rows) * deltas[l + 1] (rows x out)
 *     biases  (out)      = the sum of the deltas' rows
 *
 * Each panel has blocks of dense inputs, then blocks of one-hot inputs, then its biases. */
#include "core/net/differences.h"
#include "core/net/operands.h"

#include <string.h>

static const float ONE = 1;

struct gradient_sweep {
    const struct pass *pass;
    size_t layer;
    gradient_sink *sink;
    const void *context;
    struct cut dense_blocks, hot_blocks;

    /* The product, for the whole layer. One row needs none: the sink takes its two factors. */
    void (*multiply)(const struct product *product);
    bool turned; /* it is deltas' * values, the transpose of the above */
    const float *left;
    size_t left_row_stride, left_depth_stride;
    struct matrix right;
};

static void multiply(const struct gradient_sweep *sweep, struct part rows, struct part columns,
                     struct matrix out)
{
    sweep->multiply(&(struct product){
        .out = out,
        .right = matrix_columns(sweep->right, columns.first, columns.count),
        .left = sweep->left + rows.first * sweep->left_row_stride,
        .left_row_stride = sweep->left_row_stride,
        .left_depth_stride = sweep->left_depth_stride,
    });
}

static double hand_over(const struct gradient_sweep *sweep, size_t offset, bool biases,
                        const float *values, size_t count)
{
    return sweep->sink(sweep->context,
                       &(struct gradient_block){offset, biases, &ONE, values, 1, count});
}

static struct matrix panel_deltas(const struct gradient_sweep *sweep, const struct panel *panel)
{
    return matrix_columns(pass_deltas(sweep->pass, sweep->layer + 1), panel->first_output,
                          panel->outputs);
}

static double dense_block(const struct gradient_sweep *sweep, const struct panel *panel,
                          struct part inputs, float *scratch)
{
    const struct pass *pass = sweep->pass;
    const size_t offset = panel_weight(*panel, inputs.first, 0);
    if (!sweep->multiply)
        return sweep->sink(sweep->context,
                           &(struct gradient_block){
                               offset, false, pass->values[sweep->layer].values + inputs.first,
                               panel_deltas(sweep, panel).values, inputs.count, panel->width});

    const struct part outputs = {panel->first_output, panel->outputs};
    const struct matrix block = {scratch, inputs.count, panel->outputs, panel->width};
    if (sweep->turned) {
        struct matrix turned = {matrix_row(block, block.rows), block.columns, block.rows,
                                layout_pad(pass->plan.layout, block.rows)};
        multiply(sweep, outputs, inputs, turned);
        pass->plan.layout->kernels->transpose(turned, block.values, block.stride);
    } else {
        multiply(sweep, inputs, outputs, block);
    }
    if (pass_by_differences(pass, sweep->layer))
        differences_sum_gradient(pass->plan.layout->kernels, block);
    return hand_over(sweep, offset, false, scratch, block.rows * block.stride);
}

static void scatter_hot(const struct gradient_sweep *sweep, const struct panel *panel,
                        struct matrix block, size_t first_input)
{
    const struct pass *pass = sweep->pass;
    pass->plan.layout->kernels->scatter_hot(
        &(struct hot_inputs){pass->hot, pass->plan.hot_count, block, first_input,
                             pass->plan.layout->narrow[sweep->layer]},
        panel_deltas(sweep, panel));
}

static double hot_block(const struct gradient_sweep *sweep, const struct panel *panel,
                        struct part inputs, float *scratch)
{
    const size_t size = inputs.count * panel->width;
    memset(scratch, 0, size * sizeof *scratch);
    scatter_hot(sweep, panel, (struct matrix){scratch, inputs.count, panel->outputs, panel->width},
                inputs.first);
    return hand_over(sweep, panel_weight(*panel, inputs.first, 0), false, scratch, size);
}

/* Here a vector runs along the inputs, so it may hold dense and one-hot ones together. */
static double narrow_block(const struct gradient_sweep *sweep, const struct panel *panel,
                           struct part inputs, float *scratch)
{
    const size_t all_dense = sweep->right.columns;
    const size_t dense =
        inputs.first < all_dense ? min_size(inputs.count, all_dense - inputs.first) : 0;
    const struct matrix block = {scratch, panel->outputs, inputs.count,
                                 layout_pad(sweep->pass->plan.layout, inputs.count)};
    if (dense > 0)
        multiply(sweep, (struct part){0, panel->outputs}, (struct part){inputs.first, dense},
                 matrix_columns(block, 0, dense));
    for (size_t output = 0; output < block.rows && dense < block.stride; output++)
        memset(matrix_row(block, output) + dense, 0, (block.stride - dense) * sizeof *scratch);
    if (dense < inputs.count)
        scatter_hot(sweep, panel, block, inputs.first);

    if (block.stride == panel->output_stride)
        return hand_over(sweep, panel->weights, false, scratch, block.rows * block.stride);
    double sum = 0;
    for (size_t output = 0; output < block.rows; output++)
        sum += hand_over(sweep, panel_weight(*panel, inputs.first, output), false,
                         matrix_row(block, output), block.stride);
    return sum;
}

static double bias_block(const struct gradient_sweep *sweep, const struct panel *panel,
                         float *scratch)
{
    const struct matrix deltas = panel_deltas(sweep, panel);
    if (deltas.rows > 1)
        sweep->pass->plan.layout->kernels->sum_rows(deltas, scratch);
    return hand_over(sweep, panel->biases, true, deltas.rows > 1 ? scratch : deltas.values,
                     panel->width);
}

static size_t blocks_in_panel(const struct gradient_sweep *sweep)
{
    return sweep->dense_blocks.parts + sweep->hot_blocks.parts + 1;
}

static double gradient_task(void *context, size_t task, size_t thread)
{
    const struct gradient_sweep *sweep = context;
    const struct layout *layout = sweep->pass->plan.layout;
    const struct panel panel = layout_panel(layout, sweep->layer, task / blocks_in_panel(sweep));
    float *scratch = pass_scratch(sweep->pass, thread);

    size_t index = task % blocks_in_panel(sweep);
    if (index < sweep->dense_blocks.parts)
        return (layout->narrow[sweep->layer] ? narrow_block : dense_block)(
            sweep, &panel, cut_part(&sweep->dense_blocks, index), scratch);
    index -= sweep->dense_blocks.parts;
    if (index < sweep->hot_blocks.parts) {
        struct part inputs = cut_part(&sweep->hot_blocks, index);
        inputs.first += sweep->dense_blocks.length;
        return hot_block(sweep, &panel, inputs, scratch);
    }
    return bias_block(sweep, &panel, scratch);
}

/* Picks the cheapest of the product's forms, and arranges the operands for it. */
static void plan_product(struct gradient_sweep *sweep)
{
    const struct pass *pass = sweep->pass;
    const struct kernels *kernels = pass->plan.layout->kernels;
    struct matrix inputs = pass_values(pass, sweep->layer);
    struct matrix deltas = pass_deltas(pass, sweep->layer + 1);
    sweep->multiply = kernels->multiply;
    if (pass->plan.layout->narrow[sweep->layer]) {
        sweep->turned = true;
    } else if (pass_by_differences(pass, sweep->layer)) {
        sweep->multiply = kernels->multiply_sparse;
    } else if (pass->count == 1) {
        sweep->multiply = NULL;
        return;
    } else if (operands_are_paired(pass, sweep->layer)) {
        sweep->multiply = kernels->multiply_pairs;
        inputs = operands_pair_rows(pass, inputs, pass->left_operand);
        deltas = operands_pair_rows(pass, deltas, pass->right_operand);
    } else {
        /* Skipping zeros needs the left operand transposed, and the result too if it is turned. */
        const double transposing = 7; /* multiply-adds, for a vector */
        double by_inputs = operands_sparse_cost(pass, inputs, pass->count, deltas.columns) +
                           transposing / (double)deltas.columns;
        double by_deltas = operands_sparse_cost(pass, deltas, pass->count, inputs.columns) +
                           transposing / (double)inputs.columns + transposing / (double)pass->count;
        if (fmin(by_inputs, by_deltas) < 1) {
            sweep->multiply = kernels->multiply_sparse;
            sweep->turned = by_deltas < by_inputs;
        }
    }

    struct matrix left = sweep->turned ? deltas : inputs;
    sweep->right = sweep->turned ? inputs : deltas;
    bool sparse = sweep->multiply == kernels->multiply_sparse;
    if (sparse)
        left = operands_transpose(pass, left, pass->left_operand);
    sweep->left = left.values;
    sweep->left_row_stride = sparse ? left.stride : 1;
    sweep->left_depth_stride = sparse ? 1 : left.stride;
}

static void cut_blocks(struct gradient_sweep *sweep)
{
    const struct pass *pass = sweep->pass;
    const struct layout *layout = pass->plan.layout;
    const struct kernels *kernels = layout->kernels;
    const size_t inputs = layout->shape.width[sweep->layer];
    const size_t dense = pass->values[sweep->layer].columns;
    if (layout->narrow[sweep->layer]) { /* these blocks take in the one-hot inputs too */
        sweep->dense_blocks =
            cut_evenly(inputs, dense < inputs ? HOT_BLOCK : DENSE_BLOCK, kernels->lanes);
        return;
    }
    sweep->hot_blocks = cut_evenly(inputs - dense, HOT_BLOCK, 1);
    if (!sweep->multiply) /* nothing is written out, so a block need not fit the cache */
        sweep->dense_blocks = cut_evenly(dense, HOT_BLOCK, 1);
    else if (sweep->turned)
        sweep->dense_blocks = cut_evenly(dense, kernels->panel, kernels->lanes);
    else if (sweep->multiply == kernels->multiply_sparse)
        sweep->dense_blocks = cut_evenly(
            dense, DENSE_BLOCK, pass_by_differences(pass, sweep->layer) ? DIFFERENCE_BLOCK : 1);
    else
        sweep->dense_blocks = cut_evenly(dense, kernels->block_rows, TILE_ROWS_MULTIPLE);
}

double pass_gradient(struct pass *pass, size_t layer, gradient_sink *sink, const void *context)
{
    const struct layout *layout = pass->plan.layout;
    struct gradient_sweep sweep = {.pass = pass, .layer = layer, .sink = sink, .context = context};
    plan_product(&sweep);
    cut_blocks(&sweep);
    size_t work = (pass->count + 16) * layout->shape.width[layer] * layout->shape.width[layer + 1];
    return team_run(pass_team(pass, work), layout->panels[layer].parts * blocks_in_panel(&sweep),
                    gradient_task, &sweep);
}
