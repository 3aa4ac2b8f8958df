#include "server/formats/parts.h"

#include "core/base/archive.h"
#include "core/base/cpu.h"
#include "core/base/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { MOST_PLACES = 9, AS_FLOATS = 0xff /* in place of `places`; the value is stored */ };

static double scale_of(int places)
{
    double scale = 1;
    while (places--)
        scale *= 10;
    return scale;
}

/* The nearest integer to a value below 2^51, without a call. */
static double nearest(double value)
{
    return (value + 0x1.8p52) - 0x1.8p52;
}

static double largest_code(size_t width)
{
    return (double)((1ULL << 8 * width) - 1);
}

static struct cell_summary summarize(const double *cells, size_t count)
{
    double min = INFINITY, max = -INFINITY, fractions = 0, missing = 0;
#pragma omp simd simdlen(8) reduction(min : min) reduction(max : max)                              \
    reduction(+ : fractions, missing)
    for (size_t i = 0; i < count; i++) {
        double cell = cells[i];
        min = cell < min ? cell : min;
        max = cell > max ? cell : max;
        fractions += fabs(cell) < 0x1p51 ? fabs(cell - nearest(cell)) : 0;
        missing += isnan(cell) ? 1 : 0;
    }
    return (struct cell_summary){min, max, (size_t)missing, fractions == 0};
}

/* The fewest decimal places that give every cell back exactly, or more than MOST_PLACES. */
static int places_needed(const double *cells, size_t count)
{
    int places = 1;
    double scale = 10;
    for (size_t i = 0; i < count; i++)
        while (nearest(cells[i] * scale) / scale != cells[i] && !isnan(cells[i])) {
            if (++places > MOST_PLACES)
                return places;
            scale *= 10;
        }
    return places;
}

static bool are_floats(const double *cells, size_t count)
{
    double inexact = 0;
#pragma omp simd reduction(+ : inexact)
    for (size_t i = 0; i < count; i++)
        inexact += islessgreater((float)cells[i], cells[i]) ? 1 : 0;
    return inexact == 0;
}

static struct chunk choose_coding(const double *cells, size_t count, struct cell_summary summary)
{
    if (summary.missing == count)
        return (struct chunk){.has_missing = true};
    int places = summary.whole ? 0 : places_needed(cells, count);
    double low = summary.min * scale_of(places), high = summary.max * scale_of(places);
    if (places <= MOST_PLACES && low > -0x1p50 && high < 0x1p50)
        for (uint8_t width = 0; width <= 4; width += width ? width : 1)
            if (nearest(high) - nearest(low) + (summary.missing > 0) <= largest_code(width))
                return (struct chunk){nearest(low), width, (uint8_t)places,
                                      .has_missing = summary.missing > 0};
    return (struct chunk){.width = are_floats(cells, count) ? 4 : 8, .places = AS_FLOATS};
}

/* These two are inlined for each width, so that their copies become plain loads and stores. */
[[gnu::always_inline]] static inline void
write_codes(unsigned char *out, const double *cells, size_t count, struct chunk chunk, size_t width)
{
    double scale = scale_of(chunk.places), missing = largest_code(width);
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        double exact = nearest(cells[i] * scale) - chunk.base;
        double code = exact < missing ? exact : missing;
        if (width == 1)
            out[i] = (uint8_t)code;
        else
            memcpy(out + i * width, &(uint32_t){(uint32_t)code}, width);
    }
}

[[gnu::always_inline]] static inline void read_codes(const unsigned char *in, double *cells,
                                                     size_t count, double base, size_t width)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        uint32_t code = 0;
        memcpy(&code, in + i * width, width);
        cells[i] = base + code;
    }
}

/* Packs the group's next column, from cells that are finite, or NaN for missing. */
VECTORIZED static struct cell_summary row_group_pack(struct row_group *group, size_t column,
                                                     const double *cells)
{
    size_t count = group->rows;
    struct cell_summary summary = summarize(cells, count);
    struct chunk chunk = choose_coding(cells, count, summary);
    chunk.start = group->bytes.size;
    group->chunks[column] = chunk;
    unsigned char *room = bytes_extend(&group->bytes, count * chunk.width);
    if (!room)
        return summary;
    if (chunk.width == 8)
        memcpy(room, cells, count * sizeof *cells);
    else if (chunk.places == AS_FLOATS)
        for (size_t i = 0; i < count; i++)
            memcpy(room + i * sizeof(float), &(float){(float)cells[i]}, sizeof(float));
    else if (chunk.width == 4)
        write_codes(room, cells, count, chunk, 4);
    else if (chunk.width == 2)
        write_codes(room, cells, count, chunk, 2);
    else if (chunk.width == 1)
        write_codes(room, cells, count, chunk, 1);
    return summary;
}

