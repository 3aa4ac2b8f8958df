/* Sums of rows: for biases, one-hot inputs and whole gradients. */
#include "core/kernels/simd/simd.h"

/* Additions wait for each other, so a long sum runs as several chains. */
enum { CHAINS = 4 };

void SIMD(sum_rows)(struct matrix from, float *sums)
{
    for (size_t column = 0; column < from.columns; column += LANES) {
        vector chains[CHAINS] = {0};
        size_t row = 0;
        for (; row + CHAINS <= from.rows; row += CHAINS) {
            UNROLL
            for (int i = 0; i < CHAINS; i++)
                chains[i] += vector_load(matrix_row(from, row + i) + column);
        }
        for (; row < from.rows; row++)
            chains[0] += vector_load(matrix_row(from, row) + column);
        vector_store(sums + column, (chains[0] + chains[1]) + (chains[2] + chains[3]));
    }
}

void SIMD(add)(float *sums, const float *left, const float *right, size_t count)
{
    for (size_t i = 0; i < count; i += LANES)
        vector_store(sums + i, vector_load(left + i) + vector_load(right + i));
}

double SIMD(sum_squares)(const float *values, size_t count)
{
    vector chains[CHAINS] = {0};
    for (size_t first = 0; first < count; first += CHAINS * LANES) {
        UNROLL
        for (size_t i = 0; i < CHAINS; i++) {
            vector value =
                first + i * LANES < count ? vector_load(values + first + i * LANES) : VECTOR_ZERO;
            chains[i] += value * value;
        }
    }
    return vector_sum((chains[0] + chains[1]) + (chains[2] + chains[3]));
}

/* An input's first value, or NULL if the table lacks it. One below `first` wraps around, and is
 * lacking. */
INLINE float *hot_values(const struct hot_inputs *hot, size_t row, size_t slot)
{
    size_t index = hot->indices[row * hot->per_row + slot] - hot->first;
    if (hot->by_columns)
        return index < hot->table.columns ? hot->table.values + index : NULL;
    return index < hot->table.rows ? matrix_row(hot->table, index) : NULL;
}

/* The sums are at most a vector. */
INLINE void gather_columns(const struct hot_inputs *hot, size_t row, const float *start,
                           float *sums)
{
    vector_store(sums, vector_load(start));
    for (size_t slot = 0; slot < hot->per_row; slot++) {
        const float *weights = hot_values(hot, row, slot);
        for (size_t i = 0; weights && i < hot->table.rows; i++)
            sums[i] += weights[i * hot->table.stride];
    }
}

INLINE void gather_rows(const struct hot_inputs *hot, size_t row, const float *start, float *out)
{
    for (size_t column = 0; column < hot->table.columns; column += PANEL_VECTORS * LANES) {
        size_t vectors = divide_up(hot->table.columns - column, LANES);
        vector sums[PANEL_VECTORS] = {0};
        for (size_t slot = 0; slot < hot->per_row; slot++) {
            const float *weights = hot_values(hot, row, slot);
            UNROLL
            for (size_t v = 0; v < PANEL_VECTORS; v++) {
                if (weights && v < vectors)
                    sums[v] += vector_load(weights + column + v * LANES);
            }
        }
        UNROLL
        for (size_t v = 0; v < PANEL_VECTORS; v++) {
            size_t at = column + v * LANES;
            if (v < vectors)
                vector_store(out + at, sums[v] + vector_load(start + at));
        }
    }
}

void SIMD(gather_hot)(const struct hot_inputs *hot, const float *start, struct matrix out)
{
    for (size_t row = 0; row < out.rows; row++) {
        if (hot->by_columns)
            gather_columns(hot, row, start, matrix_row(out, row));
        else
            gather_rows(hot, row, start, matrix_row(out, row));
    }
}

void SIMD(scatter_hot)(const struct hot_inputs *hot, struct matrix from)
{
    for (size_t row = 0; row < from.rows; row++) {
        const float *terms = matrix_row(from, row);
        for (size_t slot = 0; slot < hot->per_row; slot++) {
            float *sums = hot_values(hot, row, slot);
            if (sums && !hot->by_columns)
                SIMD(add)(sums, sums, terms, from.columns);
            for (size_t i = 0; sums && hot->by_columns && i < from.columns; i++)
                sums[i * hot->table.stride] += terms[i];
        }
    }
}
