/* The first layer for a table. Each number's quantile, each category and each text becomes a short
 * learned vector, and every other input gets a learned scale:
 *
 *     inputs     other numbers | quantiles | one-hot levels | terms
 *     outputs    a vector for each quantile | each category | each text | the other numbers, scaled
 *
 * Terms have vectors as levels do, and a text's is the sum of its terms', each times its input.
 *
 * A quantile's vector is piecewise linear over equal bins (Gorishniy et al., 2022). Its parameters
 * are how far it rises across each bin, so that what one row teaches carries over to its
 * neighbours. Their running sums make a table, in which a row interpolates between two entries. */
#include "core/base/random.h"
#include "core/data/examples.h"
#include "core/kernels/vector.h"
#include "core/layers/layer.h"

#include <string.h>

typedef float quad __attribute__((vector_size(EMBEDDING_MULTIPLE * sizeof(float)), aligned(4)));

enum { RISES, LEVELS, SCALES };

/* The packed parameters are the rises, with a row of zeros after each quantile's so that its table
 * fits in their place; the levels; and the scales. */
struct embedding {
    struct op op;
    size_t quads; /* in one vector */
    size_t bins, quantiles, categories, texts, others;
    size_t levels_at, scales_at; /* in floats */
    float rise_gain, term_gain;
};

static size_t other_inputs(const struct layer *layer)
{
    return (size_t)(layer->numbers - layer->quantiles);
}

static size_t embedded_quantiles(const struct layer *layer)
{
    return layer->bins ? (size_t)layer->quantiles : 0;
}

/* No outputs, which no network may have, if the settings contradict each other. */
static struct shape output_shape(const struct layer *layer)
{
    if (layer->units % EMBEDDING_MULTIPLE || layer->quantiles > layer->numbers ||
        (size_t)(layer->numbers + layer->terms) > shape_size(layer->input))
        return SHAPE(0);
    return SHAPE((embedded_quantiles(layer) + layer->categories + layer->texts) * layer->units +
                 other_inputs(layer));
}

static struct shape parameter_shape(const struct layer *layer, size_t index)
{
    return index == RISES    ? SHAPE(embedded_quantiles(layer), layer->bins, layer->units)
           : index == LEVELS ? SHAPE(shape_size(layer->input) - layer->numbers, layer->units)
                             : SHAPE(other_inputs(layer));
}

static void initialize(const struct layer *layer, [[maybe_unused]] const struct layer_type *next,
                       uint64_t key, float *parameters)
{
    const size_t rises = shape_size(parameter_shape(layer, RISES)),
                 vectors = rises + shape_size(parameter_shape(layer, LEVELS));
    const double rise = layer->roughness / EMBEDDING_RISE_GAIN, level = 0.3 / EMBEDDING_LEVEL_GAIN;
    /* Most terms are too rare to unlearn a random start, but from zeros no ReLU would wake. */
    const size_t first_term = vectors - (size_t)(layer->terms * layer->units);
    for (size_t i = 0; i < vectors; i++) {
        const double bound = i < rises ? rise : i < first_term ? level : level / 64;
        parameters[i] = (float)(bound * (2 * random_uniform(key, i) - 1));
    }
    for (size_t i = 0; i < other_inputs(layer); i++)
        parameters[vectors + i] = 1.F / EMBEDDING_SCALE_GAIN;
}

static void lay_out(struct embedding *embedding, const struct layer *layer)
{
    embedding->quads = layer->units / EMBEDDING_MULTIPLE;
    embedding->bins = layer->bins;
    embedding->quantiles = embedded_quantiles(layer);
    embedding->categories = layer->categories;
    embedding->texts = layer->texts;
    embedding->term_gain = (float)layer->term_gain;
    embedding->others = other_inputs(layer);
    embedding->levels_at = embedding->quantiles * (layer->bins + 1) * layer->units;
    embedding->scales_at =
        round_up(embedding->levels_at + shape_size(parameter_shape(layer, LEVELS)), LANES);
    embedding->rise_gain = (float)(EMBEDDING_RISE_GAIN * 2 / sqrt(fmax(1, (double)layer->bins)));
}

