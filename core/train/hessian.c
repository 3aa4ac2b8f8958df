/* Pearlmutter's method: differentiate the forward and backward passes along the direction. An
 * `r_` array is the derivative of its namesake. */
#include "core/train/hessian.h"

#include "core/base/random.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LAYER_ARRAYS = 6 };

struct layer {
    size_t inputs, outputs;
    size_t weights, biases; /* where they start among the parameters */
    const double *in;       /* rows x inputs; the rest are rows x outputs */
    double *out;            /* g(z); in the last layer, probabilities or predictions */
    double *slope;          /* g'(z) */
    double *bend;           /* g''(z) times dloss/dout */
    double *delta;          /* dloss/dz */
    double *r_z;            /* becomes r_delta on the way back */
    double *r_out;
};

struct hessian {
    struct architecture shape;
    size_t rows;
    double loss;
    double *parameters, *inputs;
    double *shares; /* each row's part in the mean */
    struct layer layers[NETWORK_MAX_LAYERS];
    double memory[];
};

/* out (rows x outputs) += in * weights' */
static void add_forward(const struct hessian *hessian, const struct layer *layer, const double *in,
                        const double *parameters, double *out)
{
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, hessian->rows, layer->outputs,
                layer->inputs, 1, in, layer->inputs, parameters + layer->weights, layer->inputs, 1,
                out, layer->outputs);
}

/* back (rows x inputs) += delta * weights */
static void add_backward(const struct hessian *hessian, const struct layer *layer,
                         const double *delta, const double *parameters, double *back)
{
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, hessian->rows, layer->inputs,
                layer->outputs, 1, delta, layer->outputs, parameters + layer->weights,
                layer->inputs, 1, back, layer->inputs);
}

/* weights (outputs x inputs) += delta' * in */
static void add_to_weights(const struct hessian *hessian, const struct layer *layer,
                           const double *delta, const double *in, double *parameters)
{
    cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, layer->outputs, layer->inputs,
                hessian->rows, 1, delta, layer->outputs, in, layer->inputs, 1,
                parameters + layer->weights, layer->inputs);
}

static void add_to_layer(const struct hessian *hessian, const struct layer *layer,
                         const double *delta, double *parameters)
{
    add_to_weights(hessian, layer, delta, layer->in, parameters);
    for (size_t row = 0; row < hessian->rows; row++)
        cblas_daxpy(layer->outputs, 1, delta + row * layer->outputs, 1, parameters + layer->biases,
                    1);
}

static void apply_layer(const struct hessian *hessian, const struct layer *layer,
                        const double *parameters, double *z)
{
    for (size_t row = 0; row < hessian->rows; row++)
        memcpy(z + row * layer->outputs, parameters + layer->biases, layer->outputs * sizeof *z);
    add_forward(hessian, layer, layer->in, parameters, z);
}

struct curve {
    double value, slope, bend;
};

static struct curve activate(enum activation activation, double z)
{
    if (activation == ACTIVATION_RELU || activation == ACTIVATION_LEAKY_RELU) {
        double slope = z > 0 ? 1 : activation == ACTIVATION_RELU ? 0 : LEAKY_RELU_SLOPE;
        return (struct curve){slope * z, slope, 0};
    }
    if (activation == ACTIVATION_TANH) {
        double t = tanh(z);
        return (struct curve){t, 1 - t * t, -2 * t * (1 - t * t)};
    }
    double s = 1 / (1 + exp(-z));
    struct curve sigmoid = {s, s * (1 - s), s * (1 - s) * (1 - 2 * s)};
    if (activation == ACTIVATION_SIGMOID)
        return sigmoid;
    return (struct curve){z * s, s + z * sigmoid.slope, 2 * sigmoid.slope + z * sigmoid.bend};
}

