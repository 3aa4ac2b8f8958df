#include "server/formats/column_reader.h"

#include "core/base/numbers.h"
#include "server/formats/number.h"
#include "server/json/digits.h"

#include <glib.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_LEVEL_BYTES = 2 << 20 };

/* What a text column remembers of a spelling, as a dictionary's value. */
union meaning {
    struct {
        uint32_t level;
        uint8_t kind;
        bool has_unit, is_missing;
    };
    uint64_t bits;
};

static void set_example(struct example *example, struct span text, size_t line)
{
    example->line = line;
    memcpy(example->text, text.text, min_size(text.size, sizeof example->text - 1));
}

static void count_kind(struct evidence *evidence, enum cell_kind kind, double value,
                       struct span text, size_t line)
{
    if (!evidence->counts[kind]++ && text.size)
        set_example(&evidence->first[kind], text, line);
    if (kind == CELL_INTEGER && value > evidence->largest_integer)
        evidence->largest_integer = value;
}

/* Reads a cell in any form, and adds it to the evidence. */
static bool examine(struct reading *reading, struct column_reader *column, struct span text,
                    struct cell *cell, struct error *error)
{
    struct evidence *evidence = &column->evidence;
    cell_read(text, &reading->spelling, &column->plan.habits, cell);
    if (cell_is_number(cell->kind) && *cell->unit) {
        if (!evidence->unit_count) {
            memcpy(evidence->unit, cell->unit, UNIT_SIZE);
            set_example(&evidence->first_unit, text, reading->line);
        }
        if (strcmp(evidence->unit, cell->unit) == 0)
            evidence->unit_count++;
        else
            *cell = (struct cell){.kind = CELL_WORD};
    }
    if (cell_is_number(cell->kind) && cell->currency) {
        evidence->currency = evidence->currency ? evidence->currency : cell->currency;
        if (cell->currency != evidence->currency && !evidence->other_currency.line)
            set_example(&evidence->other_currency, text, reading->line);
    }
    evidence->missing_words |= cell->word;
    count_kind(evidence, cell->kind, cell->value, text, reading->line);
    return cell->kind != CELL_WORD || span_require_utf8(text, reading->line, error);
}

static bool add_level(struct levels *levels, struct span text)
{
    bytes_put(&levels->texts, text.text, text.size);
    bytes_put(&levels->texts, "", 1);
    levels->count++;
    return !levels->texts.failed;
}

/* With no text, the value's own digits spell it. */
static bool list_number(struct column_reader *column, double value, struct span text)
{
    struct levels *levels = &column->levels;
    value += 0.0; /* no negative zero */
    struct span key = {(const char *)&value, sizeof value};
    uint64_t unused;
    if (value >= 0 && value < 256 && value == (int)value) {
        uint64_t *word = &levels->found_bytes[(int)value / 64], bit = 1ULL << (int)value % 64;
        if (*word & bit)
            return true;
        *word |= bit;
    } else if (dictionary_find(&levels->found, key, &unused)) {
        return true;
    } else if (!dictionary_add(&levels->found, key, 0)) {
        return false;
    }
    levels->overflowed = levels->count == column->plan.most_numbers;
    char digits[DIGITS_MAX];
    BYTES_PUT(&levels->values, value);
    return add_level(levels,
                     text.size ? text : (struct span){digits, digits_of_double(digits, value)}) &&
           !levels->values.failed;
}

static bool set_number(struct reading *reading, size_t index, double value, struct span text,
                       struct error *error)
{
    struct column_reader *column = &reading->columns[index];
    *builder_cell(&reading->builder, index) = value;
    return column->levels.overflowed || list_number(column, value, text) || error_no_memory(error);
}

static bool take_number_or_date(struct reading *reading, size_t index, struct span text,
                                struct error *error)
{
    struct column_reader *column = &reading->columns[index];
    struct cell cell;
    if (!examine(reading, column, text, &cell, error))
        return false;
    if (column->plan.type == COLUMN_NUMBER && cell_is_number(cell.kind) &&
        (!*cell.unit || strcmp(cell.unit, column->plan.habits.unit) == 0))
        return set_number(reading, index, cell.value, text, error);
    bool is_date = column->plan.type == COLUMN_DATE && cell_is_date(cell.kind);
    *builder_cell(&reading->builder, index) = is_date ? cell.value : NAN;
    return true;
}

/* Finds or adds the level that is spelled `text`. Spellings with the same `key` share one. Keys
 * start with a byte that no text has, so that they can lie in one dictionary with texts. */
