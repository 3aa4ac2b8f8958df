#include "server/formats/type_inference.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

/* Inferring */

/* Integers up to this, beside a fair number of words, are labels such as 1, 2 and "3+". */
enum { LARGEST_LABEL = 20 };
enum { DISPUTED = '?' };

struct type_counts {
    size_t numbers, dates, words; /* a number with a unit that the plan rejects is a word */
};

static size_t sum_counts(const struct column_evidence *evidence, enum cell_kind from,
                         enum cell_kind to)
{
    size_t sum = 0;
    for (enum cell_kind kind = from; kind < to; kind++)
        sum += evidence->counts[kind];
    return sum;
}

static struct type_counts count_types(const struct column_reader *column)
{
    const struct column_evidence *evidence = &column->evidence;
    size_t rejected = strcmp(evidence->unit, column->plan.format.unit) ? evidence->unit_count : 0;
    return (struct type_counts){sum_counts(evidence, CELL_INTEGER, CELL_DATE) - rejected,
                                sum_counts(evidence, CELL_DATE, CELL_KINDS),
                                evidence->counts[CELL_WORD] + rejected};
}

/* Whether so many cells of a type outweigh the others, which then count as missing. */
static bool outweighs(size_t fitting, size_t others)
{
    return !others || (others == 1 && fitting >= 3) || others * 9 <= fitting;
}

static char more_often(size_t count, char mark, size_t other_count, char other_mark)
{
    if (count == other_count)
        return 0;
    return count > other_count ? mark : other_mark;
}

/* These two give the mark or the order that the column's own cells show, or 0. */
static char decimal_shown(const struct column_evidence *evidence)
{
    return more_often(evidence->counts[CELL_POINT], '.', evidence->counts[CELL_COMMA], ',');
}

static char date_order_shown(const struct column_evidence *evidence)
{
    return more_often(evidence->counts[CELL_DAY_FIRST], 'd', evidence->counts[CELL_MONTH_FIRST],
                      'm');
}

/* A unit counts if most numbers have it, since the k of a lone 5k is no unit. */
static bool infer_unit(struct column_reader *column)
{
    const struct column_evidence *evidence = &column->evidence;
    const struct column_format *trained = column->plan.trained;
    if (!evidence->unit_count)
        return false;
    bool usual = 2 * evidence->unit_count >= sum_counts(evidence, CELL_INTEGER, CELL_DATE);
    char unit[UNIT_SIZE] = "";
    bool lone_letter =
        evidence->unit_count == 1 && g_ascii_isalpha(*evidence->unit) && !evidence->unit[1];
    if (usual && !(trained && lone_letter))
        memcpy(unit, evidence->unit, sizeof unit);
    else if (trained)
        memcpy(unit, trained->unit, sizeof unit);
    bool changed = strcmp(unit, column->plan.format.unit) != 0;
    memcpy(column->plan.format.unit, unit, sizeof unit);
    return changed;
}

static enum column_type infer_type(const struct column_reader *column)
{
    const struct column_evidence *evidence = &column->evidence;
    struct type_counts types = count_types(column);
    if (types.dates && outweighs(types.dates, types.numbers + types.words))
        return COLUMN_DATE;
    if (!types.numbers && (evidence->missing_words & ~(uint32_t)SURE_MISSING_WORDS))
        return COLUMN_CATEGORY;
    size_t others = types.dates + types.words;
    bool integers = !sum_counts(evidence, CELL_POINT, CELL_DATE) && !evidence->unit_count;
    bool codes = integers && evidence->counts[CELL_PADDED];
    bool labels = integers && evidence->largest_integer <= LARGEST_LABEL && others > 1 &&
                  others * 100 > types.numbers;
    return outweighs(types.numbers, others) && !codes && !labels ? COLUMN_NUMBER : COLUMN_CATEGORY;
}

