/* The losses, and their gradients with respect to the network's outputs. */
#include "core/kernels/simd/simd.h"

#include <math.h>

INLINE float row_weight(const struct scoring *scoring, size_t row)
{
    return scoring->weights ? scoring->weights[scoring->rows[row]] : 1;
}

/* The padding reads as minus infinity, so that it has no probability. */
INLINE vector last_logits(struct matrix logits, size_t row, size_t column)
{
    vector_mask real = LANE_NUMBERS < (int32_t)(logits.columns - column);
    return vector_select(real, vector_load(matrix_row(logits, row) + column),
                         vector_splat(-INFINITY));
}

/* Up to a vector's worth of rows go together, so that they share the shuffles of their reductions,
 * a logarithm and a division. A row's last vector starts at column `last`. */
INLINE double cross_entropy_of_group(const struct scoring *scoring, size_t first, size_t count,
                                     size_t last)
{
    const struct matrix logits = matrix_rows(scoring->outputs, first, count);
    float *deltas = scoring->deltas + first * logits.stride;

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
        vector_store(deltas + r * logits.stride + last, parts[r]);
        for (size_t column = 0; column < last; column += LANES) {
            vector odds = vector_exp(vector_load(matrix_row(logits, r) + column) - largest[r]);
            vector_store(deltas + r * logits.stride + column, odds);
            parts[r] += odds;
        }
    }
    const vector totals = vector_fold(parts, FOLD_SUM);
    float logarithms[LANES], inverses[LANES];
    vector_store(logarithms, vector_log(totals));
    vector_store(inverses, 1 / totals);

    double loss = 0;
    for (size_t r = 0; r < count; r++) {
        uint32_t label = scoring->labels[scoring->rows[first + r]];
        float weight = row_weight(scoring, first + r), scale = weight * scoring->scale;
        loss += weight * (logarithms[r] + (largest[r] - matrix_row(logits, r)[label]));
        for (size_t column = 0; column <= last; column += LANES) {
            float *delta = deltas + r * logits.stride + column;
            vector truth = vector_keep(LANE_NUMBERS == (int32_t)(label - column), vector_splat(1));
            vector_store(delta, (vector_load(delta) * inverses[r] - truth) * scale);
        }
    }
    return loss;
}

double SIMD(cross_entropy)(const struct scoring *scoring)
{
    const size_t rows = scoring->outputs.rows,
                 last = round_up(scoring->outputs.columns, LANES) - LANES;
    double loss = 0;
    for (size_t first = 0; first < rows; first += LANES) {
        if (last == 0 && rows - first >= LANES) /* the common case, without its loops */
            loss += cross_entropy_of_group(scoring, first, LANES, 0);
        else
            loss += cross_entropy_of_group(scoring, first, min_size(LANES, rows - first), last);
    }
    return loss;
}

double SIMD(squared_error)(const struct scoring *scoring)
{
    const struct matrix outputs = scoring->outputs;
    const float scale = 2 * scoring->scale / (float)outputs.columns;
    double loss = 0;
    for (size_t row = 0; row < outputs.rows; row++) {
        const float *targets = scoring->targets + scoring->rows[row] * outputs.columns;
        float weight = row_weight(scoring, row);
        for (size_t column = 0; column < outputs.columns; column++) {
            float miss = matrix_row(outputs, row)[column] - targets[column];
            scoring->deltas[row * outputs.stride + column] = scale * weight * miss;
            loss += (double)weight * miss * miss;
        }
    }
    return loss / (double)outputs.columns;
}
