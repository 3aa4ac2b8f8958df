/* A strong input is no leak. The signs here are those of a column that follows from the target: it
 * is exact, where a cause would leave noise. */
#include "core/data/leaks.h"

#include "core/base/variance.h"
#include "core/data/effects.h"

enum {
    SAMPLE_ROWS = 16384,
    MIN_ROWS = 30,
    MIN_SIDE_ROWS = 8,
    MAX_NESTED_LEVELS = 50,
    MAX_UNORDERED_CODES = 12,
    TARGET_BINS = 8,
};
constexpr double PURE = 0.98;
/* The variance of a column around a function of the target, as a share of all: 2% of noise. */
constexpr double MAX_NOISE = 0.0005;

enum leak { NO_LEAK, LEAK_FUNCTION, LEAK_PRESENCE, LEAK_SEPARATES, LEAK_KINDS };

struct leak_search {
    const struct ranked_sample *sample;
    const struct ranked_column *target;
    bool has_classes;
    struct response response;
    uint32_t *flags; /* a column reduced to two levels */
    size_t related;  /* inputs that go with the target at all, */
    size_t strong;   /* and that nearly tell it */
};

/* The end of the run of rows in `order` that have the level of the one at `first`. */
static size_t run_end(const uint32_t *order, size_t count, const uint32_t *levels, size_t first)
{
    size_t end = first + 1;
    while (end < count && levels[order[end]] == levels[order[first]])
        end++;
    return end;
}

/* The level that most of the rows have, if any does (Boyer and Moore), and how many have it. */
static size_t majority(const uint32_t *rows, size_t count, const uint32_t *levels, uint32_t *level)
{
    size_t lead = 0, votes = 0;
    for (size_t i = 0; i < count; i++) {
        if (!lead)
            *level = levels[rows[i]];
        lead = levels[rows[i]] == *level ? lead + 1 : lead - 1;
    }
    for (size_t i = 0; i < count; i++)
        votes += levels[rows[i]] == *level;
    return votes;
}

/* Whether each of the column's values goes with one of `levels`, and not all with the same. Errors
 * count against the rows outside the commonest level, which may be a rare class's. */
static bool determines(const struct ranked_column *column, const uint32_t *levels)
{
    uint32_t level = 0;
    const size_t most = majority(column->order, column->present, levels, &level);
    const size_t others = min_size(column->present - most, column->present / 2);
    size_t errors = 0;
    for (size_t first = 0, end = 0; first < column->present; first = end) {
        end = run_end(column->order, column->present, column->levels, first);
        errors += end - first - majority(column->order + first, end - first, levels, &level);
    }
    return others >= MIN_SIDE_ROWS && 4 * column->level_count <= column->present &&
           (double)errors <= 2 * (1 - PURE) * (double)others;
}

/* Whether a column with one level for each value of the target recodes it. Copies of rows, and
 * groups that each have one target, pair off any column with the target, but in no order. */
static bool recodes(const struct ranked_column *target, const uint32_t *levels, bool is_number)
{
    size_t rises = 0, falls = 0;
    for (size_t i = 1; i < target->present; i++) {
        rises += levels[target->order[i]] > levels[target->order[i - 1]];
        falls += levels[target->order[i]] < levels[target->order[i - 1]];
    }
    return target->level_count <= MAX_UNORDERED_CODES || (is_number && !(rises && falls));
}

/* Whether the levels are stretches of the target's range that meet, as bins do. A category with a
 * large effect leaves gaps between its stretches. */
static bool bins_the_target(const struct ranked_column *target, const uint32_t *levels,
                            size_t level_count, bool is_number)
{
    const uint32_t *order = target->order;
    double widths = 0, gaps = 0, top = 0;
    size_t runs = 0, longest = 0;
    for (size_t first = 0, end = 0; first < target->present; first = end) {
        end = run_end(order, target->present, levels, first);
        /* Tied rows are in the file's order, which may be by this very column. */
        if (++runs > level_count ||
            (first && target->levels[order[first]] == target->levels[order[first - 1]]))
            return false;
        const size_t tail = (end - first) / 10;
        const double bottom = target->cells[order[first + tail]];
        gaps += first ? bottom - top : 0;
        top = target->cells[order[end - 1 - tail]];
        widths += top - bottom;
        longest = max_size(longest, end - first);
    }
    return target->present - longest >= MIN_SIDE_ROWS && 4 * runs <= target->present &&
           (gaps / (double)(runs - 1) <= widths / (double)runs ||
            (runs == target->level_count && recodes(target, levels, is_number)));
}

