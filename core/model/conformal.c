#include "core/model/conformal.h"

#include "core/base/numbers.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

enum {
    MAX_ROWS = 1 << 16,
    MAX_VALUES = 1 << 22, /* rows times targets */
    MAX_KNOTS = 16,
    MAX_POINTS = 2001, /* so the highest level ends on one */
};

/* The spread is this quantile of the errors' sizes, which a few outliers can't move. */
constexpr double SPREAD_SHARE = 0.8;
/* Of the largest. Where most rows are answered exactly, the others still need a finite score. */
constexpr double LEAST_SPREAD = 1e-3;

struct residual {
    double prediction, error;
};

static size_t sample_size(size_t targets, size_t rows)
{
    return min_size(rows, min_size(MAX_ROWS, MAX_VALUES / targets));
}

size_t conformal_bytes(size_t targets, size_t rows)
{
    rows = sample_size(targets, rows);
    return rows * (sizeof(uint32_t) + sizeof(struct residual) + sizeof(double)) +
           targets * (min_size(rows, MAX_POINTS) * sizeof(float) +
                      min_size(rows, MAX_KNOTS) * 2 * sizeof(double));
}

static bool make_room(struct conformal *conformal, size_t targets)
{
    return (conformal->predictions = calloc(targets * conformal->knots, sizeof(double))) &&
           (conformal->spreads = calloc(targets * conformal->knots, sizeof(double))) &&
           (conformal->scores = calloc(targets * conformal->points, sizeof(float)));
}

void conformal_clear(struct conformal *conformal)
{
    free(conformal->predictions);
    free(conformal->spreads);
    free(conformal->scores);
    *conformal = (struct conformal){};
}

static double between(double from, double to, double share)
{
    return from + share * (to - from);
}

/* Beyond the outer knots it goes on growing, if it has grown from the middle one to there. */
static double spread_at(const struct conformal *conformal, size_t target, double prediction)
{
    const size_t count = conformal->knots;
    const double *x = conformal->predictions + target * count,
                 *y = conformal->spreads + target * count;
    const size_t above = sorted_place(x, count, prediction);
    if (above > 0 && above < count)
        return between(y[above - 1], y[above],
                       (prediction - x[above - 1]) / (x[above] - x[above - 1]));
    const size_t end = above ? count - 1 : 0, middle = above ? (count - 1) / 2 : count / 2;
    if (x[end] == x[middle] || y[end] <= y[middle])
        return y[end];
    return between(y[middle], y[end], (prediction - x[middle]) / (x[end] - x[middle]));
}

/* Each knot stands for an equal run of the residuals, which are sorted by prediction. */
static void fit_spreads(struct conformal *conformal, size_t target,
                        const struct residual *residuals, double *sizes)
{
    const size_t knots = conformal->knots, rows = conformal->rows;
    double *predictions = conformal->predictions + target * knots,
           *spreads = conformal->spreads + target * knots, largest = 0;
    for (size_t knot = 0; knot < knots; knot++) {
        size_t first = knot * rows / knots, end = (knot + 1) * rows / knots;
        predictions[knot] = residuals[(first + end) / 2].prediction;
        /* Equal predictions are in no order of their own, so they count all together. */
        while (first > 0 && residuals[first - 1].prediction == residuals[first].prediction)
            first--;
        while (end < rows && residuals[end].prediction == residuals[end - 1].prediction)
            end++;
        for (size_t row = first; row < end; row++)
            sizes[row - first] = fabs(residuals[row].error);
        qsort(sizes, end - first, sizeof *sizes, compare_numbers);
        spreads[knot] = sizes[(size_t)(SPREAD_SHARE * (double)(end - first))];
        largest = fmax(largest, spreads[knot]);
    }
    for (size_t knot = 0; knot < knots; knot++)
        spreads[knot] = largest > 0 ? fmax(spreads[knot], LEAST_SPREAD * largest) : 1;
}

