/* The target drifts if stretches of time differ once the other inputs, the seasons and any groups
 * are accounted for. It also differs by date of birth, but new rows are not born later than all
 * before them, so the column must look like the time of the row itself. */
#include "core/data/drift.h"

enum { MIN_TIMES = 4, MAX_STRETCHES = 32, MIN_STRETCH_ROWS = 15, DAY = 86400 };
constexpr double YEAR = 365.2425 * DAY;
/* Adults' dates of birth span more than this, and most records of events less. */
constexpr double MAX_EVENT_SPAN = 20 * YEAR;

static bool lies_within(const struct column *column, double low, double high)
{
    return column->min >= low && column->max <= high;
}

bool has_range_of_times(const struct column *column, bool stamps)
{
    if (column->type != COLUMN_NUMBER)
        return column->type == COLUMN_DATE;
    return (column->whole &&
            (lies_within(column, 1800, 2100) || lies_within(column, 190001, 210012) ||
             lies_within(column, 19000101, 21001231))) ||
           (stamps && (lies_within(column, 6e8, 2.5e9) || lies_within(column, 6e11, 2.5e12)));
}

static bool is_named_as_time(const struct column *column)
{
    return name_has_word(
        column->name,
        " t ts dt time timestamp date datetime created day week month quarter year period step "
        "days ");
}

bool may_hold_times(const struct column *column)
{
    return column_holds_numbers(column) &&
           (has_range_of_times(column, true) || is_named_as_time(column)) &&
           !name_has_word(column->name, " birth birthday birthdate dob born built model vintage ");
}

/* Of the steps from one row to the next that change the time, the share that go the usual way. */
static double orderliness(const struct ranked_sample *sample, const struct ranked_column *time)
{
    size_t rises = 0, falls = 0;
    for (size_t row = 1; row < sample->rows; row++) {
        rises += time->cells[row] > time->cells[row - 1];
        falls += time->cells[row] < time->cells[row - 1];
    }
    return (double)max_size(rises, falls) / (double)max_size(rises + falls, 1);
}

static size_t stretch_count(const struct ranked_column *time)
{
    return min_size(MAX_STRETCHES, max_size(MIN_TIMES, time->present / MIN_STRETCH_ROWS));
}

static struct anova by_stretch(struct response *response, const struct ranked_column *time,
                               const double *values, size_t series)
{
    response_bin(response, time, stretch_count(time));
    return anova_of(response, values, series, response->bins, stretch_count(time));
}

/* What comes round again is no drift: the model has inputs for these cycles. */
static void remove_cycles(struct response *response, const struct ranked_column *time)
{
    static const struct {
        double period;
        uint32_t phases;
    } cycles[] = {{DAY, 24}, {7 * DAY, 7}, {YEAR, 24}};
    const struct column *column = time->column;
    for (size_t i = 0; column->type == COLUMN_DATE && i < COUNT_OF(cycles); i++) {
        const uint32_t phases = cycles[i].phases;
        if (column->max - column->min < 1.5 * cycles[i].period || phases > response->rows)
            continue;
        for (size_t row = 0; row < response->rows; row++) {
            const double turns = (time->cells[row] + 1) / cycles[i].period;
            response->bins[row] =
                isnan(turns) ? phases : (uint32_t)((turns - floor(turns)) * phases);
        }
        response_remove(response, response->bins, phases);
    }
}

/* An input that is nearly a function of time, such as a counter, would hide the drift. */
static void remove_other_effects(const struct ranked_sample *sample, struct response *response,
                                 const struct ranked_column *time,
                                 const struct ranked_column *groups, bool of_inputs)
{
    bool chosen[MAX_INSPECTED_COLUMNS] = {};
    for (size_t i = sample->target_count; of_inputs && i < sample->column_count; i++) {
        const struct ranked_column *input = &sample->columns[i];
        chosen[i] = input->is_input && input != time &&
                    anova_share(by_stretch(response, time, input->ranks, 1)) < 0.8;
    }
    response_fit(response, sample, chosen);
    if (groups)
        response_remove(response, groups->levels, groups->level_count);
    remove_cycles(response, time);
}

