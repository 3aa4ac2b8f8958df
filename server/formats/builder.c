#include "server/formats/builder.h"

#include "core/base/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    GROUP_CELLS = 1 << 18,
    FEWEST_GROUP_ROWS = 64,
    MOST_GROUP_ROWS = 16384,
    TEXT_PAGE_BYTES = 1 << 20,
    CACHE_LINE_CELLS = 8,
};

bool builder_start(struct builder *builder, size_t columns, size_t expected_rows,
                   const struct part_sink *sink, struct error *error)
{
    size_t rows = FEWEST_GROUP_ROWS;
    while (rows < MOST_GROUP_ROWS && rows * columns < GROUP_CELLS)
        rows *= 2;
    rows = min_size(rows, max_size(expected_rows, 1));
    /* With a power of two between columns, a row's cells would compete for one cache set. */
    size_t stride = rows + (rows < FEWEST_GROUP_ROWS ? 0 : CACHE_LINE_CELLS);
    *builder = (struct builder){
        .sink = sink,
        .columns = columns,
        .group_rows = rows,
        .stride = stride,
        .cells = reallocarray(NULL, max_size(columns, 1), stride * sizeof(double)),
        .summaries = reallocarray(NULL, max_size(columns, 1), sizeof(struct summary)),
    };
    if (!builder->cells || !builder->summaries)
        return error_no_memory(error);
    for (size_t i = 0; i < columns; i++)
        builder->summaries[i] = (struct summary){INFINITY, -INFINITY, 0, true};
    return true;
}

void builder_clear(struct builder *builder)
{
    free(builder->cells);
    free(builder->summaries);
    free(builder->texts.data);
    *builder = (struct builder){0};
}

static bool hand_on(const struct builder *builder, enum part_kind kind, size_t position,
                    struct bytes *part, struct error *error)
{
    bool ok = part->failed ? error_no_memory(error)
                           : !builder->sink || builder->sink->put(builder->sink->context, kind,
                                                                  position, part, error);
    free(part->data);
    *part = (struct bytes){0};
    return ok;
}

static bool flush_texts(struct builder *builder, struct error *error)
{
    size_t first = builder->first_text;
    builder->first_text = builder->text_count;
    return hand_on(builder, PART_TEXTS, first, &builder->texts, error);
}

bool builder_add_text(struct builder *builder, struct span text, double *cell, struct error *error)
{
    bytes_put(&builder->texts, text.text, text.size);
    bytes_put(&builder->texts, "", 1);
    *cell = -(double)++builder->text_count;
    return (builder->texts.size < TEXT_PAGE_BYTES && !builder->texts.failed) ||
           flush_texts(builder, error);
}

static bool flush_group(struct builder *builder, struct error *error)
{
    size_t first = builder->rows, count = builder->filled;
    builder->rows += count;
    builder->filled = 0;
    struct bytes group = {0};
    bytes_extend(&group, builder->columns * sizeof(uint32_t));
    for (size_t i = 0; i < builder->columns && !group.failed; i++) {
        memcpy(group.data + i * sizeof(uint32_t), &(uint32_t){(uint32_t)group.size},
               sizeof(uint32_t));
        struct summary chunk = chunk_pack(&group, builder_cell(builder, i), count);
        struct summary *all = &builder->summaries[i];
        *all = (struct summary){fmin(all->min, chunk.min), fmax(all->max, chunk.max),
                                all->missing + chunk.missing, all->whole && chunk.whole};
    }
    return hand_on(builder, PART_GROUP, first, &group, error);
}

bool builder_add_rows(struct builder *builder, size_t count, struct error *error)
{
    builder->filled += count;
    return builder->filled < builder->group_rows || flush_group(builder, error);
}

bool builder_finish(struct builder *builder, struct error *error)
{
    return (!builder->filled || flush_group(builder, error)) &&
           (!builder->texts.size || flush_texts(builder, error));
}

struct column_facts builder_facts(const struct builder *builder, size_t column)
{
    const struct summary *summary = &builder->summaries[column];
    bool empty = summary->min > summary->max;
    return (struct column_facts){.slot = column,
                                 .missing = summary->missing,
                                 .min = empty ? NAN : summary->min,
                                 .max = empty ? NAN : summary->max,
                                 .whole = summary->whole};
}
