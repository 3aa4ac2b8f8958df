#include "server/formats/verdict.h"

#include "server/formats/guess.h"

#include <stdlib.h>
#include <string.h>

enum { FEWEST_FREE_TEXTS = 100, MOST_COMPARED_LEVELS = 1000 };
enum { DAY_OF_1980 = 29221, DAY_OF_2050 = 54789 };

/* One column under judgement. */
struct trial {
    const struct reading *reading;
    struct column_plan *plan;
    const struct evidence *evidence;
    const struct levels *levels;
    struct tally tally;
    struct notes *notes;
    struct error *error;
    bool has_both_marks; /* the file as a whole */
};

/* A message's start, and its arguments. */
#define AT "%s %zu has \"%s\" in column \"%.80s\""
#define AT_CELL(trial, example)                                                                    \
    (trial)->reading->place, (example)->line, (example)->text, (trial)->plan->name

static const struct example *earlier(const struct example *one, const struct example *other)
{
    return !one->line || (other->line && other->line < one->line) ? other : one;
}

static const struct example *first_misfit(const struct trial *trial)
{
    const struct evidence *evidence = trial->evidence;
    bool wants_dates = trial->plan->type == COLUMN_DATE;
    const struct example *first = &evidence->first[CELL_WORD];
    for (enum cell_kind kind = CELL_INTEGER; kind < CELL_KINDS; kind++)
        if (cell_is_date(kind) != wants_dates)
            first = earlier(first, &evidence->first[kind]);
    if (trial->tally.words > evidence->counts[CELL_WORD])
        first = earlier(first, &evidence->first_unit);
    return first;
}

static bool judge_misfits(const struct trial *trial, const char *wanted, size_t fitting,
                          size_t others)
{
    const struct evidence *evidence = trial->evidence;
    if (evidence->counts[CELL_FAULT])
        note(trial->notes, AT "; such cells count as missing (%zu in all)",
             AT_CELL(trial, &evidence->first[CELL_FAULT]), evidence->counts[CELL_FAULT]);
    if (!others)
        return true;
    const struct example *first = first_misfit(trial);
    if (trial->plan->trained ? !outweighs(fitting, others) : !fitting)
        return error_set(trial->error, ERROR_INVALID, "wrong_type", AT ", which must hold a %s%s",
                         AT_CELL(trial, first), wanted,
                         trial->plan->type == COLUMN_DATE
                             ? ", such as 2024-01-31 or one that date_format describes"
                             : " or be empty");
    note(trial->notes, AT ", which is not a %s; such cells count as missing (%zu in all)%s",
         AT_CELL(trial, first), wanted, others,
         trial->plan->type_is_fixed ? "" : "; `types` can make the column a category");
    return true;
}

static bool judge_decimal(const struct trial *trial)
{
    const struct evidence *evidence = trial->evidence;
    char mark = trial->plan->habits.decimal, declared = trial->reading->spelling.decimal;
    enum cell_kind contrary = mark == ',' ? CELL_POINT : CELL_COMMA;
    if (declared)
        return !evidence->counts[contrary] ||
               error_set(trial->error, ERROR_INVALID, "wrong_decimal",
                         AT ", but `decimal` says that the decimal mark is \"%c\"",
                         AT_CELL(trial, &evidence->first[contrary]), declared);
    if (evidence->counts[CELL_POINT] && evidence->counts[CELL_COMMA])
        note(trial->notes, AT ", among numbers with the other decimal mark; both are read",
             AT_CELL(trial, &evidence->first[contrary]));
    const struct example *comma = &evidence->first[CELL_UNSURE_COMMA];
    const struct example *point = &evidence->first[CELL_UNSURE_POINT];
    char delimiter = trial->reading->delimiter;
    bool contested = trial->has_both_marks && !decimal_shown(evidence);
    /* Semicolons come from the countries that write a thousand as 1.000. */
    bool doubtful = comma->line || (point->line && (contested || delimiter == ';'));
    if (delimiter != ',' && doubtful && (contested || !mark))
        return error_set(trial->error, ERROR_INVALID, "ambiguous_number",
                         AT ", which is ambiguous: its mark may be a decimal one or separate "
                            "thousands; say which with decimal=comma or decimal=point",
                         AT_CELL(trial, comma->line ? comma : point));
    bool grouped = mark == ',' ? point->line : comma->line;
    if (grouped && !decimal_shown(evidence))
        note(trial->notes,
             AT ", whose mark is read as separating thousands; `decimal` overrides this",
             AT_CELL(trial, mark == ',' ? point : comma));
    if (!mark && (point->line || comma->line))
        trial->plan->habits.decimal = '.'; /* for later rows to be read the same way */
    return true;
}

