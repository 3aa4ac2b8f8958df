/* The forms in which a pass's products may read their operands, and what each would gain. */
#pragma once

#include "core/net/pass.h"

enum { MIN_ROWS_TO_PAIR = 16 };

/* Whether a layer's products are in bf16. Rounding the operands of a small one costs more than it
 * saves. */
static inline bool operands_are_paired(const struct pass *pass, size_t layer)
{
    return pass->plan.bf16 && pass->learning && pass->count >= MIN_ROWS_TO_PAIR &&
           !pass->plan.layout->narrow[layer] && !pass_by_differences(pass, layer);
}

/* The cost of a product of this depth and width that skips the zeros of `left`, or of its
 * transpose, as a share of the dense one's. Both give the same sums, so the choice never shows. */
double operands_sparse_cost(const struct pass *pass, struct matrix left, size_t depth,
                            size_t width);
/* Whether a layer's product forward or backward should skip the zeros of `left`. */
bool operands_are_sparse(const struct pass *pass, size_t layer, struct matrix left, size_t width);

/* These rearrange a whole layer's matrix into `to`, on the team, and describe the result. */
struct matrix operands_pair_columns(const struct pass *pass, struct matrix from, float *to);
struct matrix operands_pair_rows(const struct pass *pass, struct matrix from, float *to);
struct matrix operands_transpose(const struct pass *pass, struct matrix from, float *to);
