#include "server/formats/json_rows.h"

#include "core/base/numbers.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define EXPECTED "send {\"rows\": [{\"column\": value}]}, or CSV with a header"

enum { SMALL_BODY_BYTES = 1 << 16, SHOWN_NAME_BYTES = 60 };
static const size_t ROW_FLAGS =
    JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES;

struct json_row_reader {
    const struct input_form *form;
    struct input_rows *rows;
    struct span rest;
    size_t max_row_bytes, row;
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
    size_t size = strlen(token);
    if (rest->size < size || memcmp(rest->text, token, size) != 0)
        return false;
    skip(rest, size);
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

static bool read_cell(struct json_row_reader *reader, struct span name, const json_t *value,
                      struct error *error)
{
    size_t column = input_form_find(reader->form, name);
    if (column == INPUT_IGNORED)
        return true;
    if (json_is_number(value) || json_is_null(value))
        return input_rows_number(reader->rows, column,
                                 json_is_null(value) ? NAN : json_number_value(value), error);
    if (json_is_boolean(value))
        return input_rows_text(reader->rows, column,
                               span_of(json_is_true(value) ? "true" : "false"), error);
    if (json_is_string(value))
        return input_rows_text(reader->rows, column,
                               (struct span){json_string_value(value), json_string_length(value)},
                               error);
    return error_at(error, "", "\"%.*s\" must be a number, a text, true, false or null",
                    (int)min_size(name.size, SHOWN_NAME_BYTES), name.text);
}

static bool read_cells(struct json_row_reader *reader, json_t *row, struct error *error)
{
    if (!json_is_object(row))
        return error_at(error, "", "each row must be an object: " EXPECTED);
    const char *name;
    size_t size;
    json_t *value;
    json_object_keylen_foreach(row, name, size, value)
    {
        if (!read_cell(reader, (struct span){name, size}, value, error))
            return false;
    }
    return input_rows_end_row(reader->rows, error);
}

static bool read_row(struct json_row_reader *reader, struct error *error)
{
    json_error_t fault;
    size_t size = min_size(reader->rest.size, reader->max_row_bytes);
    json_t *row = json_loadb(reader->rest.text, size, ROW_FLAGS, &fault);
    if (!row && size < reader->rest.size && (size_t)fault.position >= size)
        return error_set(error, ERROR_TOO_LARGE, "too_large",
                         "row %zu is longer than %zu bytes (--max-body-bytes)", reader->row + 1,
                         size);
    if (!row)
        return error_set(error, ERROR_UNREADABLE, "invalid_json", "row %zu is not JSON: %s%s",
                         reader->row + 1, fault.text,
                         strstr(fault.text, "NaN") ? "; write a missing value as null" : "");
    skip(&reader->rest, fault.position);
    bool ok = read_cells(reader, row, error);
    if (!ok && error->kind == ERROR_INVALID)
        snprintf(error->pointer, sizeof error->pointer, "/rows/%zu", reader->row);
    json_decref(row);
    reader->row++;
    return ok;
}

static bool read_list(struct json_row_reader *reader, struct error *error)
{
    struct span *rest = &reader->rest;
    if (!accept(rest, "{") || !accept(rest, "\"rows\"") || !accept(rest, ":") || !accept(rest, "["))
        return error_at(error, "/rows", "the body must hold a list named rows, alone: " EXPECTED);
    if (accept(rest, "]"))
        return error_at(error, "/rows", "rows must have at least one row");
    do {
        if (!read_row(reader, error))
            return false;
    } while (accept(rest, ","));
    if (accept(rest, "]")) {
        if (accept(rest, ","))
            return error_at(error, "/rows", "rows must be the body's only field: " EXPECTED);
        if (accept(rest, "}") && accept(rest, "") && !rest->size)
            return true;
    }
    return error_set(error, ERROR_UNREADABLE, "invalid_json",
                     "the body is not JSON after row %zu: " EXPECTED, reader->row);
}

/* Keeps the buffers of a small request small. */
static size_t guess_rows(struct span body)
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
    struct json_row_reader reader = {.form = form,
                                     .rows = input_rows_new(form, options, guess_rows(body), error),
                                     .rest = without_bom(body),
                                     .max_row_bytes = max_row_bytes};
    if (!reader.rows)
        return NULL;
    struct json_row_reader second = reader;
    bool again = false;
    bool ok = read_list(&reader, error) && input_rows_revise(reader.rows, &again, error) &&
              (!again || read_list(&second, error));
    struct dataset *dataset = ok ? input_rows_finish(reader.rows, warnings, error) : NULL;
    input_rows_free(reader.rows);
    return dataset;
}
