/* A table that was read from a file. It is made of a description, which stays in memory, and of
 * parts, which are fetched one at a time. */
#pragma once

#include "core/base/bytes.h"
#include "core/data/table.h"
#include "server/formats/cell.h"

/* In the order of enum column_type, ending with NULL. */
extern const char *const column_type_names[];

enum part_kind {
    PART_GROUP, /* every column of `group_rows` rows; its position is its first row */
    PART_TEXTS, /* texts that are no level, each ended by a NUL; its position counts such texts */
    PART_DESCRIPTION, /* a piece of it; its position is its first byte */
};

/* Where parts go while a file is read. */
struct part_sink {
    /* Takes the buffer and leaves it empty. */
    bool (*put)(void *context, enum part_kind kind, size_t position, struct bytes *part,
                struct error *error);
    /* Forgets all parts, because the file will be read again. */
    bool (*reset)(void *context, struct error *error);
    void *context;
};

/* Where they come from afterwards. */
struct part_source {
    /* Appends the last part that starts at or before `*position`, and moves that to its start. */
    bool (*get)(void *context, enum part_kind kind, size_t *position, struct bytes *part,
                struct error *error);
    void (*release)(void *context);
    void *context;
};

struct dataset {
    struct table table;
    struct habits *habits; /* one for each column */
    struct spelling spelling;
    struct bytes description;
    struct dataset_state *state;
};

/* Takes the description and the source, even when it fails. */
struct dataset *dataset_new(struct bytes *description, struct part_source source,
                            struct error *error);
void dataset_free(struct dataset *dataset);

/* The text of a cell that table.read gave for a category or text column, valid until the next
 * call. The cell is not NaN. */
const char *dataset_text(struct dataset *dataset, size_t column, double cell, struct error *error);

/* What a description says of one column. */
struct column_description {
    const char *name, *key;
    struct span levels;         /* each ended by a NUL */
    const double *level_values; /* of a number column */
    struct column_facts {
        uint64_t slot; /* its chunk in each group */
        uint64_t type, missing, level_count;
        double min, max;
        struct habits habits;
        uint32_t whole, all_listed;
    } facts;
};

struct table_facts {
    uint64_t rows, group_rows;
};

/* A description is one call of the first of these, then one of the second for each column. */
void description_begin(struct bytes *description, struct table_facts facts, size_t column_count,
                       const struct spelling *spelling);
void description_add(struct bytes *description, const struct column_description *column);
