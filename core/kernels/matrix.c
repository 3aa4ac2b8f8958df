/* The matrix kernels around GEMM, and one instruction set's table of them all. */
#include "core/kernels/gemm.h"

INLINE void transpose_square(const float *from, size_t from_stride, size_t rows, size_t columns,
                             float *to, size_t to_stride)
{
    vector square[LANES];
    UNROLL
    for (size_t r = 0; r < LANES; r++)
        square[r] = r < rows ? vector_load(from + r * from_stride) : VECTOR_ZERO;
    vector_transpose(square);
    UNROLL
    for (size_t c = 0; c < LANES; c++) {
        if (c < columns)
            vector_store(to + c * to_stride, square[c]);
    }
}

static void transpose(struct matrix from, float *to, size_t to_stride)
{
    for (size_t row = 0; row < from.rows; row += LANES) {
        for (size_t column = 0; column < from.columns; column += LANES) {
            const float *source = matrix_row(from, row) + column;
            float *destination = to + column * to_stride + row;
            size_t rows = from.rows - row, columns = from.columns - column;
            if (rows >= LANES && columns >= LANES)
                transpose_square(source, from.stride, LANES, LANES, destination, to_stride);
            else
                transpose_square(source, from.stride, rows, columns, destination, to_stride);
        }
    }
}

#if HAS_BF16
static void pack_bf16_columns(struct matrix from, float *to, size_t to_stride)
{
    for (size_t row = 0; row < from.rows; row++) {
        const float *source = matrix_row(from, row);
        for (size_t column = 0; column < from.columns; column += 2 * LANES) {
            vector high =
                column + LANES < from.columns ? vector_load(source + column + LANES) : VECTOR_ZERO;
            vector_store(to + row * to_stride + column / 2,
                         vector_to_bf16(vector_load(source + column), high));
        }
    }
}

static void pack_bf16_rows(struct matrix from, float *to, size_t to_stride)
{
    for (size_t row = 0; row < from.rows; row += 2) {
        const float *source = matrix_row(from, row);
        for (size_t column = 0; column < from.columns; column += LANES) {
            vector second =
                row + 1 < from.rows ? vector_load(source + from.stride + column) : VECTOR_ZERO;
            vector_store(to + row / 2 * to_stride + column,
                         vector_interleave_bf16(vector_load(source + column), second));
        }
    }
}
#endif

/* Lane r is row r's product, for a constant `size` of rows. Those past `count` repeat the last,
 * which costs less than a branch. */
INLINE vector dots_of_group(struct matrix rows, size_t count, size_t size, const float *with)
{
    vector sums[LANES] = {};
    UNROLL
    for (size_t r = 0; r < size; r++)
        sums[r] = vector_load(matrix_row(rows, min_size(r, count - 1))) * vector_load(with);
    for (size_t column = LANES; column < rows.columns; column += LANES) {
        vector factor = vector_load(with + column);
        UNROLL
        for (size_t r = 0; r < size; r++)
            sums[r] += vector_load(matrix_row(rows, min_size(r, count - 1)) + column) * factor;
    }
    return vector_fold(sums, FOLD_SUM);
}

INLINE void add_lanes(vector dots, size_t count, float *out, size_t out_stride)
{
    float each[LANES];
    vector_store(each, dots);
    for (size_t r = 0; r < count; r++)
        out[r * out_stride] += each[r];
}

static void add_dots(struct matrix rows, const float *with, float *out, size_t out_stride)
{
    enum { SMALL_GROUP = 4 };
    if (rows.columns == 0)
        return;
    size_t first = 0;
    for (; first + LANES <= rows.rows; first += LANES) {
        vector dots = dots_of_group(matrix_rows(rows, first, LANES), LANES, LANES, with);
        if (out_stride == 1)
            vector_store(out + first, vector_load(out + first) + dots);
        else
            add_lanes(dots, LANES, out + first * out_stride, out_stride);
    }
    for (; first < rows.rows; first += SMALL_GROUP) {
        size_t count = min_size(SMALL_GROUP, rows.rows - first);
        add_lanes(dots_of_group(matrix_rows(rows, first, count), count, SMALL_GROUP, with), count,
                  out + first * out_stride, out_stride);
    }
}

