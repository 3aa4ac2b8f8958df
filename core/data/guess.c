#include "core/data/guess.h"

#include "core/base/random.h"
#include "core/data/profile.h"
#include "core/data/sentinels.h"

#include <string.h>

/* Ids */

/* In fewer rows, a real quantity is too likely to look like an id. */
enum { ID_MIN_ROWS = 30 };

static const char id_words[] = " id uid rowid rownames rowname idx ";

/* What pandas, R and Spark call the row labels that were written without a name. */
static bool is_row_label(const struct table *table, size_t place)
{
    const char *key = table->columns[place].key;
    if (strncmp(key, "unnamed: 0", strlen("unnamed: 0")) == 0)
        return true;
    if (place || table->column_count < 2)
        return false;
    const char *second = table->columns[1].key;
    return (strcmp(key, "c1") == 0 && strcmp(second, "c2") != 0) ||
           (strcmp(key, "_c0") == 0 && strcmp(second, "_c1") != 0) || strcmp(key, "...1") == 0;
}

static bool is_named_id(const struct column *column)
{
    static const char *const names[] = {"index", "level_0", "row", "no", "no.", "nr", "#"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(column->key, names[i]) == 0)
            return true;
    return name_has_word(column->name, id_words);
}

static double span_of_values(const struct column *column)
{
    return column->max - column->min + 1;
}

static bool may_be_id(const struct table *table, size_t place)
{
    const struct column *column = &table->columns[place];
    if (column->type != COLUMN_NUMBER || !column->whole || column->missing)
        return false;
    return is_row_label(table, place) ||
           (table->rows >= ID_MIN_ROWS && span_of_values(column) >= (double)table->rows &&
            (!column->levels.count || column->levels.count == table->rows));
}

/* Seconds or milliseconds since 1970, or 20240131. */
static bool looks_like_times(const struct column *column)
{
    return (column->min > 9e8 && column->max < 2.2e9) ||
           (column->min > 9e11 && column->max < 2.2e12) ||
           (column->min > 19e6 && column->max < 21e6);
}

/* The greatest step that all the values are apart by a multiple of. */
static double common_step(const struct runs *runs)
{
    double step = 0;
    for (size_t i = 1; i < runs->count && step != 1; i++) {
        double other = runs->items[i].value - runs->items[i - 1].value;
        while (other >= 1 && isfinite(other)) {
            const double remainder = fmod(step, other);
            step = other;
            other = remainder;
        }
    }
    return fmax(step, 1);
}

static bool is_id(const struct table *table, size_t place, const struct runs *runs,
                  bool sorted_by_class)
{
    const struct column *column = &table->columns[place];
    /* Frames that were joined end to end repeat their labels, a few times each. */
    if (is_row_label(table, place))
        return 10 * runs->count >= runs->rows;
    if (runs->count < runs->rows)
        return false;
    const double span = span_of_values(column), rows = (double)runs->rows;
    if (span <= 2 * (double)table->rows || is_named_id(column))
        return true;
    if (looks_like_times(column) || common_step(runs) > 1)
        return false;
    bool rises = true;
    for (size_t i = 0; i < runs->rows; i++)
        rises &= runs->cells[i].row == i;
    /* As with birthdays, amounts in so small a range would have met this often by chance. */
    const double ties = rows * rows / 2 / span;
    return ties >= (rises || !place ? 7 : 20) || (rises && !place && sorted_by_class);
}

/* Codes */

/* Below these counts of values, chance can make any order look rough or smooth. */
enum { FEWEST_CODES = 12, FEWEST_HINTED_CODES = 5, UNNAMED_CODE_ROWS = 100 };
/* In a wider table, only a column's name can raise the question. */
enum { MOST_SEARCHED_COLUMNS = 256 };
enum { MOST_OUTCOMES = 8 };
enum { MOST_CHANCE_RISE = 4 }; /* in the root of a count */

struct guessing {
    const struct table *table;
    const struct fit_request *request;
    struct column_guess *guesses;
    struct sample sample;
    bool sorted_by_class, finds_words;
    double *outcomes; /* the target's ranks, or a mark for each of some classes: each by row */
    size_t outcome_count;
};

