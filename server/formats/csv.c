#include "core/base/nearest.h"
#include "core/base/numbers.h"
#include "server/formats/csv_body.h"
#include "server/formats/upload.h"

#include <stdlib.h>
#include <string.h>

enum { TEXT_BUDGET = 1 << 20, NUMBER_BUDGET = 1 << 18, FEWEST_TEXTS = 256, FEWEST_NUMBERS = 4 };

/* The columns share a budget of levels, so that a wide table stays small in memory. Those at the
 * ends, where a wide table has its labels, are exempt. */
static size_t share(size_t budget, size_t column, size_t width, size_t least, size_t most)
{
    bool at_an_end = column < 4 || width - column <= 4;
    return at_an_end ? most : max_size(min_size(budget / width, most), least);
}

static bool declare_type(struct reading *reading, const char *declaration, struct error *error)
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
    while (index < reading->column_count && strcmp(reading->columns[index].plan.key, key) != 0)
        index++;
    bool found = index < reading->column_count;
    if (found) {
        reading->columns[index].plan.type = (enum column_type)type;
        reading->columns[index].plan.type_is_fixed = true;
    } else {
        struct nearest nearest = {.typed = key};
        for (size_t i = 0; i < reading->column_count; i++)
            nearest_offer(&nearest, reading->columns[i].plan.name);
        (void)error_at(error, "/types", "there is no column \"%.80s\"; did you mean \"%.80s\"?",
                       key, nearest.best ? nearest.best : reading->columns[0].plan.name);
    }
    free(key);
    return found;
}

static bool plan_columns(struct reading *reading, const struct csv_layout *layout,
                         const struct csv_options *options, size_t **sources, struct error *error)
{
    reading->columns = calloc(layout->width, sizeof *reading->columns);
    *sources = calloc(layout->width, sizeof **sources);
    if (!reading->columns || !*sources)
        return error_no_memory(error);
    reading->column_count = layout->width;
    const struct csv_row *header = layout->header;
    for (size_t i = 0; i < layout->width; i++) {
        (*sources)[i] = i;
        reading->columns[i].plan = (struct column_plan){
            .name = layout->names.items[i],
            .key = layout->keys.items[i],
            .unnamed = header ? !header->cells[i].size : i + 1 == layout->width,
            .most_texts = share(TEXT_BUDGET, i, layout->width, FEWEST_TEXTS, MAX_TEXT_LEVELS),
            .most_numbers =
                share(NUMBER_BUDGET, i, layout->width, FEWEST_NUMBERS, MAX_NUMBER_LEVELS),
        };
    }
    for (size_t i = 0; i < options->types.count; i++)
        if (!declare_type(reading, options->types.items[i], error))
            return false;
    return true;
}

static void note_lone_column(const struct csv_body *body, struct notes *notes)
{
    enum column_type type = body->reading->columns[0].plan.type;
    if (body->layout->width == 1 && !body->options->delimiter && type != COLUMN_NUMBER &&
        type != COLUMN_DATE)
        note(notes, "only one column was found; if there are more, set `delimiter`");
}

bool upload_read_csv(struct upload *upload, struct error *error)
{
    const struct csv_options *options = upload->options;
    struct text_file file = {upload->file, options->charset, upload->limits};
    struct reading reading = {.spelling.missing_words = SURE_MISSING_WORDS};
    struct csv_layout layout = {0};
    struct notes notes = {0};
    size_t *sources = NULL;
    bool ok = csv_options_spelling(options, &reading.spelling, error) &&
              csv_layout_find(&layout, &file, options, (struct name_test){0}, &notes, error) &&
              plan_columns(&reading, &layout, options, &sources, error);
    struct csv_body body = {&file, &layout, options, &reading, sources, .keeps_empty_rows = false};
    ok = ok && csv_body_survey(&body, error) && csv_body_read(&body, upload->sink, &notes, error);
    if (ok) {
        note_lone_column(&body, &notes);
        ok = reading_describe(&reading, &upload->description, error) &&
             notes_publish(&notes, &upload->warnings, error);
    }
    free(sources);
    notes_clear(&notes);
    csv_layout_clear(&layout);
    reading_clear(&reading);
    return ok;
}