/* What all the columns of a type that show something agree on, or DISPUTED, or 0 if none does. */
static char agreed(const struct table_reader *reader, enum column_type type,
                   char (*shown)(const struct column_evidence *))
{
    char common = 0;
    for (size_t i = 0; i < reader->column_count; i++) {
        const struct column_reader *column = &reader->columns[i];
        char own = column->plan.type == type ? shown(&column->evidence) : 0;
        if (own && common && own != common)
            return DISPUTED;
        common = own ? own : common;
    }
    return common;
}

static char first_known(char declared, char own, char in_file, char trained)
{
    return declared ? declared : own ? own : in_file && in_file != DISPUTED ? in_file : trained;
}

static bool infer_format(const struct table_reader *reader, struct column_reader *column,
                         struct column_format in_file)
{
    const struct column_evidence *evidence = &column->evidence;
    struct column_format *format = &column->plan.format, before = *format;
    struct column_format trained =
        column->plan.trained ? *column->plan.trained : (struct column_format){};
    /* A file that is separated by commas is unlikely to have decimal commas. */
    if (reader->delimiter == ',' && evidence->counts[CELL_UNSURE_POINT])
        trained.decimal = '.';
    format->decimal = first_known(reader->file_format.decimal, decimal_shown(evidence),
                                  in_file.decimal, trained.decimal);
    format->date_order = first_known(reader->file_format.date_order, date_order_shown(evidence),
                                     in_file.date_order, trained.date_order);
    if (column->plan.type == COLUMN_DATE)
        return evidence->counts[CELL_UNSURE_DATE] &&
               (format->date_order == 'm') != (before.date_order == 'm');
    return column->plan.type == COLUMN_NUMBER &&
           sum_counts(evidence, CELL_UNSURE_POINT, CELL_DATE) &&
           (format->decimal == ',') != (before.decimal == ',');
}

/* NA may be North America, unless the file writes it for its missing numbers. */
static bool infer_missing_words(struct table_reader *reader)
{
    uint32_t among_numbers = 0, among_texts = 0;
    for (size_t i = 0; i < reader->column_count; i++) {
        const struct column_reader *column = &reader->columns[i];
        struct type_counts types = count_types(column);
        if (column->plan.type == COLUMN_CATEGORY || column->plan.type == COLUMN_TEXT)
            among_texts |= column->evidence.missing_words;
        else if (types.numbers || types.dates)
            among_numbers |= column->evidence.missing_words;
    }
    uint32_t before = reader->file_format.missing_words;
    reader->file_format.missing_words = SURE_MISSING_WORDS | among_numbers;
    return (before ^ reader->file_format.missing_words) & among_texts;
}

bool infer_column_plans(struct table_reader *reader)
{
    bool changed = false;
    for (size_t i = 0; i < reader->column_count; i++) {
        struct column_reader *column = &reader->columns[i];
        enum column_type before = column->plan.type;
        bool unit_changed = infer_unit(column);
        if (!column->plan.type_is_fixed)
            column->plan.type = infer_type(column);
        changed |= column->plan.type != before || (unit_changed && before == COLUMN_NUMBER);
    }
    struct column_format in_file = {.decimal = agreed(reader, COLUMN_NUMBER, decimal_shown),
                                    .date_order = agreed(reader, COLUMN_DATE, date_order_shown)};
    for (size_t i = 0; i < reader->column_count; i++)
        changed |= infer_format(reader, &reader->columns[i], in_file);
    if (!reader->file_format.missing.count &&
        reader->file_format.missing_words != ALL_MISSING_WORDS)
        changed |= infer_missing_words(reader);
    return changed;
}

/* Checking what was inferred */

enum { FEWEST_FREE_TEXTS = 100, MOST_COMPARED_LEVELS = 1000 };
enum { DAY_OF_1980 = 29221, DAY_OF_2050 = 54789 };