static void fit_scores(struct conformal *conformal, size_t target, const struct residual *residuals,
                       double shrinkage, double *scores)
{
    const size_t rows = conformal->rows, last = conformal->points - 1;
    for (size_t row = 0; row < rows; row++) {
        const double score =
            residuals[row].error / spread_at(conformal, target, residuals[row].prediction);
        scores[row] = fmax(-FLT_MAX, fmin(score, FLT_MAX));
    }
    qsort(scores, rows, sizeof *scores, compare_numbers);
    for (size_t point = 0; point <= last; point++)
        conformal->scores[target * conformal->points + point] = (float)between(
            scores[rows / 2], scores[(point * (rows - 1) + last / 2) / last], shrinkage);
}

static struct residual residual_of(const struct encoder *encoder, struct held_answers held,
                                   size_t kept_row, size_t target)
{
    const size_t width = encoder->target_count, row = even_sample(kept_row, held.kept, held.rows);
    const double prediction =
        target_value(&encoder->targets[target], held.outputs[kept_row * width + target]);
    return (struct residual){prediction, held.truth[row * width + target] - prediction};
}

/* An even sample, less the rows whose answers overflowed. Returns how many are left. */
static size_t choose_rows(const struct encoder *encoder, struct held_answers held, size_t count,
                          uint32_t *rows)
{
    size_t chosen = 0;
    for (size_t i = 0; i < count; i++) {
        bool finite = true;
        rows[chosen] = (uint32_t)even_sample(i, count, held.kept);
        for (size_t target = 0; target < encoder->target_count; target++)
            finite &= isfinite(residual_of(encoder, held, rows[chosen], target).error) != 0;
        chosen += finite;
    }
    return chosen;
}

bool conformal_fit(struct conformal *conformal, const struct encoder *encoder,
                   struct held_answers held, struct error *error)
{
    const size_t targets = encoder->target_count, most = sample_size(targets, held.kept);
    uint32_t *rows = calloc(most + 1, sizeof *rows);
    struct residual *residuals = calloc(most + 1, sizeof *residuals);
    double *numbers = calloc(most + 1, sizeof *numbers);
    bool ok = rows && residuals && numbers;
    const size_t count = ok ? choose_rows(encoder, held, most, rows) : 0;
    *conformal = (struct conformal){};
    if (count >= 2) {
        /* Few knots, since the rows that set them also give the scores. */
        const size_t knots = (size_t)(sqrt((double)count) / 4);
        *conformal = (struct conformal){count, max_size(1, min_size(knots, MAX_KNOTS)),
                                        .points = min_size(count, MAX_POINTS)};
        ok = make_room(conformal, targets);
    }
    for (size_t target = 0; ok && conformal->rows && target < targets; target++) {
        for (size_t i = 0; i < count; i++)
            residuals[i] = residual_of(encoder, held, rows[i], target);
        qsort(residuals, count, sizeof *residuals, compare_numbers);
        fit_spreads(conformal, target, residuals, numbers);
        fit_scores(conformal, target, residuals, held.shrinkages ? held.shrinkages[target] : 1,
                   numbers);
    }
    free(rows);
    free(residuals);
    free(numbers);
    return ok || error_no_memory(error);
}

/* A new score is as likely to fall in any of the rows + 1 gaps that the known ones leave, and
 * rows - 1 of those lie between the least and the greatest. */
static double share_of_scores(const struct conformal *conformal, double level)
{
    return level * (double)(conformal->rows + 1) / (double)(conformal->rows - 1);
}

bool conformal_check(const struct conformal *conformal, const struct encoder *encoder, double level,
                     struct error *error)
{
    if (encoder->task != TASK_REGRESSION)
        return error_set(error, ERROR_INVALID, "no_intervals",
                         "`interval` is for regression; a classification's probabilities already "
                         "say how sure it is");
    if (!conformal->rows)
        return error_set(error, ERROR_INVALID, "no_intervals",
                         "`interval` comes from the errors on validation rows, and this model was "
                         "scored on fewer than two; train it again with `validation`");
    const double needed = ceil((1 + level) / (1 - level) - 1e-6);
    return (double)conformal->rows >= needed ||
           error_set(error, ERROR_INVALID, "too_few_rows",
                     "an `interval` of %g needs %.0f validation rows, and this model had %" PRIu64
                     "; ask for %g or less, or validate on more rows",
                     level, needed, conformal->rows,
                     floor(1000 / share_of_scores(conformal, 1)) / 1000);
}

