#include "server/formats/input.h"

#include "core/base/numbers.h"
#include "server/formats/csv.h"
#include "server/formats/table_reader.h"
#include "server/formats/type_inference.h"

#include <jansson.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INPUT_IGNORED SIZE_MAX       /* a column that the model has no use for */
#define INPUT_UNKNOWN (SIZE_MAX - 1) /* one that the training table lacks */

struct input_form {
    const struct dataset *training;
    size_t count; /* of the needed columns */
    struct needed_column {
        size_t index; /* in the training table */
        enum column_type type;
        bool takes_booleans;
        struct known_levels known;
    } *columns;
    /* From each training column's name and key to its place above, or to INPUT_IGNORED. */
    struct dictionary by_name;
};

/* The model decides, as a fine-tuned one's last data set may lack levels or whole columns. */
static bool plan_needed(struct input_form *form, size_t index, const struct input_column *input)
{
    struct needed_column *needed = &form->columns[form->count++];
    *needed = (struct needed_column){.index = index, .type = input->type};
    if (input->levels.values)
        needed->type =
            form->training->table.columns[index].type == COLUMN_DATE ? COLUMN_DATE : COLUMN_NUMBER;
    needed->takes_booleans = needed->type == COLUMN_NUMBER && input_may_be_boolean(input);
    return needed->type != COLUMN_CATEGORY ||
           known_levels_index(&needed->known, &input->levels.names,
                              form->training->column_formats[index].decimal);
}

static bool index_columns(struct input_form *form, const struct encoder *encoder)
{
    const struct table *table = &form->training->table;
    struct dictionary inputs = {};
    bool ok = (form->columns = calloc(encoder->column_count + 1, sizeof *form->columns));
    for (size_t i = 0; ok && i < encoder->column_count; i++)
        ok = dictionary_add(&inputs, span_of(encoder->columns[i].key), i);
    for (size_t i = 0; ok && i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        uint64_t input;
        bool needed = dictionary_find(&inputs, span_of(column->key), &input);
        size_t place = needed ? form->count : INPUT_IGNORED;
        ok = dictionary_add(&form->by_name, span_of(column->name), place) &&
             dictionary_add(&form->by_name, span_of(column->key), place) &&
             (!needed || plan_needed(form, i, &encoder->columns[input]));
    }
    dictionary_clear(&inputs);
    return ok;
}

struct input_form *input_form_new(const struct dataset *training, const struct encoder *encoder,
                                  struct error *error)
{
    struct input_form *form = calloc(1, sizeof *form);
    if (form)
        form->training = training;
    if (form && index_columns(form, encoder))
        return form;
    input_form_free(form);
    (void)error_no_memory(error);
    return nullptr;
}

void input_form_free(struct input_form *form)
{
    if (!form)
        return;
    for (size_t i = 0; i < form->count; i++)
        known_levels_clear(&form->columns[i].known);
    dictionary_clear(&form->by_name);
    free(form->columns);
    free(form);
}

/* The place of a needed column, or INPUT_IGNORED, or INPUT_UNKNOWN. */
static size_t find_column(const struct input_form *form, struct span name)
{
    uint64_t column = INPUT_UNKNOWN;
    if (dictionary_find(&form->by_name, name, &column))
        return column;
    char *key = span_key(name);
    if (key)
        dictionary_find(&form->by_name, span_of(key), &column);
    free(key);
    return column;
}

/* Plans the needed columns. Call table_reader_clear even if this fails. */
static bool input_start(struct table_reader *reader, const struct input_form *form,
                        const struct csv_options *options, struct texts *warnings,
                        struct error *error)
{
    const struct dataset *training = form->training;
    /* What was declared at upload is only a default now, since these rows may come from elsewhere.
     * A missing word that is no level of the model is better missing than unseen. */
    *reader =
        (struct table_reader){.notes = {.warnings = warnings},
                              .file_format = {.date_format = training->file_format.date_format,
                                              .missing = training->file_format.missing,
                                              .missing_words = ALL_MISSING_WORDS}};
    if (training->file_format.date_order == 'y')
        reader->file_format.date_order = 'y';
    if (options->types.count)
        return error_at(error, "/types", "the model's columns have their types already");
    if (!csv_options_format(options, &reader->file_format, error))
        return false;
    reader->columns = calloc(form->count + 1, sizeof *reader->columns);
    if (!reader->columns)
        return error_no_memory(error);
    reader->column_count = form->count;
    for (size_t i = 0; i < form->count; i++) {
        size_t index = form->columns[i].index;
        const struct column *column = &training->table.columns[index];
        const bool is_text = form->columns[i].type == COLUMN_TEXT;
        reader->columns[i].plan = (struct column_plan){
            .name = column->name,
            .key = column->key,
            .type = form->columns[i].type,
            .type_is_fixed = true,
            .format = training->column_formats[index],
            .most_texts = is_text ? 0 : UINT32_MAX,
            .trained = &training->column_formats[index],
            .known = &form->columns[i].known,
            .takes_booleans = form->columns[i].takes_booleans,
            .real_words = is_text ? ~training->file_format.missing_words : 0,
        };
    }
    return true;
}

