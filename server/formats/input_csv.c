#include "server/formats/csv_body.h"
#include "server/formats/input_form.h"

#include <limits.h>
#include <stdlib.h>

static bool knows_name(const void *form, struct span name)
{
    return input_form_knows(form, name, &(uint64_t){0});
}

static bool match_names(const struct input_form *form, const struct csv_layout *layout,
                        size_t *sources, struct error *error)
{
    for (size_t i = 0; i < form->count; i++)
        sources[i] = SIZE_MAX;
    for (size_t i = 0; i < layout->width; i++) {
        size_t column = input_form_find(form, span_of(layout->keys.items[i]));
        if (column != INPUT_IGNORED)
            sources[column] = i;
    }
    for (size_t i = 0; i < form->count; i++)
        if (sources[i] == SIZE_MAX)
            return input_lacks(form, i, error);
    return true;
}

/* In how many of the first rows the cell at `source` is of the column's kind. */
static long fit(const struct input *input, const struct csv_layout *layout, size_t column,
                size_t source)
{
    const struct column_plan *plan = &input->reading.columns[column].plan;
    long fitting = 0;
    for (size_t i = 0; i < layout->sample.count; i++) {
        const struct csv_row *row = layout->sample.rows[i];
        if (source >= row->count)
            continue;
        struct cell cell;
        const char *level = NULL;
        cell_read(row->cells[source], &input->reading.spelling, &plan->habits, &cell);
        if (plan->type == COLUMN_NUMBER || plan->type == COLUMN_DATE)
            fitting +=
                plan->type == COLUMN_DATE ? cell_is_date(cell.kind) : cell_is_number(cell.kind);
        else
            fitting += known_levels_find(plan->known, row->cells[source], &cell, &level) && level;
    }
    return fitting;
}

/* The rows lack one of the training table's columns, presumably the target. Finds how many needed
 * columns come before it, or fails if two answers fit the cells equally well. */
static bool place_gap(const struct input *input, const struct input_form *form,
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
            score += fit(input, layout, i, index) - fit(input, layout, i, index - 1);
        next = index + 1;
    }
    return !tied;
}

/* Without a header the columns are those of the training table, or all but one of those, or the
 * needed ones alone. */
static bool match_positions(const struct input *input, const struct input_form *form,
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
        (width != all - 1 || !place_gap(input, form, layout, &before_gap)))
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
    struct csv_layout layout = {0};
    struct input input;
    size_t *sources = calloc(form->count + 1, sizeof *sources);
    struct csv_body body = {&file,          &layout, options,
                            &input.reading, sources, .keeps_empty_rows = true};
    bool ok = input_start(&input, form, options, error) && (sources || error_no_memory(error)) &&
              csv_layout_find(&layout, &file, options, (struct name_test){knows_name, form},
                              &input.notes, error) &&
              (layout.header ? match_names(form, &layout, sources, error)
                             : match_positions(&input, form, &layout, sources, error)) &&
              csv_body_read(&body, NULL, &input.notes, error);
    struct dataset *dataset = ok ? input_finish(&input, warnings, error) : NULL;
    free(sources);
    csv_layout_clear(&layout);
    input_clear(&input);
    return dataset;
}
