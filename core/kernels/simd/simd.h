/* One instruction set's kernels. struct kernels says what each does. */
#pragma once

#include "core/base/numbers.h"
#include "core/kernels/kernels.h"
#include "core/kernels/simd/vector.h"

/* A dense tile keeps three quarters of the registers for its sums. */
enum { TILE_SUMS = REGISTERS * 3 / 4 };
/* Eight sums are the fewest that keep two multipliers busy. */
enum { PANEL_VECTORS = 8 };

void SIMD(multiply)(const struct product *product);
void SIMD(multiply_openblas)(const struct product *product);
void SIMD(multiply_sparse)(const struct product *whole);
double SIMD(density)(struct matrix matrix);
void SIMD(multiply_pairs)(const struct product *product);
void SIMD(pair_columns)(struct matrix from, float *to, size_t to_stride);
void SIMD(pair_rows)(struct matrix from, float *to, size_t to_stride);
void SIMD(add_dots)(struct matrix rows, const float *with, float *out, size_t out_stride);
void SIMD(transpose)(struct matrix from, float *to, size_t to_stride);
void SIMD(sum_rows)(struct matrix from, float *sums);
void SIMD(add)(float *sums, const float *left, const float *right, size_t count);
double SIMD(sum_squares)(const float *values, size_t count);
void SIMD(gather_hot)(const struct hot_inputs *hot, const float *start, struct matrix out);
void SIMD(scatter_hot)(const struct hot_inputs *hot, struct matrix from);
void SIMD(activate)(enum activation activation, struct matrix values, float *slopes,
                    const struct dropout *dropout);
double SIMD(cross_entropy)(const struct scoring *scoring);
double SIMD(squared_error)(const struct scoring *scoring);
double SIMD(update)(const struct update *update, const struct update_span *span);
