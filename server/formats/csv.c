#include "server/formats/csv.h"

#include "core/base/numbers.h"
#include "core/base/texts.h"
#include "server/formats/csv_rows.h"
#include "server/formats/type_inference.h"
#include "server/formats/upload.h"

#include <stdlib.h>
#include <string.h>

enum { SURVEY_CELLS = 100000, FEWEST_SURVEY_ROWS = 20, MOST_SURVEY_ROWS = 2000 };

/* One trip through the file. */
struct csv_pass {
    const struct csv_body *body;
    size_t rows, most_rows;
    struct csv_row *held; /* a row that holds totals if it is the last */
    size_t empty_after;   /* the cells of the empty rows at the end */
    size_t blank_line;    /* the first between two rows of a lone column, or 0 */
    bool totals_are_data; /* a row called "Total" was not the last */
    size_t remark_line, repeated_header_line, total_line; /* the first left out of each, or 0 */
};

static bool read_cells(struct csv_pass *pass, const struct csv_row *row, struct error *error)
{
    struct table_reader *reader = pass->body->reader;
    reader->line = row->line;
    for (size_t i = 0; i < reader->column_count; i++) {
        size_t source = pass->body->sources[i];
        if (!table_reader_take_text(reader, i,
                                    source < row->count ? row->cells[source] : span_of(""), error))
            return false;
    }
    pass->rows++;
    return builder_add_rows(&reader->builder, 1, error);
}

static bool take_cells(struct csv_pass *pass, const struct csv_row *row, struct error *error)
{
    /* The pass starts at the first filled row, so only the layout saw what lies above that. */
    size_t empty = (pass->rows ? row : pass->body->layout->first_row)->empty_before / row->count;
    size_t next_line = pass->body->reader->line + empty + 1;
    if (pass->body->layout->width == 1 && pass->rows && row->line > next_line && !pass->blank_line)
        pass->blank_line = next_line;
    for (size_t i = 0; pass->body->keeps_empty_rows && i < empty; i++)
        if (!read_cells(pass, &(struct csv_row){.line = row->line}, error))
            return false;
    return read_cells(pass, row, error);
}

static bool require_width(const struct csv_layout *layout, const struct csv_row *row,
                          struct error *error)
{
    bool fits = row->count >= layout->least_width;
    for (size_t i = layout->width; i < row->count; i++)
        fits &= !row->cells[i].size;
    return fits ||
           error_set(error, ERROR_INVALID, "ragged_row",
                     "line %zu has %zu cells, but line %zu has %zu; give every row as many, quote "
                     "cells that contain the delimiter, or set `delimiter` or `skip_rows`",
                     row->line, row->count,
                     (layout->header ? layout->header : layout->first_row)->line,
                     layout->least_width);
}

static bool repeats_header(const struct csv_layout *layout, const struct csv_row *row)
{
    if (!layout->header || row->count < layout->least_width)
        return false;
    for (size_t i = 0; i < layout->least_width; i++)
        if (!span_equals(row->cells[i], layout->header->cells[i]))
            return false;
    return layout->least_width > 1;
}

static bool may_hold_totals(const struct csv_pass *pass, const struct csv_row *row)
{
    static const char *const labels[] = {"total", "totals", "grand total", "sum", "total:"};
    int64_t declared = pass->body->options->total_row;
    if (declared != UNSET)
        return declared;
    struct span first = row->cells[0];
    if (!first.size || *first.text <= '9' || pass->totals_are_data || !pass->rows)
        return false;
    for (size_t i = 0; i < COUNT_OF(labels); i++)
        if (span_is(first, labels[i]))
            return row->filled > 1;
    return false;
}

static bool release_held(struct csv_pass *pass, struct error *error)
{
    bool ok =
        require_width(pass->body->layout, pass->held, error) && take_cells(pass, pass->held, error);
    free(pass->held);
    pass->held = nullptr;
    pass->totals_are_data = true;
    return ok;
}

static enum read_status leave_out(size_t *first_line, const struct csv_row *row)
{
    *first_line = *first_line ? *first_line : row->line;
    return READ_MORE;
}

