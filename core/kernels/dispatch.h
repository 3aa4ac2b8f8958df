/* Which kernels compute a run. */
#pragma once

#include "core/base/error.h"

enum kernel_choice { KERNEL_AUTO, KERNEL_AVX512, KERNEL_AVX2, KERNEL_BASELINE, KERNEL_OPENBLAS };

/* The names in the order of the enum, ending with NULL. */
extern const char *const kernel_names[];

/* Call once, before other threads start: keeps OpenBLAS to the calling thread, and checks that this
 * CPU can run the choice and that OpenBLAS multiplies correctly on it. */
bool kernels_prepare(enum kernel_choice choice, struct error *error);

/* The kernel that OpenBLAS chose for this CPU. */
const char *kernels_openblas_core(void);
