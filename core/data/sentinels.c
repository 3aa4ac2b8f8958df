#include "core/data/sentinels.h"

static bool is_usual_sentinel(double value)
{
    static const double negative[] = {-1, -9, -99.9, -99.99, -999.25, -8888, -32767, -32768};
    for (size_t i = 0; i < COUNT_OF(negative); i++)
        if (value == negative[i])
            return true;
    const double size = fabs(value), nines = floor(size), fraction = size - nines;
    /* Scientific files fill their gaps with nearly the largest float. */
    if (size > 9e36 && size < 4e38)
        return true;
    return nines >= 99 && nines < 1e12 && nines + 1 == pow(10, round(log10(nines))) &&
           (fraction == 0 || (nines >= 999 && fraction > 0.89));
}

static bool may_have_sentinel(const struct table *table, const struct column *column)
{
    return !table->missing_is_declared && column->type == COLUMN_NUMBER &&
           (is_usual_sentinel(column->min) || is_usual_sentinel(column->max));
}

/* `rest` are the other values, two or more and all on one side of it. */
static bool stands_apart(double value, size_t rows, const struct run_of_value *rest, size_t count)
{
    const double low = rest[0].value, high = rest[count - 1].value, range = high - low;
    const double gap = value < low ? low - value : value - high;
    if (value == -1 || value == -9)
        return rows >= 3 && low >= 0 && count > 4 &&
               gap > (rows < 8 ? 2 : 1) * (rest[4].value - low);
    if (value < 0)
        return value < low && (gap >= 3 * range || (rows >= 2 && low >= 0) ||
                               (rows >= 3 && count >= 10 && gap >= range / 4));
    if (value < high)
        return false;
    /* 99 is a common amount too, but not beside a survey's 1 to 5. */
    if (value == 99)
        return rows >= 3 && count >= 3 && high <= 20 && range == (double)count - 1;
    /* A long tail may well end in a cap, which says "this much or more". */
    const double middle = rest[count / 2].value;
    const size_t all_rows = rest[count - 1].first + rest[count - 1].rows - rest[0].first;
    const bool tailed = high - middle > 4 * (middle - low) || 2 * rest[0].rows > all_rows;
    return gap >= (rows < 2 || tailed ? 20 : 3) * range && gap >= high / 2;
}

/* Takes a sentinel off one end of the runs, or gives 0. `extreme` is that end of the whole column,
 * which the sample may have missed. */
static double peel_sentinel(const struct run_of_value **runs, size_t *count, bool top,
                            double extreme)
{
    if (*count < 3 || !is_usual_sentinel(extreme))
        return 0;
    const struct run_of_value *end = *runs + (top ? *count - 1 : 0);
    const bool sampled = end->value == extreme;
    const struct run_of_value *rest = *runs + (sampled && !top);
    size_t others = *count - sampled;
    /* The other end may have one too, which is no part of the range. */
    const bool far_end = others > 2 && fabs(rest[top ? 0 : others - 1].value) >= 999 &&
                         is_usual_sentinel(rest[top ? 0 : others - 1].value);
    if (!stands_apart(extreme, sampled ? end->rows : 1, rest + (far_end && top), others - far_end))
        return 0;
    *runs = rest;
    *count = others;
    return extreme;
}

bool take_sentinels(const struct table *table, size_t place, const struct sample *sample,
                    struct sentinels *sentinels)
{
    const struct column *column = &table->columns[place];
    if (!may_have_sentinel(table, column))
        return true;
    struct runs runs;
    bool ok = runs_find(&runs, sample->columns[place], sample->rows);
    const struct run_of_value *rest = runs.items;
    size_t count = runs.count;
    const double low = peel_sentinel(&rest, &count, false, column->min);
    double other = peel_sentinel(&rest, &count, true, column->max);
    if (low && !other)
        other = peel_sentinel(&rest, &count, false, rest->value);
    *sentinels = low ? (struct sentinels){low, other} : (struct sentinels){other, 0};
    sentinels_blank(*sentinels, sample->columns[place], sample->rows);
    runs_clear(&runs);
    return ok;
}

bool find_sentinels(const struct table *table, struct sentinels *sentinels, struct error *error)
{
    bool *wanted = calloc(table->column_count + 1, sizeof *wanted);
    if (!wanted)
        return error_no_memory(error);
    for (size_t i = 0; i < table->column_count; i++)
        wanted[i] = may_have_sentinel(table, &table->columns[i]);
    struct sample sample;
    bool ok = sample_take(&sample, table, wanted, error);
    for (size_t i = 0; ok && i < table->column_count; i++)
        ok = take_sentinels(table, i, &sample, &sentinels[i]) || error_no_memory(error);
    sample_clear(&sample);
    free(wanted);
    return ok;
}
