/* The vector vocabulary: all that differs between instruction sets. A file that includes
 * this is compiled once for each, and names what it exports with SIMD(). */
#pragma once

#include <float.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__AVX512F__)
#include <immintrin.h>
#define SIMD(name) name##_avx512
#define SIMD_NAME "avx512"
#define SIMD_ISA ISA_AVX512
#define LANES 16
#define REGISTERS 32
#define EVERY_OTHER_LANE(n)                                                                        \
    (n), (n) + 2, (n) + 4, (n) + 6, (n) + 8, (n) + 10, (n) + 12, (n) + 14, (n) + 16, (n) + 18,     \
        (n) + 20, (n) + 22, (n) + 24, (n) + 26, (n) + 28, (n) + 30
#define vector_max (vector) _mm512_max_ps
#define vector_min (vector) _mm512_min_ps
#define vector_fma (vector) _mm512_fmadd_ps
#define vector_nonzero_bits(v) (uint64_t)_mm512_cmpneq_ps_mask(v, VECTOR_ZERO)
#elif defined(__AVX2__)
#include <immintrin.h>
#define SIMD(name) name##_avx2
#define SIMD_NAME "avx2"
#define SIMD_ISA ISA_AVX2
#define LANES 8
#define REGISTERS 16
#define EVERY_OTHER_LANE(n) (n), (n) + 2, (n) + 4, (n) + 6, (n) + 8, (n) + 10, (n) + 12, (n) + 14
#define vector_max (vector) _mm256_max_ps
#define vector_min (vector) _mm256_min_ps
#define vector_fma (vector) _mm256_fmadd_ps
#define vector_sqrt (vector) _mm256_sqrt_ps
#define vector_nonzero_bits(v) (uint64_t)_mm256_movemask_ps((vector)((v) != 0))
#else
#define SIMD(name) name##_baseline
#define SIMD_NAME "baseline"
#define SIMD_ISA ISA_BASELINE
#define LANES 4
#define EVERY_OTHER_LANE(n) (n), (n) + 2, (n) + 4, (n) + 6
#if defined(__x86_64__)
#include <emmintrin.h>
#define REGISTERS 16
#define vector_max (vector) _mm_max_ps
#define vector_min (vector) _mm_min_ps
#define vector_fma(a, b, c) ((a) * (b) + (c))
#define vector_sqrt (vector) _mm_sqrt_ps
#define vector_nonzero_bits(v) (uint64_t)_mm_movemask_ps((vector)((v) != 0))
#elif defined(__aarch64__)
#include <arm_neon.h>
#define REGISTERS 32
#define vector_max (vector) vmaxq_f32
#define vector_min (vector) vminq_f32
#define vector_fma(a, b, c) (vector) vfmaq_f32(c, a, b)
#define vector_sqrt (vector) vsqrtq_f32
#define vector_nonzero_bits(v) (uint64_t)vaddvq_s32(((v) != 0) & (vector_mask){1, 2, 4, 8})
#else
#error "the kernels need x86-64 or AArch64"
#endif
#endif
/* vector_max and vector_min pass on a NaN in their second argument, so constants go first.
 * Running sums use vector_fma: left to itself, GCC fuses them in some tiles and not in others, and
 * a row's bits would depend on the rows beside it. */

/* Constant arguments must reach these functions' loops, which then unroll into registers. */
#define INLINE [[gnu::always_inline]] static inline
#define UNROLL _Pragma("GCC unroll 16")

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));
typedef float unaligned_vector __attribute__((vector_size(sizeof(vector)), aligned(sizeof(float))));
typedef int32_t vector_mask __attribute__((vector_size(sizeof(vector))));
typedef uint32_t vector_bits __attribute__((vector_size(sizeof(vector))));

#define VECTOR_ZERO ((vector){})
#define LANE_NUMBERS ((vector_mask){EVERY_OTHER_LANE(0)} / 2)

INLINE vector vector_load(const float *from)
{
    return *(const unaligned_vector *)from;
}

INLINE void vector_store(float *to, vector value)
{
    *(unaligned_vector *)to = value;
}

INLINE vector vector_splat(float value)
{
    return value - VECTOR_ZERO;
}

#ifdef __AVX512F__
/* An estimate and a Newton step, good to the last bit or two, leave the divider free to divide.
 * FLT_MIN keeps the estimate finite at 0, and taking 1 from its exponent halves it. */
INLINE vector vector_sqrt(vector x)
{
    vector inverse = _mm512_rsqrt14_ps(x + FLT_MIN), root = x * inverse;
    vector half_inverse = (vector)((vector_bits)inverse - (1 << 23));
    return root * (1.5F - root * half_inverse);
}
#endif

/* `value` where the mask is set, and zero elsewhere. */
INLINE vector vector_keep(vector_mask mask, vector value)
{
    return (vector)(mask & (vector_mask)value);
}

