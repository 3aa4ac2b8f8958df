/* The fully connected layer. With W stored as inputs x outputs:
 *
 *     forward     y  (rows x outputs)   = x * W + b
 *     backward    dx (rows x inputs)    = dy * W'
 *                 dW (inputs x outputs) = x' * dy,   db = the sum of dy's rows
 *
 * Between two dense layers, an activation and dropout are fused: the first applies them as its
 * epilogue, and the second multiplies dx by their derivative. Each GEMM takes its cheapest form. */
#include "core/base/random.h"
#include "core/data/examples.h"
#include "core/kernels/operands.h"
#include "core/kernels/vector.h"
#include "core/layers/layer.h"

#include <string.h>

enum {
    DENSE_BLOCK = 128, /* the most inputs in a block of dW, */
    HOT_BLOCK = 1024,  /* or if they are one-hot */
    /* Fewer rows than these don't repay the conversion of an operand. */
    MIN_ROWS_TO_TRANSPOSE = 4,
    MIN_ROWS_FOR_DIFFERENCES = 8,
    MIN_ROWS_FOR_BF16 = 16,
};

struct dense {
    struct op op;
    const struct kernels *kernels;
    size_t inputs, outputs;
    size_t dense_inputs; /* the rest are one-hot */
    struct partition panels, input_panels;
    bool bf16;
    bool narrow;                    /* see struct panel */
    bool by_differences;            /* binned inputs are summed by parts: see operands.h */
    enum epilogue input_derivative; /* of the activation that the previous layer has fused */
};

/* The packed parameters are cut by outputs into panels. A panel is one run of memory: a row of
 * weights for each input, then a row of biases, each padded with zeros to whole vectors. So GEMMs
 * read the weights in order, and the optimizer sees flat spans. A narrow layer has so few outputs
 * that such rows would be mostly padding: its one panel has a row for each output instead. */
struct panel {
    struct range outputs;
    size_t width;           /* the outputs, padded */
    size_t weights, biases; /* offsets */
    size_t input_stride, output_stride;
};

INLINE struct panel panel_at(const struct dense *dense, size_t index)
{
    const struct range outputs = partition_range(&dense->panels, index);
    const size_t width = round_up(outputs.count, LANES);
    const size_t at = dense->op.offset + outputs.first * (dense->inputs + 1);
    if (!dense->narrow)
        return (struct panel){outputs, width, at, at + dense->inputs * width, width, 1};
    const size_t row = round_up(dense->inputs, LANES);
    return (struct panel){outputs, width, at, at + outputs.count * row, 1, row};
}

/* The output counts from the panel's first. */
static size_t weight_offset(const struct panel *panel, size_t input, size_t output)
{
    return panel->weights + input * panel->input_stride + output * panel->output_stride;
}

/* Some inputs' weights, as they are stored: inputs x outputs, or transposed in a narrow layer. */
static struct matrix panel_weights(const struct panel *panel, const float *packed,
                                   struct range inputs)
{
    float *first = (float *)packed + weight_offset(panel, inputs.first, 0);
    return panel->input_stride == 1
               ? (struct matrix){first, panel->outputs.count, inputs.count, panel->output_stride}
               : (struct matrix){first, inputs.count, panel->outputs.count, panel->input_stride};
}

static struct shape output_shape(const struct layer *layer)
{
    return SHAPE(layer->units);
}

static struct shape parameter_shape(const struct layer *layer, size_t index)
{
    return index == 0 ? SHAPE(layer->units, shape_size(layer->input)) : SHAPE(layer->units);
}

/* Uniform, at He's or Glorot's scale. The last layer starts small, for a calm first step. */
static void initialize(const struct layer *layer, const struct layer_type *next, uint64_t key,
                       float *parameters)
{
    const size_t inputs = shape_size(layer->input), outputs = layer->units;
    double bound = !next ? 1 / sqrt((double)inputs)
                         : sqrt(6.0 / (double)(next->saturates ? inputs + outputs : inputs));
    for (size_t i = 0; i < inputs * outputs; i++)
        parameters[i] = (float)(bound * (2 * random_uniform(key, i) - 1));
}

