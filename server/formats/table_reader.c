#include "server/formats/table_reader.h"

#include "core/base/numbers.h"
#include "core/data/vocabulary.h"
#include "server/formats/cell.h"
#include "server/json/digits.h"

#include <glib.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Larger integers that differ can be the same double. */
static bool has_exact_value(const struct cell *cell)
{
    return cell_is_number(cell->kind) && !*cell->unit && fabs(cell->value) < 0x1p53;
}

static struct span value_of(const struct cell *cell)
{
    return (struct span){(const char *)&cell->value, sizeof cell->value};
}

bool known_levels_index(struct known_levels *known, const struct texts *levels, char decimal)
{
    known->levels = levels;
    bool ok = true;
    for (size_t i = 0; ok && i < levels->count; i++) {
        struct span text = span_of(levels->items[i]);
        struct cell cell = {};
        char *key = span_key(text);
        ok = key && dictionary_add(&known->by_text, text, i) &&
             dictionary_add(&known->by_key, span_of(key), i);
        if (ok && number_read(text, decimal, &cell) && has_exact_value(&cell))
            ok = dictionary_add(&known->by_value, value_of(&cell), i);
        free(key);
    }
    return ok;
}

bool known_levels_find(const struct known_levels *known, struct span text, const struct cell *cell,
                       const char **level)
{
    uint64_t index;
    bool found =
        dictionary_find(&known->by_text, text, &index) ||
        (has_exact_value(cell) && dictionary_find(&known->by_value, value_of(cell), &index));
    if (!found) {
        char *key = span_key(text);
        if (!key)
            return false;
        found = dictionary_find(&known->by_key, span_of(key), &index);
        free(key);
    }
    *level = found ? known->levels->items[index] : nullptr;
    return true;
}

void known_levels_clear(struct known_levels *known)
{
    dictionary_clear(&known->by_text);
    dictionary_clear(&known->by_key);
    dictionary_clear(&known->by_value);
}

enum { MOST_LEVEL_BYTES = 2 << 20 };

/* What a text column remembers of a spelling, as a dictionary's value. */
union cached_cell {
    struct {
        uint32_t level;
        uint8_t kind;
        bool has_unit, is_missing;
    };
    uint64_t bits;
};

static void set_example(struct cell_example *example, struct span text, size_t line)
{
    example->line = line;
    memcpy(example->text, text.text, min_size(text.size, sizeof example->text - 1));
}

static void count_kind(struct column_evidence *evidence, enum cell_kind kind, double value,
                       struct span text, size_t line)
{
    if (!evidence->counts[kind]++ && text.size)
        set_example(&evidence->first[kind], text, line);
    if (kind == CELL_INTEGER && value > evidence->largest_integer)
        evidence->largest_integer = value;
}

static void read_boolean(struct span text, struct cell *cell)
{
    char word[sizeof "false"] = "";
    if (text.size < sizeof word)
        memcpy(word, text.text, text.size);
    const double value = boolean_spelled(word);
    if (!isnan(value))
        *cell = (struct cell){.kind = CELL_INTEGER, .value = value};
}

/* Reads a cell in any form, and adds it to the evidence. */
static bool examine(struct table_reader *reader, struct column_reader *column, struct span text,
                    struct cell *cell, struct error *error)
{
    struct column_evidence *evidence = &column->evidence;
    cell_read(text, &reader->file_format, &column->plan.format, cell);
    if (cell->kind == CELL_WORD && column->plan.takes_booleans)
        read_boolean(text, cell);
    if (cell_is_date(cell->kind) && cell->zone > evidence->zone)
        evidence->zone = cell->zone;
    if (cell_is_number(cell->kind) && *cell->unit) {
        if (!evidence->unit_count) {
            memcpy(evidence->unit, cell->unit, UNIT_SIZE);
            set_example(&evidence->first_unit, text, reader->line);
        }
        if (strcmp(evidence->unit, cell->unit) == 0)
            evidence->unit_count++;
        else
            *cell = (struct cell){.kind = CELL_WORD};
    }
    if (cell_is_number(cell->kind) && cell->currency) {
        evidence->currency = evidence->currency ? evidence->currency : cell->currency;
        if (cell->currency != evidence->currency && !evidence->other_currency.line)
            set_example(&evidence->other_currency, text, reader->line);
    }
    evidence->missing_words |= cell->word;
    count_kind(evidence, cell->kind, cell->value, text, reader->line);
    return cell->kind != CELL_WORD || span_require_utf8(text, reader->line, error);
}

static bool add_level(struct level_list *levels, struct span text)
{
    bytes_put(&levels->texts, text.text, text.size);
    bytes_put(&levels->texts, "", 1);
    levels->count++;
    return !levels->texts.failed;
}

