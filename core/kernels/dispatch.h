/* Which kernels compute a run. */
#pragma once

#include "core/base/error.h"
#include "core/kernels/kernels.h"

enum kernel_choice { KERNEL_AUTO, KERNEL_AVX512, KERNEL_AVX2, KERNEL_BASELINE, KERNEL_OPENBLAS };

/* The names in the order of the enum, ending with NULL. */
extern const char *const kernel_names[];

/* Call once, before other threads start: keeps OpenBLAS to the calling thread, and checks that this
 * CPU can run the choice and that OpenBLAS multiplies correctly on it. */
bool kernels_prepare(enum kernel_choice choice, struct error *error);

bool kernels_available(enum kernel_choice choice);

/* The kernels for GEMMs of about this size: a fixed rule, so that runs repeat. */
const struct kernels *kernels_choose(enum kernel_choice choice, size_t rows, size_t multiply_adds);
/* Our own GEMMs whatever the choice, so that a row's answer never depends on the other rows. */
const struct kernels *kernels_to_predict(enum kernel_choice choice);
bool kernels_have_bf16(const struct kernels *kernels);

/* The kernel that OpenBLAS chose for this CPU. */
const char *kernels_openblas_core(void);