/* Refuses the input for lacking a needed column. */
static bool input_lacks(const struct input_form *form, size_t column, struct error *error)
{
    return error_set(error, ERROR_INVALID, "missing_column",
                     "the rows have no column \"%.200s\", which the model needs",
                     form->training->table.columns[form->columns[column].index].name);
}

/* Rows as CSV */

static bool knows_name(const void *form, struct span name)
{
    return find_column(form, name) != INPUT_UNKNOWN;
}

static bool match_names(const struct input_form *form, const struct csv_layout *layout,
                        size_t *sources, struct error *error)
{
    for (size_t i = 0; i < form->count; i++)
        sources[i] = SIZE_MAX;
    for (size_t i = 0; i < layout->width; i++) {
        size_t column = find_column(form, span_of(layout->keys.items[i]));
        if (column < form->count)
            sources[column] = i;
    }
    for (size_t i = 0; i < form->count; i++)
        if (sources[i] == SIZE_MAX)
            return input_lacks(form, i, error);
    return true;
}

/* In how many of the first rows the cell at `source` is of the column's kind. */
static long fit(const struct table_reader *reader, const struct csv_layout *layout, size_t column,
                size_t source)
{
    const struct column_plan *plan = &reader->columns[column].plan;
    long fitting = 0;
    for (size_t i = 0; i < layout->sample.count; i++) {
        const struct csv_row *row = layout->sample.rows[i];
        if (source >= row->count)
            continue;
        struct cell cell;
        const char *level = nullptr;
        cell_read(row->cells[source], &reader->file_format, &plan->format, &cell);
        if (plan->type == COLUMN_NUMBER || plan->type == COLUMN_DATE)
            fitting +=
                plan->type == COLUMN_DATE ? cell_is_date(cell.kind) : cell_is_number(cell.kind);
        else if (plan->type == COLUMN_TEXT)
            fitting += cell.kind == CELL_WORD;
        else
            fitting += known_levels_find(plan->known, row->cells[source], &cell, &level) && level;
    }
    return fitting;
}

/* The rows lack one of the training table's columns, presumably the target. Finds how many needed
 * columns come before it, or fails if two answers fit the cells equally well. */
static bool place_gap(const struct table_reader *reader, const struct input_form *form,
                      const struct csv_layout *layout, size_t *before_gap)
{
    long score = 0, best = LONG_MIN;
    bool tied = false;
    for (size_t i = 0, next = 0; i <= form->count; i++) {
        size_t index =
            i < form->count ? form->columns[i].index : form->training->table.column_count;
        if (index > next) { /* an unneeded column lies here */
            tied = score == best || (tied && score < best);
            *before_gap = score > best ? i : *before_gap;
            best = score > best ? score : best;
        }
        if (i < form->count)
            score += fit(reader, layout, i, index) - fit(reader, layout, i, index - 1);
        next = index + 1;
    }
    return !tied;
}

/* Without a header the columns are those of the training table, or all but one of those, or the
 * needed ones alone. */