/* A spreadsheet's cell that has lost its format shows the days since 1900. */
static bool looks_like_day_numbers(const struct trial *trial)
{
    const struct column_plan *plan = trial->plan;
    double largest = trial->evidence->largest_integer;
    return !plan->type_is_fixed && largest > DAY_OF_1980 && largest < DAY_OF_2050 &&
           strstr(plan->key, "date");
}

/* Such as the numbers of cards and accounts. Beyond these lie powers of ten, not codes. */
static bool loses_digits(const struct trial *trial)
{
    double largest = trial->evidence->largest_integer;
    return !trial->plan->type_is_fixed && largest >= 0x1p53 && largest < 1e30;
}

static bool judge_numbers(const struct trial *trial)
{
    const struct column_plan *plan = trial->plan;
    struct tally tally = trial->tally;
    if (*plan->habits.unit && trial->evidence->unit_count && tally.numbers &&
        !(plan->trained && *plan->trained->unit))
        note(trial->notes, AT ", which is read as a number without its \"%s\"",
             AT_CELL(trial, &trial->evidence->first_unit), plan->habits.unit);
    if (trial->evidence->other_currency.line)
        note(trial->notes, AT ", among amounts in another currency; none is converted",
             AT_CELL(trial, &trial->evidence->other_currency));
    if (loses_digits(trial))
        note(trial->notes,
             "column \"%.80s\" has whole numbers too long to keep their last digits; if they are "
             "codes, `types` can make it a category",
             plan->name);
    if (looks_like_day_numbers(trial))
        note(trial->notes,
             AT ", which is read as a number; if it is a spreadsheet's day number, format the "
                "column as dates and save it again",
             AT_CELL(trial, &trial->evidence->first[CELL_INTEGER]));
    if (!tally.numbers && !plan->unnamed && !plan->trained)
        note(trial->notes, "column \"%.80s\" has no values", plan->name);
    return judge_misfits(trial, "number", tally.numbers, tally.dates + tally.words) &&
           judge_decimal(trial);
}

static bool judge_dates(const struct trial *trial)
{
    const struct evidence *evidence = trial->evidence;
    char order = trial->plan->habits.date_order;
    const char *wording = order == 'm' ? "month first" : "day first";
    const struct example *unsure = &evidence->first[CELL_UNSURE_DATE];
    const struct example *contrary =
        &evidence->first[order == 'm' ? CELL_DAY_FIRST : CELL_MONTH_FIRST];
    if (contrary->line)
        return error_set(trial->error, ERROR_INVALID, "mixed_dates",
                         AT ", but its dates are otherwise read %s; write them all one way",
                         AT_CELL(trial, contrary), wording);
    if (unsure->line && order != 'd' && order != 'm')
        return error_set(trial->error, ERROR_INVALID, "ambiguous_date",
                         AT ", which is ambiguous: the day or the month may come first; say which "
                            "with date_format=dmy or date_format=mdy",
                         AT_CELL(trial, unsure));
    const struct habits *trained = trial->plan->trained;
    if ((unsure->line || date_order_shown(evidence)) && !trial->reading->spelling.date_order &&
        !(trained && trained->date_order == order))
        note(trial->notes,
             "the dates in column \"%.80s\" are read %s; `date_format` overrides this",
             trial->plan->name, wording);
    return judge_misfits(trial, "date", trial->tally.dates,
                         trial->tally.numbers + trial->tally.words);
}

