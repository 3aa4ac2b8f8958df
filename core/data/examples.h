/* Rows as the network sees them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum task { TASK_CLASSIFICATION, TASK_REGRESSION };
/* In the order of the enum, ending with NULL. */
extern const char *const task_names[];

enum { MAX_WIDTH = 1 << 20 }; /* of a row, anywhere in a network */

#define NO_HOT_INPUT UINT32_MAX

/* The network's first `dense_width` inputs are stored as numbers. The rest are one-hot, and a row
 * lists only those that are 1, so they cost their count and not their width. */
struct examples {
    size_t rows; /* below 2^32 */
    size_t dense_width, hot_count;
    bool binned;         /* the dense inputs are bounded, and mostly piecewise-linear bins */
    const float *dense;  /* rows x dense_width */
    const uint32_t *hot; /* rows x hot_count: an input at or above dense_width, or NO_HOT_INPUT */
    const uint32_t *labels; /* classification: each row's class */
    const float *targets;   /* regression: rows x outputs */
    const float *weights;   /* each row's share of the loss, averaging 1; NULL if all are equal */

    /* With folds, each has a network of its own, beside the one that is served. */
    const uint32_t *withheld; /* of training rows: bit k keeps the row from fold k's network */
    const uint8_t *folds;     /* of held-out rows, which are sorted by it: whose network answers */
};

static inline float examples_weight(const struct examples *examples, size_t row)
{
    return examples->weights ? examples->weights[row] : 1;
}
