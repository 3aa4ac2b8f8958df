/* What ordinary C needs in order to run fast: wide vectors, and no subnormal numbers. */
#pragma once

#include <stdint.h>

/* Marks a function whose plain loops gain from wider vectors. It is compiled for AVX2 too, and the
 * loader picks a copy; both give the same bits. Clang can't combine the two attributes, and the
 * loader picks before ThreadSanitizer starts. */
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define VECTORIZED __attribute__((target_clones("avx2", "default"), flatten))
#else
#define VECTORIZED
#endif

/* Subnormal numbers are many times slower, and decaying optimizer state ends up among them. This
 * makes the calling thread treat them as zero, and returns the mode to restore afterwards. */
uint64_t flush_to_zero_begin(void);
void flush_to_zero_end(uint64_t mode);