/* Additions wait for each other, so a long sum runs as several chains. */
enum { CHAINS = 4 };

static void sum_rows(struct matrix from, float *sums)
{
    for (size_t column = 0; column < from.columns; column += LANES) {
        vector chains[CHAINS] = {};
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

static void add(float *sums, const float *left, const float *right, size_t count)
{
    for (size_t i = 0; i < count; i += LANES)
        vector_store(sums + i, vector_load(left + i) + vector_load(right + i));
}

static double sum_squares(const float *values, size_t count)
{
    vector chains[CHAINS] = {};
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
INLINE float *hot_values(const struct one_hot *hot, size_t row, size_t slot)
{
    size_t index = hot->indices[row * hot->per_row + slot] - hot->first;
    if (hot->by_columns)
        return index < hot->table.columns ? hot->table.values + index : nullptr;
    return index < hot->table.rows ? matrix_row(hot->table, index) : nullptr;
}

/* The sums are at most a vector. */
INLINE void gather_columns(const struct one_hot *hot, size_t row, const float *start, float *sums)
{
    vector_store(sums, vector_load(start));
    for (size_t slot = 0; slot < hot->per_row; slot++) {
        const float *weights = hot_values(hot, row, slot);
        for (size_t i = 0; weights && i < hot->table.rows; i++)
            sums[i] += weights[i * hot->table.stride];
    }
}

INLINE void gather_rows(const struct one_hot *hot, size_t row, const float *start, float *out)
{
    for (size_t column = 0; column < hot->table.columns; column += PANEL_VECTORS * LANES) {
        size_t vectors = divide_up(hot->table.columns - column, LANES);
        vector sums[PANEL_VECTORS] = {};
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

static void gather(const struct one_hot *hot, const float *start, struct matrix out)
{
    for (size_t row = 0; row < out.rows; row++) {
        if (hot->by_columns)
            gather_columns(hot, row, start, matrix_row(out, row));
        else
            gather_rows(hot, row, start, matrix_row(out, row));
    }
}

static void scatter(const struct one_hot *hot, struct matrix from)
{
    for (size_t row = 0; row < from.rows; row++) {
        const float *terms = matrix_row(from, row);
        for (size_t slot = 0; slot < hot->per_row; slot++) {
            float *sums = hot_values(hot, row, slot);
            if (sums && !hot->by_columns)
                add(sums, sums, terms, from.columns);
            for (size_t i = 0; sums && hot->by_columns && i < from.columns; i++)
                sums[i * hot->table.stride] += terms[i];
        }
    }
}

#define SHARED_KERNELS                                                                             \
    .isa = SIMD_ISA, .lanes = LANES, .add_dots = add_dots, .transpose = transpose,                 \
    .sum_rows = sum_rows, .add = add, .sum_squares = sum_squares, .gather = gather,                \
    .scatter = scatter

const struct kernels SIMD(own_kernels) = {
    .name = SIMD_NAME,
    .panel = PANEL_VECTORS * LANES,
    .block_rows = 48,
    .gemm = SIMD(gemm),
    .gemm_sparse = SIMD(gemm_sparse),
    .density = SIMD(density),
#if HAS_BF16
    .gemm_bf16 = SIMD(gemm_bf16),
    .pack_bf16_columns = pack_bf16_columns,
    .pack_bf16_rows = pack_bf16_rows,
#endif
    SHARED_KERNELS,
};

/* OpenBLAS packs its operands on every call, so it wants large blocks. */
const struct kernels SIMD(openblas_kernels) = {
    .name = "openblas",
    .panel = 256,
    .block_rows = 240,
    .rounds_by_shape = true,
    .gemm = SIMD(gemm_openblas),
    SHARED_KERNELS,
};
