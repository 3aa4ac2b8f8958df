#include "core/kernels/simd/simd.h"

#define SHARED_KERNELS                                                                             \
    .lanes = LANES, .add_dots = SIMD(add_dots), .transpose = SIMD(transpose),                      \
    .sum_rows = SIMD(sum_rows), .add = SIMD(add), .sum_squares = SIMD(sum_squares),                \
    .gather_hot = SIMD(gather_hot), .scatter_hot = SIMD(scatter_hot), .activate = SIMD(activate),  \
    .cross_entropy = SIMD(cross_entropy), .squared_error = SIMD(squared_error),                    \
    .update = SIMD(update)

const struct kernels SIMD(tables)[] = {
    {
        .name = SIMD_NAME,
        .panel = PANEL_VECTORS * LANES,
        .block_rows = 48,
        .multiply = SIMD(multiply),
        .multiply_sparse = SIMD(multiply_sparse),
        .density = SIMD(density),
#if HAS_PAIRS
        .multiply_pairs = SIMD(multiply_pairs),
        .pair_columns = SIMD(pair_columns),
        .pair_rows = SIMD(pair_rows),
#endif
        SHARED_KERNELS,
    },
    {
        /* OpenBLAS packs its operands on every call, so it wants large blocks. */
        .name = "openblas",
        .panel = 256,
        .block_rows = 240,
        .rounds_by_shape = true,
        .multiply = SIMD(multiply_openblas),
        SHARED_KERNELS,
    },
};