struct column_check {
    const struct table_reader *reader;
    struct column_plan *plan;
    const struct column_evidence *evidence;
    const struct level_list *levels;
    struct type_counts types;
    struct notes *notes;
    struct error *error;
    bool has_both_marks; /* the file as a whole */
};

/* A message's start, and its arguments. */
#define AT "%s %zu has \"%s\" in column \"%.80s\""
#define AT_CELL(check, example)                                                                    \
    (check)->reader->place, (example)->line, (example)->text, (check)->plan->name

static const struct cell_example *earlier(const struct cell_example *one,
                                          const struct cell_example *other)
{
    return !one->line || (other->line && other->line < one->line) ? other : one;
}

static const struct cell_example *first_misfit(const struct column_check *check)
{
    const struct column_evidence *evidence = check->evidence;
    bool wants_dates = check->plan->type == COLUMN_DATE;
    const struct cell_example *first = &evidence->first[CELL_WORD];
    for (enum cell_kind kind = CELL_INTEGER; kind < CELL_KINDS; kind++)
        if (cell_is_date(kind) != wants_dates)
            first = earlier(first, &evidence->first[kind]);
    if (check->types.words > evidence->counts[CELL_WORD])
        first = earlier(first, &evidence->first_unit);
    return first;
}

static bool check_misfits(const struct column_check *check, const char *wanted, size_t fitting,
                          size_t others)
{
    const struct column_evidence *evidence = check->evidence;
    if (evidence->counts[CELL_FAULT])
        note(check->notes, AT "; such cells count as missing (%zu in all)",
             AT_CELL(check, &evidence->first[CELL_FAULT]), evidence->counts[CELL_FAULT]);
    if (!others)
        return true;
    const struct cell_example *first = first_misfit(check);
    if (check->plan->trained ? !outweighs(fitting, others) : !fitting)
        return error_set(check->error, ERROR_INVALID, "wrong_type", AT ", which must hold a %s%s",
                         AT_CELL(check, first), wanted,
                         check->plan->type == COLUMN_DATE
                             ? ", such as 2024-01-31 or one that date_format describes"
                             : " or be empty");
    note(check->notes, AT ", which is not a %s; such cells count as missing (%zu in all)%s",
         AT_CELL(check, first), wanted, others,
         check->plan->type_is_fixed ? "" : "; `types` can make the column a category");
    return true;
}

static bool check_decimal(const struct column_check *check)
{
    const struct column_evidence *evidence = check->evidence;
    char mark = check->plan->format.decimal, declared = check->reader->file_format.decimal;
    enum cell_kind contrary = mark == ',' ? CELL_POINT : CELL_COMMA;
    if (declared)
        return !evidence->counts[contrary] ||
               error_set(check->error, ERROR_INVALID, "wrong_decimal",
                         AT ", but `decimal` says that the decimal mark is \"%c\"",
                         AT_CELL(check, &evidence->first[contrary]), declared);
    if (evidence->counts[CELL_POINT] && evidence->counts[CELL_COMMA])
        note(check->notes, AT ", among numbers with the other decimal mark; both are read",
             AT_CELL(check, &evidence->first[contrary]));
    const struct cell_example *comma = &evidence->first[CELL_UNSURE_COMMA];
    const struct cell_example *point = &evidence->first[CELL_UNSURE_POINT];
    char delimiter = check->reader->delimiter;
    bool contested = check->has_both_marks && !decimal_shown(evidence);
    /* Semicolons come from the countries that write a thousand as 1.000. */
    bool doubtful = comma->line || (point->line && (contested || delimiter == ';'));
    if (delimiter != ',' && doubtful && (contested || !mark))
        return error_set(check->error, ERROR_INVALID, "ambiguous_number",
                         AT ", which is ambiguous: its mark may be a decimal one or separate "
                            "thousands; say which with decimal=comma or decimal=point",
                         AT_CELL(check, comma->line ? comma : point));
    bool grouped = mark == ',' ? point->line : comma->line;
    if (grouped && !decimal_shown(evidence))
        note(check->notes,
             AT ", whose mark is read as separating thousands; `decimal` overrides this",
             AT_CELL(check, mark == ',' ? point : comma));
    if (!mark && (point->line || comma->line))
        check->plan->format.decimal = '.'; /* for later rows to be read the same way */
    return true;
}

