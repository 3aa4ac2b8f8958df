/* Gathers cells row by row, and packs them into parts. */
#pragma once

#include "server/formats/parts.h"
#include "server/formats/text.h"

/* For a trial reading, whose parts are thrown away. */
extern const struct part_sink discarding_sink;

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