/* The share of the target's variance that is in the stretches' means, if it is more than chance and
 * `least` of the residuals'. Beside strong inputs, a small share can be much of the error. */
static double level_drift(struct response *response, const struct ranked_column *time, double least)
{
    const double total = by_stretch(response, time, response->values, response->series).total;
    const struct anova anova = by_stretch(response, time, response->residuals, response->series);
    const double share = anova_share(anova) * anova.total / total;
    const bool matters =
        anova_share(anova) >= least && (share >= 0.01 || anova_share(anova) >= 0.05);
    return anova_z(anova) >= 4 && matters ? share : 0;
}

/* The same for an input's slope, which can drift while the target's mean stays. */
static double slope_drift(const struct ranked_sample *sample, struct response *response,
                          const struct ranked_column *time)
{
    const size_t rows = sample->rows;
    const double unexplained = by_stretch(response, time, response->residuals, 1).total /
                               by_stretch(response, time, response->values, 1).total;
    double *products = response->spare, mean = 0, drift = 0;
    for (size_t row = 0; row < rows; row++)
        mean += response->residuals[row] / (double)rows;
    for (size_t i = sample->target_count; i < sample->column_count; i++) {
        const struct ranked_column *input = &sample->columns[i];
        if (!input->is_input || anova_share(by_stretch(response, time, input->ranks, 1)) > 0.1)
            continue;
        for (size_t row = 0; row < rows; row++)
            products[row] = (response->residuals[row] - mean) * (input->ranks[row] - 0.5);
        const struct anova anova = by_stretch(response, time, products, 1);
        if (anova_z(anova) >= 5 && anova_share(anova) * unexplained >= 0.02)
            drift += anova_share(anova) * unexplained;
    }
    return fmin(drift, 1);
}

/* Whether the stretches' means keep turning, as a random walk does and an effect of age does not.
 */
static bool wanders(struct response *response, const struct ranked_column *time)
{
    const struct anova anova = by_stretch(response, time, response->residuals, 1);
    double means[MAX_STRETCHES], errors[MAX_STRETCHES];
    size_t count = 0, turns = 0;
    for (size_t i = 0; i < stretch_count(time); i++)
        if (response->counts[i] > 0) {
            means[count] = response->sums[i] / response->counts[i];
            errors[count++] = anova.within / (double)anova.rows / response->counts[i];
        }
    for (size_t i = 2; i < count; i++) {
        const double before = means[i - 1] - means[i - 2], after = means[i] - means[i - 1];
        turns += before * after < 0 &&
                 pow(after - before, 2) > 6 * (errors[i] + 4 * errors[i - 1] + errors[i - 2]);
    }
    return turns >= max_size(3, count / 8);
}

/* No year has over 366 days, so more are counted from a start. Rows are spread along those, where
 * an amount such as "day_minutes" has tails. */
static bool counts_days(const struct ranked_column *time)
{
    const struct column *column = time->column;
    if (time->level_count <= 366 || !name_has_word(column->name, " day ") ||
        name_has_word(column->name, " per "))
        return false;
    const double middle_half = time->cells[time->order[3 * time->present / 4]] -
                               time->cells[time->order[time->present / 4]];
    return 3 * middle_half >= column->max - column->min;
}

/* Whether the column is plainly the time of its rows, whatever the target does. In a panel, each
 * group goes through the times, so that a file need be in order only within groups. */
static bool dates_the_rows(const struct ranked_sample *sample, const struct ranked_column *time,
                           bool is_panel)
{
    const struct column *column = time->column;
    const double order = orderliness(sample, time);
    if (counts_days(time))
        return true;
    /* A few steps that each group goes through, such as the days of a trial, start again with the
     * next. */
    if (!has_range_of_times(column, true))
        return is_panel ? order >= 0.75 && time->level_count >= MAX_STRETCHES : order >= 0.999;
    if (order >= 0.75 || is_panel)
        return true;
    if (name_has_word(column->name,
                      " hire hired join joined signup since founded opened registered registration "
                      "expiry expires expiration release first last "))
        return false;
    if (column->type == COLUMN_DATE)
        return column->max - column->min <= MAX_EVENT_SPAN ||
               name_has_word(column->name, " time timestamp sale sold order transaction ");
    return column->min > 2100 ? is_named_as_time(column)
                              : name_has_word(column->name, " sale sold fiscal ");
}