static bool match_positions(const struct table_reader *reader, const struct input_form *form,
                            const struct csv_layout *layout, size_t *sources, struct error *error)
{
    size_t all = form->training->table.column_count, width = layout->width;
    size_t before_gap = form->count;
    bool has_trailing_delimiter = true;
    for (size_t i = 0; i < layout->sample.count; i++) {
        const struct csv_row *row = layout->sample.rows[i];
        has_trailing_delimiter &=
            row->line < layout->first_row->line || !row->cells[row->count - 1].size;
    }
    /* An empty last cell may also be a missing one, so it goes only if nothing else fits. */
    width -= has_trailing_delimiter && width != all && width != all - 1 && width != form->count;
    if (width != all && width != form->count &&
        (width != all - 1 || !place_gap(reader, form, layout, &before_gap)))
        return error_set(error, ERROR_INVALID, "missing_column",
                         "line %zu names none of the model's columns, such as \"%.80s\", and its "
                         "%zu cells can't be matched by position with the %zu of the training "
                         "data; add a header",
                         layout->first_row->line,
                         form->training->table.columns[form->columns[0].index].name, width, all);
    for (size_t i = 0; i < form->count; i++)
        sources[i] = width == form->count ? i : form->columns[i].index - (i >= before_gap);
    return true;
}

struct dataset *input_read_csv(const struct input_form *form, const void *data, size_t size,
                               const struct csv_options *options, const struct read_limits *limits,
                               struct texts *warnings, struct error *error)
{
    struct text_file file = {{data, size}, options->charset, limits};
    struct csv_layout layout = {};
    struct table_reader reader;
    size_t *sources = calloc(form->count + 1, sizeof *sources);
    struct csv_body body = {&file, &layout, options, &reader, sources, .keeps_empty_rows = true};
    bool ok = input_start(&reader, form, options, warnings, error) &&
              (sources || error_no_memory(error)) &&
              csv_layout_find(&layout, &file, options, (struct name_test){knows_name, form},
                              &reader.notes, error) &&
              (layout.header ? match_names(form, &layout, sources, error)
                             : match_positions(&reader, form, &layout, sources, error)) &&
              csv_body_read(&body, nullptr, error);
    struct dataset *dataset = ok ? table_reader_take_dataset(&reader, error) : nullptr;
    free(sources);
    csv_layout_clear(&layout);
    table_reader_clear(&reader);
    return dataset;
}

/* Rows as JSON. They are parsed one by one, as a whole parsed document can take many times its size
 * in memory. */

#define EXPECTED "send {\"rows\": [{\"column\": value}]}, or CSV with a header"

enum { SMALL_BODY_BYTES = 1 << 16, SHOWN_NAME_BYTES = 60 };
constexpr size_t ROW_FLAGS =
    JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES;

struct json_rows {
    const struct input_form *form;
    struct table_reader reader;
    size_t *last_set; /* for each column, the last row that set it, from 1 */
    struct span rest;
    size_t max_row_bytes;
};

static void skip(struct span *rest, size_t size)
{
    rest->text += size;
    rest->size -= size;
}

/* Steps over the token, and the spaces before it, if it comes next. */
static bool accept(struct span *rest, const char *token)
{
    while (rest->size && *rest->text && strchr(" \t\r\n", *rest->text))
        skip(rest, 1);
    if (!span_starts(*rest, token))
        return false;
    skip(rest, strlen(token));
    return true;
}

static struct span without_bom(struct span body)
{
    accept(&body, "\xef\xbb\xbf");
    return body;
}

bool json_rows_likely(struct span body)
{
    body = without_bom(body);
    return !body.size || accept(&body, "{") || (accept(&body, "[") && accept(&body, "{"));
}

static bool read_cell(struct json_rows *rows, struct span name, const json_t *value,
                      struct error *error)
{
    struct table_reader *reader = &rows->reader;
    size_t column = find_column(rows->form, name);
    if (column >= reader->column_count)
        return true;
    if (json_is_array(value) || json_is_object(value))
        return error_at(error, "", "\"%.*s\" must be a number, a text, true, false or null",
                        (int)min_size(name.size, SHOWN_NAME_BYTES), name.text);
    if (rows->last_set[column] == reader->line)
        return error_set(error, ERROR_INVALID, "repeated_column",
                         "row %zu names column \"%.200s\" twice", reader->line,
                         reader->columns[column].plan.name);
    rows->last_set[column] = reader->line;
    if (json_is_number(value) || json_is_null(value))
        return table_reader_take_number(
            reader, column, json_is_null(value) ? NAN : json_number_value(value), error);
    struct span text = json_is_string(value)
                           ? (struct span){json_string_value(value), json_string_length(value)}
                           : span_of(json_is_true(value) ? "true" : "false");
    return table_reader_take_text(reader, column, span_trim(text), error);
}

