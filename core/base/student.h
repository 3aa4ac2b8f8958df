/* Student's t distribution. */
#pragma once

#include <stdint.h>

/* The chance of a false finding that intervals and tests allow. */
constexpr double SIGNIFICANCE = 0.05;

/* The chance that Student's t is further from 0 than `t`. Takes time in proportion to `degrees`. */
double student_tails(double t, int64_t degrees);
/* The t whose tails hold `chance`. */
double student_critical(double chance, int64_t degrees);