static bool is_named_code(const struct column *column)
{
    return name_has_word(column->name, id_words) ||
           name_has_word(column->name, " code zip zipcode postcode postal plz sku fips ");
}

static bool may_be_code(const struct column *column)
{
    return column->type == COLUMN_NUMBER && column->whole &&
           span_of_values(column) >= FEWEST_HINTED_CODES &&
           (!column->levels.count || column->levels.count >= FEWEST_HINTED_CODES);
}

/* Amounts that repeat either fill their range or are round, as 250 and 1,299 are. */
static bool is_scattered(const struct runs *runs)
{
    size_t round = 0;
    for (size_t i = 0; i < runs->count; i++) {
        const double value = fabs(runs->items[i].value);
        round += fmod(value, 5) == 0 || fmod(value, 10) == 9;
    }
    const double span = runs->items[runs->count - 1].value - runs->items[0].value;
    return runs->items[0].value >= 100 && span / common_step(runs) >= 5 * (double)runs->count &&
           3 * round < 2 * runs->count;
}

/* A time keeps its order, even if each year or weekday has a level of its own. */
static bool is_time(const struct column *column)
{
    return (column->min >= 1800 && column->max <= 2100) ||
           name_has_word(column->name, " age year yr month week day hour hr minute time date ");
}

static bool repeats_as_codes_do(const struct runs *runs)
{
    size_t repeated = 0, most = 0;
    for (size_t i = 0; i < runs->count; i++) {
        repeated += runs->items[i].rows > 1 ? runs->items[i].rows : 0;
        most = max_size(most, runs->items[i].rows);
    }
    /* A column that is mostly one value is an amount that is mostly absent. */
    return runs->count >= FEWEST_HINTED_CODES && runs->rows >= ID_MIN_ROWS &&
           2 * repeated >= runs->rows && 2 * most <= runs->rows;
}

/* Measurements thin out towards the ends of their range, while a code's frequency says nothing of
 * its neighbour's. Many codes may be numbered from the commonest down, though.
 * Multiples of `round_step` are passed over, unless it is 0. */
static bool has_smooth_frequencies(const struct runs *runs, double round_step)
{
    double count = 0, rows = 0, sum = 0, steps = 0, first = 0, last = 0, lowest = INFINITY;
    bool falls = true;
    for (size_t i = 0; i < runs->count; i++) {
        if (round_step && fmod(runs->items[i].value, round_step) == 0)
            continue;
        const double root = sqrt((double)runs->items[i].rows);
        steps += count ? pow(root - last, 2) : 0;
        first = count ? first : root;
        lowest = fmin(lowest, root);
        falls &= root <= first && root < lowest + MOST_CHANCE_RISE;
        count++;
        rows += (double)runs->items[i].rows;
        sum += root;
        last = root;
    }
    /* The root of a count has a variance of a quarter by chance. */
    const double spread = rows - sum * sum / count;
    return spread > count && steps < spread && !(falls && count > 2 * FEWEST_CODES);
}

/* People round what they measure, and write 0 for what they don't know, so an amount's frequencies
 * may be smooth only between the heaps. */
static bool looks_measured(const struct runs *runs)
{
    return has_smooth_frequencies(runs, 0) || has_smooth_frequencies(runs, 5 * common_step(runs));
}

static bool behaves_as_code(const struct guessing *guessing, const struct column *column,
                            const struct runs *runs)
{
    if (!repeats_as_codes_do(runs))
        return false;
    const bool named = is_named_code(column), scattered = is_scattered(runs);
    if (!named && !scattered &&
        (runs->count < FEWEST_CODES || is_time(column) || looks_measured(runs)))
        return false;
    if (!named && (looks_like_times(column) || runs->rows < UNNAMED_CODE_ROWS))
        return false;
    struct relation relation = {};
    for (size_t i = 0; i < guessing->outcome_count; i++)
        relation_add(&relation, runs, guessing->outcomes + i * guessing->sample.rows);
    /* A name decides only where the target shows no sign of an order. */
    if (named && relation.between_z < 4 &&
        relation.linear * (double)runs->rows < 12 * relation.total)
        return true;
    /* Neighbouring postcodes are somewhat alike, so a hint lowers the bar. */
    const bool hinted = named || (scattered && runs->count >= FEWEST_CODES);
    return relation.rough_z >= (named ? 3 : 5) && relation.rough >= 0.005 * relation.total &&
           relation.rough >= (hinted ? 0.15 : 0.5) * relation.between;
}