static bool find_level(struct levels *levels, struct span key, struct span text, uint32_t *level)
{
    struct bytes marked = {0};
    bytes_put(&marked, "\xff", 1);
    bytes_put(&marked, key.text, key.size);
    key = (struct span){(const char *)marked.data, marked.size};
    uint64_t found = levels->count;
    bool ok =
        !marked.failed && (dictionary_find(&levels->found, key, &found) ||
                           (dictionary_add(&levels->found, key, found) && add_level(levels, text)));
    *level = (uint32_t)found;
    free(marked.data);
    return ok;
}

/* Accents may be composed or not, and spreadsheets change the case of true and false. */
static bool choose_level(struct levels *levels, struct span text, uint32_t *level)
{
    if (span_is(text, "true") || span_is(text, "false"))
        return find_level(levels, span_of(text.size == 4 ? "true" : "false"), text, level);
    if (span_is_ascii(text)) {
        *level = (uint32_t)levels->count;
        return add_level(levels, text);
    }
    g_autofree char *normal = g_utf8_normalize(text.text, (gssize)text.size, G_NORMALIZE_NFC);
    return find_level(levels, span_of(normal), span_of(normal), level);
}

static bool is_full(const struct column_reader *column)
{
    const struct levels *levels = &column->levels;
    return levels->count >= column->plan.most_texts ||
           (levels->texts.size > MOST_LEVEL_BYTES && !column->plan.known);
}

/* For a spelling that the column has not met, or no longer remembers. */
static bool take_new_text(struct reading *reading, size_t index, struct span text,
                          struct error *error)
{
    struct column_reader *column = &reading->columns[index];
    struct levels *levels = &column->levels;
    double *value = builder_cell(&reading->builder, index);
    struct cell cell;
    const char *known = NULL;
    if (!examine(reading, column, text, &cell, error))
        return false;
    if (column->plan.known && cell.kind != CELL_EMPTY &&
        !known_levels_find(column->plan.known, text, &cell, &known))
        return error_no_memory(error);
    union meaning meaning = {.bits = 0};
    meaning.kind = (uint8_t)cell.kind;
    meaning.has_unit = cell_is_number(cell.kind) && *cell.unit;
    meaning.is_missing =
        !known && (cell.kind == CELL_EMPTY || (cell.word & reading->spelling.missing_words));
    *value = NAN;
    levels->overflowed |= !meaning.is_missing && is_full(column);
    if (levels->overflowed || !text.size)
        return meaning.is_missing || builder_add_text(&reading->builder, text, value, error);
    if (!meaning.is_missing) {
        if (known ? !find_level(levels, span_of(known), span_of(known), &meaning.level)
                  : !choose_level(levels, text, &meaning.level))
            return error_no_memory(error);
        *value = meaning.level;
    }
    return dictionary_add(&levels->found, text, meaning.bits) || error_no_memory(error);
}

static bool take_category(struct reading *reading, size_t index, struct span text,
                          struct error *error)
{
    struct column_reader *column = &reading->columns[index];
    union meaning meaning;
    if (column->levels.overflowed || !text.size || *text.text == '\xff' ||
        !dictionary_find(&column->levels.found, text, &meaning.bits))
        return take_new_text(reading, index, text, error);
    column->evidence.counts[meaning.kind]++;
    column->evidence.unit_count += meaning.has_unit;
    *builder_cell(&reading->builder, index) = meaning.is_missing ? NAN : (double)meaning.level;
    return true;
}

bool reading_take_text(struct reading *reading, size_t column, struct span text,
                       struct error *error)
{
    struct column_reader *reader = &reading->columns[column];
    if (reader->plan.type == COLUMN_CATEGORY || reader->plan.type == COLUMN_TEXT)
        return take_category(reading, column, text, error);
    if (reader->plan.type == COLUMN_NUMBER && !reading->spelling.missing.count &&
        !reading->spelling.date_format) {
        double value;
        enum cell_kind kind = number_read_plain(text, reader->plan.habits.decimal, &value);
        if (kind != CELL_WORD) {
            count_kind(&reader->evidence, kind, value, text, reading->line);
            return set_number(reading, column, value, text, error);
        }
    }
    return take_number_or_date(reading, column, text, error);
}

bool reading_take_number(struct reading *reading, size_t column, double value, struct error *error)
{
    struct column_reader *reader = &reading->columns[column];
    if (!isfinite(value))
        return reading_take_text(reading, column, span_of(isnan(value) ? "" : "inf"), error);
    if (reader->plan.type == COLUMN_NUMBER &&
        !is_declared_missing_number(value, &reading->spelling)) {
        reader->evidence.counts[CELL_INTEGER]++;
        return set_number(reading, column, value, (struct span){0}, error);
    }
    char digits[DIGITS_MAX];
    return reading_take_text(reading, column,
                             (struct span){digits, digits_of_double(digits, value)}, error);
}