/* With no text, the value's own digits spell it. */
static bool list_number(struct column_reader *column, double value, struct span text)
{
    struct level_list *levels = &column->levels;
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

static bool set_number(struct table_reader *reader, size_t index, double value, struct span text,
                       struct error *error)
{
    struct column_reader *column = &reader->columns[index];
    *builder_cell(&reader->builder, index) = value;
    return column->levels.overflowed || list_number(column, value, text) || error_no_memory(error);
}

static bool take_number_or_date(struct table_reader *reader, size_t index, struct span text,
                                struct error *error)
{
    struct column_reader *column = &reader->columns[index];
    struct cell cell;
    if (!examine(reader, column, text, &cell, error))
        return false;
    if (column->plan.type == COLUMN_NUMBER && cell_is_number(cell.kind) &&
        (!*cell.unit || strcmp(cell.unit, column->plan.format.unit) == 0))
        return set_number(reader, index, cell.value, text, error);
    bool is_date = column->plan.type == COLUMN_DATE && cell_is_date(cell.kind);
    *builder_cell(&reader->builder, index) = is_date ? cell.value : NAN;
    return true;
}

/* Finds or adds the level that is spelled `text`. Spellings with the same `key` share one. Keys
 * start with a byte that no text has, so that they can lie in one dictionary with texts. */
static bool find_level(struct level_list *levels, struct span key, struct span text,
                       uint32_t *level)
{
    struct bytes marked = {};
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
static bool choose_level(struct level_list *levels, struct span text, uint32_t *level)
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
    const struct level_list *levels = &column->levels;
    return levels->count >= column->plan.most_texts ||
           (levels->texts.size > MOST_LEVEL_BYTES && !column->plan.known);
}

/* For a spelling that the column has not met, or no longer remembers. */
static bool take_new_text(struct table_reader *reader, size_t index, struct span text,
                          struct error *error)
{
    struct column_reader *column = &reader->columns[index];
    struct level_list *levels = &column->levels;
    double *value = builder_cell(&reader->builder, index);
    struct cell cell;
    const char *known = nullptr;
    if (!examine(reader, column, text, &cell, error))
        return false;
    if (column->plan.known && cell.kind != CELL_EMPTY &&
        !known_levels_find(column->plan.known, text, &cell, &known))
        return error_no_memory(error);
    union cached_cell cached = {.bits = 0};
    cached.kind = (uint8_t)cell.kind;
    cached.has_unit = cell_is_number(cell.kind) && *cell.unit;
    cached.is_missing =
        !known && (cell.kind == CELL_EMPTY || (cell.word & reader->file_format.missing_words));
    *value = NAN;
    levels->overflowed |= !cached.is_missing && is_full(column);
    if (levels->overflowed || !text.size)
        return cached.is_missing || builder_add_text(&reader->builder, text, value, error);
    if (!cached.is_missing) {
        if (known ? !find_level(levels, span_of(known), span_of(known), &cached.level)
                  : !choose_level(levels, text, &cached.level))
            return error_no_memory(error);
        *value = cached.level;
    }
    return dictionary_add(&levels->found, text, cached.bits) || error_no_memory(error);
}

static bool take_category(struct table_reader *reader, size_t index, struct span text,
                          struct error *error)
{
    struct column_reader *column = &reader->columns[index];
    union cached_cell cached;
    if (column->levels.overflowed || !text.size || *text.text == '\xff' ||
        !dictionary_find(&column->levels.found, text, &cached.bits))
        return take_new_text(reader, index, text, error);
    column->evidence.counts[cached.kind]++;
    column->evidence.unit_count += cached.has_unit;
    *builder_cell(&reader->builder, index) = cached.is_missing ? NAN : (double)cached.level;
    return true;
}

bool table_reader_take_text(struct table_reader *reader, size_t index, struct span text,
                            struct error *error)
{
    struct column_reader *column = &reader->columns[index];
    if (column->plan.type == COLUMN_CATEGORY || column->plan.type == COLUMN_TEXT)
        return take_category(reader, index, text, error);
    if (column->plan.type == COLUMN_NUMBER && !reader->file_format.missing.count &&
        !reader->file_format.date_format) {
        double value;
        enum cell_kind kind = number_read_plain(text, column->plan.format.decimal, &value);
        if (kind != CELL_WORD) {
            count_kind(&column->evidence, kind, value, text, reader->line);
            return set_number(reader, index, value, text, error);
        }
    }
    return take_number_or_date(reader, index, text, error);
}

bool table_reader_take_number(struct table_reader *reader, size_t index, double value,
                              struct error *error)
{
    struct column_reader *column = &reader->columns[index];
    if (!isfinite(value))
        return table_reader_take_text(reader, index, span_of(isnan(value) ? "" : "inf"), error);
    if (column->plan.type == COLUMN_NUMBER &&
        !is_declared_missing_number(value, &reader->file_format)) {
        column->evidence.counts[CELL_INTEGER]++;
        return set_number(reader, index, value, (struct span){}, error);
    }
    char digits[DIGITS_MAX];
    return table_reader_take_text(reader, index,
                                  (struct span){digits, digits_of_double(digits, value)}, error);
}

static void forget_cells(struct table_reader *reader)
{
    builder_clear(&reader->builder);
    for (size_t i = 0; i < reader->column_count; i++) {
        struct level_list *levels = &reader->columns[i].levels;
        free(levels->texts.data);
        free(levels->values.data);
        dictionary_clear(&levels->found);
    }
}

bool table_reader_restart(struct table_reader *reader, size_t expected_rows,
                          const struct part_sink *sink, struct error *error)
{
    forget_cells(reader);
    for (size_t i = 0; i < reader->column_count; i++) {
        struct column_reader *column = &reader->columns[i];
        bool lists_none = column->plan.type == COLUMN_NUMBER && !column->plan.most_numbers;
        column->levels = (struct level_list){.overflowed = lists_none};
        column->evidence = (struct column_evidence){};
    }
    return builder_start(&reader->builder, reader->column_count, expected_rows, sink, error);
}

void table_reader_clear(struct table_reader *reader)
{
    forget_cells(reader);
    free(reader->columns);
    *reader = (struct table_reader){};
}

static bool is_left_out(const struct table_reader *reader, size_t index)
{
    const struct column_reader *column = &reader->columns[index];
    return column->plan.unnamed && column->evidence.counts[CELL_EMPTY] == reader->builder.rows;
}

static struct column_description describe_column(const struct table_reader *reader, size_t index)
{
    const struct column_plan *plan = &reader->columns[index].plan;
    const struct level_list *levels = &reader->columns[index].levels;
    const struct cell_summary *summary = &reader->builder.summaries[index];
    const struct column_evidence *evidence = &reader->columns[index].evidence;
    bool empty = summary->min > summary->max;
    return (struct column_description){
        .name = (char *)plan->name,
        .key = (char *)plan->key,
        .unit = (char *)(plan->trained && !evidence->unit_count ? "" : plan->format.unit),
        .zone = plan->type == COLUMN_DATE ? evidence->zone : ZONE_NONE,
        .currency = evidence->currency,
        .decimal = plan->format.decimal,
        .date_order = plan->format.date_order,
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

/* The description starts as zeros. Call description_clear even if this fails. */
static bool describe(struct table_reader *reader, struct dataset_description *description,
                     struct error *error)
{
    struct table_builder *builder = &reader->builder;
    if (!builder_finish(builder, error) || !notes_finish(&reader->notes, error))
        return false;
    struct column_description *columns =
        reallocarray(nullptr, reader->column_count + 1, sizeof *columns);
    *description =
        (struct dataset_description){.rows = builder->rows,
                                     .group_rows = min_size(builder->group_rows, builder->rows),
                                     .file_format = reader->file_format,
                                     .columns = columns};
    if (!columns)
        return error_no_memory(error);
    size_t count = 0;
    for (size_t i = 0; i < reader->column_count; i++)
        if (!is_left_out(reader, i))
            columns[count++] = describe_column(reader, i);
    description->column_count = count;

    struct bytes *storage = &description->storage;
    for (size_t i = 0; i < count; i++) {
        const struct bytes *values = &reader->columns[columns[i].chunk].levels.values;
        if (columns[i].level_count && columns[i].type == COLUMN_NUMBER)
            bytes_put(storage, values->data, values->size);
    }
    size_t value_bytes = storage->size;
    for (size_t i = 0; i < count; i++) {
        const struct bytes *texts = &reader->columns[columns[i].chunk].levels.texts;
        if (columns[i].level_count)
            bytes_put(storage, texts->data, texts->size);
    }
    description->level_values = (struct cursor){storage->data, value_bytes, false};
    description->level_texts = cursor_of(storage);
    if (value_bytes)
        cursor_take(&description->level_texts, value_bytes, 1);
    return !storage->failed || error_no_memory(error);
}

bool table_reader_describe(struct table_reader *reader, struct bytes *out, struct error *error)
{
    struct dataset_description description = {};
    bool ok = describe(reader, &description, error);
    if (ok)
        description_save(&description, out);
    description_clear(&description);
    return ok;
}

struct dataset *table_reader_take_dataset(struct table_reader *reader, struct error *error)
{
    struct dataset_description description = {};
    struct dataset *dataset = describe(reader, &description, error)
                                  ? dataset_in_memory(&description, &reader->builder.kept, error)
                                  : nullptr;
    description_clear(&description);
    return dataset;
}
