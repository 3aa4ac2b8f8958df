/* Small arithmetic. */
#pragma once

#include <math.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

static inline size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline double clamp(double value, double low, double high)
{
    return fmin(fmax(value, low), high);
}

static inline size_t divide_up(size_t count, size_t unit)
{
    return (count + unit - 1) / unit;
}

static inline size_t round_up(size_t count, size_t unit)
{
    return divide_up(count, unit) * unit;
}

/* The place of the `index`th in an even sample of `kept` out of `rows`. */
static inline size_t even_sample(size_t index, size_t kept, size_t rows)
{
    return index * rows / kept;
}

/* The place of the largest value, the first of any that tie. */
static inline size_t argmax(const float *values, size_t count)
{
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        best = values[i] > values[best] ? i : best;
    return best;
}

/* Rounds a positive setting that people will read to some significant digits. */
static inline double significant(double value, int digits)
{
    double scale = isnormal(value) ? pow(10, digits - 1 - floor(log10(value))) : 1;
    return scale < 1 ? round(value) : round(value * scale) / scale;
}