/* Whether nearly all rows that share a value of the `owner` share their `cells` too. */
static bool determines(const struct runs *owner, const double *cells)
{
    size_t pairs = 0, equal = 0;
    for (size_t i = 1; i < owner->rows; i++) {
        const struct numbered_cell *one = &owner->cells[i - 1], *next = &owner->cells[i];
        if (one->value != next->value || isnan(cells[one->row] + cells[next->row]))
            continue;
        pairs++;
        equal += cells[one->row] == cells[next->row];
    }
    return 4 * pairs >= owner->rows && 100 * equal >= 99 * pairs;
}

/* A patient's weight looks like a code only because each patient has a level of their own. */
static bool find_owner(const struct guessing *guessing, size_t place, size_t values, bool *owned)
{
    const struct sample *sample = &guessing->sample;
    bool ok = true;
    for (size_t i = 0; ok && !*owned && i < guessing->table->column_count; i++) {
        const struct column *other = &guessing->table->columns[i];
        if (i == place || !sample->columns[i] || i == guessing->request->targets.items[0] ||
            (other->levels.count && other->levels.count < values))
            continue;
        struct runs owner;
        ok = runs_find(&owner, sample->columns[i], sample->rows);
        const bool names_them =
            other->type != COLUMN_NUMBER || is_named_code(other) || guessing->guesses[i].is_code;
        *owned =
            ok && owner.count >= values + !names_them && determines(&owner, sample->columns[place]);
        runs_clear(&owner);
    }
    return ok;
}

/* The sample can't tell whether there are more codes than a column may have. */
static bool count_codes(const struct table *table, size_t place, bool *fits, struct error *error)
{
    const struct column *column = &table->columns[place];
    *fits = column->levels.count || table->rows <= MAX_NUMERIC_LEVELS ||
            span_of_values(column) <= MAX_NUMERIC_LEVELS;
    if (*fits)
        return true;
    struct profile profile = {.column = place, .as_levels = true};
    struct error cause = {};
    *fits = profiles_take(&profile, 1, table, nullptr, &cause);
    profile_clear(&profile);
    if (*fits || profile.level_count == MAX_NUMERIC_LEVELS)
        return true;
    *error = cause;
    return false;
}

/* Copies of a row would pass for values that agree on their target. Rows of a few small columns
 * are equal by chance, and are no copies. */
static bool pass_over_copies(struct guessing *guessing)
{
    const struct sample *sample = &guessing->sample;
    uint64_t *hashes = calloc(sample->rows + 1, sizeof *hashes);
    double log_combinations = 0;
    for (size_t i = 0; hashes && i < guessing->table->column_count; i++) {
        if (!sample->columns[i])
            continue;
        const size_t levels = guessing->table->columns[i].levels.count;
        log_combinations += log((double)(levels ? levels : sample->rows));
        for (size_t row = 0; row < sample->rows; row++) {
            uint64_t bits;
            memcpy(&bits, &sample->columns[i][row], sizeof bits);
            hashes[row] = random_bits(hashes[row], bits ^ bits >> 32);
        }
    }
    uint32_t *firsts = hashes ? first_equals(hashes, sample->rows) : nullptr;
    const bool roomy = log_combinations > log(100 * (double)sample->rows);
    for (size_t row = 0; firsts && roomy && row < sample->rows; row++)
        for (size_t i = 0; firsts[row] != row && i < guessing->outcome_count; i++)
            guessing->outcomes[i * sample->rows + row] = NAN;
    const bool ok = firsts;
    free(hashes);
    free(firsts);
    return ok;
}