INLINE void copy_float(bool packs, float *parameter, float *packed)
{
    *(packs ? packed : parameter) = *(packs ? parameter : packed);
}

INLINE void copy_parameters(const struct dense *dense, bool packs, float *parameters, float *packed)
{
    enum { STRIP = 16 }; /* a cache line, whichever side is being read across */
    const size_t inputs = dense->inputs;
    for (size_t p = 0; p < dense->panels.count; p++) {
        const struct panel panel = panel_at(dense, p);
        float *weights = parameters + panel.outputs.first * inputs;
        float *biases = parameters + dense->outputs * inputs + panel.outputs.first;
        for (size_t first = 0; first < inputs; first += STRIP)
            for (size_t output = 0; output < panel.outputs.count; output++)
                for (size_t input = first; input < min_size(first + STRIP, inputs); input++)
                    copy_float(packs, weights + output * inputs + input,
                               packed + weight_offset(&panel, input, output));
        for (size_t output = 0; output < panel.outputs.count; output++)
            copy_float(packs, biases + output, packed + panel.biases + output);
    }
}

/* Weights that will never change are summed for the differences once and for all. */
static bool is_presummed(const struct dense *dense)
{
    return dense->by_differences && dense->op.work->options.mode == PASS_PREDICT;
}

static void pack(const struct op *op, const float *parameters, float *packed)
{
    const struct dense *dense = (const struct dense *)op;
    copy_parameters(dense, true, (float *)parameters, packed);
    for (size_t p = 0; is_presummed(dense) && p < dense->panels.count; p++) {
        const struct panel panel = panel_at(dense, p);
        struct matrix weights =
            panel_weights(&panel, packed, (struct range){0, dense->dense_inputs});
        prefix_sums(dense->kernels, weights, weights.values);
    }
}

static void unpack(const struct op *op, const float *packed, float *parameters)
{
    copy_parameters((const struct dense *)op, false, parameters, (float *)packed);
}

static struct parameter_span span(const struct op *op, size_t index)
{
    const struct panel panel = panel_at((const struct dense *)op, index / 2);
    return index % 2 ? (struct parameter_span){panel.biases, panel.width, true}
                     : (struct parameter_span){panel.weights, panel.biases - panel.weights, false};
}

static void plan_fusion(struct dense *dense, const struct op *previous, size_t following)
{
    struct op *op = &dense->op;
    const struct pass_options *options = &op->work->options;
    if (previous && previous->type == op->type && previous->fused)
        dense->input_derivative = previous->saves ? EPILOGUE_MULTIPLY : EPILOGUE_RELU_BACKWARD;

    const struct layer *next = op->layer + 1;
    const size_t count = following > 2 && next[1].kind == LAYER_DROPOUT ? 2 : 1;
    if (options->mode == PASS_CURVATURE || following <= count || next[count].kind != LAYER_DENSE ||
        next->kind == LAYER_DROPOUT || !layer_type(next->kind)->activate)
        return;
    op->fused = count;
    op->activation = layer_type_for(next->kind, SIMD_ISA);
    /* ReLU's derivative can be read off its values, unless dropout has scaled them. */
    op->saves =
        options->mode == PASS_TRAIN && (op->activation->epilogue != EPILOGUE_RELU || count == 2);
}

static void plan(struct op *op, const struct op *previous, size_t following)
{
    struct dense *dense = (struct dense *)op;
    const struct pass_options *options = &op->work->options;
    const struct kernels *kernels = dense->kernels = options->kernels;
    const size_t inputs = dense->inputs = shape_size(op->layer->input);
    const size_t outputs = dense->outputs = op->layer->units;
    dense->dense_inputs = previous ? inputs : options->dense_width;
    dense->panels = partition_evenly(outputs, kernels->panel, LANES);
    dense->input_panels = partition_evenly(inputs, kernels->panel, LANES);
    /* A narrow layer pays for each output with a sum across lanes, which only long rows repay. */
    dense->narrow = outputs <= LANES / (inputs >= 6 * LANES ? 2 : 4);
    dense->by_differences =
        !previous && options->binned && kernels->gemm_sparse && outputs > LANES &&
        (options->mode == PASS_PREDICT || options->batch_rows >= MIN_ROWS_FOR_DIFFERENCES);
    dense->bf16 = options->bf16 && !dense->narrow && !dense->by_differences;
    plan_fusion(dense, previous, following);

    const struct panel last = panel_at(dense, dense->panels.count - 1);
    op->packed_size = last.biases + last.width - op->offset;
    op->span_count = 2 * dense->panels.count;
    if (options->mode == PASS_PREDICT)
        return;
    /* Scratch holds a panel of converted weights, or a block of dW and its transpose. */
    size_t block = max_size(2 * max_size(DENSE_BLOCK, kernels->block_rows),
                            min_size(HOT_BLOCK, inputs - dense->dense_inputs));
    op->scratch_size = kernels->panel * max_size(max_size(dense->dense_inputs, outputs), block);
    op->spares = 1 + dense->bf16;
}