static void forward(struct hessian *hessian)
{
    for (size_t l = 0; l < hessian->shape.layers; l++) {
        const struct layer *layer = &hessian->layers[l];
        apply_layer(hessian, layer, hessian->parameters, layer->out);
        if (l + 1 == hessian->shape.layers)
            break;
        for (size_t i = 0; i < hessian->rows * layer->outputs; i++) {
            struct curve curve = activate(hessian->shape.activation, layer->out[i]);
            layer->out[i] = curve.value;
            layer->slope[i] = curve.slope;
            layer->bend[i] = curve.bend;
        }
    }
}

/* Turns the logits into probabilities. These two fill `delta` and return the row's loss. */
static double cross_entropy(double *out, size_t count, uint32_t label, double *delta)
{
    double peak = out[0], total = 0;
    for (size_t i = 1; i < count; i++)
        peak = fmax(peak, out[i]);
    double margin = peak - out[label];
    for (size_t i = 0; i < count; i++)
        total += out[i] = exp(out[i] - peak);
    for (size_t i = 0; i < count; i++) {
        out[i] /= total;
        delta[i] = out[i] - (i == label);
    }
    return margin + log(total);
}

static double squared_error(const double *out, size_t count, const float *targets, double *delta)
{
    double loss = 0;
    for (size_t i = 0; i < count; i++) {
        double miss = out[i] - targets[i];
        loss += miss * miss / (double)count;
        delta[i] = 2 * miss / (double)count;
    }
    return loss;
}

/* One row from each of `hessian->rows` equal stretches of the examples. */
static size_t sampled_row(const struct hessian *hessian, const struct examples *examples, size_t i)
{
    size_t first = i * examples->rows / hessian->rows;
    size_t end = (i + 1) * examples->rows / hessian->rows;
    return first + random_bits(random_key(0, RANDOM_PROBE), i) % (end - first);
}

static void gather(struct hessian *hessian, const struct examples *examples)
{
    for (size_t i = 0; i < hessian->rows; i++) {
        size_t row = sampled_row(hessian, examples, i);
        double *inputs = hessian->inputs + i * hessian->shape.width[0];
        for (size_t j = 0; j < examples->dense_width; j++)
            inputs[j] = examples->dense[row * examples->dense_width + j];
        for (size_t j = 0; j < examples->hot_count; j++)
            if (examples->hot[row * examples->hot_count + j] != NO_HOT_INPUT)
                inputs[examples->hot[row * examples->hot_count + j]] = 1;
        hessian->shares[i] =
            (examples->weights ? examples->weights[row] : 1) / (double)hessian->rows;
    }
}

static void backward(struct hessian *hessian, const struct examples *examples)
{
    const struct layer *last = &hessian->layers[hessian->shape.layers - 1];
    size_t count = last->outputs;
    for (size_t i = 0; i < hessian->rows; i++) {
        size_t row = sampled_row(hessian, examples, i);
        double *out = last->out + i * count, *delta = last->delta + i * count;
        double loss = hessian->shape.task == TASK_CLASSIFICATION
                          ? cross_entropy(out, count, examples->labels[row], delta)
                          : squared_error(out, count, examples->targets + row * count, delta);
        hessian->loss += hessian->shares[i] * loss;
        cblas_dscal(count, hessian->shares[i], delta, 1);
    }
    for (const struct layer *layer = last; layer > hessian->layers; layer--) {
        const struct layer *below = layer - 1;
        add_backward(hessian, layer, layer->delta, hessian->parameters, below->delta);
        for (size_t i = 0; i < hessian->rows * below->outputs; i++) {
            below->bend[i] *= below->delta[i];
            below->delta[i] *= below->slope[i];
        }
    }
}

static double *take(double **next, size_t count)
{
    *next += count;
    return *next - count;
}

