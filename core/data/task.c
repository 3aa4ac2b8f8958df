#include "core/data/task.h"

#include "core/data/sentinels.h"

#include <string.h>

/* Up to the first, any values could be classes. Up to the second, even codes are likelier to be
 * classes than amounts, whatever the inputs say. */
enum { FEW_VALUES = 20, MOST_EVEN_CODES = 30 };
enum { MOST_COMPARED_INPUTS = 64 };

static const char class_words[] = " class classes label labels category type kind species digit "
                                  "letter cluster group segment code id genre topic status ";
static const char amount_words[] =
    " price cost fee fare amount salary income revenue sales total count counts num n quantity qty "
    "visits claims children goals age years months days hours minutes duration weight size ";

static struct task_guess classes(const char *reason)
{
    return (struct task_guess){TASK_CLASSIFICATION, reason};
}

static struct task_guess amounts(const char *reason)
{
    return (struct task_guess){TASK_REGRESSION, reason};
}

/* As in $5 or 12 kg. */
static bool has_unit(const struct column *column)
{
    const char *first = column->levels.items[0];
    return first[strspn(first, "0123456789+-.,' eE")];
}

/* Whether the values are about equally frequent: their entropy is near the most that chance leaves.
 */
static bool is_even(const struct runs *runs)
{
    const double rows = (double)runs->rows, values = (double)runs->count;
    double divergence = 0;
    for (size_t i = 0; i < runs->count; i++) {
        const double share = (double)runs->items[i].rows / rows;
        divergence += share * log(share * values);
    }
    return divergence < 0.03 + values / rows;
}

/* Whether the frequencies fall away from one peak, as those of counts and ratings do. */
static bool has_one_peak(const struct runs *runs)
{
    size_t peak = 0;
    for (size_t i = 0; i < runs->count; i++)
        peak = runs->items[i].rows > runs->items[peak].rows ? i : peak;
    for (size_t i = 1; i < runs->count; i++) {
        const double inner = (double)runs->items[i > peak ? i - 1 : i].rows;
        const double outer = (double)runs->items[i > peak ? i : i - 1].rows;
        if (outer - inner > 3 * sqrt(outer + inner))
            return false;
    }
    return true;
}

/* For whole numbers that repeat. `inputs` is how the inputs' means vary with them. */
static struct task_guess judge(const struct column *column, const struct runs *runs,
                               const struct relation *inputs)
{
    const double low = runs->items[0].value, span = runs->items[runs->count - 1].value - low + 1;
    const bool few = runs->count <= FEW_VALUES, gapless = (double)runs->count >= 0.7 * span;
    const bool codes = gapless && (low == 0 || low == 1) && is_even(runs);
    const bool related = inputs->between_z >= 6 && inputs->between > 0;
    const bool ordered = related && inputs->linear > 0.7 * inputs->between;
    const bool unordered = related && inputs->linear < 0.4 * inputs->between &&
                           (few || (inputs->rough_z >= 5 && inputs->rough > inputs->between / 2));
    const bool named_class = name_has_word(column->name, class_words);
    if (has_unit(column) || (!named_class && name_has_word(column->name, amount_words)))
        return amounts(few || codes ? "few values, but the name or unit of an amount" : nullptr);
    if (unordered)
        return classes("whole numbers whose order the inputs do not follow");
    if (codes && (runs->count <= MOST_EVEN_CODES || named_class))
        return classes("whole numbers in a row that are about equally frequent");
    if (named_class && (few || (gapless && !ordered)))
        return classes("whole numbers, and the name of a class");
    if (!few)
        return amounts(codes ? "many whole numbers in a row" : nullptr);
    if (!gapless)
        return amounts("few values, but with gaps between them");
    if (runs->count > 4 && (ordered || (has_one_peak(runs) && !is_even(runs))))
        return amounts("few values, but they behave as counts or ratings do");
    return classes("only a few whole numbers");
}

static bool judge_sample(const struct table *table, size_t target, const struct sample *sample,
                         struct task_guess *guess)
{
    struct runs runs = {};
    struct relation inputs = {};
    bool ok = take_sentinels(table, target, sample, &(struct sentinels){}) &&
              runs_find(&runs, sample->columns[target], sample->rows);
    for (size_t i = 0; ok && i < table->column_count; i++)
        if (i != target && sample->columns[i] &&
            (ok = rank_cells(sample->columns[i], sample->rows)))
            relation_add(&inputs, &runs, sample->columns[i]);
    if (ok && runs.count)
        *guess = judge(&table->columns[target], &runs, &inputs);
    runs_clear(&runs);
    return ok;
}

bool guess_task(const struct table *table, size_t target, struct column_list inputs,
                struct task_guess *guess, struct error *error)
{
    const struct column *column = &table->columns[target];
    const size_t values = column->levels.count;
    const bool repeats = values > 2 && table->rows - column->missing >= 2 * values;
    *guess = !column_holds_numbers(column) || values == 2 ? classes(nullptr) : amounts(nullptr);
    if (column->type != COLUMN_NUMBER || values < 3)
        return true;
    if (!column->whole || !repeats) {
        if (values <= FEW_VALUES && (repeats || column->whole))
            guess->reason = repeats ? "few values, but with decimals" : "values that hardly repeat";
        return true;
    }
    bool *wanted = calloc(table->column_count, sizeof *wanted);
    if (!wanted)
        return error_no_memory(error);
    wanted[target] = true;
    const size_t step = divide_up(inputs.count, MOST_COMPARED_INPUTS);
    for (size_t i = 0; i < inputs.count; i += step) {
        const struct column *input = &table->columns[inputs.items[i]];
        wanted[inputs.items[i]] = column_holds_numbers(input) || input->levels.count == 2;
    }
    struct sample sample;
    bool ok = sample_take(&sample, table, wanted, error) &&
              (judge_sample(table, target, &sample, guess) || error_no_memory(error));
    sample_clear(&sample);
    free(wanted);
    return ok;
}

bool warn_of_task(const struct task_guess *guess, const struct column *target,
                  struct texts *warnings)
{
    const bool regresses = guess->task == TASK_REGRESSION;
    return !guess->reason ||
           texts_add(
               warnings,
               "the target \"%s\" has %s, so the guess is %s; set `task` to \"%s\" if they are %s",
               target->name, guess->reason, task_names[guess->task],
               task_names[regresses ? TASK_CLASSIFICATION : TASK_REGRESSION],
               regresses ? "classes" : "amounts");
}
