/* Turns one column's texts into cells, by a plan, and keeps the evidence on which guess.h then
 * judges that plan. */
#pragma once

#include "server/formats/builder.h"
#include "server/formats/dataset.h"
#include "server/formats/known_levels.h"

struct column_plan {
    const char *name, *key; /* borrowed */
    enum column_type type;
    bool type_is_fixed; /* by the user or by a model */
    bool unnamed;       /* and so left out if it is empty */
    struct habits habits;
    size_t most_texts, most_numbers; /* that it may list as levels */

    /* For rows to predict on, else NULL. */
    const struct habits *trained;
    const struct known_levels *known;
};

struct example {
    size_t line;
    char text[40];
};

/* It comes out the same whatever the plan was. */
struct evidence {
    size_t counts[CELL_KINDS];
    struct example first[CELL_KINDS];
    uint32_t missing_words;
    double largest_integer;
    /* The first unit that was met. A number with any other counts as a word. */
    char unit[UNIT_SIZE];
    size_t unit_count;
    struct example first_unit;
    /* The first currency sign that was met, and the first cell with another. */
    uint32_t currency;
    struct example other_currency;
};

struct levels {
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
    struct levels levels;
    struct evidence evidence;
};

/* What the columns of one file share. */
struct reading {
    struct column_reader *columns;
    size_t column_count;
    struct spelling spelling;
    struct builder builder;
    char delimiter;    /* 0 if the cells are not from CSV */
    const char *place; /* what `line` counts: "line" or "row" */
    size_t line;
};

/* These set the column's cell in the builder's next row. `text` is trimmed. */
bool reading_take_text(struct reading *reading, size_t column, struct span text,
                       struct error *error);
bool reading_take_number(struct reading *reading, size_t column, double value, struct error *error);

/* Forgets all that was read, and keeps the plans. */
bool reading_restart(struct reading *reading, size_t expected_rows, const struct part_sink *sink,
                     struct error *error);
/* Frees the columns too. */
void reading_clear(struct reading *reading);

/* These two are for when the builder has finished. The first appends the description's archive.
 * The second is for a reading without a sink, and takes its parts. */
bool reading_describe(const struct reading *reading, struct bytes *out, struct error *error);
struct dataset *reading_take_dataset(struct reading *reading, struct error *error);
