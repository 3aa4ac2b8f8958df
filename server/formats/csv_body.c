#include "server/formats/csv_body.h"

#include "core/base/numbers.h"
#include "server/formats/csv_ahead.h"
#include "server/formats/guess.h"
#include "server/formats/verdict.h"

#include <stdlib.h>

enum { SURVEY_CELLS = 100000, FEWEST_SURVEY_ROWS = 20, MOST_SURVEY_ROWS = 2000 };

/* One trip through the file. */
struct pass {
    const struct csv_body *body;
    size_t rows, most_rows;
    struct csv_row *held; /* a row that holds totals if it is the last */
    size_t empty_after;   /* the cells of the empty rows at the end */
    size_t blank_line;    /* the first between two rows of a lone column, or 0 */
    bool totals_are_data; /* a row called "Total" was not the last */
    size_t remark_line, repeated_header_line, total_line; /* the first left out of each, or 0 */
};

static bool read_cells(struct pass *pass, const struct csv_row *row, struct error *error)
{
    struct reading *reading = pass->body->reading;
    reading->line = row->line;
    for (size_t i = 0; i < reading->column_count; i++) {
        size_t source = pass->body->sources[i];
        if (!reading_take_text(reading, i, source < row->count ? row->cells[source] : span_of(""),
                               error))
            return false;
    }
    pass->rows++;
    return builder_add_rows(&reading->builder, 1, error);
}

static bool take_cells(struct pass *pass, const struct csv_row *row, struct error *error)
{
    /* The pass starts at the first filled row, so only the layout saw what lies above that. */
    size_t empty = (pass->rows ? row : pass->body->layout->first_row)->empty_before / row->count;
    size_t next_line = pass->body->reading->line + empty + 1;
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

static bool may_hold_totals(const struct pass *pass, const struct csv_row *row)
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

static bool release_held(struct pass *pass, struct error *error)
{
    bool ok =
        require_width(pass->body->layout, pass->held, error) && take_cells(pass, pass->held, error);
    free(pass->held);
    pass->held = NULL;
    pass->totals_are_data = true;
    return ok;
}

static enum flow leave_out(size_t *first_line, const struct csv_row *row)
{
    *first_line = *first_line ? *first_line : row->line;
    return FLOW_MORE;
}

static enum flow take_row(void *context, const struct csv_row *row, struct error *error)
{
    struct pass *pass = context;
    const struct csv_layout *layout = pass->body->layout;
    if (row->count != layout->width && csv_row_is_remark(row, layout->width))
        return leave_out(&pass->remark_line, row);
    if (layout->width == 1 && span_is(row->cells[0], "```"))
        return leave_out(&pass->remark_line, row);
    if (repeats_header(layout, row))
        return leave_out(&pass->repeated_header_line, row);
    if (pass->held && !release_held(pass, error))
        return FLOW_FAILED;
    bool ok = may_hold_totals(pass, row)
                  ? (pass->held = csv_row_copy(row)) || error_no_memory(error)
                  : require_width(layout, row, error) && take_cells(pass, row, error);
    return !ok ? FLOW_FAILED : pass->rows < pass->most_rows ? FLOW_MORE : FLOW_ENOUGH;
}

static bool run_pass(struct pass *pass, const struct part_sink *sink, struct error *error)
{
    const struct csv_body *body = pass->body;
    const struct csv_sample *sample = &body->layout->sample;
    size_t expected_rows = sample->is_whole_file ? sample->count : pass->most_rows;
    body->reading->delimiter = body->layout->dialect.delimiter;
    body->reading->place = "line";
    bool ok = reading_restart(body->reading, expected_rows, sink, error) &&
              (pass->most_rows == SIZE_MAX ? csv_rows_read_ahead : csv_rows_read)(
                  body->file, body->layout->dialect, take_row, pass, &pass->empty_after, error) !=
                  FLOW_FAILED;
    pass->total_line = pass->held ? pass->held->line : 0;
    free(pass->held);
    return ok;
}

bool csv_body_survey(const struct csv_body *body, struct error *error)
{
    size_t rows = max_size(SURVEY_CELLS / body->layout->width, FEWEST_SURVEY_ROWS);
    struct pass pass = {body, .most_rows = min_size(rows, MOST_SURVEY_ROWS)};
    if (!run_pass(&pass, &discarding_sink, error))
        return false;
    guess_plans(body->reading);
    return true;
}

static void note_left_out(const struct pass *pass, struct notes *notes)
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
static void note_unanswered(const struct pass *pass, struct notes *notes)
{
    size_t empty_rows = pass->empty_after / pass->body->layout->width;
    if (empty_rows)
        note(notes, "the empty rows at the end get no answer (%zu in all)", empty_rows);
    if (pass->blank_line)
        note(notes, "line %zu is blank, and such lines get no answer; write a missing cell as \"\"",
             pass->blank_line);
}

bool csv_body_read(const struct csv_body *body, const struct part_sink *sink, struct notes *notes,
                   struct error *error)
{
    struct reading *reading = body->reading;
    const struct pass fresh = {body, .most_rows = SIZE_MAX};
    struct pass pass = fresh;
    if (!run_pass(&pass, sink, error))
        return false;
    /* The evidence does not depend on the plans, so these are final. */
    if (guess_plans(reading)) {
        pass = fresh;
        if ((sink && !sink->reset(sink->context, error)) || !run_pass(&pass, sink, error))
            return false;
    }
    note_left_out(&pass, notes);
    if (body->keeps_empty_rows)
        note_unanswered(&pass, notes);
    return (pass.rows || error_set(error, ERROR_INVALID, "no_rows", "the file has no rows")) &&
           verdict_reach(reading, notes, error) && builder_finish(&reading->builder, error);
}