static void plan(struct op *op, [[maybe_unused]] const struct op *previous,
                 [[maybe_unused]] size_t following)
{
    struct embedding *embedding = (struct embedding *)op;
    lay_out(embedding, op->layer);
    op->packed_size = embedding->scales_at + round_up(embedding->others, LANES);
    op->span_count = 1;
    op->scratch_size = op->work->options.mode == PASS_PREDICT ? 0 : op->packed_size;
}

/* The scales decay too. With the next layer's weights that acts as a lasso on each input. */
static struct parameter_span span(const struct op *op, [[maybe_unused]] size_t index)
{
    return (struct parameter_span){op->offset, op->packed_size, false};
}

/* The mean over all rows of the share of a bin that they have risen through. */
INLINE float mean_share(const struct embedding *embedding, size_t bin)
{
    return 1 - ((float)bin + 0.5F) / (float)embedding->bins;
}

/* The vectors at the bins' edges, with a mean of zero over the rows. It may work in place. */
static void sum_rises(const struct embedding *embedding, const quad *rises, quad *table)
{
    const size_t quads = embedding->quads, bins = embedding->bins;
    for (size_t i = 0; i < embedding->quantiles * quads; i++) {
        const size_t first = i / quads * (bins + 1) * quads + i % quads;
        quad sum = {};
        for (size_t bin = 0; bin < bins; bin++)
            sum -= rises[first + bin * quads] * mean_share(embedding, bin);
        for (size_t edge = 0; edge <= bins; edge++) {
            const quad rise = rises[first + edge * quads];
            table[first + edge * quads] = sum * embedding->rise_gain;
            sum += rise;
        }
    }
}

/* Turns the table's gradient into that of the rises. */
static void sum_rises_backward(const struct embedding *embedding, quad *gradient)
{
    const size_t quads = embedding->quads, bins = embedding->bins;
    for (size_t i = 0; i < embedding->quantiles * quads; i++) {
        quad *edges = gradient + i / quads * (bins + 1) * quads + i % quads, total = {};
        for (size_t edge = 0; edge <= bins; edge++)
            total += edges[edge * quads];
        quad above = total;
        for (size_t bin = 0; bin < bins; bin++) {
            above -= edges[bin * quads];
            edges[bin * quads] =
                (above - total * mean_share(embedding, bin)) * embedding->rise_gain;
        }
        edges[bins * quads] = (quad){};
    }
}

INLINE void copy_floats(bool packs, float **parameters, float *packed, size_t count)
{
    memcpy(packs ? packed : *parameters, packs ? *parameters : packed, count * sizeof(float));
    *parameters += count;
}

static void copy_parameters(const struct op *op, bool packs, float *parameters, float *packed)
{
    const struct embedding *embedding = (const struct embedding *)op;
    const size_t units = op->layer->units, bins = embedding->bins;
    packed += op->offset;
    for (size_t i = 0; i < embedding->quantiles; i++)
        copy_floats(packs, &parameters, packed + i * (bins + 1) * units, bins * units);
    copy_floats(packs, &parameters, packed + embedding->levels_at,
                shape_size(parameter_shape(op->layer, LEVELS)));
    copy_floats(packs, &parameters, packed + embedding->scales_at, embedding->others);
}

/* Rises that will never change are summed once and for all. */
static void pack(const struct op *op, const float *parameters, float *packed)
{
    copy_parameters(op, true, (float *)parameters, packed);
    quad *rises = (quad *)(packed + op->offset);
    if (op->work->options.mode == PASS_PREDICT)
        sum_rises((const struct embedding *)op, rises, rises);
}

static void unpack(const struct op *op, const float *packed, float *parameters)
{
    copy_parameters(op, false, parameters, (float *)packed);
}