static void read_floats(const unsigned char *in, double *cells, size_t count)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        float cell;
        memcpy(&cell, in + i * sizeof cell, sizeof cell);
        cells[i] = cell;
    }
}

static void finish_codes(double *cells, size_t count, struct chunk chunk)
{
    double missing = chunk.has_missing ? chunk.base + largest_code(chunk.width) : NAN;
    double scale = scale_of(chunk.places);
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        cells[i] = cells[i] == missing ? NAN : cells[i] / scale;
}

VECTORIZED bool row_group_unpack(const struct row_group *group, size_t column, size_t first_row,
                                 size_t count, double *cells)
{
    size_t first = first_row - group->first_row;
    if (column >= group->columns || first > group->rows || count > group->rows - first)
        return false;
    struct chunk chunk = group->chunks[column];
    const unsigned char *in = group->bytes.data + chunk.start + first * chunk.width;
    if (chunk.width == 8)
        memcpy(cells, in, count * sizeof *cells);
    else if (chunk.width == 4 && chunk.places == AS_FLOATS)
        read_floats(in, cells, count);
    else if (chunk.width == 4)
        read_codes(in, cells, count, chunk.base, 4);
    else if (chunk.width == 2)
        read_codes(in, cells, count, chunk.base, 2);
    else if (chunk.width == 1)
        read_codes(in, cells, count, chunk.base, 1);
    else if (chunk.width == 0)
        read_codes(in, cells, count, chunk.base, 0);
    else
        return false;
    if (chunk.places != AS_FLOATS && chunk.width < 8 && (chunk.places || chunk.has_missing))
        finish_codes(cells, count, chunk);
    return true;
}

bool dataset_damaged(struct error *error)
{
    return error_set(error, ERROR_INTERNAL, "damaged_dataset",
                     "the stored data set is damaged; delete it and upload it again");
}

void dataset_digest_add(struct dataset_digest *digest, enum part_kind kind, size_t position,
                        struct cursor part)
{
    XXH128_canonical_t hash;
    XXH128_canonicalFromHash(
        &hash, XXH3_128bits_withSeed(part.next, part.left, (uint64_t)position << 8 | kind));
    for (size_t i = 0; i < sizeof digest->bytes; i++)
        digest->bytes[i] ^= hash.digest[i];
}

void dataset_digest_add_description(struct dataset_digest *digest, struct cursor description)
{
    struct archive archive = archive_open(description);
    const struct cursor zones = archive_get(&archive, "columns.zone", DTYPE_U8).data;
    if (archive.failed)
        return;
    const size_t before = (size_t)(zones.next - description.next),
                 after = description.left - before - zones.left - sizeof(uint64_t); /* checksum */
    dataset_digest_add(digest, PART_DESCRIPTION, 0,
                       (struct cursor){description.next, before, false});
    dataset_digest_add(digest, PART_DESCRIPTION, 1,
                       (struct cursor){zones.next + zones.left, after, false});
}

void row_group_save(const struct row_group *group, struct bytes *out)
{
    struct archive archive = archive_create(out);
    ARCHIVE_VALUE(&archive, "first_row", (uint64_t){group->first_row});
    ARCHIVE_VALUE(&archive, "rows", (uint32_t){group->rows});
    ARCHIVE_MEMBERS(&archive, "base", group->chunks, group->columns, base);
    ARCHIVE_MEMBERS(&archive, "width", group->chunks, group->columns, width);
    ARCHIVE_MEMBERS(&archive, "places", group->chunks, group->columns, places);
    ARCHIVE_MEMBERS(&archive, "has_missing", group->chunks, group->columns, has_missing);
    archive_put(&archive, "codes", DTYPE_U8, SHAPE(group->bytes.size), group->bytes.data);
    archive_finish(&archive);
}

