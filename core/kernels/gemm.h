/* One instruction set's GEMMs, for its table of kernels. struct kernels says what each does. */
#pragma once

#include "core/kernels/kernels.h"
#include "core/kernels/vector.h"

/* A dense tile keeps three quarters of the registers for its sums. */
enum { TILE_SUMS = REGISTERS * 3 / 4 };
/* Eight sums are the fewest that keep two multipliers busy. */
enum { PANEL_VECTORS = 8 };

void SIMD(gemm)(const struct gemm *gemm);
void SIMD(gemm_bf16)(const struct gemm *gemm);
void SIMD(gemm_openblas)(const struct gemm *gemm);
void SIMD(gemm_sparse)(const struct gemm *whole);
double SIMD(density)(struct matrix matrix);