INLINE vector vector_select(vector_mask mask, vector set, vector clear)
{
    return (vector)((mask & (vector_mask)set) | (~mask & (vector_mask)clear));
}

INLINE vector vector_evens(vector low, vector high)
{
    return __builtin_shufflevector(low, high, EVERY_OTHER_LANE(0));
}

INLINE vector vector_odds(vector low, vector high)
{
    return __builtin_shufflevector(low, high, EVERY_OTHER_LANE(1));
}

INLINE float vector_sum(vector value)
{
    UNROLL
    for (int width = LANES; width > 1; width /= 2)
        value = vector_evens(value, value) + vector_odds(value, value);
    return value[0];
}

enum fold { FOLD_SUM, FOLD_MAX };

/* Lane i of the result is the sum or the largest of parts[i]. Overwrites the parts. */
INLINE vector vector_fold(vector parts[LANES], enum fold fold)
{
    UNROLL
    for (int count = LANES / 2; count > 0; count /= 2) {
        UNROLL
        for (int i = 0; i < count; i++) {
            vector evens = vector_evens(parts[2 * i], parts[2 * i + 1]);
            vector odds = vector_odds(parts[2 * i], parts[2 * i + 1]);
            parts[i] = fold == FOLD_SUM ? evens + odds : vector_max(evens, odds);
        }
    }
    return parts[0];
}

INLINE void vector_transpose(vector rows[LANES])
{
    UNROLL
    for (int width = LANES; width > 1; width /= 2) {
        vector dealt[LANES];
        UNROLL
        for (int i = 0; i < LANES / 2; i++) {
            dealt[i] = vector_evens(rows[2 * i], rows[2 * i + 1]);
            dealt[i + LANES / 2] = vector_odds(rows[2 * i], rows[2 * i + 1]);
        }
        UNROLL
        for (int i = 0; i < LANES; i++)
            rows[i] = dealt[i];
    }
}

/* e^x as power * (1 + rest), so that e^x - 1 keeps its precision near 0. Zero below -88. */
INLINE void vector_exp_parts(vector x, vector *power, vector *rest)
{
    const float rounder = 0x1.8p23F; /* adding it leaves an integer in the low bits */
    const float ln2_high = 0.693359375F, ln2_low = -2.12194440e-4F;
    x = vector_min(vector_splat(88), vector_max(vector_splat(-88), x));
    vector rounded = x * 1.44269504F + rounder;
    vector twos = rounded - rounder;
    vector r = x - twos * ln2_high - twos * ln2_low;
    *power = (vector)(((vector_bits)rounded + 127) << 23);
    *rest =
        r + r * r * (1.F / 2 + r * (1.F / 6 + r * (1.F / 24 + r * (1.F / 120 + r * (1.F / 720)))));
}

INLINE vector vector_exp(vector x)
{
    vector power, rest;
    vector_exp_parts(x, &power, &rest);
    return power * rest + power;
}

INLINE vector vector_expm1(vector x)
{
    vector power, rest;
    vector_exp_parts(x, &power, &rest);
    return power * rest + (power - 1);
}

/* For x of at least 1: its exponent, plus the series of atanh for the rest. */
INLINE vector vector_log(vector x)
{
    const int32_t root_of_half = 0x3f3504f3;
    vector_mask twos = ((vector_mask)x - root_of_half) >> 23;
    vector rest = (vector)((vector_mask)x - (twos << 23));
    vector s = (rest - 1) / (rest + 1), t = s * s;
    return __builtin_convertvector(twos, vector) * 0.693147181F +
           s * (2 + t * (2.F / 3 + t * (2.F / 5 + t * (2.F / 7 + t * (2.F / 9))))) +
           0 * x; /* passes on a NaN */
}

#ifdef __AVX512BF16__
#define HAS_BF16 1

/* Rounds to bf16: each lane of the result holds two neighbours from `low`, then from `high`. */
INLINE vector vector_to_bf16(vector low, vector high)
{
    return (vector)_mm512_cvtne2ps_pbh(high, low);
}

/* Rounds to bf16: each lane of the result holds that lane of `first` and of `second`. */
INLINE vector vector_interleave_bf16(vector first, vector second)
{
    vector_mask halves = LANE_NUMBERS | (LANE_NUMBERS + LANES) << 16;
    return (vector)_mm512_permutexvar_epi16((__m512i)halves,
                                            (__m512i)vector_to_bf16(first, second));
}
#else
#define HAS_BF16 0
#endif

/* sum + a * b, which core.mk has fused wherever the instruction set can. With `bf16`, each lane of
 * a and b holds two bf16, and both products are added. */
INLINE vector vector_multiply_add(vector sum, vector a, vector b, [[maybe_unused]] bool bf16)
{
#if HAS_BF16
    if (bf16)
        return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
#endif
    return vector_fma(a, b, sum);
}
