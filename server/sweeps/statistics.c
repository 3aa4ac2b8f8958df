#include "server/sweeps/statistics.h"

#include <glib.h>
#include <math.h>

void sample_add(struct running_variance *sample, double value)
{
    variance_add(sample, value, !isnan(value));
}

double sample_mean(const struct running_variance *sample)
{
    return sample->weight > 0 ? sample->mean : NAN;
}

static double standard_error(const struct running_variance *sample)
{
    return sqrt(sample->squares / (sample->weight - 1) / sample->weight);
}

struct estimate sample_estimate(const struct running_variance *sample)
{
    double mean = sample_mean(sample), reach = NAN;
    if (sample->weight >= 2)
        reach =
            student_critical(SIGNIFICANCE, (int64_t)sample->weight - 1) * standard_error(sample);
    return (struct estimate){mean, mean - reach, mean + reach};
}

double sample_p_value(const struct running_variance *sample)
{
    if (sample->weight < 2)
        return NAN;
    if (sample->mean == 0)
        return 1;
    return student_tails(sample->mean / standard_error(sample), (int64_t)sample->weight - 1);
}

static int by_value(const void *first, const void *second)
{
    double a = **(double *const *)first, b = **(double *const *)second;
    return (a > b) - (a < b);
}

void holm_correct(double *p_values, size_t count)
{
    g_autoptr(GPtrArray) tests = g_ptr_array_new();
    for (size_t i = 0; i < count; i++)
        if (!isnan(p_values[i]))
            g_ptr_array_add(tests, &p_values[i]);
    g_ptr_array_sort(tests, by_value);
    double highest = 0;
    for (size_t rank = 0; rank < tests->len; rank++) {
        double *p_value = tests->pdata[rank];
        *p_value = highest = fmax(highest, fmin(1, *p_value * (double)(tests->len - rank)));
    }
}
