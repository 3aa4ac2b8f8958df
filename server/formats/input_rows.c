#include "server/formats/guess.h"
#include "server/formats/input_form.h"
#include "server/formats/verdict.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct input_rows {
    const struct input_form *form;
    struct input input;
    size_t last_set[]; /* for each column, the last row that set it, from 1 */
};

static bool start_reading(struct input_rows *rows, size_t expected_rows, struct error *error)
{
    memset(rows->last_set, 0, rows->form->count * sizeof *rows->last_set);
    rows->input.reading.place = "row";
    rows->input.reading.line = 1;
    return reading_restart(&rows->input.reading, expected_rows, NULL, error);
}

struct input_rows *input_rows_new(const struct input_form *form, const struct csv_options *options,
                                  size_t expected_rows, struct error *error)
{
    struct input_rows *rows = calloc(1, sizeof *rows + form->count * sizeof *rows->last_set);
    if (!rows) {
        (void)error_no_memory(error);
        return NULL;
    }
    rows->form = form;
    if (!input_start(&rows->input, form, options, error) ||
        !start_reading(rows, expected_rows, error)) {
        input_rows_free(rows);
        return NULL;
    }
    return rows;
}

void input_rows_free(struct input_rows *rows)
{
    if (rows)
        input_clear(&rows->input);
    free(rows);
}

static bool claim(struct input_rows *rows, size_t column, struct error *error)
{
    const struct reading *reading = &rows->input.reading;
    if (rows->last_set[column] == reading->line)
        return error_set(error, ERROR_INVALID, "repeated_column",
                         "row %zu names column \"%.200s\" twice", reading->line,
                         reading->columns[column].plan.name);
    rows->last_set[column] = reading->line;
    return true;
}

bool input_rows_number(struct input_rows *rows, size_t column, double value, struct error *error)
{
    return claim(rows, column, error) &&
           reading_take_number(&rows->input.reading, column, value, error);
}

bool input_rows_text(struct input_rows *rows, size_t column, struct span text, struct error *error)
{
    return claim(rows, column, error) &&
           reading_take_text(&rows->input.reading, column, span_trim(text), error);
}

bool input_rows_end_row(struct input_rows *rows, struct error *error)
{
    struct reading *reading = &rows->input.reading;
    for (size_t i = 0; i < reading->column_count; i++)
        if (rows->last_set[i] != reading->line)
            *builder_cell(&reading->builder, i) = NAN;
    reading->line++;
    return builder_add_rows(&reading->builder, 1, error);
}

bool input_rows_revise(struct input_rows *rows, bool *again, struct error *error)
{
    *again = guess_plans(&rows->input.reading);
    return !*again || start_reading(rows, rows->input.reading.line - 1, error);
}

struct dataset *input_rows_finish(struct input_rows *rows, struct texts *warnings,
                                  struct error *error)
{
    struct reading *reading = &rows->input.reading;
    bool ok = true;
    for (size_t i = 0; ok && i < reading->column_count; i++)
        ok = rows->last_set[i] || input_lacks(rows->form, i, error);
    ok = ok && verdict_reach(reading, &rows->input.notes, error) &&
         builder_finish(&reading->builder, error);
    return ok ? input_finish(&rows->input, warnings, error) : NULL;
}
