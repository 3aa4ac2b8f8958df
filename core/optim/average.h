/* The exponentially weighted average: v = beta * v + (1 - beta) * value, from v = 0. */
#pragma once

#include <math.h>
#include <stdint.h>

/* A macro, so that one formula serves numbers and vectors. `share` is 1 - beta. */
#define AVERAGE_NEXT(average, value, beta, share) ((beta) * (average) + (share) * (value))

/* 1 - beta^count: dividing by it takes out the pull of the zero start. */
static inline double average_correction(double beta, int64_t count)
{
    /* Past 40 times its memory the power is lost in rounding, and pow would slow a small step. */
    return (double)count * (1 - beta) > 40 ? 1 : 1 - pow(beta, (double)count);
}

/* The newest value's weight in the corrected average of `count` values. */
static inline double average_share(double beta, int64_t count)
{
    return (1 - beta) / average_correction(beta, count);
}

struct average {
    double beta;
    double value; /* uncorrected */
    int64_t count;
};

static inline void average_add(struct average *average, double value)
{
    average->value = AVERAGE_NEXT(average->value, value, average->beta, 1 - average->beta);
    average->count++;
}

static inline double average_corrected(const struct average *average)
{
    return average->value / average_correction(average->beta, average->count);
}
