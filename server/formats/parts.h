/* A data set's cells are kept in parts of about a megabyte, so that it need never be in memory
 * whole: groups of rows, and pages of free text. A stored part is an archive. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"
#include "server/formats/text.h"

#include <stdint.h>

/* The values are stored. */
enum part_kind {
    PART_GROUP,       /* its position is its first row */
    PART_TEXTS,       /* its position is the number of its first text */
    PART_DESCRIPTION, /* a piece of it; its position is its first byte */
};

/* The same content has the same digest, in whatever order its parts are added. Starts as zeros. */
struct dataset_digest {
    uint8_t bytes[16];
};

void dataset_digest_add(struct dataset_digest *digest, enum part_kind kind, size_t position,
                        struct cursor part);
/* Takes the whole description, in place of its pieces. It leaves out the time zones, which 0.1.0
 * did not keep, so that a file which it stored is known when it comes again. */
void dataset_digest_add_description(struct dataset_digest *digest, struct cursor description);

/* A description is stored in pieces of this size. */
enum { DESCRIPTION_PIECE_BYTES = 1 << 20 };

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
    /* Appends the last part that starts at or before `position`. */
    bool (*get)(void *context, enum part_kind kind, size_t position, struct bytes *part,
                struct error *error);
    void (*release)(void *context);
    void *context;
};

/* One column's cells within a group, packed without loss into as few bytes each as they need: 0, 1,
 * 2 or 4 for decimals within a range, 4 for floats, and otherwise 8. A decimal is
 * (base + code) / 10^places, and the largest code stands for a missing one if there are any. */
struct chunk {
    double base;
    uint8_t width, places, has_missing;
    size_t start; /* of its codes, in the group's bytes */
};

struct row_group {
    size_t first_row, rows, columns;
    struct chunk *chunks; /* one for each column */
    struct bytes bytes;
};

/* With no number at all, `min` is above `max`. */
struct cell_summary {
    double min, max;
    size_t missing;
    bool whole;
};

/* Unpacks cells of a column, from a row of the table on. False unless the group has them all. */
bool row_group_unpack(const struct row_group *group, size_t column, size_t first_row, size_t count,
                      double *cells);

/* Texts that are no level of their column, numbered through the whole table. */
struct text_page {
    size_t first, count;
    size_t start; /* in the bytes, from where each text is ended by a NUL */
    struct bytes bytes;
};

/* Each appends the archive of a part that has just been filled. */
void row_group_save(const struct row_group *group, struct bytes *out);
void text_page_save(const struct text_page *page, struct bytes *out);
/* Each reads the archive that is in the part's bytes, and leaves the part empty if it fails. */
bool row_group_load(struct row_group *group, struct error *error);
bool text_page_load(struct text_page *page, struct error *error);
void row_group_clear(struct row_group *group);

/* The parts of a table that is never stored: arrays of the two structs, in order. */
struct memory_parts {
    struct bytes groups, pages;
};

void memory_parts_clear(struct memory_parts *parts);

/* Reports that a stored data set is damaged, and is false. */
bool dataset_damaged(struct error *error);

/* For a trial reading, whose parts are thrown away. */
extern const struct part_sink discarding_sink;

/* Gathers cells row by row, and packs them into parts. */
struct table_builder {
    const struct part_sink *sink; /* with none, the parts go to `kept` */
    struct memory_parts kept;
    size_t columns, group_rows;
    size_t rows, filled; /* in the groups that are done, and in this one */
    size_t stride;
    double *cells;                  /* column by column */
    struct cell_summary *summaries; /* of each column, in the groups that are done */
    struct row_group group;
    struct text_page page;
};

/* Groups get no more than `expected_rows`. Call builder_clear even if this fails. */
bool builder_start(struct table_builder *builder, size_t columns, size_t expected_rows,
                   const struct part_sink *sink, struct error *error);
void builder_clear(struct table_builder *builder);

/* The column's cell in the next row. Those of the group's later rows follow it. */
static inline double *builder_cell(const struct table_builder *builder, size_t column)
{
    return builder->cells + column * builder->stride + builder->filled;
}

/* Keeps a text that is no level, and gives the cell that stands for it, which is negative. */
bool builder_add_text(struct table_builder *builder, struct span text, double *cell,
                      struct error *error);
/* Takes rows whose cells are all set. They must fit in the group. */
bool builder_add_rows(struct table_builder *builder, size_t count, struct error *error);
/* Hands on what is left. */
bool builder_finish(struct table_builder *builder, struct error *error);