enum gemm_form { GEMM_DENSE, GEMM_SPARSE, GEMM_BF16, GEMM_OUTER_PRODUCT };

static void run_gemm(const struct kernels *kernels, enum gemm_form form, const struct gemm *gemm)
{
    (form == GEMM_SPARSE ? kernels->gemm_sparse
     : form == GEMM_BF16 ? kernels->gemm_bf16
                         : kernels->gemm)(gemm);
}

static bool uses_bf16(const struct dense *dense, size_t rows)
{
    return dense->bf16 && dense->op.work->training && rows >= MIN_ROWS_FOR_BF16;
}

static struct matrix convert(const struct dense *dense, enum conversion conversion,
                             struct matrix from, float *to)
{
    return operand_convert(dense->kernels, dense->op.work->pool, conversion, from, to);
}

static float *scratch_of(const struct dense *dense, size_t thread)
{
    return dense->op.work->scratch + thread * dense->op.work->scratch_size;
}

/* The GEMM for y or for dx. A task computes one panel of columns for one block of rows. */
struct propagation {
    const struct dense *dense;
    const float *packed;
    const struct buffer *to;
    struct matrix a;
    enum gemm_form form;
    struct partition row_blocks;
};

/* A task that converts its weights, or slices K, spreads that cost over as many rows as leaves the
 * threads even shares. But where the cut changes the sums, threads have no say in it. */
INLINE struct partition cut_rows(const struct kernels *kernels, size_t rows,
                                 const struct thread_pool *pool, size_t panels, bool converts)
{
    const size_t least = kernels->block_rows;
    if (rows <= least || kernels->rounds_by_shape || !converts)
        return partition_evenly(rows, least, TILE_ROWS_MULTIPLE);
    size_t threads = thread_pool_threads(pool), blocks = divide_up(threads, panels);
    /* Among eight tasks for each thread, one more hardly shows. */
    if (panels * blocks % threads != 0 && panels * blocks < 8 * threads)
        blocks *= 2;
    return partition_evenly(rows, round_up(max_size(least, divide_up(rows, blocks)), 2), 2);
}

INLINE void propagate(struct propagation *job, bool backward, parallel_task *task)
{
    const struct dense *dense = job->dense;
    const struct kernels *kernels = dense->kernels;
    const struct partition *panels = backward ? &dense->input_panels : &dense->panels;
    const size_t rows = job->a.rows;
    if (uses_bf16(dense, rows)) {
        job->form = GEMM_BF16;
        job->a = convert(dense, CONVERT_BF16_COLUMNS, job->a, dense->op.work->spares[0]);
    } else if (rows == 1
                   ? kernels->gemm_sparse != nullptr /* as many loads, and more sums at once */
                   : dense->by_differences ||
                         sparse_gemm_cost(kernels, job->a, job->a.columns, panels->length) < 1) {
        job->form = GEMM_SPARSE;
    }
    struct thread_pool *pool =
        thread_pool_for(dense->op.work->pool, (rows + 4) * dense->inputs * dense->outputs);
    job->row_blocks =
        cut_rows(kernels, rows, pool, panels->count, backward || job->form != GEMM_DENSE);
    parallel_for(pool, panels->count * job->row_blocks.count, task, job);
}

INLINE struct gemm gemm_of_block(const struct propagation *job, struct matrix c, struct range rows,
                                 struct range columns)
{
    return (struct gemm){
        .c = matrix_columns(matrix_rows(c, rows.first, rows.count), columns.first, columns.count),
        .a = matrix_row(job->a, rows.first),
        .a_row_stride = job->a.stride,
        .a_k_stride = 1,
    };
}

