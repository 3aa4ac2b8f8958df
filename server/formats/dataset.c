#include "server/formats/dataset.h"

#include "core/base/archive.h"

#include <stdlib.h>
#include <string.h>

const char *const column_type_names[] = {"number", "category", "date", "text", nullptr};

static const struct text_rules text_rules = {column_key, is_missing_word};

struct dataset_state {
    struct column_description *columns;
    char **levels; /* of all columns, as are the values */
    double *level_values;

    struct memory_parts parts; /* if there is no source */
    struct part_source source;
    struct row_group group; /* the last that were fetched */
    struct text_page page;

    struct cursor texts_left; /* in the page in hand, from number `next_text` up to `end_text` */
    size_t next_text, end_text;
};

/* Writes or reads, as the archive does. */
static void archive_numbers(struct archive *archive, struct dataset_description *description)
{
    struct column_description *columns = description->columns;
    size_t count = description->column_count;
    ARCHIVE_VALUE(archive, "rows", description->rows);
    ARCHIVE_VALUE(archive, "group_rows", description->group_rows);
    ARCHIVE_VALUE(archive, "decimal", description->file_format.decimal);
    ARCHIVE_VALUE(archive, "date_order", description->file_format.date_order);
    ARCHIVE_VALUE(archive, "missing_words", description->file_format.missing_words);
    ARCHIVE_MEMBERS(archive, "columns.decimal", columns, count, decimal);
    ARCHIVE_MEMBERS(archive, "columns.date_order", columns, count, date_order);
    ARCHIVE_MEMBERS(archive, "columns.type", columns, count, type);
    ARCHIVE_MEMBERS(archive, "columns.whole", columns, count, whole);
    ARCHIVE_MEMBERS(archive, "columns.zone", columns, count, zone);
    ARCHIVE_MEMBERS(archive, "columns.all_listed", columns, count, all_listed);
    ARCHIVE_MEMBERS(archive, "columns.chunk", columns, count, chunk);
    ARCHIVE_MEMBERS(archive, "columns.missing", columns, count, missing);
    ARCHIVE_MEMBERS(archive, "columns.level_count", columns, count, level_count);
    ARCHIVE_MEMBERS(archive, "columns.min", columns, count, min);
    ARCHIVE_MEMBERS(archive, "columns.max", columns, count, max);
}

static size_t count_levels(const struct dataset_description *description)
{
    size_t count = 0;
    for (size_t i = 0; i < description->column_count; i++)
        count += description->columns[i].level_count;
    return count;
}

void description_save(const struct dataset_description *description, struct bytes *out)
{
    const struct file_format *format = &description->file_format;
    const struct column_description *columns = description->columns;
    size_t count = description->column_count;
    struct cursor texts = description->level_texts, values = description->level_values;
    struct archive archive = archive_create(out);
    archive_put_texts(&archive, "columns.name", &columns->name, count, sizeof *columns);
    archive_put_texts(&archive, "columns.key", &columns->key, count, sizeof *columns);
    archive_put_texts(&archive, "columns.unit", &columns->unit, count, sizeof *columns);
    archive_put_texts(&archive, "missing", format->missing.items, format->missing.count,
                      sizeof(char *));
    archive_put_text(&archive, "date_format", format->date_format ? format->date_format : "");
    archive_numbers(&archive, (struct dataset_description *)description);
    archive_put(&archive, "level_values", DTYPE_F64, SHAPE(values.left / sizeof(double)),
                values.next);
    void *room = archive_extend(&archive, "levels", DTYPE_TEXT, SHAPE(count_levels(description)),
                                texts.left);
    if (room && texts.left)
        memcpy(room, texts.next, texts.left);
    archive_finish(&archive);
}

