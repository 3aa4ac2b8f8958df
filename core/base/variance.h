/* A weighted mean and the squared distances from it, in one pass that keeps its precision when
 * the mean is large (Welford). All zeros is empty. */
#pragma once

struct running_variance {
    double weight, mean, squares;
};

static inline void variance_add(struct running_variance *variance, double value, double weight)
{
    if (weight == 0)
        return;
    double distance = value - variance->mean;
    variance->weight += weight;
    variance->mean += distance * weight / variance->weight;
    variance->squares += weight * distance * (value - variance->mean);
}
