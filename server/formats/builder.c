#include "server/formats/builder.h"

#include "core/base/numbers.h"

#include <math.h>
#include <stdlib.h>

enum {
    GROUP_CELLS = 1 << 18,
    FEWEST_GROUP_ROWS = 64,
    MOST_GROUP_ROWS = 16384,
    TEXT_PAGE_BYTES = 1 << 20,
    CACHE_LINE_CELLS = 8,
};

const struct part_sink discarding_sink = {0};

bool builder_start(struct table_builder *builder, size_t columns, size_t expected_rows,
                   const struct part_sink *sink, struct error *error)
{
    size_t rows = FEWEST_GROUP_ROWS;
    while (rows < MOST_GROUP_ROWS && rows * columns < GROUP_CELLS)
        rows *= 2;
    rows = min_size(rows, max_size(expected_rows, 1));
    /* With a power of two between columns, a row's cells would compete for one cache set. */
    size_t stride = rows + (rows < FEWEST_GROUP_ROWS ? 0 : CACHE_LINE_CELLS);
    *builder = (struct table_builder){
        .sink = sink,
        .columns = columns,
        .group_rows = rows,
        .stride = stride,
        .cells = reallocarray(NULL, max_size(columns, 1), stride * sizeof(double)),
        .summaries = reallocarray(NULL, max_size(columns, 1), sizeof(struct cell_summary)),
    };
    if (!builder->cells || !builder->summaries)
        return error_no_memory(error);
    for (size_t i = 0; i < columns; i++)
        builder->summaries[i] = (struct cell_summary){INFINITY, -INFINITY, 0, true};
    return true;
}

void builder_clear(struct table_builder *builder)
{
    free(builder->cells);
    free(builder->summaries);
    row_group_clear(&builder->group);
    bytes_clear(&builder->page.bytes);
    memory_parts_clear(&builder->kept);
    *builder = (struct table_builder){0};
}

/* Frees the archive. */
static bool put_part(const struct part_sink *sink, enum part_kind kind, size_t position,
                     struct bytes *archive, struct error *error)
{
    bool ok = archive->failed ? error_no_memory(error)
                              : sink->put(sink->context, kind, position, archive, error);
    bytes_clear(archive);
    return ok;
}

static bool flush_page(struct table_builder *builder, struct error *error)
{
    struct text_page page = builder->page;
    if (!builder->sink && !page.bytes.failed)
        BYTES_PUT(&builder->kept.pages, page);
    if (page.bytes.failed || builder->kept.pages.failed)
        return error_no_memory(error);
    builder->page = (struct text_page){.first = page.first + page.count};
    if (!builder->sink)
        return true;
    builder->page.bytes = (struct bytes){page.bytes.data, .capacity = page.bytes.capacity};
    if (builder->sink == &discarding_sink)
        return true;
    struct bytes archive = {0};
    text_page_save(&page, &archive);
    return put_part(builder->sink, PART_TEXTS, page.first, &archive, error);
}

bool builder_add_text(struct table_builder *builder, struct span text, double *cell,
                      struct error *error)
{
    struct text_page *page = &builder->page;
    bytes_put(&page->bytes, text.text, text.size);
    bytes_put(&page->bytes, "", 1);
    *cell = -(double)(page->first + ++page->count);
    return (page->bytes.size < TEXT_PAGE_BYTES && !page->bytes.failed) ||
           flush_page(builder, error);
}

static bool flush_group(struct table_builder *builder, struct error *error)
{
    struct row_group *group = &builder->group;
    if (!group->chunks &&
        !(group->chunks = reallocarray(NULL, builder->columns + 1, sizeof *group->chunks)))
        return error_no_memory(error);
    group->first_row = builder->rows;
    group->rows = builder->filled;
    group->columns = builder->columns;
    group->bytes.size = 0;
    builder->rows += builder->filled;
    builder->filled = 0;
    for (size_t i = 0; i < builder->columns; i++) {
        struct cell_summary chunk = row_group_pack(group, i, builder_cell(builder, i));
        struct cell_summary *all = &builder->summaries[i];
        *all = (struct cell_summary){fmin(all->min, chunk.min), fmax(all->max, chunk.max),
                                     all->missing + chunk.missing, all->whole && chunk.whole};
    }
    if (group->bytes.failed)
        return error_no_memory(error);
    if (builder->sink == &discarding_sink)
        return true;
    if (builder->sink) {
        struct bytes archive = {0};
        row_group_save(group, &archive);
        return put_part(builder->sink, PART_GROUP, group->first_row, &archive, error);
    }
    BYTES_PUT(&builder->kept.groups, *group);
    if (builder->kept.groups.failed)
        return error_no_memory(error);
    *group = (struct row_group){0};
    return true;
}

bool builder_add_rows(struct table_builder *builder, size_t count, struct error *error)
{
    builder->filled += count;
    return builder->filled < builder->group_rows || flush_group(builder, error);
}

bool builder_finish(struct table_builder *builder, struct error *error)
{
    return (!builder->filled || flush_group(builder, error)) &&
           (!builder->page.count || flush_page(builder, error));
}