static enum read_status take_row(void *context, const struct csv_row *row, struct error *error)
{
    struct csv_pass *pass = context;
    const struct csv_layout *layout = pass->body->layout;
    if (row->count != layout->width && csv_row_is_remark(row, layout->width))
        return leave_out(&pass->remark_line, row);
    if (layout->width == 1 && span_is(row->cells[0], "```"))
        return leave_out(&pass->remark_line, row);
    if (repeats_header(layout, row))
        return leave_out(&pass->repeated_header_line, row);
    if (pass->held && !release_held(pass, error))
        return READ_FAILED;
    bool ok = may_hold_totals(pass, row)
                  ? (pass->held = csv_row_copy(row)) || error_no_memory(error)
                  : require_width(layout, row, error) && take_cells(pass, row, error);
    return !ok ? READ_FAILED : pass->rows < pass->most_rows ? READ_MORE : READ_STOP;
}

static bool run_pass(struct csv_pass *pass, const struct part_sink *sink, struct error *error)
{
    const struct csv_body *body = pass->body;
    const struct csv_sample *sample = &body->layout->sample;
    size_t expected_rows = sample->is_whole_file ? sample->count : pass->most_rows;
    body->reader->delimiter = body->layout->dialect.delimiter;
    body->reader->place = "line";
    bool ok = table_reader_restart(body->reader, expected_rows, sink, error) &&
              (pass->most_rows == SIZE_MAX ? csv_rows_read_ahead : csv_rows_read)(
                  body->file, body->layout->dialect, take_row, pass, &pass->empty_after, error) !=
                  READ_FAILED;
    pass->total_line = pass->held ? pass->held->line : 0;
    free(pass->held);
    return ok;
}

/* Revises the plans from the first rows alone. */
static bool plan_from_first_rows(const struct csv_body *body, struct error *error)
{
    size_t rows = max_size(SURVEY_CELLS / body->layout->width, FEWEST_SURVEY_ROWS);
    struct csv_pass pass = {body, .most_rows = min_size(rows, MOST_SURVEY_ROWS)};
    if (!run_pass(&pass, &discarding_sink, error))
        return false;
    infer_column_plans(body->reader);
    return true;
}

static void note_left_out(const struct csv_pass *pass, struct notes *notes)
{
    if (pass->remark_line)
        note(notes, "line %zu is a remark, and such lines are left out", pass->remark_line);
    if (pass->repeated_header_line)
        note(notes, "line %zu repeats the header, and such lines are left out",
             pass->repeated_header_line);
    if (pass->total_line && pass->body->options->total_row == UNSET)
        note(notes, "line %zu is read as totals and left out; total_row=false overrides this",
             pass->total_line);
}

/* A spreadsheet pads its files with empty rows, but a program may have meant them. */
static void note_unanswered(const struct csv_pass *pass, struct notes *notes)
{
    size_t empty_rows = pass->empty_after / pass->body->layout->width;
    if (empty_rows)
        note(notes, "the empty rows at the end get no answer (%zu in all)", empty_rows);
    if (pass->blank_line)
        note(notes, "line %zu is blank, and such lines get no answer; write a missing cell as \"\"",
             pass->blank_line);
}

bool csv_body_read(const struct csv_body *body, const struct part_sink *sink, struct error *error)
{
    struct table_reader *reader = body->reader;
    const struct csv_pass fresh = {body, .most_rows = SIZE_MAX};
    struct csv_pass pass = fresh;
    if (!run_pass(&pass, sink, error))
        return false;
    /* The evidence does not depend on the plans, so these are final. */
    if (infer_column_plans(reader)) {
        pass = fresh;
        if ((sink && !sink->reset(sink->context, error)) || !run_pass(&pass, sink, error))
            return false;
    }
    note_left_out(&pass, &reader->notes);
    if (body->keeps_empty_rows)
        note_unanswered(&pass, &reader->notes);
    return (pass.rows || error_set(error, ERROR_INVALID, "no_rows", "the file has no rows")) &&
           check_columns(reader, error);
}

/* Uploads */

enum { TEXT_BUDGET = 1 << 20, NUMBER_BUDGET = 1 << 18, FEWEST_TEXTS = 256, FEWEST_NUMBERS = 4 };