static void lay_out(struct hessian *hessian, const struct network *network)
{
    const struct architecture *shape = &hessian->shape;
    double *next = hessian->memory;
    hessian->parameters = take(&next, shape_parameters(shape));
    hessian->shares = take(&next, hessian->rows);
    hessian->inputs = take(&next, hessian->rows * shape->width[0]);
    for (size_t l = 0; l < shape->layers; l++) {
        struct layer *layer = &hessian->layers[l];
        *layer = (struct layer){.inputs = shape->width[l],
                                .outputs = shape->width[l + 1],
                                .weights = network_weights(network, l) - network->parameters,
                                .biases = network_biases(network, l) - network->parameters,
                                .in = l ? layer[-1].out : hessian->inputs};
        double **arrays[LAYER_ARRAYS] = {&layer->out,   &layer->slope, &layer->bend,
                                         &layer->delta, &layer->r_z,   &layer->r_out};
        for (size_t i = 0; i < LAYER_ARRAYS; i++)
            *arrays[i] = take(&next, hessian->rows * layer->outputs);
    }
}

struct hessian *hessian_new(const struct network *network, const struct examples *examples,
                            size_t rows, struct error *error)
{
    const struct architecture *shape = &network->shape;
    size_t parameters = shape_parameters(shape);
    size_t units = shape_hidden_units(shape) + shape->width[shape->layers];
    size_t row_size = 1 + shape->width[0] + LAYER_ARRAYS * units;
    struct hessian *hessian =
        calloc(1, sizeof *hessian + (parameters + rows * row_size) * sizeof(double));
    if (!hessian) {
        (void)error_no_memory(error);
        return NULL;
    }
    hessian->shape = *shape;
    hessian->rows = rows;
    lay_out(hessian, network);
    for (size_t i = 0; i < parameters; i++)
        hessian->parameters[i] = network->parameters[i];
    gather(hessian, examples);
    forward(hessian);
    backward(hessian, examples);
    return hessian;
}

void hessian_free(struct hessian *hessian)
{
    free(hessian);
}

double hessian_loss(const struct hessian *hessian)
{
    return hessian->loss;
}

void hessian_gradient(const struct hessian *hessian, double *gradient)
{
    memset(gradient, 0, shape_parameters(&hessian->shape) * sizeof *gradient);
    for (size_t l = 0; l < hessian->shape.layers; l++)
        add_to_layer(hessian, &hessian->layers[l], hessian->layers[l].delta, gradient);
}

/* Turns the last layer's r_z into r_delta. */
static void bend_loss(const struct hessian *hessian, const struct layer *last)
{
    size_t count = last->outputs;
    for (size_t row = 0; row < hessian->rows; row++) {
        double *r = last->r_z + row * count, share = hessian->shares[row];
        if (hessian->shape.task == TASK_REGRESSION) {
            cblas_dscal(count, 2 * share / (double)count, r, 1);
            continue;
        }
        const double *probabilities = last->out + row * count;
        double mean = cblas_ddot(count, probabilities, 1, r, 1);
        for (size_t i = 0; i < count; i++)
            r[i] = share * probabilities[i] * (r[i] - mean);
    }
}

void hessian_multiply(struct hessian *hessian, const double *direction, double *sum)
{
    const struct layer *first = hessian->layers, *last = first + hessian->shape.layers - 1;
    for (const struct layer *layer = first; layer <= last; layer++) {
        apply_layer(hessian, layer, direction, layer->r_z);
        if (layer > first)
            add_forward(hessian, layer, layer[-1].r_out, hessian->parameters, layer->r_z);
        for (size_t i = 0; layer < last && i < hessian->rows * layer->outputs; i++)
            layer->r_out[i] = layer->slope[i] * layer->r_z[i];
    }
    bend_loss(hessian, last);
    for (const struct layer *layer = last; layer > first; layer--) {
        const struct layer *below = layer - 1;
        size_t size = hessian->rows * below->outputs;
        add_to_layer(hessian, layer, layer->r_z, sum);
        add_to_weights(hessian, layer, layer->delta, below->r_out, sum);
        double *r_back = memset(below->r_out, 0, size * sizeof *r_back);
        add_backward(hessian, layer, layer->r_z, hessian->parameters, r_back);
        add_backward(hessian, layer, layer->delta, direction, r_back);
        for (size_t i = 0; i < size; i++)
            below->r_z[i] = below->bend[i] * below->r_z[i] + below->slope[i] * r_back[i];
    }
    add_to_layer(hessian, first, first->r_z, sum);
}