/* To fit a curve to one column of numbers is not to forecast, whatever the column is called. */
static bool is_the_only_input(const struct ranked_sample *sample, const struct ranked_column *time)
{
    for (size_t i = sample->target_count; i < sample->column_count; i++)
        if (sample->columns[i].is_input != (&sample->columns[i] == time))
            return false;
    return true;
}

static double measure_drift(const struct ranked_sample *sample, struct response *response,
                            const struct ranked_column *time, const struct ranked_column *groups,
                            bool plain)
{
    remove_other_effects(sample, response, time, groups, true);
    double share = level_drift(response, time, 0.02);
    if (!plain)
        return wanders(response, time) ? share : 0;
    share = fmax(share, slope_drift(sample, response, time));
    if (share > 0)
        return share;
    /* Inputs that drift with the target, as its own past does, explain a large drift away. Later
     * rows still lie beyond those that were learnt. */
    remove_other_effects(sample, response, time, groups, false);
    return level_drift(response, time, 0.25);
}

/* Two or three years are too few to cut rows by. If the file is in their order, and within each in
 * that of months or days, its rows are in order of time. */
static const struct ranked_column *years_in_order(const struct ranked_sample *sample)
{
    const struct ranked_column *years = nullptr;
    bool has_finer_times = false;
    for (size_t i = sample->target_count; i < sample->column_count; i++) {
        const struct ranked_column *time = &sample->columns[i];
        if (!may_hold_times(time->column) || time->present < sample->rows)
            continue;
        if (time->level_count >= MIN_TIMES)
            has_finer_times |= orderliness(sample, time) >= 0.85;
        else if (time->cells[0] < time->cells[sample->rows - 1] && orderliness(sample, time) == 1)
            years = time;
    }
    return has_finer_times ? years : nullptr;
}

static struct time_finding drift_along_rows(const struct ranked_sample *sample,
                                            struct response *response,
                                            const struct ranked_column *groups)
{
    const struct ranked_column *years = years_in_order(sample);
    if (!years)
        return (struct time_finding){};
    struct ranked_column order = *years;
    order.ranks = response->places;
    const double share = measure_drift(sample, response, &order, groups, true);
    return (struct time_finding){share > 0 ? years : nullptr, share, .by_row = share > 0};
}

struct time_finding find_time(const struct ranked_sample *sample, struct response *response,
                              const struct ranked_column *groups, bool insist)
{
    struct time_finding best = {};
    double best_score = 0;
    for (size_t i = sample->target_count; i < sample->column_count; i++) {
        const struct ranked_column *time = &sample->columns[i];
        if (!may_hold_times(time->column) || time == groups || time->level_count < MIN_TIMES ||
            10 * time->present < 9 * sample->rows)
            continue;
        const bool has_range = has_range_of_times(time->column, true);
        const bool is_panel =
            groups && anova_share(anova_of(response, time->ranks, 1, groups->levels,
                                           groups->level_count)) < 0.2;
        const bool plain = dates_the_rows(sample, time, is_panel);
        if (!has_range && (!plain || (!insist && is_the_only_input(sample, time))))
            continue;
        const double share = measure_drift(sample, response, time, groups, plain);
        /* The finest of several columns that tell the same time cuts the rows best. */
        const double score = (share > 0 ? 4 + share : 0) + plain + orderliness(sample, time) +
                             (double)time->level_count / (double)sample->rows / 10 +
                             (time->column->type == COLUMN_DATE);
        if ((share > 0 || (insist && (plain || is_named_as_time(time->column)))) &&
            score > best_score) {
            best = (struct time_finding){.column = time, .share = share};
            best_score = score;
        }
    }
    return best.column ? best : drift_along_rows(sample, response, groups);
}