/* Notes the first two levels that differ only in case, width or a full stop. */
static void compare_levels(const struct trial *trial)
{
    struct dictionary seen = {0};
    const char *all = (const char *)trial->levels->texts.data, *level = all;
    for (size_t i = 0; i < trial->levels->count; i++, level += strlen(level) + 1) {
        char *key = column_key(level);
        struct span bare = span_of(key ? key : "");
        bare.size -= bare.size && bare.text[bare.size - 1] == '.';
        uint64_t other = 0;
        bool repeated = dictionary_find(&seen, bare, &other);
        trial->notes->failed |= !key || !dictionary_add(&seen, bare, (uint64_t)(level - all));
        free(key);
        if (repeated) {
            note(trial->notes,
                 "column \"%.80s\" has both \"%.60s\" and \"%.60s\", as two categories",
                 trial->plan->name, all + other, level);
            break;
        }
    }
    dictionary_clear(&seen);
}

static void note_text_guesses(const struct trial *trial)
{
    const struct evidence *evidence = trial->evidence;
    struct tally tally = trial->tally;
    size_t others = tally.words + tally.dates;
    if (evidence->counts[CELL_PADDED] && outweighs(tally.numbers, others))
        note(trial->notes, AT ", so it is read as codes; `types` can make it a number",
             AT_CELL(trial, &evidence->first[CELL_PADDED]));
    else if (others && (tally.numbers > others || tally.dates > tally.words + tally.numbers) &&
             evidence->counts[CELL_WORD])
        note(trial->notes, AT ", so it is not read as %s; `types` or `missing` can change that",
             AT_CELL(trial, &evidence->first[CELL_WORD]),
             tally.numbers > others ? "numbers" : "dates");
}

static bool judge_texts(const struct trial *trial)
{
    struct column_plan *plan = trial->plan;
    const struct levels *levels = trial->levels;
    if (plan->trained)
        return true;
    if (plan->type_is_fixed)
        return plan->type == COLUMN_TEXT || !levels->overflowed ||
               error_set(trial->error, ERROR_INVALID, "too_many_levels",
                         "column \"%.80s\" has more than %zu different values, too many for a "
                         "category",
                         plan->name, levels->count);
    size_t present = trial->tally.numbers + trial->tally.dates + trial->tally.words;
    if (levels->overflowed || (levels->count > FEWEST_FREE_TEXTS && levels->count > present / 2))
        plan->type = COLUMN_TEXT;
    else if (levels->count <= MOST_COMPARED_LEVELS)
        compare_levels(trial);
    note_text_guesses(trial);
    return true;
}

/* The guesses that concern many columns at once. */
static void note_file_guesses(const struct reading *reading, struct notes *notes)
{
    bool decimal_comma = false;
    uint32_t among_texts = 0;
    for (size_t i = 0; i < reading->column_count; i++) {
        const struct column_reader *column = &reading->columns[i];
        if (column->plan.trained)
            return;
        if (column->plan.type == COLUMN_NUMBER)
            decimal_comma |= column->plan.habits.decimal == ',';
        else if (column->plan.type != COLUMN_DATE)
            among_texts |= column->evidence.missing_words;
    }
    if (decimal_comma && !reading->spelling.decimal)
        note(notes, "numbers are read with a decimal comma; `decimal` overrides this");
    for (uint32_t words = among_texts & reading->spelling.missing_words; words; words &= words - 1)
        note(notes, "\"%s\" counts as missing among categories and texts; `missing` overrides this",
             missing_word(words));
}

static bool has_both_marks(const struct reading *reading)
{
    bool points = false, commas = false;
    for (size_t i = 0; i < reading->column_count; i++) {
        const struct column_reader *column = &reading->columns[i];
        char mark = column->plan.type == COLUMN_NUMBER ? decimal_shown(&column->evidence) : 0;
        points |= mark == '.';
        commas |= mark == ',';
    }
    return points && commas;
}

bool verdict_reach(struct reading *reading, struct notes *notes, struct error *error)
{
    note_file_guesses(reading, notes);
    bool both_marks = has_both_marks(reading);
    bool ok = true;
    for (size_t i = 0; ok && i < reading->column_count; i++) {
        struct column_reader *column = &reading->columns[i];
        struct trial trial = {reading,         &column->plan,    &column->evidence,
                              &column->levels, tally_of(column), notes,
                              error,           both_marks};
        if (column->plan.type == COLUMN_NUMBER)
            ok = judge_numbers(&trial);
        else
            ok = column->plan.type == COLUMN_DATE ? judge_dates(&trial) : judge_texts(&trial);
    }
    return ok;
}
