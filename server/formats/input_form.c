#include "server/formats/input_form.h"

#include <stdlib.h>

/* The model decides, as a fine-tuned one's last data set may lack levels or whole columns. */
static bool plan_needed(struct input_form *form, size_t index, const struct input_column *input)
{
    struct needed_column *needed = &form->columns[form->count++];
    *needed = (struct needed_column){.index = index, .type = input->type};
    if (input->levels.values)
        needed->type =
            form->training->table.columns[index].type == COLUMN_DATE ? COLUMN_DATE : COLUMN_NUMBER;
    return needed->type != COLUMN_CATEGORY ||
           known_levels_index(&needed->known, &input->levels.names,
                              form->training->column_formats[index].decimal);
}

static bool index_columns(struct input_form *form, const struct encoder *encoder)
{
    const struct table *table = &form->training->table;
    struct dictionary inputs = {0};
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
    return NULL;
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

bool input_form_knows(const struct input_form *form, struct span name, uint64_t *column)
{
    if (dictionary_find(&form->by_name, name, column))
        return true;
    char *key = span_key(name);
    bool found = key && dictionary_find(&form->by_name, span_of(key), column);
    free(key);
    return found;
}

size_t input_form_find(const struct input_form *form, struct span name)
{
    uint64_t column;
    return input_form_knows(form, name, &column) ? column : INPUT_IGNORED;
}

bool input_start(struct input *input, const struct input_form *form,
                 const struct csv_options *options, struct error *error)
{
    const struct dataset *training = form->training;
    /* What was declared at upload is only a habit now, since these rows may come from elsewhere.
     * A missing word that is no level of the model is better missing than unseen. */
    *input = (struct input){.reading.spelling = {.date_format = training->spelling.date_format,
                                                 .missing = training->spelling.missing,
                                                 .missing_words = ALL_MISSING_WORDS}};
    struct reading *reading = &input->reading;
    if (training->spelling.date_order == 'y')
        reading->spelling.date_order = 'y';
    if (options->types.count)
        return error_at(error, "/types", "the model's columns have their types already");
    if (!csv_options_spelling(options, &reading->spelling, error))
        return false;
    reading->columns = calloc(form->count + 1, sizeof *reading->columns);
    if (!reading->columns)
        return error_no_memory(error);
    reading->column_count = form->count;
    for (size_t i = 0; i < form->count; i++) {
        size_t index = form->columns[i].index;
        const struct column *column = &training->table.columns[index];
        reading->columns[i].plan = (struct column_plan){
            .name = column->name,
            .key = column->key,
            .type = form->columns[i].type,
            .type_is_fixed = true,
            .habits = training->column_formats[index],
            .most_texts = UINT32_MAX,
            .trained = &training->column_formats[index],
            .known = &form->columns[i].known,
        };
    }
    return true;
}

bool input_lacks(const struct input_form *form, size_t column, struct error *error)
{
    return error_set(error, ERROR_INVALID, "missing_column",
                     "the rows have no column \"%.200s\", which the model needs",
                     form->training->table.columns[form->columns[column].index].name);
}

struct dataset *input_finish(struct input *input, struct texts *warnings, struct error *error)
{
    return notes_publish(&input->notes, warnings, error)
               ? reading_take_dataset(&input->reading, error)
               : NULL;
}

void input_clear(struct input *input)
{
    reading_clear(&input->reading);
    notes_clear(&input->notes);
}