/* Whether rows with neighbouring targets have all but the same value. Ranks suit any monotone
 * function, and the values themselves one that was rounded. */
static bool follows_smoothly(const struct ranked_column *target, const struct ranked_column *input,
                             const double *values)
{
    struct running_variance variance = {};
    double steps = 0, before = NAN;
    for (size_t i = 0; i < target->present; i++) {
        const uint32_t row = target->order[i];
        if (isnan(input->cells[row]))
            continue;
        steps += isnan(before) ? 0 : pow(values[row] - before, 2) / 2;
        before = values[row];
        variance_add(&variance, before, 1);
    }
    /* Even sorted ranks take steps. */
    return input->present >= MIN_ROWS && variance.squares > 0 &&
           steps <= (MAX_NOISE + 8 / pow(variance.weight, 2)) * variance.squares;
}

/* Whether the rows with this flag are all of one class, and a good part of it. */
static bool marks_one_class(const struct leak_search *search, uint32_t flag)
{
    const struct ranked_column *target = search->target;
    size_t flagged = 0, most = 0, class_rows = 0;
    for (size_t first = 0, end = 0; first < target->present; first = end) {
        end = run_end(target->order, target->present, target->levels, first);
        size_t count = 0;
        for (size_t i = first; i < end; i++)
            count += search->flags[target->order[i]] == flag;
        flagged += count;
        if (count > most) {
            most = count;
            class_rows = end - first;
        }
    }
    const double share = (double)class_rows / (double)target->present;
    return most >= MIN_SIDE_ROWS && 5 * most >= class_rows && pow(share, (double)most) < 1e-7 &&
           (double)(flagged - most) <= (1 - PURE) * (1 - share) * (double)flagged;
}

/* Whether the classes follow each other along a number, with next to no overlap. */
static bool separates(const struct ranked_column *input, const struct ranked_column *target)
{
    size_t runs = 0;
    for (size_t first = 0; first < input->present; runs++) {
        first = run_end(input->order, input->present, target->levels, first);
        if (first < input->present &&
            input->levels[input->order[first]] == input->levels[input->order[first - 1]])
            return false;
    }
    return runs == target->level_count && 2 * input->present > target->present &&
           target->present - target->commonest_rows >= MIN_SIDE_ROWS;
}

static bool follows_from_target(const struct leak_search *search, const uint32_t *levels,
                                size_t level_count, bool is_number)
{
    return search->has_classes ? determines(search->target, levels)
                               : bins_the_target(search->target, levels, level_count, is_number);
}

static enum leak classes_leak(struct leak_search *search, const struct ranked_column *input)
{
    const struct ranked_column *target = search->target;
    if (!input->is_number)
        return input->level_count <= MAX_NESTED_LEVELS && determines(input, target->levels)
                   ? LEAK_SEPARATES
                   : NO_LEAK;
    if (!separates(input, target))
        return NO_LEAK;
    /* A class that is a threshold of one input, beside others that are noise, is an exercise; and
     * classes that several inputs tell apart are just easy. */
    return search->related > 1 && search->strong <= 1 ? LEAK_SEPARATES : NO_LEAK;
}

static enum leak leak_of(struct leak_search *search, const struct ranked_column *input,
                         double share)
{
    const struct ranked_column *target = search->target;
    const size_t rows = search->sample->rows;
    if (input->present < rows) {
        for (size_t row = 0; row < rows; row++)
            search->flags[row] = isnan(input->cells[row]);
        if (follows_from_target(search, search->flags, 2, false) ||
            (search->has_classes && (marks_one_class(search, 0) || marks_one_class(search, 1))))
            return LEAK_PRESENCE;
    }
    /* A total that grows with the date is a trend. */
    if (input->column->type == COLUMN_DATE && target->column->type != COLUMN_DATE)
        return NO_LEAK;
    if (follows_from_target(search, input->levels, input->level_count + 1, input->is_number))
        return LEAK_FUNCTION;
    if (input->is_number &&
        (search->has_classes ? share >= PURE
                             : follows_smoothly(target, input, input->ranks) ||
                                   follows_smoothly(target, input, input->cells)))
        return LEAK_FUNCTION;
    if (!search->has_classes)
        return NO_LEAK;
    /* A refund that is 0 for all who stayed. */
    for (size_t row = 0; row < rows; row++)
        search->flags[row] = input->levels[row] == input->commonest;
    if (input->is_number && target->level_count == 2 && determines(target, search->flags))
        return LEAK_SEPARATES;
    return classes_leak(search, input);
}

