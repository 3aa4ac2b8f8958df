/* Means with error bars, and whether they differ by more than chance. */
#pragma once

#include "core/base/student.h"
#include "core/base/variance.h"

#include <stddef.h>
#include <stdint.h>

/* The mean is NaN without a value, and the interval's ends with fewer than two. */
struct estimate {
    double mean, low, high;
};

/* Samples hold values of weight 1. This skips NaN. */
void sample_add(struct running_variance *sample, double value);
double sample_mean(const struct running_variance *sample);
struct estimate sample_estimate(const struct running_variance *sample);
/* Of the two-sided t-test that the mean is 0. NaN with fewer than two values. */
double sample_p_value(const struct running_variance *sample);

/* Holm's correction, in place: afterwards the chance of any false finding among all the tests is
 * what it was for one. NaN is no test, and stays. */
void holm_correct(double *p_values, size_t count);