/* A spreadsheet's cell that has lost its format shows the days since 1900. */
static bool looks_like_day_numbers(const struct column_check *check)
{
    const struct column_plan *plan = check->plan;
    double largest = check->evidence->largest_integer;
    return !plan->type_is_fixed && largest > DAY_OF_1980 && largest < DAY_OF_2050 &&
           strstr(plan->key, "date");
}

/* Such as the numbers of cards and accounts. Beyond these lie powers of ten, not codes. */
static bool loses_digits(const struct column_check *check)
{
    double largest = check->evidence->largest_integer;
    return !check->plan->type_is_fixed && largest >= 0x1p53 && largest < 1e30;
}

static bool check_numbers(const struct column_check *check)
{
    const struct column_plan *plan = check->plan;
    struct type_counts types = check->types;
    if (*plan->format.unit && check->evidence->unit_count && types.numbers && !plan->trained)
        note(check->notes, AT ", which is read as a number without its \"%s\"",
             AT_CELL(check, &check->evidence->first_unit), plan->format.unit);
    if (check->evidence->other_currency.line)
        note(check->notes, AT ", among amounts in another currency; none is converted",
             AT_CELL(check, &check->evidence->other_currency));
    if (loses_digits(check))
        note(check->notes,
             "column \"%.80s\" has whole numbers too long to keep their last digits; if they are "
             "codes, `types` can make it a category",
             plan->name);
    if (looks_like_day_numbers(check))
        note(check->notes,
             AT ", which is read as a number; if it is a spreadsheet's day number, format the "
                "column as dates and save it again",
             AT_CELL(check, &check->evidence->first[CELL_INTEGER]));
    if (!types.numbers && !plan->unnamed && !plan->trained)
        note(check->notes, "column \"%.80s\" has no values", plan->name);
    return check_misfits(check, "number", types.numbers, types.dates + types.words) &&
           check_decimal(check);
}

static bool check_dates(const struct column_check *check)
{
    const struct column_evidence *evidence = check->evidence;
    char order = check->plan->format.date_order;
    const char *wording = order == 'm' ? "month first" : "day first";
    const struct cell_example *unsure = &evidence->first[CELL_UNSURE_DATE];
    const struct cell_example *contrary =
        &evidence->first[order == 'm' ? CELL_DAY_FIRST : CELL_MONTH_FIRST];
    if (contrary->line)
        return error_set(check->error, ERROR_INVALID, "mixed_dates",
                         AT ", but its dates are otherwise read %s; write them all one way",
                         AT_CELL(check, contrary), wording);
    if (unsure->line && order != 'd' && order != 'm')
        return error_set(check->error, ERROR_INVALID, "ambiguous_date",
                         AT ", which is ambiguous: the day or the month may come first; say which "
                            "with date_format=dmy or date_format=mdy",
                         AT_CELL(check, unsure));
    const struct column_format *trained = check->plan->trained;
    if ((unsure->line || date_order_shown(evidence)) && !check->reader->file_format.date_order &&
        !(trained && trained->date_order == order))
        note(check->notes,
             "the dates in column \"%.80s\" are read %s; `date_format` overrides this",
             check->plan->name, wording);
    return check_misfits(check, "date", check->types.dates,
                         check->types.numbers + check->types.words);
}