/* The columns share a budget of levels, so that a wide table stays small in memory. Those at the
 * ends, where a wide table has its labels, are exempt. */
static size_t share(size_t budget, size_t column, size_t width, size_t least, size_t most)
{
    bool at_an_end = column < 4 || width - column <= 4;
    return at_an_end ? most : max_size(min_size(budget / width, most), least);
}

static bool declare_type(struct table_reader *reader, const char *declaration, struct error *error)
{
    const char *colon = strrchr(declaration, ':');
    size_t type = 0;
    while (colon && column_type_names[type] &&
           !span_is(span_trim(span_of(colon + 1)), column_type_names[type]))
        type++;
    if (!colon || !column_type_names[type])
        return error_at(error, "/types",
                        "\"%.80s\" must be a column and its type, as in zip:category; the types "
                        "are number, category, date and text",
                        declaration);
    char *key = span_key((struct span){declaration, (size_t)(colon - declaration)});
    if (!key)
        return error_no_memory(error);
    size_t index = 0;
    while (index < reader->column_count && strcmp(reader->columns[index].plan.key, key) != 0)
        index++;
    bool found = index < reader->column_count;
    if (found) {
        reader->columns[index].plan.type = (enum column_type)type;
        reader->columns[index].plan.type_is_fixed = true;
    } else {
        struct nearest nearest = {.typed = key};
        for (size_t i = 0; i < reader->column_count; i++)
            nearest_offer(&nearest, reader->columns[i].plan.name);
        (void)error_at(error, "/types", "there is no column \"%.80s\"; did you mean \"%.80s\"?",
                       key, nearest.best ? nearest.best : reader->columns[0].plan.name);
    }
    free(key);
    return found;
}

static bool plan_columns(struct table_reader *reader, const struct csv_layout *layout,
                         const struct csv_options *options, size_t **sources, struct error *error)
{
    reader->columns = calloc(layout->width, sizeof *reader->columns);
    *sources = calloc(layout->width, sizeof **sources);
    if (!reader->columns || !*sources)
        return error_no_memory(error);
    reader->column_count = layout->width;
    const struct csv_row *header = layout->header;
    for (size_t i = 0; i < layout->width; i++) {
        (*sources)[i] = i;
        reader->columns[i].plan = (struct column_plan){
            .name = layout->names.items[i],
            .key = layout->keys.items[i],
            .unnamed = header ? !header->cells[i].size : i + 1 == layout->width,
            .most_texts = share(TEXT_BUDGET, i, layout->width, FEWEST_TEXTS, MAX_TEXT_LEVELS),
            .most_numbers =
                share(NUMBER_BUDGET, i, layout->width, FEWEST_NUMBERS, MAX_NUMBER_LEVELS),
        };
    }
    for (size_t i = 0; i < options->types.count; i++)
        if (!declare_type(reader, options->types.items[i], error))
            return false;
    return true;
}

bool upload_read_csv(struct upload *upload, struct error *error)
{
    const struct csv_options *options = upload->options;
    struct text_file file = {upload->file, options->charset, upload->limits};
    struct table_reader reader = {.file_format.missing_words = SURE_MISSING_WORDS,
                                  .notes = {.warnings = &upload->warnings}};
    struct csv_layout layout = {};
    size_t *sources = nullptr;
    bool ok =
        csv_options_format(options, &reader.file_format, error) &&
        csv_layout_find(&layout, &file, options, (struct name_test){}, &reader.notes, error) &&
        plan_columns(&reader, &layout, options, &sources, error);
    struct csv_body body = {&file, &layout, options, &reader, sources, .keeps_empty_rows = false};
    ok = ok && plan_from_first_rows(&body, error) && csv_body_read(&body, upload->sink, error);
    if (ok && layout.width == 1 && !options->delimiter &&
        reader.columns[0].plan.type != COLUMN_NUMBER && reader.columns[0].plan.type != COLUMN_DATE)
        note(&reader.notes, "only one column was found; if there are more, set `delimiter`");
    ok = ok && table_reader_describe(&reader, &upload->description, error);
    free(sources);
    csv_layout_clear(&layout);
    table_reader_clear(&reader);
    return ok;
}
