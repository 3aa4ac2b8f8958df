/* What the two readers of rows to predict on share. */
#pragma once

#include "server/formats/column_reader.h"
#include "server/formats/input.h"
#include "server/formats/notes.h"

struct input_form {
    const struct dataset *training;
    size_t count; /* of the needed columns */
    struct needed_column {
        size_t index; /* in the training table */
        enum column_type type;
        struct known_levels known;
    } * columns;
    /* From each training column's name and key to its place above, or to INPUT_IGNORED. */
    struct dictionary by_name;
};

/* One batch of rows. */
struct input {
    struct reading reading;
    struct notes notes;
};

/* Whether the training table has the column, needed or not. */
bool input_form_knows(const struct input_form *form, struct span name, uint64_t *column);

/* Plans the needed columns. Call input_clear even if this fails. */
bool input_start(struct input *input, const struct input_form *form,
                 const struct csv_options *options, struct error *error);
/* Refuses the input for lacking a needed column. */
bool input_lacks(const struct input_form *form, size_t column, struct error *error);
/* The table that the builder has finished. */
struct dataset *input_finish(struct input *input, struct texts *warnings, struct error *error);
void input_clear(struct input *input);