static void forget_cells(struct reading *reading)
{
    builder_clear(&reading->builder);
    for (size_t i = 0; i < reading->column_count; i++) {
        struct levels *levels = &reading->columns[i].levels;
        free(levels->texts.data);
        free(levels->values.data);
        dictionary_clear(&levels->found);
    }
}

bool reading_restart(struct reading *reading, size_t expected_rows, const struct part_sink *sink,
                     struct error *error)
{
    forget_cells(reading);
    for (size_t i = 0; i < reading->column_count; i++) {
        struct column_reader *column = &reading->columns[i];
        bool lists_none = column->plan.type == COLUMN_NUMBER && !column->plan.most_numbers;
        column->levels = (struct levels){.overflowed = lists_none};
        column->evidence = (struct evidence){0};
    }
    return builder_start(&reading->builder, reading->column_count, expected_rows, sink, error);
}

void reading_clear(struct reading *reading)
{
    forget_cells(reading);
    free(reading->columns);
    *reading = (struct reading){0};
}

static bool is_left_out(const struct reading *reading, size_t index)
{
    const struct column_reader *column = &reading->columns[index];
    return column->plan.unnamed && column->evidence.counts[CELL_EMPTY] == reading->builder.rows;
}

static struct column_description describe_column(const struct reading *reading, size_t index)
{
    const struct column_plan *plan = &reading->columns[index].plan;
    const struct levels *levels = &reading->columns[index].levels;
    const struct cell_summary *summary = &reading->builder.summaries[index];
    bool empty = summary->min > summary->max;
    return (struct column_description){
        .name = (char *)plan->name,
        .key = (char *)plan->key,
        .unit = (char *)plan->habits.unit,
        .decimal = plan->habits.decimal,
        .date_order = plan->habits.date_order,
        .type = (uint8_t)plan->type,
        .whole = summary->whole,
        .all_listed = !levels->overflowed,
        .chunk = index,
        .missing = summary->missing,
        .level_count = plan->type == COLUMN_NUMBER && levels->overflowed ? 0 : levels->count,
        .min = empty ? NAN : summary->min,
        .max = empty ? NAN : summary->max,
    };
}

/* Call description_clear even if this fails. */
static bool describe(const struct reading *reading, struct dataset_description *description,
                     struct error *error)
{
    const struct builder *builder = &reading->builder;
    struct column_description *columns =
        reallocarray(NULL, reading->column_count + 1, sizeof *columns);
    *description =
        (struct dataset_description){.rows = builder->rows,
                                     .group_rows = min_size(builder->group_rows, builder->rows),
                                     .spelling = reading->spelling,
                                     .columns = columns};
    if (!columns)
        return error_no_memory(error);
    size_t count = 0;
    for (size_t i = 0; i < reading->column_count; i++)
        if (!is_left_out(reading, i))
            columns[count++] = describe_column(reading, i);
    description->column_count = count;

    struct bytes *storage = &description->storage;
    for (size_t i = 0; i < count; i++) {
        const struct bytes *values = &reading->columns[columns[i].chunk].levels.values;
        if (columns[i].level_count && columns[i].type == COLUMN_NUMBER)
            bytes_put(storage, values->data, values->size);
    }
    size_t value_bytes = storage->size;
    for (size_t i = 0; i < count; i++) {
        const struct bytes *texts = &reading->columns[columns[i].chunk].levels.texts;
        if (columns[i].level_count)
            bytes_put(storage, texts->data, texts->size);
    }
    description->level_values = (struct cursor){storage->data, value_bytes, false};
    description->level_texts = cursor_of(storage);
    if (value_bytes)
        cursor_take(&description->level_texts, value_bytes, 1);
    return !storage->failed || error_no_memory(error);
}

bool reading_describe(const struct reading *reading, struct bytes *out, struct error *error)
{
    struct dataset_description description;
    bool ok = describe(reading, &description, error);
    if (ok)
        description_save(&description, out);
    description_clear(&description);
    return ok;
}

struct dataset *reading_take_dataset(struct reading *reading, struct error *error)
{
    struct dataset_description description;
    struct dataset *dataset = describe(reading, &description, error)
                                  ? dataset_in_memory(&description, &reading->builder.kept, error)
                                  : NULL;
    description_clear(&description);
    return dataset;
}