static double score_at(const float *scores, size_t points, double place)
{
    const size_t below = min_size((size_t)place, points - 2);
    return between(scores[below], scores[below + 1], place - (double)below);
}

/* How many of the sorted scores are below 0, or else up to 0. */
static size_t count_negative(const float *scores, size_t count, bool or_zero)
{
    size_t low = 0;
    while (low < count) {
        const size_t middle = (low + count) / 2;
        if (scores[middle] < 0 || (or_zero && scores[middle] == 0))
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

struct bounds conformal_bounds(const struct conformal *conformal, const struct encoder *encoder,
                               size_t target, float output, double level)
{
    const struct target_column *column = &encoder->targets[target];
    const double prediction = target_value(column, output);
    if (!isfinite(prediction))
        return (struct bounds){NAN, NAN};
    const size_t points = conformal->points;
    const float *scores = conformal->scores + target * points;
    const double last = (double)(points - 1),
                 width = last * fmin(1, share_of_scores(conformal, level));
    /* The middle scores, moved along if need be to take in an error of 0. */
    double low = (last - width) / 2;
    low = fmax(low, (double)count_negative(scores, points, false) - width);
    low = fmin(low, (double)count_negative(scores, points, true) - 1);
    low = fmax(0, fmin(low, last - width));

    const double spread = spread_at(conformal, target, prediction);
    const double lower = prediction + spread * fmin(0, score_at(scores, points, low));
    return (struct bounds){column->never_negative || column->log_link ? fmax(0, lower) : lower,
                           prediction + spread * fmax(0, score_at(scores, points, low + width))};
}

static void archive_arrays(struct conformal *conformal, size_t targets, struct archive *archive)
{
    const size_t knots = targets * conformal->knots;
    archive_vector(archive, "predictions", DTYPE_F64, conformal->predictions, knots,
                   sizeof(double));
    archive_vector(archive, "spreads", DTYPE_F64, conformal->spreads, knots, sizeof(double));
    archive_vector(archive, "scores", DTYPE_F32, conformal->scores, targets * conformal->points,
                   sizeof(float));
}

void conformal_write(const struct conformal *conformal, size_t targets, struct archive *archive)
{
    struct conformal copy = *conformal;
    if (!copy.rows)
        return;
    archive_prefix(archive, "conformal.");
    ARCHIVE_VALUE(archive, "rows", copy.rows);
    archive_arrays(&copy, targets, archive);
}

bool conformal_read(struct conformal *conformal, size_t targets, struct archive *archive)
{
    *conformal = (struct conformal){};
    archive_prefix(archive, "conformal.");
    if (!archive_has(archive, "rows"))
        return true;
    ARCHIVE_VALUE(archive, "rows", conformal->rows);
    const size_t knots = conformal->knots =
        archive_get(archive, "predictions", DTYPE_F64).count / targets;
    const size_t points = conformal->points =
        archive_get(archive, "scores", DTYPE_F32).count / targets;
    const bool sound =
        knots >= 1 && points >= 2 && conformal->rows >= points && conformal->rows <= MAX_ROWS;
    archive_require(archive, sound);
    if (!sound)
        return true;
    if (!make_room(conformal, targets))
        return false;
    archive_arrays(conformal, targets, archive);
    const double *predictions = conformal->predictions, *spreads = conformal->spreads;
    for (size_t i = 0; i < targets * knots; i++)
        archive_require(archive, isfinite(predictions[i]) && isfinite(spreads[i]) &&
                                     spreads[i] >= 0 &&
                                     (i % knots == 0 || predictions[i - 1] <= predictions[i]));
    const float *scores = conformal->scores;
    for (size_t i = 0; i < targets * points; i++)
        archive_require(archive,
                        isfinite(scores[i]) && (i % points == 0 || scores[i - 1] <= scores[i]));
    return true;
}
