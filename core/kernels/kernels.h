/* The hot loops, as a table for each instruction set. Sizes and strides count floats. Unless a
 * kernel says otherwise, it works in whole vectors: rows must be padded to multiples of `lanes`. */
#pragma once

#include "core/kernels/dispatch.h"
#include "core/model/network.h"
#include "core/optim/update.h"

/* A block of a row-major matrix. */
struct matrix {
    float *values;
    size_t rows, columns, stride;
};

static inline float *matrix_row(struct matrix matrix, size_t row)
{
    return matrix.values + row * matrix.stride;
}

static inline struct matrix matrix_rows(struct matrix matrix, size_t first, size_t count)
{
    return (struct matrix){matrix_row(matrix, first), count, matrix.columns, matrix.stride};
}

static inline struct matrix matrix_columns(struct matrix matrix, size_t first, size_t count)
{
    return (struct matrix){matrix.values + first, matrix.rows, count, matrix.stride};
}

/* What becomes of a product's sums while they are still in registers. */
enum ending {
    ENDING_NONE,
    ENDING_RELU,
    ENDING_GATE,  /* zero wherever `factors` is not positive: ReLU's derivative */
    ENDING_SCALE, /* times `factors` */
};

/* Whole tiles cover any multiple of this many rows. */
enum { TILE_ROWS_MULTIPLE = 24 };
/* A sparse product goes through its rows once for each part of its depth that is this long. */
enum { SPARSE_DEPTH = 64 };

/* out = ending(start + left * right). A sparse one is at most a panel wide. */
struct product {
    struct matrix out;
    struct matrix right; /* its rows are the depth of the product, which may be 0 */
    /* Read one value at a time, so it needs no padding, and swapping the strides transposes it. */
    const float *left;
    size_t left_row_stride, left_depth_stride;
    const float *start; /* NULL for zeros; a stride of 0 repeats one row */
    size_t start_stride;
    enum ending ending;
    const float *factors; /* laid out like `out` */
};

/* Which units to drop depends on the key and on their place in the batch, and on nothing else. */
struct dropout {
    float rate;
    uint64_t key;
    size_t first_row, first_column;
};

/* A batch's outputs and what they should be. */
struct scoring {
    struct matrix outputs; /* with the true number of columns */
    float *deltas;         /* laid out like `outputs`; gets `scale` times each loss's gradient */
    const uint32_t *rows;  /* each row's index into the next three */
    const uint32_t *labels;
    const float *targets, *weights;
    float scale;
};

/* Each row's one-hot inputs, and the weights or gradient of inputs `first` and up. */
struct hot_inputs {
    const uint32_t *indices;
    size_t per_row;
    struct matrix table;
    size_t first;
    bool by_columns; /* an input has a column of the table, and not a row */
};

/* Consecutive parameters, whose gradient is the outer product of `factors` and `gradient`: so one
 * row's gradient need never be written out, and a single factor clips. */
struct update_span {
    float *weights, *moments[UPDATE_MAX_MOMENTS], *average;
    const float *factors, *gradient;
    size_t factor_count, gradient_count;
};

struct kernels {
    const char *name;
    size_t lanes;
    size_t panel;         /* how many columns a product should take at once */
    size_t block_rows;    /* how many rows a product should take at once; whole tiles */
    bool rounds_by_shape; /* a row's sums depend on how many other rows its product has */

    void (*multiply)(const struct product *product);
    /* The same, skipping the zeros of `left`, whose rows must be contiguous and padded. A table may
     * lack this and the next, and the three for pairs. */
    void (*multiply_sparse)(const struct product *product);
    /* The share of a matrix that is not zero, from a sample. */
    double (*density)(struct matrix matrix);
    /* A product where each float of both operands holds two bf16 that are neighbours in depth. */
    void (*multiply_pairs)(const struct product *product);
    /* These round neighbouring columns or rows to such pairs. The second may work in place. */
    void (*pair_columns)(struct matrix from, float *to, size_t to_stride);
    void (*pair_rows)(struct matrix from, float *to, size_t to_stride);

    /* Adds to out[r * out_stride] the dot product of row r and `with`. */
    void (*add_dots)(struct matrix rows, const float *with, float *out, size_t out_stride);
    /* Writes from.columns rows, which need not be a whole vector's worth, padded with zeros. */
    void (*transpose)(struct matrix from, float *to, size_t to_stride);
    void (*sum_rows)(struct matrix from, float *sums);
    void (*add)(float *sums, const float *left, const float *right, size_t count);
    double (*sum_squares)(const float *values, size_t count);
    /* Each row of `out` becomes `start` plus the table's rows that it names. */
    void (*gather_hot)(const struct hot_inputs *hot, const float *start, struct matrix out);
    /* Adds each row of `from` to the table's rows that it names. */
    void (*scatter_hot)(const struct hot_inputs *hot, struct matrix from);

    /* Applies the activation and dropout in place. `slopes`, if given, gets their derivative. */
    void (*activate)(enum activation activation, struct matrix values, float *slopes,
                     const struct dropout *dropout);
    /* Each returns the sum of the rows' weighted losses. */
    double (*cross_entropy)(const struct scoring *scoring);
    double (*squared_error)(const struct scoring *scoring);
    /* Returns the sum of the gradient's squares. */
    double (*update)(const struct update *update, const struct update_span *span);
};

/* The kernels for a network trained in batches of `rows`: a fixed rule, so that runs repeat. */
const struct kernels *kernels_choose(enum kernel_choice choice, const struct architecture *shape,
                                     size_t rows);
/* Our own products whatever the choice, so that a row's answer never depends on the other rows. */
const struct kernels *kernels_to_predict(enum kernel_choice choice);
bool kernels_available(enum kernel_choice choice);
bool kernels_have_bf16(const struct kernels *kernels);
