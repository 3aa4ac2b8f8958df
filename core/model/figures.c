#include "core/model/figures.h"

#include "core/base/numbers.h"
#include "core/base/student.h"
#include "core/base/variance.h"

enum { CLASSES = 1 << TASK_CLASSIFICATION, NUMBERS = 1 << TASK_REGRESSION };

const struct figure_type figure_types[] = {
    [FIGURE_LOSS] = {"loss", CLASSES | NUMBERS, false, RANGE_POSITIVE},
    [FIGURE_ACCURACY] = {"accuracy", CLASSES, true, RANGE_SHARE},
    [FIGURE_LOG_LOSS] = {"log_loss", CLASSES, false, RANGE_POSITIVE},
    [FIGURE_AUC] = {"auc", CLASSES, true, RANGE_SHARE},
    [FIGURE_F1] = {"f1", CLASSES, true, RANGE_SHARE},
    [FIGURE_PRECISION] = {"precision", CLASSES, true, RANGE_SHARE},
    [FIGURE_RECALL] = {"recall", CLASSES, true, RANGE_SHARE},
    [FIGURE_AVERAGE_PRECISION] = {"average_precision", CLASSES, true, RANGE_SHARE},
    [FIGURE_BRIER] = {"brier", CLASSES, false, RANGE_POSITIVE},
    [FIGURE_RMSE] = {"rmse", NUMBERS, false, RANGE_POSITIVE},
    [FIGURE_MAE] = {"mae", NUMBERS, false, RANGE_POSITIVE},
    [FIGURE_R2] = {"r2", NUMBERS, true, RANGE_BELOW_ONE},
    [FIGURE_D2] = {"d2", NUMBERS, true, RANGE_BELOW_ONE},
};

/* Buckets are not quite independent: folds share training rows, and in time a level that wanders
 * links even long blocks. From few groups each network learns quirks of its own, so the served one
 * strays further from those of the folds. */
static const double WIDENING[] = {[SAMPLING_INDEPENDENT] = 1,
                                  [SAMPLING_FOLDS] = 1.15,
                                  [SAMPLING_GROUP_FOLDS] = 1.6,
                                  [SAMPLING_TIME] = 1.25};
/* Neighbouring stretches of time are alike, so only a few long ones count as independent. */
enum { TIME_BLOCKS = 4 };

/* Errors are skewed, and their logarithms much less so. */
static double to_scale(enum figure_range range, double value)
{
    return range == RANGE_SHARE || range == RANGE_ANY
               ? value
               : log(range == RANGE_POSITIVE ? value : 1 - value);
}

/* The jackknife's pseudo-values: what each bucket alone says the figure is. Returns how many. */
static size_t pseudo_values(const struct score *score, enum figure_range range, double *values)
{
    size_t count = 0;
    for (size_t bucket = 0; bucket < SPLIT_BUCKETS; bucket++)
        if (isfinite(values[count] = to_scale(range, score->without[bucket])))
            count++;
    const double whole = to_scale(range, score->value);
    for (size_t i = 0; i < count; i++)
        values[i] = whole + (double)(count - 1) * (whole - values[i]);
    return count;
}

/* The spread of the means of `blocks` runs of consecutive values. */
static double block_variance(const double *values, size_t count, size_t blocks)
{
    struct running_variance means = {};
    for (size_t block = 0; block < blocks; block++) {
        struct running_variance within = {};
        for (size_t i = block * count / blocks; i < (block + 1) * count / blocks; i++)
            variance_add(&within, values[i], 1);
        variance_add(&means, within.mean, 1);
    }
    return means.squares / (double)(blocks - 1);
}

/* A few blocks can't tell a level that wanders from a few bad days, and so allow for far too much.
 * Both constants were set on random walks of a level, a slope and the noise. */
void score_allow_for_bias(struct score *score, enum figure figure, double bias_share)
{
    constexpr double NOISE_WIDENING = 1.5;
    constexpr double BIAS_GROWTH = 8;
    const enum figure_range range = figure_types[figure].range;
    double values[SPLIT_BUCKETS];
    const size_t count = pseudo_values(score, range, values);
    if (count < 2 || isnan(bias_share) || isnan(score->low))
        return;
    /* Chance moves these rows' figure and the later rows' alike. */
    const double noise = student_critical(SIGNIFICANCE, (int64_t)count - 1) * NOISE_WIDENING *
                         sqrt(2 * block_variance(values, count, count) / (double)count);
    const double power = figure == FIGURE_RMSE || figure == FIGURE_MAE ? 0.5 : 1;
    const double error = range == RANGE_POSITIVE ? score->value : 1 - score->value;
    const double worst = error * exp(hypot(noise, power * log1p(BIAS_GROWTH * bias_share)));
    /* The served model has learnt the latest level, so it may have no bias at all. */
    const double best = error / exp(hypot(noise, power * log1p(-bias_share)));
    score->low = range == RANGE_POSITIVE ? fmin(score->low, best) : 1 - worst;
    score->high = range == RANGE_POSITIVE ? worst : fmax(score->high, 1 - best);
}

/* Wilson's interval, which keeps a width at 0 and at 1. */
static void set_share_interval(struct score *score, double critical, double trials)
{
    const double share = score->value, pull = critical * critical / trials;
    const double reach = sqrt(pull * share * (1 - share) + pull * pull / 4);
    score->low = fmax(0, fmin(share, (share + pull / 2 - reach) / (1 + pull)));
    score->high = fmin(1, fmax(share, (share + pull / 2 + reach) / (1 + pull)));
}

static void set_interval(struct score *score, enum figure_range range, enum sampling sampling,
                         double trials)
{
    const double value = score->value;
    double values[SPLIT_BUCKETS];
    const size_t count = pseudo_values(score, range, values);
    score->low = score->high = NAN;
    if (count < 2 || isnan(value))
        return;

    /* In time, this predicts one more block, where otherwise it bounds the mean of all. */
    const size_t blocks = sampling == SAMPLING_TIME ? min_size(count, TIME_BLOCKS) : count;
    const double variance =
        block_variance(values, count, blocks) * ((sampling == SAMPLING_TIME) + 1 / (double)blocks);
    const double critical =
        student_critical(SIGNIFICANCE, (int64_t)blocks - 1) * WIDENING[sampling];
    if (range == RANGE_SHARE) {
        const double flip_variance = value * (1 - value);
        if (flip_variance > 0)
            trials = fmin(trials, flip_variance / variance);
        else if (count < SPLIT_BUCKETS) /* then each bucket is one group, and so one trial */
            trials = fmin(trials, (double)count);
        set_share_interval(score, critical, trials);
        return;
    }
    const double reach = critical * sqrt(variance), factor = exp(reach);
    if (range == RANGE_ANY) {
        score->low = value - reach;
        score->high = value + reach;
        return;
    }
    score->low = range == RANGE_POSITIVE ? value / factor : 1 - (1 - value) * factor;
    score->high = range == RANGE_POSITIVE ? value * factor : 1 - (1 - value) / factor;
}

void score_set_interval(struct score *score, enum figure figure, enum sampling sampling,
                        double trials)
{
    set_interval(score, figure_types[figure].range, sampling, trials);
}

void score_set_difference_interval(struct score *score, enum sampling sampling)
{
    set_interval(score, RANGE_ANY, sampling, 0);
}
