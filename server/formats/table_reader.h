/* Turns the texts of each column into cells, by a plan, and keeps the evidence from which
 * type_inference.h then revises that plan. */
#pragma once

#include "server/formats/cell.h"
#include "server/formats/dataset.h"
#include "server/formats/dictionary.h"
#include "server/formats/notes.h"

/* Finds which of a training column's levels a cell means, even if it is spelled another way. All
 * zeros knows none. */
struct known_levels {
    const struct texts *levels; /* borrowed */
    struct dictionary by_text, by_key, by_value;
};

/* These two are false if memory ran out. */
bool known_levels_index(struct known_levels *known, const struct texts *levels, char decimal);
/* Sets `*level` to the same text, or else to an equal number, or else to the same text in another
 * case, or else to NULL. */
bool known_levels_find(const struct known_levels *known, struct span text, const struct cell *cell,
                       const char **level);
void known_levels_clear(struct known_levels *known);

struct column_plan {
    const char *name, *key; /* borrowed */
    enum column_type type;
    bool type_is_fixed; /* by the user or by a model */
    bool unnamed;       /* and so left out if it is empty */
    struct column_format format;
    size_t most_texts, most_numbers; /* that it may list as levels */

    /* For rows to predict on, else NULL. */
    const struct column_format *trained;
    const struct known_levels *known;
    bool takes_booleans; /* as the numbers 1 and 0 */
    uint32_t real_words; /* such as "none", if it did not mean missing in training */
};

struct cell_example {
    size_t line;
    char text[40];
};

/* It comes out the same whatever the plan was. */
struct column_evidence {
    size_t counts[CELL_KINDS];
    struct cell_example first[CELL_KINDS];
    uint32_t missing_words;
    double largest_integer;
    uint8_t zone;
    /* The first unit that was met. A number with any other counts as a word. */
    char unit[UNIT_SIZE];
    size_t unit_count;
    struct cell_example first_unit;
    /* The first currency sign that was met, and the first cell with another. */
    uint32_t currency;
    struct cell_example other_currency;
};

struct level_list {
    struct bytes texts;  /* each ended by a NUL */
    struct bytes values; /* of a number column */
    size_t count;
    bool overflowed;
    struct dictionary found;
    uint64_t found_bytes[4]; /* a bit for each number from 0 to 255, which needs no lookup */
};

/* All but the plan start as zeros. */
struct column_reader {
    struct column_plan plan;
    struct level_list levels;
    struct column_evidence evidence;
};

/* What the columns of one file share. */
struct table_reader {
    struct column_reader *columns;
    size_t column_count;
    struct file_format file_format;
    struct table_builder builder;
    struct notes notes;
    char delimiter;    /* 0 if the cells are not from CSV */
    const char *place; /* what `line` counts: "line" or "row" */
    size_t line;
};

/* These set the column's cell in the builder's next row. `text` is trimmed. */
bool table_reader_take_text(struct table_reader *reader, size_t index, struct span text,
                            struct error *error);
bool table_reader_take_number(struct table_reader *reader, size_t index, double value,
                              struct error *error);

/* Forgets all that was read, and keeps the plans. */
bool table_reader_restart(struct table_reader *reader, size_t expected_rows,
                          const struct part_sink *sink, struct error *error);
/* Frees the columns too. */
void table_reader_clear(struct table_reader *reader);

/* These two finish the parts and the notes. The first appends the description's archive. The
 * second is for a reader without a sink, and takes its parts. */
bool table_reader_describe(struct table_reader *reader, struct bytes *out, struct error *error);
struct dataset *table_reader_take_dataset(struct table_reader *reader, struct error *error);