static const unsigned char *get_u8(struct archive *archive, const char *name, size_t count)
{
    struct stored_tensor tensor = archive_get(archive, name, DTYPE_U8);
    archive_require(archive, tensor.count == count);
    return tensor.data.next;
}

/* A wide table has few rows in a group, so the chunks are read in one tight loop. */
bool row_group_load(struct row_group *group, struct error *error)
{
    struct archive archive = archive_open(cursor_of(&group->bytes));
    uint32_t rows;
    group->rows = group->columns = 0;
    ARCHIVE_VALUE(&archive, "first_row", group->first_row);
    ARCHIVE_VALUE(&archive, "rows", rows);
    struct stored_tensor bases = archive_get(&archive, "base", DTYPE_F64);
    const unsigned char *widths = get_u8(&archive, "width", bases.count);
    const unsigned char *places = get_u8(&archive, "places", bases.count);
    const unsigned char *has_missing = get_u8(&archive, "has_missing", bases.count);
    struct cursor codes = archive_get(&archive, "codes", DTYPE_U8).data;
    if (archive.failed)
        return dataset_damaged(error);
    struct chunk *chunks = reallocarray(group->chunks, bases.count + 1, sizeof *chunks);
    if (!chunks)
        return error_no_memory(error);
    group->chunks = chunks;
    size_t first_code = (size_t)(codes.next - group->bytes.data), size = 0;
    for (size_t i = 0; i < bases.count && size <= codes.left; i++) {
        chunks[i] = (struct chunk){0, widths[i], places[i], has_missing[i], first_code + size};
        memcpy(&chunks[i].base, bases.data.next + i * sizeof(double), sizeof(double));
        size += (size_t)rows * widths[i];
    }
    if (size != codes.left)
        return dataset_damaged(error);
    group->rows = rows;
    group->columns = bases.count;
    return true;
}

void row_group_clear(struct row_group *group)
{
    free(group->chunks);
    free(group->bytes.data);
    *group = (struct row_group){};
}

void text_page_save(const struct text_page *page, struct bytes *out)
{
    struct archive archive = archive_create(out);
    ARCHIVE_VALUE(&archive, "first", (uint64_t){page->first});
    void *room =
        archive_extend(&archive, "texts", DTYPE_TEXT, SHAPE(page->count), page->bytes.size);
    if (room)
        memcpy(room, page->bytes.data, page->bytes.size);
    archive_finish(&archive);
}

bool text_page_load(struct text_page *page, struct error *error)
{
    struct archive archive = archive_open(cursor_of(&page->bytes));
    ARCHIVE_VALUE(&archive, "first", page->first);
    struct stored_tensor texts = archive_get(&archive, "texts", DTYPE_TEXT);
    page->count = texts.count;
    page->start = archive.failed ? 0 : (size_t)(texts.data.next - page->bytes.data);
    return !archive.failed || dataset_damaged(error);
}

void memory_parts_clear(struct memory_parts *parts)
{
    for (size_t i = 0; i < parts->groups.size / sizeof(struct row_group); i++)
        row_group_clear((struct row_group *)parts->groups.data + i);
    for (size_t i = 0; i < parts->pages.size / sizeof(struct text_page); i++)
        bytes_clear(&((struct text_page *)parts->pages.data)[i].bytes);
    bytes_clear(&parts->groups);
    bytes_clear(&parts->pages);
}

/* Building parts */

enum {
    GROUP_CELLS = 1 << 18,
    FEWEST_GROUP_ROWS = 64,
    MOST_GROUP_ROWS = 16384,
    TEXT_PAGE_BYTES = 1 << 20,
    CACHE_LINE_CELLS = 8,
};

const struct part_sink discarding_sink = {};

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
        .cells = reallocarray(nullptr, max_size(columns, 1), stride * sizeof(double)),
        .summaries = reallocarray(nullptr, max_size(columns, 1), sizeof(struct cell_summary)),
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
    *builder = (struct table_builder){};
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
    struct bytes archive = {};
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
        !(group->chunks = reallocarray(nullptr, builder->columns + 1, sizeof *group->chunks)))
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
        struct bytes archive = {};
        row_group_save(group, &archive);
        return put_part(builder->sink, PART_GROUP, group->first_row, &archive, error);
    }
    BYTES_PUT(&builder->kept.groups, *group);
    if (builder->kept.groups.failed)
        return error_no_memory(error);
    *group = (struct row_group){};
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