INLINE void multiply_weights(const struct propagation *job, struct gemm *gemm, float *scratch)
{
    const struct kernels *kernels = job->dense->kernels;
    if (job->form == GEMM_BF16) {
        kernels->pack_bf16_rows(gemm->b, scratch, gemm->b.stride);
        gemm->b.values = scratch;
        gemm->b.rows = divide_up(gemm->b.rows, 2);
    }
    run_gemm(kernels, job->form, gemm);
}

/* The same for a narrow layer's y, as a dot product for each output. It has no epilogue. */
static void multiply_narrow(const struct propagation *job, struct range rows, struct gemm *gemm)
{
    const struct kernels *kernels = job->dense->kernels;
    const struct matrix weights = gemm->b;
    gemm->b.rows = 0;
    kernels->gemm(gemm);
    for (size_t output = 0; output < weights.rows; output++)
        kernels->add_dots(matrix_rows(job->a, rows.first, rows.count), matrix_row(weights, output),
                          gemm->c.values + output, gemm->c.stride);
}

static void activate_block(const struct op *op, const struct buffer *out, struct matrix y,
                           struct range rows, struct range columns)
{
    struct activation_block block = activation_block(op->work, op->layer + op->fused, y, out);
    block.out = y.values;
    if (block.first)
        block.first += y.values - out->values.values;
    block.first_row += rows.first;
    block.first_column = columns.first;
    op->activation->activate(&block);
}

static double forward_task(void *context, size_t task, size_t thread)
{
    const struct propagation *job = context;
    const struct dense *dense = job->dense;
    const struct op *op = &dense->op;
    const struct range rows = partition_range(&job->row_blocks, task % job->row_blocks.count);
    const struct panel panel = panel_at(dense, task / job->row_blocks.count);
    const struct range hot_inputs = {dense->dense_inputs, dense->inputs - dense->dense_inputs};

    struct gemm gemm = gemm_of_block(job, job->to->values, rows, panel.outputs);
    gemm.b = panel_weights(&panel, job->packed, (struct range){0, dense->dense_inputs});
    gemm.bias = job->packed + panel.biases;
    if (dense->by_differences && !is_presummed(dense))
        gemm.b = prefix_sums(dense->kernels, gemm.b, scratch_of(dense, thread));
    if (hot_inputs.count) {
        const size_t per_row = op->work->options.hot_count;
        const struct one_hot hot = {op->work->hot + rows.first * per_row, per_row,
                                    panel_weights(&panel, job->packed, hot_inputs),
                                    hot_inputs.first, dense->narrow};
        dense->kernels->gather(&hot, gemm.bias, gemm.c);
        gemm.bias = gemm.c.values;
        gemm.bias_stride = gemm.c.stride;
    }
    if (dense->narrow) {
        multiply_narrow(job, rows, &gemm);
    } else {
        if (op->activation && !(op->saves && op->work->training))
            gemm.epilogue = op->activation->epilogue;
        multiply_weights(job, &gemm, scratch_of(dense, thread));
    }
    if (op->activation && gemm.epilogue == EPILOGUE_NONE)
        activate_block(op, job->to, gemm.c, rows, panel.outputs);
    return 0;
}

static void forward(const struct op *op, const float *packed, const struct buffer *in,
                    const struct buffer *out)
{
    const struct dense *dense = (const struct dense *)op;
    if (dense->by_differences) /* in place: the network's input is a copy, which only we read */
        convert(dense, CONVERT_DIFFERENCES, in->values, in->values.values);
    propagate(&(struct propagation){dense, packed, out, in->values, .form = GEMM_DENSE}, false,
              forward_task);
}

