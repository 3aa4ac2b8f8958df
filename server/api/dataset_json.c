#include "server/api/dataset_json.h"

#include "core/base/numbers.h"
#include "server/http/page.h"
#include "server/json/emit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SHOWN_LEVELS = 20, SHOWN_LEVEL_BYTES = 200, CELLS_AT_ONCE = 1 << 16 };

static const struct schema column_schema = {
    "Column",
    MEMBERS(
        {"name", MEMBER_TEXT, .help = "Matched whatever its case and surrounding spaces."},
        {"type", MEMBER_TEXT, .choices = column_type_names, .help = "As guessed or declared."},
        {"missing", MEMBER_INTEGER, .help = "How many cells are missing."},
        {"distinct", MEMBER_INTEGER, .optional = true,
         .help = "How many different values there are. Absent if they were not counted."},
        {"min", MEMBER_ANY, .optional = true, .help = "The least number or the earliest date."},
        {"max", MEMBER_ANY, .optional = true, .help = "The greatest number or the latest date."},
        {"levels", MEMBER_TEXT, .lists = 1, .optional = true,
         .help = "A category's first 20 values, in order of appearance."})};

const struct schema dataset_schema = {
    "Dataset",
    MEMBERS({"id", MEMBER_TEXT, .help = "Stands for the data set, as its name does."},
            {"name", MEMBER_TEXT, .nullable = true, .help = "Unique, if there is one."},
            {"created_at", MEMBER_TIME, .help = "When it was first uploaded."},
            {"rows", MEMBER_INTEGER, .help = "How many rows it has."},
            {"bytes", MEMBER_INTEGER, .help = "Its size as stored."},
            {"columns", MEMBER_OBJECT, .schema = &column_schema, .lists = 1,
             .help = "In the file's order."},
            {"warnings", MEMBER_TEXT, .lists = 1, .help = "What was guessed or left out."})};

const struct schema dataset_page_schema = {
    "DatasetPage", MEMBERS({"datasets", MEMBER_OBJECT, .schema = &dataset_schema, .lists = 1,
                            .help = "Newest first."},
                           PAGE_CURSOR_MEMBER)};

const struct schema row_page_schema = {
    "RowPage",
    MEMBERS({"rows", MEMBER_OBJECT, .lists = 1,
             .help = "Cells by column name: numbers, texts, RFC 3339 times, and null for missing."},
            PAGE_CURSOR_MEMBER)};

/* Unlike the daemon's own times, these may lie at or before 1970, and seldom have a fraction. */
static void emit_date(struct bytes *out, const char *key, double seconds)
{
    double milliseconds = round(seconds * 1000);
    time_t whole = (time_t)floor(milliseconds / 1000);
    int fraction = (int)(milliseconds - (double)whole * 1000);
    struct tm time = {0};
    char text[64];
    gmtime_r(&whole, &time);
    int size = snprintf(text, sizeof text, "%04d-%02d-%02dT%02d:%02d:%02d", time.tm_year + 1900,
                        time.tm_mon + 1, time.tm_mday, time.tm_hour, time.tm_min, time.tm_sec);
    snprintf(text + size, sizeof text - (size_t)size, fraction ? ".%03dZ" : "Z", fraction);
    emit_text(out, key, text);
}

static void emit_value(struct bytes *out, const char *key, enum column_type type, double value)
{
    if (type == COLUMN_DATE && !isnan(value))
        emit_date(out, key, value);
    else
        emit_number(out, key, value);
}

static bool holds_texts(const struct column *column)
{
    return column->type == COLUMN_CATEGORY || column->type == COLUMN_TEXT;
}

static void emit_column(struct bytes *out, const struct column *column)
{
    emit_object(out, NULL);
    emit_text(out, "name", column->name);
    emit_text(out, "type", column_type_names[column->type]);
    emit_integer(out, "missing", (int64_t)column->missing);
    if (column->levels.count)
        emit_integer(out, "distinct", (int64_t)column->levels.count);
    if (!holds_texts(column)) {
        emit_value(out, "min", column->type, column->min);
        emit_value(out, "max", column->type, column->max);
    }
    if (column->type == COLUMN_CATEGORY) {
        emit_array(out, "levels");
        for (size_t i = 0; i < min_size(column->levels.count, SHOWN_LEVELS); i++)
            emit_text_sized(out, NULL, column->levels.items[i],
                            strnlen(column->levels.items[i], SHOWN_LEVEL_BYTES));
        emit_array_end(out);
    }
    emit_object_end(out);
}

char *dataset_columns_json(const struct table *table)
{
    struct bytes out = {0};
    emit_array(&out, NULL);
    for (size_t i = 0; i < table->column_count; i++)
        emit_column(&out, &table->columns[i]);
    emit_array_end(&out);
    return emit_finish(&out);
}

void emit_dataset(const struct dataset_record *record, void *out)
{
    emit_object(out, NULL);
    emit_text(out, "id", record->id);
    emit_text(out, "name", record->name);
    emit_time(out, "created_at", record->created_ms);
    emit_integer(out, "rows", record->rows);
    emit_integer(out, "bytes", record->bytes);
    emit_raw(out, "columns", record->columns);
    emit_raw(out, "warnings", record->warnings);
    emit_object_end(out);
}

/* The row's cells lie `stride` apart. */
static bool emit_row(struct bytes *out, struct dataset *dataset, const double *cells, size_t stride,
                     struct error *error)
{
    emit_object(out, NULL);
    for (size_t i = 0; i < dataset->table.column_count; i++) {
        const struct column *column = &dataset->table.columns[i];
        double cell = cells[i * stride];
        const char *text = NULL;
        if (!holds_texts(column) || isnan(cell))
            emit_value(out, column->name, column->type, cell);
        else if ((text = dataset_text(dataset, i, cell, error)))
            emit_text(out, column->name, text);
        else
            return false;
    }
    emit_object_end(out);
    return !out->failed || error_no_memory(error);
}

bool emit_dataset_rows(struct bytes *out, struct dataset *dataset, size_t *row, size_t end,
                       struct error *error)
{
    const struct table *table = &dataset->table;
    size_t stride = divide_up(CELLS_AT_ONCE, table->column_count);
    double *cells = reallocarray(NULL, table->column_count, stride * sizeof *cells);
    bool ok = cells || error_no_memory(error);
    while (ok && *row < end && out->size < PAGE_BYTES) {
        size_t left_in_group = table->group_rows - *row % table->group_rows;
        size_t count = min_size(min_size(stride, left_in_group), end - *row);
        for (size_t i = 0; ok && i < table->column_count; i++)
            ok = table->read(table, i, *row, count, cells + i * stride, error);
        for (size_t i = 0; ok && i < count && out->size < PAGE_BYTES; i++, ++*row)
            ok = emit_row(out, dataset, cells + i, stride, error);
    }
    free(cells);
    return ok;
}
