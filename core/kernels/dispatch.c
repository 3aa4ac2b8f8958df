#include "core/kernels/dispatch.h"

#include <cblas.h>
#include <string.h>

const char *const kernel_names[] = {"auto", "avx512", "avx2", "baseline", "openblas", nullptr};

SIMD_EXTERN(const struct kernels, own_kernels);
SIMD_EXTERN(const struct kernels, openblas_kernels);
static const struct kernels *const own_kernels[] = SIMD_ADDRESSES(own_kernels);
static const struct kernels *const openblas_kernels[] = SIMD_ADDRESSES(openblas_kernels);

/* OpenBLAS knows the CPUs that only our baseline serves, and repays its packing from this size. */
enum { OPENBLAS_MIN_ROWS = 16, OPENBLAS_MIN_MULTIPLY_ADDS = 64 * 64 * 64 };

/* The best instruction set that this CPU has, up to the one that the choice names. */
static enum isa isa_of(enum kernel_choice choice)
{
#ifdef __x86_64__
    /* As in core.mk, but for bf16, which only its own kernels use. */
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                __builtin_cpu_supports("bmi") && __builtin_cpu_supports("popcnt");
    bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    if (avx2 && choice != KERNEL_BASELINE)
        return avx512 && choice != KERNEL_AVX2 ? ISA_AVX512 : ISA_AVX2;
#endif
    (void)choice;
    return ISA_BASELINE;
}

bool kernels_available(enum kernel_choice choice)
{
    return choice == KERNEL_AUTO || choice == KERNEL_OPENBLAS ||
           strcmp(own_kernels[isa_of(choice)]->name, kernel_names[choice]) == 0;
}

bool kernels_have_bf16(const struct kernels *kernels)
{
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx512bf16"))
        return false;
#endif
    return kernels->gemm_bf16 != nullptr;
}

const struct kernels *kernels_choose(enum kernel_choice choice, size_t rows, size_t multiply_adds)
{
    enum isa isa = isa_of(choice);
    bool large = rows >= OPENBLAS_MIN_ROWS && multiply_adds >= OPENBLAS_MIN_MULTIPLY_ADDS;
    bool use_openblas =
        choice == KERNEL_OPENBLAS || (choice == KERNEL_AUTO && isa == ISA_BASELINE && large);
    return use_openblas ? openblas_kernels[isa] : own_kernels[isa];
}

const struct kernels *kernels_to_predict(enum kernel_choice choice)
{
    return own_kernels[isa_of(choice)];
}

/* Small integers, so that the right product is exact. */
static bool openblas_multiplies_correctly(void)
{
    enum { SIZE = 37 };
    float factor[SIZE * SIZE], square[SIZE * SIZE];
    for (size_t i = 0; i < COUNT_OF(factor); i++)
        factor[i] = (float)(i * i % 11) - 5;
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, SIZE, SIZE, SIZE, 1, factor, SIZE,
                factor, SIZE, 0, square, SIZE);
    for (size_t i = 0; i < COUNT_OF(square); i++) {
        float expected = 0;
        for (size_t k = 0; k < SIZE; k++)
            expected += factor[i - i % SIZE + k] * factor[k * SIZE + i % SIZE];
        if (square[i] != expected)
            return false;
    }
    return true;
}

bool kernels_prepare(enum kernel_choice choice, struct error *error)
{
    if (!kernels_available(choice))
        return error_set(error, ERROR_INVALID, "kernel_unavailable",
                         "this CPU cannot run the %s kernels; use auto", kernel_names[choice]);
    if (openblas_get_parallel() == OPENBLAS_SEQUENTIAL)
        return error_set(error, ERROR_INTERNAL, "openblas_unsafe",
                         "the serial build of OpenBLAS gives wrong products on several threads; "
                         "install libopenblas0-pthread");
    openblas_set_num_threads(1);
    if (!openblas_multiplies_correctly())
        return error_set(error, ERROR_INTERNAL, "openblas_unsafe",
                         "OpenBLAS's %s kernel gives wrong products on this CPU; upgrade it, or "
                         "name another in OPENBLAS_CORETYPE",
                         openblas_get_corename());
    return true;
}

const char *kernels_openblas_core(void)
{
    return openblas_get_corename();
}