static void tabulate(const struct layer *layer, const float *parameters, float *tables)
{
    struct embedding e = {.op.layer = layer};
    lay_out(&e, layer);
    /* As they are packed, but with no gap before the scales. */
    e.scales_at = e.levels_at + shape_size(parameter_shape(layer, LEVELS));
    memset(tables, 0, e.levels_at * sizeof *tables);
    copy_parameters(&e.op, true, (float *)parameters, tables);
    sum_rises(&e, (quad *)tables, (quad *)tables);
    const size_t terms_at = e.scales_at - (size_t)(layer->terms * layer->units);
    for (size_t i = e.levels_at; i < e.scales_at + e.others; i++)
        tables[i] *= i < terms_at      ? EMBEDDING_LEVEL_GAIN
                     : i < e.scales_at ? e.term_gain
                                       : EMBEDDING_SCALE_GAIN;
}

/* The table's entry below a quantile from -1 to 1, and the share of the way to the next. */
INLINE size_t find_entry(size_t bins, size_t column, float quantile, float *share)
{
    const float position = (quantile + 1) * (0.5F * (float)bins);
    const size_t bin = min_size((uint32_t)(int32_t)position, bins - 1);
    *share = position - (float)(int32_t)bin;
    return column * (bins + 1) + bin;
}

INLINE struct bag bag_of(const struct embedding *embedding, size_t row, size_t text)
{
    const struct workspace *work = embedding->op.work;
    return work->bags[work->rows[row] * embedding->texts + text];
}

INLINE void embed_text(const struct embedding *embedding, size_t quads, struct bag bag,
                       const quad *levels, quad *restrict sum)
{
    const size_t first_level = embedding->op.layer->numbers;
    for (size_t k = 0; k < quads; k++)
        sum[k] = (quad){};
    for (const struct bag_item *item = bag.items; item < bag.items + bag.count; item++)
        for (size_t k = 0; k < quads; k++)
            sum[k] += levels[(item->input - first_level) * quads + k] *
                      (item->value * embedding->term_gain);
}

INLINE void embed_text_backward(const struct embedding *embedding, size_t quads, struct bag bag,
                                quad *restrict levels, const quad *sum)
{
    const size_t first_level = embedding->op.layer->numbers;
    for (const struct bag_item *item = bag.items; item < bag.items + bag.count; item++)
        for (size_t k = 0; k < quads; k++)
            levels[(item->input - first_level) * quads + k] +=
                sum[k] * (item->value * embedding->term_gain);
}

INLINE void embed_rows(const struct embedding *embedding, size_t quads, const quad *table,
                       const float *packed, struct matrix x, struct matrix y)
{
    const struct embedding e = *embedding; /* a copy, which no store can alias */
    const quad *levels = (const quad *)(packed + e.levels_at);
    const size_t first_level = e.op.layer->numbers;
    const uint32_t *hot = e.op.work->hot;
    for (size_t row = 0; row < x.rows; row++) {
        const float *inputs = matrix_row(x, row);
        quad *to = (quad *)matrix_row(y, row);
        for (size_t i = 0; i < e.quantiles; i++) {
            float share;
            const quad *low = table + quads * find_entry(e.bins, i, inputs[e.others + i], &share);
            for (size_t k = 0; k < quads; k++)
                *to++ = low[k] + (low[quads + k] - low[k]) * share;
        }
        for (size_t i = 0; i < e.categories; i++, hot++)
            for (size_t k = 0; k < quads; k++)
                *to++ = *hot == NO_HOT_INPUT
                            ? (quad){}
                            : levels[(*hot - first_level) * quads + k] * EMBEDDING_LEVEL_GAIN;
        for (size_t i = 0; i < e.texts; i++, to += quads)
            embed_text(&e, quads, bag_of(&e, row, i), levels, to);
#pragma omp simd
        for (size_t i = 0; i < e.others; i++)
            ((float *)to)[i] = inputs[i] * (packed[e.scales_at + i] * EMBEDDING_SCALE_GAIN);
    }
}

static void forward(const struct op *op, const float *packed, const struct buffer *in,
                    const struct buffer *out)
{
    const struct embedding *embedding = (const struct embedding *)op;
    packed += op->offset;
    const quad *table = (const quad *)packed;
    if (op->work->options.mode != PASS_PREDICT) {
        sum_rises(embedding, table, (quad *)op->work->scratch);
        table = (const quad *)op->work->scratch;
    }
    if (embedding->quads == 1) /* the commonest size gets a loop of its own */
        embed_rows(embedding, 1, table, packed, in->values, out->values);
    else
        embed_rows(embedding, embedding->quads, table, packed, in->values, out->values);
}

