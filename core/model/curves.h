/* How well probabilities rank the rows of one class above the others: the ROC curve and the curve
 * of precision against recall. Rows that tie are taken together. */
#pragma once

#include "core/model/figures.h"

#include <string.h>

/* A row as one key, which sorts from the likeliest down: no logarithm of a probability is positive,
 * so the bits of its size grow as it falls. */
static inline uint64_t ranked_row(float log_probability, bool in_class, uint8_t bucket)
{
    const float size = fabsf(log_probability);
    uint32_t bits;
    memcpy(&bits, &size, sizeof bits);
    return (uint64_t)bits << 32 | (uint64_t)in_class << 8 | bucket;
}

enum { CURVE_POINTS = 100 };

/* Of answering the class wherever its probability is at least the threshold. */
struct curve_point {
    double threshold, precision, recall;
};

struct curves {
    double auc[SUBSETS], average_precision[SUBSETS]; /* NaN where undefined */
    size_t point_count;
    struct curve_point points[CURVE_POINTS]; /* the first to reach each hundredth of recall */
};

/* Overwrites `rows`, which has room for twice the count. */
void curves_trace(struct curves *curves, uint64_t *rows, size_t count);