/* For a few rows, sums dx in the scratch by dot products, and leaves the GEMM only its epilogue. */
static void sum_by_dots(const struct propagation *job, struct range inputs, struct gemm *gemm,
                        float *scratch)
{
    const struct dense *dense = job->dense;
    gemm->bias = scratch;
    gemm->bias_stride = round_up(inputs.count, LANES);
    memset(scratch, 0, gemm->c.rows * gemm->bias_stride * sizeof *scratch);
    for (size_t p = 0; p < dense->panels.count; p++) {
        const struct panel panel = panel_at(dense, p);
        for (size_t row = 0; row < gemm->c.rows; row++)
            dense->kernels->add_dots(panel_weights(&panel, job->packed, inputs),
                                     matrix_row(job->a, row) + panel.outputs.first,
                                     scratch + row * gemm->bias_stride, 1);
    }
}

static struct matrix transposed_weights(const struct dense *dense, const float *packed,
                                        struct range inputs, float *scratch)
{
    struct matrix transposed = {scratch, dense->outputs, inputs.count,
                                round_up(inputs.count, LANES)};
    for (size_t p = 0; p < dense->panels.count; p++) {
        const struct panel panel = panel_at(dense, p);
        if (dense->narrow)
            return panel_weights(&panel, packed, inputs);
        dense->kernels->transpose(panel_weights(&panel, packed, inputs),
                                  matrix_row(transposed, panel.outputs.first), transposed.stride);
    }
    return transposed;
}

static double input_gradient_task(void *context, size_t task, size_t thread)
{
    const struct propagation *job = context;
    const struct dense *dense = job->dense;
    const struct buffer *in = job->to;
    const struct range rows = partition_range(&job->row_blocks, task % job->row_blocks.count);
    const struct range inputs = partition_range(&dense->input_panels, task / job->row_blocks.count);

    struct gemm gemm = gemm_of_block(job, buffer_gradient(in), rows, inputs);
    gemm.epilogue = dense->input_derivative;
    gemm.aux = (in->saved ? in->saved : in->values.values) + (gemm.c.values - in->gradient);
    float *scratch = scratch_of(dense, thread);
    if (!dense->narrow && job->a.rows < MIN_ROWS_TO_TRANSPOSE)
        sum_by_dots(job, inputs, &gemm, scratch);
    else
        gemm.b = transposed_weights(dense, job->packed, inputs, scratch);
    multiply_weights(job, &gemm, scratch);
    return 0;
}

/* The GEMM for dW. A panel's tasks are its blocks of dense inputs, of one-hot ones, and db. */
struct weight_gradient {
    const struct dense *dense;
    const struct gradient_sink *sink;
    struct matrix x, dy;
    struct partition dense_blocks, hot_blocks;
    enum gemm_form form;
    bool transposed; /* it computes dW' = dy' * x */
    struct gemm whole;
};

static void multiply_block(const struct weight_gradient *job, struct range rows,
                           struct range columns, struct matrix c)
{
    struct gemm gemm = job->whole;
    gemm.c = c;
    gemm.b = matrix_columns(gemm.b, columns.first, columns.count);
    gemm.a += rows.first * gemm.a_row_stride;
    run_gemm(job->dense->kernels, job->form, &gemm);
}

static double send_to_sink(const struct weight_gradient *job, size_t offset, bool is_bias,
                           const float *values, size_t count)
{
    static const float one = 1;
    return job->sink->take(job->sink->context,
                           &(struct gradient_block){offset, is_bias, &one, values, 1, count});
}

static struct matrix panel_dy(const struct weight_gradient *job, const struct panel *panel)
{
    return matrix_columns(job->dy, panel->outputs.first, panel->outputs.count);
}

static double dense_block(const struct weight_gradient *job, const struct panel *panel,
                          struct range inputs, float *scratch)
{
    const struct kernels *kernels = job->dense->kernels;
    const size_t offset = weight_offset(panel, inputs.first, 0);
    if (job->form == GEMM_OUTER_PRODUCT)
        return job->sink->take(job->sink->context,
                               &(struct gradient_block){offset, false, job->x.values + inputs.first,
                                                        panel_dy(job, panel).values, inputs.count,
                                                        panel->width});
    const struct matrix block = {scratch, inputs.count, panel->outputs.count, panel->width};
    if (job->transposed) {
        const struct matrix transposed = {matrix_row(block, block.rows), block.columns, block.rows,
                                          round_up(block.rows, LANES)};
        multiply_block(job, panel->outputs, inputs, transposed);
        kernels->transpose(transposed, block.values, block.stride);
    } else {
        multiply_block(job, inputs, panel->outputs, block);
    }
    if (job->dense->by_differences)
        prefix_sums_backward(kernels, block);
    return send_to_sink(job, offset, false, scratch, block.rows * block.stride);
}

