/* Softmax cross-entropy, computed from the logits so that it can't overflow. */
#include "core/kernels/vector.h"
#include "core/losses/loss.h"

#include <string.h>

/* The padding reads as minus infinity, so that it has no probability. */
INLINE vector last_logits(struct matrix logits, size_t row, size_t column)
{
    vector_mask real = LANE_NUMBERS < (int32_t)(logits.columns - column);
    return vector_select(real, vector_load(matrix_row(logits, row) + column),
                         vector_splat(-INFINITY));
}

/* Up to a vector's worth of rows go together, so that they share the shuffles of their reductions,
 * a logarithm and a division. A row's last vector starts at column `last`. */
INLINE double compute_group(const struct loss_batch *batch, size_t first, size_t count, size_t last)
{
    const struct matrix logits = matrix_rows(batch->outputs, first, count);
    float *gradient = batch->gradient + first * logits.stride;

    vector parts[LANES];
    UNROLL
    for (size_t r = 0; r < LANES; r++) {
        parts[r] = r < count ? last_logits(logits, r, last) : VECTOR_ZERO;
        for (size_t column = 0; r < count && column < last; column += LANES)
            parts[r] = vector_max(parts[r], vector_load(matrix_row(logits, r) + column));
    }
    float largest[LANES];
    vector_store(largest, vector_fold(parts, FOLD_MAX));

    UNROLL
    for (size_t r = 0; r < LANES; r++) {
        parts[r] = vector_splat(1);
        if (r >= count)
            continue;
        parts[r] = vector_exp(last_logits(logits, r, last) - largest[r]);
        vector_store(gradient + r * logits.stride + last, parts[r]);
        for (size_t column = 0; column < last; column += LANES) {
            vector odds = vector_exp(vector_load(matrix_row(logits, r) + column) - largest[r]);
            vector_store(gradient + r * logits.stride + column, odds);
            parts[r] += odds;
        }
    }
    const vector totals = vector_fold(parts, FOLD_SUM);
    float logarithms[LANES], inverses[LANES];
    vector_store(logarithms, vector_log(totals));
    vector_store(inverses, 1 / totals);

    double loss = 0;
    for (size_t r = 0; r < count; r++) {
        uint32_t label = batch->examples->labels[batch->rows[first + r]];
        float weight = loss_row_weight(batch, first + r), scale = weight * batch->scale;
        loss += weight * (logarithms[r] + (largest[r] - matrix_row(logits, r)[label]));
        for (size_t column = 0; column <= last; column += LANES) {
            float *to = gradient + r * logits.stride + column;
            vector truth = vector_keep(LANE_NUMBERS == (int32_t)(label - column), vector_splat(1));
            vector_store(to, (vector_load(to) * inverses[r] - truth) * scale);
        }
    }
    return loss;
}

static double compute(const struct loss_batch *batch)
{
    const size_t rows = batch->outputs.rows, last = round_up(batch->outputs.columns, LANES) - LANES;
    double loss = 0;
    for (size_t first = 0; first < rows; first += LANES) {
        if (last == 0 && rows - first >= LANES) /* the common case, without its loops */
            loss += compute_group(batch, first, LANES, 0);
        else
            loss += compute_group(batch, first, min_size(LANES, rows - first), last);
    }
    return loss;
}

static void softmax(float *logits, size_t classes)
{
    const float peak = logits[argmax(logits, classes)];
    double total = 0;
    for (size_t i = 0; i < classes; i++)
        total += logits[i] = expf(logits[i] - peak);
    for (size_t i = 0; i < classes; i++)
        logits[i] = (float)(logits[i] / total);
}

/* With probabilities p, the Hessian is diag(p) - p p'. */
static void multiply_hessian(const struct loss_batch *batch, const float *direction)
{
    const struct matrix logits = batch->outputs;
    for (size_t row = 0; row < logits.rows; row++) {
        const float *along = direction + row * logits.stride;
        float *p = batch->gradient + row * logits.stride;
        memcpy(p, matrix_row(logits, row), logits.columns * sizeof *p);
        softmax(p, logits.columns);
        /* Rounded, p does not quite sum to 1, which would swamp a confident row's curvature. */
        double sum = 0, total = 0;
        for (size_t i = 0; i < logits.columns; i++) {
            sum += (double)p[i] * along[i];
            total += p[i];
        }
        const double mean = sum / total;
        for (size_t i = 0; i < logits.columns; i++)
            p[i] *= (float)(batch->scale * loss_row_weight(batch, row) * (along[i] - mean));
    }
}

/* The logarithms of the classes' shares, whose loss is their entropy. */
static double best_constant([[maybe_unused]] const struct loss *loss,
                            const struct examples *examples, size_t classes, double *constant)
{
    for (size_t row = 0; row < examples->rows; row++)
        constant[examples->labels[row]] += examples_weight(examples, row);
    double entropy = 0;
    for (size_t i = 0; i < classes; i++) {
        double share = constant[i] / (double)examples->rows;
        constant[i] = log(share);
        entropy -= share > 0 ? share * constant[i] : 0;
    }
    return entropy;
}

const struct loss_type SIMD(cross_entropy_loss) = {
    .variant = {"cross_entropy", .help = "Softmax cross-entropy, for classification."},
    .task = TASK_CLASSIFICATION,
    .compute = compute,
    .multiply_hessian = multiply_hessian,
    .best_constant = best_constant,
    .link = softmax,
    .onnx_link = "Softmax",
};