/* How the input's cells differ between the classes or bins that are in the response. */
static struct anova screen(struct leak_search *search, const struct ranked_column *input,
                           size_t bins)
{
    const struct column *column = input->column;
    const double origin = input->is_number ? column->min : 0;
    const double span = input->is_number && column->max > origin ? column->max - origin : 1;
    double *values = search->response.spare;
    for (size_t row = 0; row < search->sample->rows; row++)
        values[row] = isnan(input->cells[row]) ? -1 : (input->cells[row] - origin) / span;
    return anova_of(&search->response, values, 1, search->response.bins, bins);
}

/* Ranking is the costly part, so only inputs that go with the target get that far. */
static bool search_target(struct leak_search *search, size_t groups, struct mention *found,
                          bool *told)
{
    const struct ranked_sample *sample = search->sample;
    const size_t bins = search->has_classes ? search->target->level_count : TARGET_BINS;
    if (search->has_classes)
        memcpy(search->response.bins, search->target->levels, sample->rows * sizeof(uint32_t));
    else
        response_bin(&search->response, search->target, bins);
    struct anova *screens = calloc(sample->column_count, sizeof *screens);
    bool ok = screens != nullptr;
    search->related = search->strong = 0;
    for (size_t i = sample->target_count; ok && i < sample->column_count; i++) {
        screens[i] = screen(search, &sample->columns[i], bins);
        search->related += anova_z(screens[i]) >= 4;
        search->strong += anova_share(screens[i]) >= 0.6;
    }
    for (size_t i = sample->target_count; ok && i < sample->column_count; i++) {
        struct ranked_column *input = &sample->columns[i];
        if (told[i] || input->place == groups || (input->is_number && anova_z(screens[i]) < 3))
            continue;
        ok = column_rank(input, sample->rows);
        const enum leak leak = ok ? leak_of(search, input, anova_share(screens[i])) : NO_LEAK;
        if (leak)
            mention_add(&found[leak], input->column->name);
        told[i] = leak != NO_LEAK;
        column_unrank(input);
    }
    free(screens);
    return ok;
}

static bool search_sample(struct ranked_sample *sample, enum task task, size_t groups,
                          struct texts *warnings)
{
    static const char *const signs[] = {
        [LEAK_FUNCTION] = "it is the target, or a function of it",
        [LEAK_PRESENCE] = "whether it is filled in depends on the target",
        [LEAK_SEPARATES] = "it alone tells the classes apart",
    };
    struct leak_search search = {sample, .has_classes = task == TASK_CLASSIFICATION,
                                 .flags = calloc(sample->rows, sizeof *search.flags)};
    struct mention found[LEAK_KINDS] = {};
    bool *told = calloc(sample->column_count, sizeof *told), ok = search.flags && told;
    for (size_t i = 0; ok && i < sample->target_count; i++)
        ok = column_rank(&sample->columns[i], sample->rows);
    ok = ok && response_open(&search.response, sample, task);
    for (size_t i = 0; ok && i < sample->target_count; i++) {
        search.target = &sample->columns[i];
        ok = search_target(&search, groups, found, told);
    }
    for (enum leak leak = LEAK_FUNCTION; ok && leak < LEAK_KINDS; leak++)
        ok = !found[leak].count ||
             texts_add(warnings,
                       "%s%s gives the target away: %s; unless it is known before the target is, "
                       "the score is too good, so put it in `ignore`",
                       found[leak].count > 1 ? "each of " : "the column ",
                       mention_text(&found[leak]), signs[leak]);
    response_close(&search.response);
    free(search.flags);
    free(told);
    return ok;
}

bool warn_of_leaks(const struct table *table, const struct encoder *encoder, size_t groups,
                   struct texts *warnings, struct error *error)
{
    if (encoder->column_count < 2 || table->rows < MIN_ROWS)
        return true;
    enum column_use *uses = column_uses(table, encoder, error);
    bool *wanted = calloc(table->column_count, sizeof *wanted);
    bool ok = uses && (wanted || error_no_memory(error));
    for (size_t i = 0; ok && i < table->column_count; i++)
        wanted[i] = uses[i] != USE_NONE;
    struct ranked_sample sample = {};
    ok = ok && ranked_sample_take(&sample, table, uses, wanted, SAMPLE_ROWS, error) &&
         (sample.rows < MIN_ROWS || search_sample(&sample, encoder->task, groups, warnings) ||
          error_no_memory(error));
    ranked_sample_clear(&sample);
    free(uses);
    free(wanted);
    return ok;
}