static void scatter_hot(const struct weight_gradient *job, const struct panel *panel,
                        struct matrix block, size_t first_input)
{
    const struct workspace *work = job->dense->op.work;
    job->dense->kernels->scatter(&(struct one_hot){work->hot, work->options.hot_count, block,
                                                   first_input, job->dense->narrow},
                                 panel_dy(job, panel));
}

static double hot_block(const struct weight_gradient *job, const struct panel *panel,
                        struct range inputs, float *scratch)
{
    const size_t size = inputs.count * panel->width;
    memset(scratch, 0, size * sizeof *scratch);
    scatter_hot(job, panel,
                (struct matrix){scratch, inputs.count, panel->outputs.count, panel->width},
                inputs.first);
    return send_to_sink(job, weight_offset(panel, inputs.first, 0), false, scratch, size);
}

/* Here a vector runs along the inputs, so it may hold dense and one-hot ones together. */
static double narrow_block(const struct weight_gradient *job, const struct panel *panel,
                           struct range inputs, float *scratch)
{
    const size_t end = min_size(job->dense->dense_inputs, inputs.first + inputs.count);
    const size_t dense = end - min_size(end, inputs.first);
    const struct matrix block = {scratch, panel->outputs.count, inputs.count,
                                 round_up(inputs.count, LANES)};
    if (dense > 0)
        multiply_block(job, panel->outputs, (struct range){inputs.first, dense},
                       matrix_columns(block, 0, dense));
    for (size_t output = 0; output < block.rows && dense < block.stride; output++)
        memset(matrix_row(block, output) + dense, 0, (block.stride - dense) * sizeof *scratch);
    if (dense < inputs.count)
        scatter_hot(job, panel, block, inputs.first);

    if (block.stride == panel->output_stride)
        return send_to_sink(job, panel->weights, false, scratch, block.rows * block.stride);
    double sum = 0;
    for (size_t output = 0; output < block.rows; output++)
        sum += send_to_sink(job, weight_offset(panel, inputs.first, output), false,
                            matrix_row(block, output), block.stride);
    return sum;
}

static size_t tasks_per_panel(const struct weight_gradient *job)
{
    return job->dense_blocks.count + job->hot_blocks.count + 1;
}

static double weight_gradient_task(void *context, size_t task, size_t thread)
{
    const struct weight_gradient *job = context;
    const struct dense *dense = job->dense;
    const struct panel panel = panel_at(dense, task / tasks_per_panel(job));
    float *scratch = scratch_of(dense, thread);

    size_t index = task % tasks_per_panel(job);
    if (index < job->dense_blocks.count)
        return (dense->narrow ? narrow_block : dense_block)(
            job, &panel, partition_range(&job->dense_blocks, index), scratch);
    index -= job->dense_blocks.count;
    if (index < job->hot_blocks.count) {
        struct range inputs = partition_range(&job->hot_blocks, index);
        inputs.first += dense->dense_inputs;
        return hot_block(job, &panel, inputs, scratch);
    }
    const struct matrix dy = panel_dy(job, &panel);
    if (dy.rows > 1)
        dense->kernels->sum_rows(dy, scratch);
    return send_to_sink(job, panel.biases, true, dy.rows > 1 ? scratch : dy.values, panel.width);
}

static void choose_form(struct weight_gradient *job)
{
    const struct dense *dense = job->dense;
    const struct matrix x = job->x, dy = job->dy;
    if (dense->narrow) {
        job->transposed = true;
    } else if (dense->by_differences) {
        job->form = GEMM_SPARSE;
    } else if (x.rows == 1) {
        job->form = GEMM_OUTER_PRODUCT; /* which the sink takes as its two factors */
    } else if (uses_bf16(dense, x.rows)) {
        job->form = GEMM_BF16;
    } else {
        /* Skipping zeros needs A transposed, and the result too if A is dy. */
        const double transposing = 7; /* multiply-adds, for a vector */
        double by_x = sparse_gemm_cost(dense->kernels, x, x.rows, dy.columns) +
                      transposing / (double)dy.columns;
        double by_dy = sparse_gemm_cost(dense->kernels, dy, x.rows, x.columns) +
                       transposing / (double)x.columns + transposing / (double)x.rows;
        job->form = fmin(by_x, by_dy) < 1 ? GEMM_SPARSE : GEMM_DENSE;
        job->transposed = job->form == GEMM_SPARSE && by_dy < by_x;
    }
}