static bool read_cells(struct json_rows *rows, json_t *row, struct error *error)
{
    struct table_reader *reader = &rows->reader;
    if (!json_is_object(row))
        return error_at(error, "", "each row must be an object: " EXPECTED);
    const char *name;
    size_t size;
    json_t *value;
    json_object_keylen_foreach(row, name, size, value)
    {
        if (!read_cell(rows, (struct span){name, size}, value, error))
            return false;
    }
    for (size_t i = 0; i < reader->column_count; i++)
        if (rows->last_set[i] != reader->line)
            *builder_cell(&reader->builder, i) = NAN;
    return builder_add_rows(&reader->builder, 1, error);
}

static bool read_row(struct json_rows *rows, struct error *error)
{
    json_error_t fault;
    size_t number = ++rows->reader.line;
    size_t size = min_size(rows->rest.size, rows->max_row_bytes);
    json_t *row = json_loadb(rows->rest.text, size, ROW_FLAGS, &fault);
    if (!row && size < rows->rest.size && (size_t)fault.position >= size)
        return error_set(error, ERROR_TOO_LARGE, "too_large",
                         "row %zu is longer than %zu bytes (--max-body-bytes)", number, size);
    if (!row)
        return error_set(error, ERROR_UNREADABLE, "invalid_json", "row %zu is not JSON: %s%s",
                         number, fault.text,
                         strstr(fault.text, "NaN") ? "; write a missing value as null" : "");
    skip(&rows->rest, fault.position);
    bool ok = read_cells(rows, row, error);
    if (!ok && error->kind == ERROR_INVALID)
        snprintf(error->pointer, sizeof error->pointer, "/rows/%zu", number - 1);
    json_decref(row);
    return ok;
}

/* Forgets any rows that were read before. `expected_rows` only sizes the buffers. */
static bool read_list(struct json_rows *rows, struct span body, size_t expected_rows,
                      struct error *error)
{
    struct table_reader *reader = &rows->reader;
    struct span *rest = &rows->rest;
    *rest = without_bom(body);
    reader->place = "row";
    reader->line = 0;
    memset(rows->last_set, 0, reader->column_count * sizeof *rows->last_set);
    if (!table_reader_restart(reader, expected_rows, nullptr, error))
        return false;
    if (!accept(rest, "{") || !accept(rest, "\"rows\"") || !accept(rest, ":") || !accept(rest, "["))
        return error_at(error, "/rows", "the body must hold a list named rows, alone: " EXPECTED);
    if (accept(rest, "]"))
        return error_at(error, "/rows", "rows must have at least one row");
    do {
        if (!read_row(rows, error))
            return false;
    } while (accept(rest, ","));
    if (accept(rest, "]")) {
        if (accept(rest, ","))
            return error_at(error, "/rows", "rows must be the body's only field: " EXPECTED);
        if (accept(rest, "}") && accept(rest, "") && !rest->size)
            return true;
    }
    return error_set(error, ERROR_UNREADABLE, "invalid_json",
                     "the body is not JSON after row %zu: " EXPECTED, reader->line);
}

/* Keeps the buffers of a small request small. */
static size_t estimate_rows(struct span body)
{
    if (body.size > SMALL_BODY_BYTES)
        return body.size;
    size_t braces = 0;
    for (size_t i = 0; i < body.size; i++)
        braces += body.text[i] == '}';
    return max_size(braces, 2) - 1;
}

struct dataset *json_rows_read(const struct input_form *form, struct span body,
                               const struct csv_options *options, size_t max_row_bytes,
                               struct texts *warnings, struct error *error)
{
    struct json_rows rows = {form, .last_set = calloc(form->count + 1, sizeof *rows.last_set),
                             .max_row_bytes = max_row_bytes};
    struct table_reader *reader = &rows.reader;
    bool ok = input_start(reader, form, options, warnings, error) &&
              (rows.last_set || error_no_memory(error)) &&
              read_list(&rows, body, estimate_rows(body), error);
    /* The rows may show other formats than the training file's. */
    if (ok && infer_column_plans(reader))
        ok = read_list(&rows, body, reader->line, error);
    for (size_t i = 0; ok && i < form->count; i++)
        ok = rows.last_set[i] || input_lacks(form, i, error);
    ok = ok && check_columns(reader, error);
    struct dataset *dataset = ok ? table_reader_take_dataset(reader, error) : nullptr;
    free(rows.last_set);
    table_reader_clear(reader);
    return dataset;
}