/* Notes the first two levels that differ only in case, width or a full stop. */
static void compare_levels(const struct column_check *check)
{
    struct dictionary seen = {};
    const char *all = (const char *)check->levels->texts.data, *level = all;
    for (size_t i = 0; i < check->levels->count; i++, level += strlen(level) + 1) {
        char *key = column_key(level);
        struct span bare = span_of(key ? key : "");
        bare.size -= bare.size && bare.text[bare.size - 1] == '.';
        uint64_t other = 0;
        bool repeated = dictionary_find(&seen, bare, &other);
        check->notes->failed |= !key || !dictionary_add(&seen, bare, (uint64_t)(level - all));
        free(key);
        if (repeated) {
            note(check->notes,
                 "column \"%.80s\" has both \"%.60s\" and \"%.60s\", as two categories",
                 check->plan->name, all + other, level);
            break;
        }
    }
    dictionary_clear(&seen);
}

static void note_text_guesses(const struct column_check *check)
{
    const struct column_evidence *evidence = check->evidence;
    struct type_counts types = check->types;
    size_t others = types.words + types.dates;
    if (evidence->counts[CELL_PADDED] && outweighs(types.numbers, others))
        note(check->notes, AT ", so it is read as codes; `types` can make it a number",
             AT_CELL(check, &evidence->first[CELL_PADDED]));
    else if (others && (types.numbers > others || types.dates > types.words + types.numbers) &&
             evidence->counts[CELL_WORD])
        note(check->notes, AT ", so it is not read as %s; `types` or `missing` can change that",
             AT_CELL(check, &evidence->first[CELL_WORD]),
             types.numbers > others ? "numbers" : "dates");
}

static bool check_texts(const struct column_check *check)
{
    struct column_plan *plan = check->plan;
    const struct level_list *levels = check->levels;
    if (plan->trained)
        return true;
    if (plan->type_is_fixed)
        return plan->type == COLUMN_TEXT || !levels->overflowed ||
               error_set(check->error, ERROR_INVALID, "too_many_levels",
                         "column \"%.80s\" has more than %zu different values, too many for a "
                         "category",
                         plan->name, levels->count);
    size_t present = check->types.numbers + check->types.dates + check->types.words;
    if (levels->overflowed || (levels->count > FEWEST_FREE_TEXTS && levels->count > present / 2))
        plan->type = COLUMN_TEXT;
    else if (levels->count <= MOST_COMPARED_LEVELS)
        compare_levels(check);
    note_text_guesses(check);
    return true;
}

/* The guesses that concern many columns at once. */
static void note_file_guesses(const struct table_reader *reader, struct notes *notes)
{
    bool decimal_comma = false;
    uint32_t among_texts = 0;
    for (size_t i = 0; i < reader->column_count; i++) {
        const struct column_reader *column = &reader->columns[i];
        if (column->plan.trained)
            return;
        if (column->plan.type == COLUMN_NUMBER)
            decimal_comma |= column->plan.format.decimal == ',';
        else if (column->plan.type != COLUMN_DATE)
            among_texts |= column->evidence.missing_words;
    }
    if (decimal_comma && !reader->file_format.decimal)
        note(notes, "numbers are read with a decimal comma; `decimal` overrides this");
    for (uint32_t words = among_texts & reader->file_format.missing_words; words;
         words &= words - 1)
        note(notes, "\"%s\" counts as missing among categories and texts; `missing` overrides this",
             missing_word(words));
}

bool check_columns(struct table_reader *reader, struct error *error)
{
    note_file_guesses(reader, &reader->notes);
    bool both_marks = agreed(reader, COLUMN_NUMBER, decimal_shown) == DISPUTED;
    bool ok = true;
    for (size_t i = 0; ok && i < reader->column_count; i++) {
        struct column_reader *column = &reader->columns[i];
        struct column_check check = {reader,          &column->plan,       &column->evidence,
                                     &column->levels, count_types(column), &reader->notes,
                                     error,           both_marks};
        if (column->plan.type == COLUMN_NUMBER)
            ok = check_numbers(&check);
        else
            ok = column->plan.type == COLUMN_DATE ? check_dates(&check) : check_texts(&check);
    }
    return ok;
}