static bool mark_classes(struct guessing *guessing, const double *target)
{
    const size_t rows = guessing->sample.rows;
    struct runs classes;
    const bool ok = runs_find(&classes, target, rows);
    guessing->outcome_count = classes.count == 2 ? 1 : min_size(classes.count, MOST_OUTCOMES);
    for (size_t i = 0; i < guessing->outcome_count * rows; i++)
        guessing->outcomes[i] = isnan(target[i % rows]) ? NAN : 0;
    for (size_t i = 0; i < classes.count; i++)
        for (size_t j = 0; j < classes.items[i].rows; j++)
            guessing->outcomes[i % MOST_OUTCOMES * rows +
                               classes.cells[classes.items[i].first + j].row] = 1;
    size_t changes = 0;
    for (size_t row = 1; row < rows; row++)
        changes += islessgreater(target[row], target[row - 1]);
    guessing->sorted_by_class = changes < classes.count;
    runs_clear(&classes);
    return ok;
}

static bool read_outcomes(struct guessing *guessing)
{
    const size_t rows = guessing->sample.rows;
    const double *target = guessing->sample.columns[guessing->request->targets.items[0]];
    if (!(guessing->outcomes = calloc(MOST_OUTCOMES * rows + 1, sizeof *guessing->outcomes)))
        return false;
    if (guessing->request->task == TASK_CLASSIFICATION)
        return mark_classes(guessing, target) && pass_over_copies(guessing);
    guessing->outcome_count = 1;
    memcpy(guessing->outcomes, target, rows * sizeof *target);
    return rank_cells(guessing->outcomes, rows) && pass_over_copies(guessing);
}

/* All of the guesses */

static bool is_searched(const struct guessing *guessing, size_t place)
{
    const struct table *table = guessing->table;
    const struct column *column = &table->columns[place];
    if (!guessing->request->prune || guessing->request->categorical[place] ||
        !(may_be_id(table, place) || may_be_code(column)))
        return false;
    return table->column_count <= MOST_SEARCHED_COLUMNS || !place || is_named_code(column) ||
           is_named_id(column) ||
           (may_be_id(table, place) && span_of_values(column) <= 2 * (double)table->rows);
}

static bool guess_role(struct guessing *guessing, size_t place, bool finds_codes,
                       struct error *error)
{
    const struct table *table = guessing->table;
    const struct column *column = &table->columns[place];
    struct column_guess *guess = &guessing->guesses[place];
    struct runs runs;
    bool ok = runs_find(&runs, guessing->sample.columns[place], guessing->sample.rows);
    guess->is_id =
        ok && may_be_id(table, place) && is_id(table, place, &runs, guessing->sorted_by_class);
    bool code = ok && finds_codes && !guess->is_id && behaves_as_code(guessing, column, &runs);
    bool owned = false;
    if (code && !is_named_code(column))
        ok = find_owner(guessing, place, runs.count, &owned);
    const bool hardly_repeats = runs.rows >= ID_MIN_ROWS && 2 * runs.count > runs.rows;
    runs_clear(&runs);
    if (!ok)
        return error_no_memory(error);
    if (code && !owned && !count_codes(table, place, &guess->is_code, error))
        return false;
    /* An id with too many values to be a category is still no amount. */
    guess->is_id |=
        !guess->is_code && (code || hardly_repeats) && name_has_word(column->name, id_words);
    return true;
}

/* Up to a hundred different texts are uploaded as a category, even if none repeats. */
static bool may_be_words(const struct guessing *guessing, size_t place)
{
    const struct table *table = guessing->table;
    const struct column *column = &table->columns[place];
    const size_t present = table->rows - column->missing;
    return guessing->finds_words && !guessing->request->categorical[place] &&
           column_has_words(table, column) &&
           (column->type == COLUMN_TEXT ||
            (present >= ID_MIN_ROWS && column->levels.count == present));
}