INLINE void add_gradients(const struct embedding *embedding, size_t quads, float *gradient,
                          struct matrix x, struct matrix dy)
{
    const struct embedding e = *embedding;
    quad *table = (quad *)gradient, *levels = (quad *)(gradient + e.levels_at);
    const size_t first_level = e.op.layer->numbers;
    const uint32_t *hot = e.op.work->hot;
    for (size_t row = 0; row < x.rows; row++) {
        const float *inputs = matrix_row(x, row);
        const quad *from = (const quad *)matrix_row(dy, row);
        for (size_t i = 0; i < e.quantiles; i++, from += quads) {
            float share;
            quad *low = table + quads * find_entry(e.bins, i, inputs[e.others + i], &share);
            for (size_t k = 0; k < quads; k++) {
                const quad whole = from[k], upper = whole * share;
                low[k] += whole - upper;
                low[quads + k] += upper;
            }
        }
        for (size_t i = 0; i < e.categories; i++, hot++, from += quads)
            for (size_t k = 0; *hot != NO_HOT_INPUT && k < quads; k++)
                levels[(*hot - first_level) * quads + k] += from[k] * EMBEDDING_LEVEL_GAIN;
        for (size_t i = 0; i < e.texts; i++, from += quads)
            embed_text_backward(&e, quads, bag_of(&e, row, i), levels, from);
#pragma omp simd
        for (size_t i = 0; i < e.others; i++)
            gradient[e.scales_at + i] +=
                ((const float *)from)[i] * (inputs[i] * EMBEDDING_SCALE_GAIN);
    }
}

/* It is the first layer, so its input needs no gradient. */
static double backward(const struct op *op, [[maybe_unused]] const float *packed,
                       const struct buffer *in, const struct buffer *out,
                       const struct gradient_sink *sink)
{
    const struct embedding *embedding = (const struct embedding *)op;
    float *gradient = memset(op->work->scratch, 0, op->packed_size * sizeof(float));
    if (embedding->quads == 1)
        add_gradients(embedding, 1, gradient, in->values, buffer_gradient(out));
    else
        add_gradients(embedding, embedding->quads, gradient, in->values, buffer_gradient(out));
    sum_rises_backward(embedding, (quad *)gradient);

    static const float one = 1;
    return sink->take(sink->context, &(struct gradient_block){op->offset, false, &one, gradient, 1,
                                                              op->packed_size});
}

#define COUNT(member, text, most)                                                                  \
    {#member, text, FIELD_INTEGER, offsetof(struct layer, member), .max = (most)}

const struct layer_type SIMD(embedding_layer) = {
    .variant = {"embedding", "Gives each column of a table a learned vector or scale.",
                FIELDS(COUNT(units, "The length of each vector.", MAX_EMBEDDING_UNITS),
                       COUNT(bins, "Of each quantile; 0 leaves the quantiles out.",
                             MAX_EMBEDDING_BINS),
                       {"roughness", "The bound of the first rises.", FIELD_NUMBER,
                        offsetof(struct layer, roughness), .max = 100},
                       {"term_gain", "What the terms' vectors are multiplied by.", FIELD_NUMBER,
                        offsetof(struct layer, term_gain), .max = 100},
                       COUNT(numbers, "The inputs that are neither one-hot nor terms.", MAX_WIDTH),
                       COUNT(quantiles, "How many of those, the last, are quantiles.", MAX_WIDTH),
                       COUNT(categories, "The one-hot columns.", MAX_WIDTH),
                       COUNT(texts, "The columns that are read as words.", MAX_WIDTH),
                       COUNT(terms, "Their inputs, which are the last.", MAX_WIDTH))},
    .output_shape = output_shape,
    .parameters = {"rises", "levels", "scales"},
    .parameter_shape = parameter_shape,
    .initialize = initialize,
    .pack = pack,
    .unpack = unpack,
    .span = span,
    .tabulate = tabulate,
    .op_size = sizeof(struct embedding),
    .plan = plan,
    .forward = forward,
    .backward = backward,
};
