/* Prints, as JSON, how many floating-point operations a second one core can do: nothing but
 * multiply-adds on registers, with the instruction set that this file is compiled for. */
#include "core/kernels/gemm.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

enum { ROUNDS = 4000000, TRIES = 10 };

static volatile float opaque = 1;

static double now_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

INLINE double peak(bool bf16)
{
    double best = 0;
    for (int try = 0; try < TRIES; try++) {
        vector sums[TILE_SUMS], factor = vector_splat(opaque - 1);
#pragma GCC unroll 24
        for (int i = 0; i < TILE_SUMS; i++)
            sums[i] = vector_splat(opaque);
        double start = now_seconds();
        for (int round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 24
            for (int i = 0; i < TILE_SUMS; i++)
                sums[i] = vector_multiply_add(sums[i], sums[i], factor, bf16);
        }
#pragma GCC unroll 24
        for (int i = 0; i < TILE_SUMS; i++)
            opaque = sums[i][0];
        best =
            fmax(best, (bf16 ? 4.0 : 2.0) * LANES * TILE_SUMS * ROUNDS / (now_seconds() - start));
    }
    return best;
}

int main(void)
{
    printf("{\"fp32\": %.0f", peak(false));
#if HAS_BF16
    if (__builtin_cpu_supports("avx512bf16"))
        printf(", \"bf16\": %.0f", peak(true));
#endif
    puts("}");
    return 0;
}