/* The texts stay in the storage. The caller frees the list of missing ones, whatever happens. */
static bool description_load(struct dataset_description *description, struct error *error)
{
    struct archive archive = archive_open(cursor_of(&description->storage));
    struct stored_tensor names = archive_get(&archive, "columns.name", DTYPE_TEXT);
    struct cursor keys = archive_get(&archive, "columns.key", DTYPE_TEXT).data;
    struct cursor units = archive_get(&archive, "columns.unit", DTYPE_TEXT).data;
    struct stored_tensor missing = archive_get(&archive, "missing", DTYPE_TEXT);
    const char *date_format = archive_get_text(&archive, "date_format");
    struct file_format *format = &description->file_format;
    format->date_format = *date_format ? date_format : nullptr;
    format->missing = (struct texts){calloc(missing.count + 1, sizeof(char *)), missing.count};
    description->columns = calloc(names.count + 1, sizeof *description->columns);
    if (!format->missing.items || !description->columns)
        return error_no_memory(error);
    description->column_count = names.count;
    for (size_t i = 0; i < missing.count; i++)
        format->missing.items[i] = (char *)cursor_text(&missing.data);
    archive_numbers(&archive, description);
    description->level_values = archive_get(&archive, "level_values", DTYPE_F64).data;
    struct stored_tensor levels = archive_get(&archive, "levels", DTYPE_TEXT);
    description->level_texts = levels.data;

    size_t value_count = 0;
    for (size_t i = 0; i < names.count; i++) {
        struct column_description *column = &description->columns[i];
        column->name = (char *)cursor_text(&names.data);
        column->key = (char *)cursor_text(&keys);
        column->unit = (char *)cursor_text(&units);
        value_count += column->type == COLUMN_NUMBER ? column->level_count : 0;
        archive_require(&archive, column->key && column->unit && strlen(column->unit) < UNIT_SIZE &&
                                      column->type <= COLUMN_TEXT &&
                                      column->level_count <= levels.count);
    }
    return archive_require(&archive,
                           description->group_rows && count_levels(description) == levels.count &&
                               value_count == description->level_values.left / sizeof(double)) ||
           dataset_damaged(error);
}

void description_clear(struct dataset_description *description)
{
    free(description->columns);
    free(description->storage.data);
    *description = (struct dataset_description){};
}

static bool fetch(const struct part_source *source, enum part_kind kind, size_t position,
                  struct bytes *part, struct error *error)
{
    part->size = 0;
    return source->get(source->context, kind, position, part, error) &&
           (!part->failed || error_no_memory(error));
}

static bool read_cells(const struct table *table, size_t column, size_t first_row, size_t count,
                       double *cells, struct error *error)
{
    struct dataset_state *state = table->source;
    struct row_group *group = &state->group;
    if (!state->source.get) {
        group = (struct row_group *)state->parts.groups.data + first_row / table->group_rows;
    } else if (first_row - group->first_row >= group->rows) { /* an earlier row wraps around */
        group->rows = 0;
        if (!fetch(&state->source, PART_GROUP, first_row, &group->bytes, error) ||
            !row_group_load(group, error))
            return false;
    }
    return row_group_unpack(group, state->columns[column].chunk, first_row, count, cells) ||
           dataset_damaged(error);
}

static struct notation notation_of(const struct column_description *column, const char *unit)
{
    struct cell first = {.currency = column->currency};
    if (column->type == COLUMN_NUMBER && column->level_count)
        number_read(span_of(column->levels[0]), column->decimal, &first);
    return (struct notation){*unit ? unit : nullptr, first.currency, column->zone,
                             column->whole && column->min == 0 && column->max == 1};
}

static void set_columns(struct dataset *dataset, const struct dataset_description *description)
{
    char **levels = dataset->state->levels;
    double *values = dataset->state->level_values;
    struct cursor texts = description->level_texts;
    if (description->level_values.left)
        memcpy(values, description->level_values.next, description->level_values.left);
    for (size_t i = 0; i < description->column_count; i++) {
        struct column_description *from = &description->columns[i];
        struct column *column = &dataset->table.columns[i];
        from->levels = from->level_count ? levels : nullptr;
        *column = (struct column){.name = from->name,
                                  .key = from->key,
                                  .type = from->type,
                                  .missing = from->missing,
                                  .whole = from->whole,
                                  .min = from->min,
                                  .max = from->max};
        for (size_t level = 0; level < from->level_count; level++)
            *levels++ = (char *)cursor_text(&texts);
        if (from->all_listed)
            column->levels = (struct texts){from->levels, from->level_count};
        if (from->type == COLUMN_NUMBER && from->level_count) {
            column->level_values = values;
            values += from->level_count;
        }
        struct column_format *format = &dataset->column_formats[i];
        *format = (struct column_format){.decimal = from->decimal, .date_order = from->date_order};
        memcpy(format->unit, from->unit, strlen(from->unit));
        column->notation = notation_of(from, format->unit);
    }
}

