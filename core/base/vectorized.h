/* Marks a function whose plain loops gain from wider vectors. It is compiled for AVX2 too, and the
 * loader picks a copy. Both give the same bits. */
#pragma once

/* Clang can't combine the two attributes, and the loader picks before ThreadSanitizer starts. */
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define VECTORIZED __attribute__((target_clones("avx2", "default"), flatten))
#else
#define VECTORIZED
#endif