/* A passenger's title tells nothing that their sex has not, so the other inputs go first. That uses
 * up the outcomes. */
static bool guess_words(struct guessing *guessing, struct error *error)
{
    const struct column_list *inputs = &guessing->request->inputs;
    const struct sample *sample = &guessing->sample;
    const struct outcomes outcomes = {guessing->outcomes, guessing->outcome_count, sample->rows};
    bool ok = true, any = false;
    for (size_t i = 0; i < inputs->count; i++)
        any |= may_be_words(guessing, inputs->items[i]);
    for (const size_t *at = inputs->items; ok && any && at < inputs->items + inputs->count; at++)
        if (sample->columns[*at] && guessing->table->columns[*at].type != COLUMN_TEXT &&
            !may_be_words(guessing, *at) && !guessing->guesses[*at].is_id)
            ok = explain_outcomes(&outcomes, sample->columns[*at]) || error_no_memory(error);
    for (const size_t *at = inputs->items; ok && at < inputs->items + inputs->count; at++)
        if (may_be_words(guessing, *at))
            ok = guess_text(&guessing->guesses[*at].text, guessing->table, *at,
                            sample->columns[*at], &outcomes, error);
    return ok;
}

/* Marks the columns to sample, and returns whether any may be an id, a code or words. */
static bool choose_columns(const struct guessing *guessing, bool *wanted)
{
    const struct table *table = guessing->table;
    const struct column_list *inputs = &guessing->request->inputs;
    bool searches = false;
    for (size_t i = 0; i < inputs->count; i++)
        searches |= wanted[inputs->items[i]] =
            is_searched(guessing, inputs->items[i]) || may_be_words(guessing, inputs->items[i]);
    wanted[guessing->request->targets.items[0]] = true;
    for (size_t i = 0; i < min_size(table->column_count, MOST_SEARCHED_COLUMNS); i++)
        wanted[i] |= column_is_readable(&table->columns[i]);
    return searches;
}

static bool guess_roles(struct guessing *guessing, const bool *wanted, struct error *error)
{
    const struct fit_request *request = guessing->request;
    struct sample *sample = &guessing->sample;
    bool ok = sample_take(sample, guessing->table, wanted, error);
    for (size_t i = 0; ok && i < guessing->table->column_count; i++)
        if (wanted[i])
            sentinels_blank(guessing->guesses[i].sentinels, sample->columns[i], sample->rows);
    ok = ok && (read_outcomes(guessing) || error_no_memory(error));
    /* Whoever names some categories has named them all. */
    bool finds_codes = true;
    for (size_t i = 0; i < request->inputs.count; i++)
        finds_codes &= !request->categorical[request->inputs.items[i]];
    for (size_t i = 0; ok && i < request->inputs.count; i++)
        if (is_searched(guessing, request->inputs.items[i]))
            ok = guess_role(guessing, request->inputs.items[i], finds_codes, error);
    ok = ok && guess_words(guessing, error);
    sample_clear(sample);
    free(guessing->outcomes);
    return ok;
}

bool guess_columns(const struct table *table, const struct fit_request *request,
                   struct column_guess *guesses, struct error *error)
{
    struct guessing guessing = {.table = table, .request = request, .guesses = guesses};
    /* Whoever names some text has named it all. */
    guessing.finds_words = request->cleans;
    for (size_t i = 0; i < request->inputs.count; i++)
        guessing.finds_words &= !request_names_text(request, request->inputs.items[i]);
    struct sentinels *sentinels = calloc(table->column_count, sizeof *sentinels);
    bool *wanted = calloc(table->column_count, sizeof *wanted);
    bool ok = ((sentinels && wanted) || error_no_memory(error)) &&
              (!request->cleans || find_sentinels(table, sentinels, error));
    for (size_t i = 0; ok && i < table->column_count; i++)
        if (!request->categorical[i])
            guesses[i].sentinels = sentinels[i];
    ok = ok && (!choose_columns(&guessing, wanted) || guess_roles(&guessing, wanted, error));
    free(sentinels);
    free(wanted);
    return ok;
}
