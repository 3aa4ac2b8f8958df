#include "core/base/numbers.h"
#include "core/kernels/kernels.h"

#include <cblas.h>

const char *const kernel_names[] = {"auto", "avx512", "avx2", "baseline", "openblas", NULL};

/* Each instruction set has two tables: with our own products, and with OpenBLAS's. */
enum { OWN, OPENBLAS };
extern const struct kernels tables_baseline[], tables_avx2[], tables_avx512[];

/* OpenBLAS knows the CPUs that only our baseline serves, and repays its packing from this size. */
enum { OPENBLAS_MIN_ROWS = 16, OPENBLAS_MIN_MULTIPLY_ADDS = 64 * 64 * 64 };

/* NULL if this CPU lacks the instruction set. A choice that names none gets the best. */
static const struct kernels *tables_of(enum kernel_choice choice)
{
    if (choice == KERNEL_BASELINE)
        return tables_baseline;
#ifdef __x86_64__
    /* As in core.mk, but for bf16, which only its own kernels use. */
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                __builtin_cpu_supports("bmi") && __builtin_cpu_supports("popcnt");
    bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    if (avx512 && choice != KERNEL_AVX2)
        return tables_avx512;
    if (avx2 && choice != KERNEL_AVX512)
        return tables_avx2;
#endif
    return choice == KERNEL_AUTO || choice == KERNEL_OPENBLAS ? tables_baseline : NULL;
}

bool kernels_available(enum kernel_choice choice)
{
    return tables_of(choice) != NULL;
}

bool kernels_have_bf16(const struct kernels *kernels)
{
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx512bf16"))
        return false;
#endif
    return kernels->multiply_pairs != NULL;
}

const struct kernels *kernels_choose(enum kernel_choice choice, const struct architecture *shape,
                                     size_t rows)
{
    const struct kernels *tables = tables_of(choice);
    bool large = rows >= OPENBLAS_MIN_ROWS &&
                 rows * shape_parameters(shape) / shape->layers >= OPENBLAS_MIN_MULTIPLY_ADDS;
    bool use_openblas =
        choice == KERNEL_OPENBLAS || (choice == KERNEL_AUTO && tables == tables_baseline && large);
    return &tables[use_openblas ? OPENBLAS : OWN];
}

const struct kernels *kernels_to_predict(enum kernel_choice choice)
{
    return &tables_of(choice)[OWN];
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
