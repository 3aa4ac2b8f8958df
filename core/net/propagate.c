/* Forward and backward. For a layer with `in` inputs and `out` outputs:
 *
 *     values[l + 1] (rows x out) = g(values[l] (rows x in) * W (in x out) + b)
 *     deltas[l]     (rows x in)  = deltas[l + 1] (rows x out) * W' (out x in), times g'
 *
 * A task computes one panel of columns for one block of rows. */
#include "core/net/differences.h"
#include "core/net/operands.h"

#include <string.h>

/* Below this many rows, going backward by dot products costs less than transposing the weights. */
enum { MIN_ROWS_TO_TRANSPOSE = 4 };

struct sweep {
    struct pass *pass;
    const float *parameters;
    size_t layer;
    struct matrix left;
    bool pairs, sparse;
    struct cut blocks; /* of the rows */
};

/* A task that rearranges its weights, or sweeps them in parts, spreads that cost over as many rows
 * as leaves the threads even shares. But where a cut changes the sums, threads have no say in it.
 */
static struct cut cut_rows(const struct sweep *sweep, size_t threads, size_t panels,
                           bool rearranges)
{
    const struct kernels *kernels = sweep->pass->plan.layout->kernels;
    const size_t rows = sweep->pass->count, least = kernels->block_rows;
    if (rows <= least || kernels->rounds_by_shape || !(rearranges || sweep->pairs || sweep->sparse))
        return cut_evenly(rows, least, TILE_ROWS_MULTIPLE);
    size_t blocks = divide_up(threads, panels);
    /* Among eight tasks for each thread, one more hardly shows. */
    if (panels * blocks % threads != 0 && panels * blocks < 8 * threads)
        blocks *= 2;
    return cut_evenly(rows, round_up(max_size(least, divide_up(rows, blocks)), 2), 2);
}

static void sweep_layer(struct sweep *sweep, const struct cut *panels, bool backward,
                        team_task *task)
{
    struct pass *pass = sweep->pass;
    const struct layout *layout = pass->plan.layout;
    struct team *team = pass_team(pass, (pass->count + 4) * layout->shape.width[sweep->layer] *
                                            layout->shape.width[sweep->layer + 1]);
    sweep->pairs = operands_are_paired(pass, sweep->layer);
    if (sweep->pairs)
        sweep->left = operands_pair_columns(pass, sweep->left, pass->left_operand);
    else
        sweep->sparse = operands_are_sparse(pass, sweep->layer, sweep->left, panels->length);
    sweep->blocks = cut_rows(sweep, team_active(team), panels->parts, backward);
    team_run(team, panels->parts * sweep->blocks.parts, task, sweep);
}

/* Some rows of `out`, and the product's left operand for them. */
static struct product product_of_rows(const struct sweep *sweep, struct part rows,
                                      struct matrix out)
{
    return (struct product){
        .out = matrix_rows(out, rows.first, rows.count),
        .left = matrix_row(sweep->left, rows.first),
        .left_row_stride = sweep->left.stride,
        .left_depth_stride = 1,
    };
}

static void multiply(const struct sweep *sweep, struct product *product, float *scratch)
{
    const struct kernels *kernels = sweep->pass->plan.layout->kernels;
    if (sweep->pairs) {
        kernels->pair_rows(product->right, scratch, product->right.stride);
        product->right.values = scratch;
        product->right.rows = divide_up(product->right.rows, 2);
        kernels->multiply_pairs(product);
    } else if (sweep->sparse) {
        kernels->multiply_sparse(product);
    } else {
        kernels->multiply(product);
    }
}

/* The same product for a narrow layer, as a dot product for each output. It has no ending. */
static void multiply_narrow(const struct sweep *sweep, struct part rows, struct product *product)
{
    const struct kernels *kernels = sweep->pass->plan.layout->kernels;
    const struct matrix weights = product->right;
    product->right.rows = 0;
    kernels->multiply(product);
    for (size_t output = 0; output < weights.rows; output++)
        kernels->add_dots(matrix_rows(sweep->left, rows.first, rows.count),
                          matrix_row(weights, output), product->out.values + output,
                          product->out.stride);
}

