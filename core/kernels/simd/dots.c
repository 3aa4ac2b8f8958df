/* Dot products, for where a matrix product would have to transpose or be mostly padding. */
#include "core/kernels/simd/simd.h"

/* Lane r is row r's product, for a constant `size` of rows. Those past `count` repeat the last,
 * which costs less than a branch. */
INLINE vector dots_of_group(struct matrix rows, size_t count, size_t size, const float *with)
{
    vector sums[LANES] = {0};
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

void SIMD(add_dots)(struct matrix rows, const float *with, float *out, size_t out_stride)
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
