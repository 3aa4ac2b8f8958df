#include "core/model/curves.h"

enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };

/* By radix, as qsort would take most of an evaluation's time. Returns where the rows end up. */
static const uint64_t *sort_rows(uint64_t *rows, uint64_t *spare, size_t count)
{
    for (unsigned shift = 32; shift < 64; shift += DIGIT_BITS) {
        uint32_t starts[DIGITS + 1] = {};
        for (size_t i = 0; i < count; i++)
            starts[(rows[i] >> shift) % DIGITS + 1]++;
        for (size_t i = 1; i < DIGITS; i++)
            starts[i] += starts[i - 1];
        for (size_t i = 0; i < count; i++)
            spare[starts[(rows[i] >> shift) % DIGITS]++] = rows[i];
        uint64_t *sorted = spare;
        spare = rows;
        rows = sorted;
    }
    return rows;
}

/* Rows outside the class and inside it, by bucket. No row is in the bucket ALL_ROWS, so a total
 * less any entry is the count in that subset. */
struct tally {
    int32_t total[2], in_bucket[2][SUBSETS];
};

static bool is_in_class(uint64_t row)
{
    return row >> 8 & 1;
}

static void tally_add(struct tally *tally, const uint64_t *rows, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        tally->total[is_in_class(rows[i])]++;
        tally->in_bucket[is_in_class(rows[i])][(uint8_t)rows[i]]++;
    }
}

static double tally_of(const struct tally *tally, bool in_class, size_t subset)
{
    return tally->total[in_class] - tally->in_bucket[in_class][subset];
}

/* Adds what lies between two thresholds: to `auc` the pairs that are out of order, with a tie as
 * half, and to `average_precision` the precision at each row of the class. */
static void add_step(struct curves *curves, const struct tally *before, const struct tally *after)
{
#pragma omp simd
    for (size_t subset = 0; subset < SUBSETS; subset++) {
        const double hits = tally_of(after, true, subset), misses = tally_of(after, false, subset);
        const double gained = hits - tally_of(before, true, subset), answered = hits + misses;
        curves->auc[subset] += gained * (tally_of(before, false, subset) + misses) / 2;
        curves->average_precision[subset] += gained * hits / (answered > 0 ? answered : 1);
    }
}

static void add_point(struct curves *curves, uint64_t row, const struct tally *before,
                      const struct tally *after, int64_t class_rows)
{
    const int64_t hits = after->total[true];
    if (hits * CURVE_POINTS / class_rows ==
        (int64_t)before->total[true] * CURVE_POINTS / class_rows)
        return;
    float size;
    memcpy(&size, &(uint32_t){row >> 32}, sizeof size);
    curves->points[curves->point_count++] = (struct curve_point){
        exp(-(double)size), (double)hits / (double)(hits + after->total[false]),
        (double)hits / (double)class_rows};
}

void curves_trace(struct curves *curves, uint64_t *rows, size_t count)
{
    const uint64_t *sorted = sort_rows(rows, rows + count, count);
    int64_t class_rows = 0;
    for (size_t i = 0; i < count; i++)
        class_rows += is_in_class(sorted[i]);

    *curves = (struct curves){};
    struct tally seen = {}, before;
    for (size_t first = 0, end = 0; first < count; first = end) {
        bool gains = false;
        for (; end < count && sorted[end] >> 32 == sorted[first] >> 32; end++)
            gains |= is_in_class(sorted[end]);
        if (gains)
            before = seen;
        tally_add(&seen, sorted + first, end - first);
        if (gains) {
            add_step(curves, &before, &seen);
            add_point(curves, sorted[first], &before, &seen, class_rows);
        }
    }
    for (size_t subset = 0; subset < SUBSETS; subset++) {
        const double inside = tally_of(&seen, true, subset);
        curves->auc[subset] = 1 - curves->auc[subset] / (inside * tally_of(&seen, false, subset));
        curves->average_precision[subset] /= inside;
    }
}