static double forward_task(void *context, size_t task, size_t thread)
{
    const struct sweep *sweep = context;
    const struct pass *pass = sweep->pass;
    const struct layout *layout = pass->plan.layout;
    const size_t layer = sweep->layer;
    const size_t inputs = layout->shape.width[layer], dense = pass->values[layer].columns;
    const struct part rows = cut_part(&sweep->blocks, task % sweep->blocks.parts);
    const struct panel panel = layout_panel(layout, layer, task / sweep->blocks.parts);

    struct product product = product_of_rows(
        sweep, rows,
        matrix_columns(pass_values(pass, layer + 1), panel.first_output, panel.outputs));
    product.right = panel_weights(panel, sweep->parameters, (struct part){0, dense});
    product.start = sweep->parameters + panel.biases;
    if (pass_by_differences(pass, layer) && pass->plan.learns)
        product.right =
            differences_sum_weights(layout->kernels, product.right, pass_scratch(pass, thread));
    if (dense < inputs) {
        struct hot_inputs hot = {
            pass->hot + rows.first * pass->plan.hot_count, pass->plan.hot_count,
            panel_weights(panel, sweep->parameters, (struct part){dense, inputs - dense}), dense,
            layout->narrow[layer]};
        layout->kernels->gather_hot(&hot, product.start, product.out);
        product.start = product.out.values;
        product.start_stride = product.out.stride;
    }

    bool hidden = layer + 1 < layout->shape.layers;
    float *slopes = pass->learning ? pass->slopes[layer + 1] : NULL;
    if (layout->narrow[layer]) {
        multiply_narrow(sweep, rows, &product);
    } else {
        if (hidden && layout->shape.activation == ACTIVATION_RELU && !slopes)
            product.ending = ENDING_RELU;
        multiply(sweep, &product, pass_scratch(pass, thread));
    }
    if (hidden && product.ending == ENDING_NONE) {
        struct dropout dropout = {pass->dropout.rate, pass->dropout.key + layer,
                                  pass->dropout.first_row + rows.first, panel.first_output};
        size_t corner = rows.first * product.out.stride + panel.first_output;
        layout->kernels->activate(layout->shape.activation, product.out,
                                  slopes ? slopes + corner : NULL, &dropout);
    }
    return 0;
}

void pass_forward(struct pass *pass, const float *parameters)
{
    const struct layout *layout = pass->plan.layout;
    for (size_t layer = 0; layer < layout->shape.layers; layer++) {
        struct sweep sweep = {.pass = pass,
                              .parameters = parameters,
                              .layer = layer,
                              .left = pass_values(pass, layer)};
        sweep_layer(&sweep, &layout->panels[layer], false, forward_task);
    }
}

/* Gathers the sums in the scratch, so that the product has only to end them. */
static void start_by_dots(const struct sweep *sweep, struct part inputs, struct product *product,
                          float *scratch)
{
    const struct layout *layout = sweep->pass->plan.layout;
    product->start = scratch;
    product->start_stride = layout_pad(layout, inputs.count);
    memset(scratch, 0, product->out.rows * product->start_stride * sizeof *scratch);
    for (size_t p = 0; p < layout->panels[sweep->layer].parts; p++) {
        struct panel panel = layout_panel(layout, sweep->layer, p);
        for (size_t row = 0; row < product->out.rows; row++)
            layout->kernels->add_dots(panel_weights(panel, sweep->parameters, inputs),
                                      matrix_row(sweep->left, row) + panel.first_output,
                                      scratch + row * product->start_stride, 1);
    }
}

static struct matrix transpose_weights(const struct sweep *sweep, struct part inputs,
                                       float *scratch)
{
    const struct layout *layout = sweep->pass->plan.layout;
    const struct cut *panels = &layout->panels[sweep->layer];
    struct matrix transposed = {scratch, panels->length, inputs.count,
                                layout_pad(layout, inputs.count)};
    for (size_t p = 0; p < panels->parts; p++) {
        struct panel panel = layout_panel(layout, sweep->layer, p);
        layout->kernels->transpose(panel_weights(panel, sweep->parameters, inputs),
                                   matrix_row(transposed, panel.first_output), transposed.stride);
    }
    return transposed;
}

static double backward_task(void *context, size_t task, size_t thread)
{
    const struct sweep *sweep = context;
    const struct pass *pass = sweep->pass;
    const struct layout *layout = pass->plan.layout;
    const size_t layer = sweep->layer;
    const struct part rows = cut_part(&sweep->blocks, task % sweep->blocks.parts);
    const struct part inputs = cut_part(&layout->panels[layer - 1], task / sweep->blocks.parts);

    struct product product = product_of_rows(
        sweep, rows, matrix_columns(pass_deltas(pass, layer), inputs.first, inputs.count));
    const float *factors = pass->slopes[layer] ? pass->slopes[layer] : pass->values[layer].values;
    product.factors = factors + rows.first * product.out.stride + inputs.first;
    product.ending = pass->slopes[layer] ? ENDING_SCALE : ENDING_GATE;

    float *scratch = pass_scratch(pass, thread);
    if (layout->narrow[layer])
        product.right = panel_weights(layout_panel(layout, layer, 0), sweep->parameters, inputs);
    else if (pass->count < MIN_ROWS_TO_TRANSPOSE)
        start_by_dots(sweep, inputs, &product, scratch);
    else
        product.right = transpose_weights(sweep, inputs, scratch);
    multiply(sweep, &product, scratch);
    return 0;
}

void pass_backward(struct pass *pass, const float *parameters, size_t layer)
{
    struct sweep sweep = {.pass = pass,
                          .parameters = parameters,
                          .layer = layer,
                          .left = pass_deltas(pass, layer + 1)};
    sweep_layer(&sweep, &pass->plan.layout->panels[layer - 1], true, backward_task);
}
