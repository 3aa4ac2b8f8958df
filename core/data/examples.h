/* Rows as the network sees them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NO_HOT_INPUT UINT32_MAX

/* The network's first `dense_width` inputs are stored as numbers. The rest are one-hot, and a row
 * lists only those that are 1, so they cost their count and not their width. */
struct examples {
    size_t rows; /* below 2^32 */
    size_t dense_width, hot_count;
    bool in_runs;        /* most dense inputs equal their neighbours, and none dwarfs the rest */
    const float *dense;  /* rows x dense_width */
    const uint32_t *hot; /* rows x hot_count: an input at or above dense_width, or NO_HOT_INPUT */
    const uint32_t *labels; /* classification: each row's class */
    const float *targets;   /* regression: rows x outputs */
    const float *weights;   /* each row's share of the loss, averaging 1; NULL if all are equal */
};