static bool page_holds(const struct text_page *page, size_t number)
{
    return number - page->first < page->count;
}

/* Takes in hand the page with this text, at its start. */
static bool open_page(struct dataset_state *state, size_t number, struct error *error)
{
    struct text_page *page = &state->page;
    state->end_text = 0;
    for (size_t i = 0; i < state->parts.pages.size / sizeof *page && !page_holds(page, number); i++)
        page = (struct text_page *)state->parts.pages.data + i;
    if (state->source.get && !page_holds(page, number)) {
        page->count = 0;
        if (!fetch(&state->source, PART_TEXTS, number, &page->bytes, error) ||
            !text_page_load(page, error))
            return false;
    }
    if (!page_holds(page, number))
        return dataset_damaged(error);
    state->texts_left = cursor_of(&page->bytes);
    cursor_take(&state->texts_left, page->start, 1);
    state->next_text = page->first;
    state->end_text = page->first + page->count;
    return true;
}

static const char *text_of(const struct table *table, size_t column, double cell,
                           struct error *error)
{
    struct dataset_state *state = table->source;
    if (cell >= 0 && cell < (double)state->columns[column].level_count)
        return state->columns[column].levels[(size_t)cell];
    size_t number = cell <= -1 && cell > -0x1p53 ? (size_t)-cell - 1 : SIZE_MAX / 2;
    if ((number < state->next_text || number >= state->end_text) &&
        !open_page(state, number, error))
        return nullptr;
    const char *text = nullptr;
    for (; state->next_text <= number; state->next_text++)
        text = cursor_text(&state->texts_left);
    return text;
}

struct dataset *dataset_in_memory(struct dataset_description *description,
                                  struct memory_parts *parts, struct error *error)
{
    struct dataset *dataset = calloc(1, sizeof *dataset + sizeof *dataset->state);
    if (!dataset)
        goto no_memory;
    struct dataset_state *state = dataset->state = (struct dataset_state *)(dataset + 1);
    size_t count = description->column_count;
    dataset->table = (struct table){.rows = description->rows,
                                    .column_count = count,
                                    .columns = calloc(count + 1, sizeof(struct column)),
                                    .group_rows = description->group_rows,
                                    .read = read_cells,
                                    .text_of = text_of,
                                    .source = state};
    dataset->column_formats = calloc(count + 1, sizeof *dataset->column_formats);
    state->levels = calloc(count_levels(description) + 1, sizeof *state->levels);
    state->level_values = malloc(description->level_values.left + sizeof(double));
    if (!dataset->table.columns || !dataset->column_formats || !state->levels ||
        !state->level_values)
        goto no_memory;
    set_columns(dataset, description);
    dataset->description = description->storage;
    state->columns = description->columns;
    description->storage = (struct bytes){};
    description->columns = nullptr;
    state->parts = *parts;
    *parts = (struct memory_parts){};
    return dataset;
no_memory:
    dataset_free(dataset);
    (void)error_no_memory(error);
    return nullptr;
}

struct dataset *dataset_new(struct bytes *description, struct part_source source,
                            struct error *error)
{
    struct dataset_description loaded = {.storage = *description};
    *description = (struct bytes){};
    bool ok = loaded.storage.failed ? error_no_memory(error) : description_load(&loaded, error);
    struct dataset *dataset =
        ok ? dataset_in_memory(&loaded, &(struct memory_parts){}, error) : nullptr;
    if (dataset) {
        dataset->table.text_rules = &text_rules;
        dataset->table.missing_is_declared = loaded.file_format.missing.count;
        dataset->file_format = loaded.file_format;
        dataset->state->source = source;
    } else {
        free(loaded.file_format.missing.items);
        if (source.release)
            source.release(source.context);
    }
    description_clear(&loaded);
    return dataset;
}

void dataset_free(struct dataset *dataset)
{
    if (!dataset)
        return;
    struct dataset_state *state = dataset->state;
    if (state->source.release)
        state->source.release(state->source.context);
    memory_parts_clear(&state->parts);
    row_group_clear(&state->group);
    free(state->page.bytes.data);
    free(state->columns);
    free(state->levels);
    free(state->level_values);
    free(dataset->table.columns);
    free(dataset->column_formats);
    free(dataset->file_format.missing.items);
    free(dataset->description.data);
    free(dataset);
}