static void convert_operands(struct weight_gradient *job)
{
    float *const *spares = job->dense->op.work->spares;
    struct matrix a = job->transposed ? job->dy : job->x, b = job->transposed ? job->x : job->dy;
    if (job->form == GEMM_SPARSE) {
        a = convert(job->dense, CONVERT_TRANSPOSE, a, spares[0]);
        job->whole =
            (struct gemm){.b = b, .a = a.values, .a_row_stride = a.stride, .a_k_stride = 1};
        return;
    }
    if (job->form == GEMM_BF16) {
        a = convert(job->dense, CONVERT_BF16_ROWS, a, spares[0]);
        b = convert(job->dense, CONVERT_BF16_ROWS, b, spares[1]);
    }
    job->whole = (struct gemm){.b = b, .a = a.values, .a_row_stride = 1, .a_k_stride = a.stride};
}

static void cut_blocks(struct weight_gradient *job)
{
    const struct dense *dense = job->dense;
    const size_t inputs = dense->dense_inputs, hot_inputs = dense->inputs - inputs;
    if (dense->narrow) { /* these blocks take in the one-hot inputs too */
        job->dense_blocks =
            partition_evenly(dense->inputs, hot_inputs ? HOT_BLOCK : DENSE_BLOCK, LANES);
        return;
    }
    job->hot_blocks = partition_evenly(hot_inputs, HOT_BLOCK, 1);
    if (job->form == GEMM_OUTER_PRODUCT) /* nothing is written out, so it need not fit the cache */
        job->dense_blocks = partition_evenly(inputs, HOT_BLOCK, 1);
    else if (job->transposed)
        job->dense_blocks = partition_evenly(inputs, dense->kernels->panel, LANES);
    else if (job->form == GEMM_SPARSE)
        job->dense_blocks =
            partition_evenly(inputs, DENSE_BLOCK, dense->by_differences ? SPARSE_K : 1);
    else
        job->dense_blocks =
            partition_evenly(inputs, dense->kernels->block_rows, TILE_ROWS_MULTIPLE);
}

/* dx comes first, as the sink may change the weights. */
static double backward(const struct op *op, const float *packed, const struct buffer *in,
                       const struct buffer *out, const struct gradient_sink *sink)
{
    const struct dense *dense = (const struct dense *)op;
    const struct matrix dy = buffer_gradient(out);
    if (in->gradient)
        propagate(&(struct propagation){dense, packed, in, dy, .form = GEMM_DENSE}, true,
                  input_gradient_task);

    struct weight_gradient job = {dense, sink, in->values, dy, .form = GEMM_DENSE};
    choose_form(&job);
    if (job.form != GEMM_OUTER_PRODUCT)
        convert_operands(&job);
    cut_blocks(&job);
    return parallel_for(
        thread_pool_for(op->work->pool, (dy.rows + 16) * dense->inputs * dense->outputs),
        dense->panels.count * tasks_per_panel(&job), weight_gradient_task, &job);
}

const struct layer_type SIMD(dense_layer) = {
    .variant = {"dense", "Connects every input to every unit.",
                FIELDS({"units", "How many outputs.", FIELD_INTEGER, offsetof(struct layer, units),
                        .min = 1, .max = MAX_WIDTH, .required = true})},
    .output_shape = output_shape,
    .onnx =
        ONNX_NODES({"Gemm", {"x", "weight", "bias"}, .integer_attribute = "transB", .value = 1}),
    .parameters = {"weight", "bias"},
    .parameter_shape = parameter_shape,
    .initialize = initialize,
    .pack = pack,
    .unpack = unpack,
    .span = span,
    .op_size = sizeof(struct dense),
    .plan = plan,
    .forward = forward,
    .backward = backward,
};
