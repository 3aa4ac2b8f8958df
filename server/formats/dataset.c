#include "server/formats/dataset.h"

#include "server/formats/chunk.h"

#include <stdlib.h>
#include <string.h>

const char *const column_type_names[] = {"number", "category", "date", "text", NULL};

static const struct text_rules text_rules = {column_key, is_missing_word};

/* A text column that outgrew its levels still has those of its first rows. */
struct stored_column {
    size_t slot;
    struct texts levels;
};

struct dataset_state {
    struct part_source source;
    struct stored_column *columns;
    struct bytes group, page;
    size_t group_row;
    struct cursor page_rest; /* from the text numbered `next_text` on */
    size_t next_text;
};

struct file_facts {
    struct table_facts table;
    uint64_t column_count, missing_count;
    uint32_t missing_words;
    uint16_t decimal, date_order;
};

static void put_text(struct bytes *bytes, const char *text)
{
    bytes_put(bytes, text, strlen(text) + 1);
}

void description_begin(struct bytes *description, struct table_facts facts, size_t column_count,
                       const struct spelling *spelling)
{
    struct file_facts file = {facts,
                              column_count,
                              spelling->missing.count,
                              spelling->missing_words,
                              (uint16_t)spelling->decimal,
                              (uint16_t)spelling->date_order};
    BYTES_PUT(description, file);
    put_text(description, spelling->date_format ? spelling->date_format : "");
    for (size_t i = 0; i < spelling->missing.count; i++)
        put_text(description, spelling->missing.items[i]);
}

void description_add(struct bytes *description, const struct column_description *column)
{
    BYTES_PUT(description, column->facts);
    put_text(description, column->name);
    put_text(description, column->key);
    bytes_put(description, column->levels.text, column->levels.size);
    if (column->facts.type == COLUMN_NUMBER)
        bytes_put(description, column->level_values, column->facts.level_count * sizeof(double));
}

static bool damaged(struct error *error)
{
    return error_set(error, ERROR_INTERNAL, "damaged_dataset",
                     "the stored data set is damaged; delete it and upload it again");
}

/* NULL if there is no whole text left. Most are a few bytes, too short to pay for a call. */
static char *take_text(struct cursor *cursor)
{
    size_t size = 0;
    while (size < cursor->left && cursor->next[size])
        size++;
    return (char *)cursor_take(cursor, size + 1, 1);
}

/* The texts stay where they are, so only the list is to be freed. */
static bool take_texts(struct cursor *cursor, size_t count, struct texts *texts,
                       struct error *error)
{
    if (count > cursor->left)
        return damaged(error);
    if (count && !(texts->items = calloc(count, sizeof *texts->items)))
        return error_no_memory(error);
    for (; texts->count < count; texts->count++)
        texts->items[texts->count] = take_text(cursor);
    return true;
}

static bool take_column(struct cursor *cursor, struct dataset *dataset, size_t index,
                        struct error *error)
{
    struct column_facts facts;
    CURSOR_GET(cursor, facts);
    struct column *column = &dataset->table.columns[index];
    struct stored_column *stored = &dataset->state->columns[index];
    *column = (struct column){.type = (enum column_type)facts.type,
                              .missing = facts.missing,
                              .whole = facts.whole,
                              .min = facts.min,
                              .max = facts.max};
    column->name = take_text(cursor);
    column->key = take_text(cursor);
    dataset->habits[index] = facts.habits;
    stored->slot = facts.slot;
    if (!take_texts(cursor, facts.level_count, &stored->levels, error))
        return false;
    if (facts.all_listed)
        column->levels = stored->levels;
    if (facts.type == COLUMN_NUMBER && facts.level_count) {
        column->level_values = calloc(facts.level_count, sizeof(double));
        if (!column->level_values)
            return error_no_memory(error);
        cursor_get(cursor, column->level_values, facts.level_count * sizeof(double));
    }
    return facts.type <= COLUMN_TEXT || damaged(error);
}

static bool fetch(struct dataset_state *state, enum part_kind kind, size_t *position,
                  struct bytes *part, struct error *error)
{
    part->size = 0;
    if (state->source.get(state->source.context, kind, position, part, error) &&
        (!part->failed || error_no_memory(error)))
        return true;
    part->size = 0;
    return false;
}

static bool read_cells(const struct table *table, size_t column, size_t first_row, size_t count,
                       double *cells, struct error *error)
{
    struct dataset_state *state = table->source;
    /* A row before the group wraps around to a large difference. */
    if (!state->group.size || first_row - state->group_row >= table->group_rows) {
        state->group_row = first_row;
        if (!fetch(state, PART_GROUP, &state->group_row, &state->group, error))
            return false;
    }
    struct cursor starts = {state->group.data, state->group.size, false}, chunk = starts;
    uint32_t start;
    cursor_take(&starts, state->columns[column].slot, sizeof start);
    CURSOR_GET(&starts, start);
    cursor_take(&chunk, start, 1);
    return (!starts.failed && chunk_unpack(chunk, first_row - state->group_row, count, cells)) ||
           damaged(error);
}

static bool take_description(struct dataset *dataset, struct error *error)
{
    struct cursor cursor = {dataset->description.data, dataset->description.size, false};
    struct file_facts file;
    CURSOR_GET(&cursor, file);
    const char *date_format = take_text(&cursor);
    if (cursor.failed || file.column_count > cursor.left || !file.table.group_rows)
        return damaged(error);
    dataset->spelling = (struct spelling){.decimal = (char)file.decimal,
                                          .date_order = (char)file.date_order,
                                          .date_format = *date_format ? date_format : NULL,
                                          .missing_words = file.missing_words};
    dataset->table = (struct table){.rows = file.table.rows,
                                    .columns = calloc(file.column_count + 1, sizeof(struct column)),
                                    .text_rules = &text_rules,
                                    .group_rows = file.table.group_rows,
                                    .read = read_cells,
                                    .source = dataset->state};
    dataset->habits = calloc(file.column_count + 1, sizeof *dataset->habits);
    dataset->state->columns = calloc(file.column_count + 1, sizeof *dataset->state->columns);
    if (!dataset->table.columns || !dataset->habits || !dataset->state->columns)
        return error_no_memory(error);
    dataset->table.column_count = file.column_count;
    bool ok = take_texts(&cursor, file.missing_count, &dataset->spelling.missing, error);
    for (size_t i = 0; ok && i < file.column_count; i++)
        ok = take_column(&cursor, dataset, i, error);
    return ok && (!cursor.failed || damaged(error));
}

struct dataset *dataset_new(struct bytes *description, struct part_source source,
                            struct error *error)
{
    struct dataset *dataset = calloc(1, sizeof *dataset + sizeof *dataset->state);
    struct bytes taken = *description;
    *description = (struct bytes){0};
    if (!dataset) {
        free(taken.data);
        if (source.release)
            source.release(source.context);
        (void)error_no_memory(error);
        return NULL;
    }
    dataset->description = taken;
    dataset->state = (struct dataset_state *)(dataset + 1);
    dataset->state->source = source;
    if (taken.failed ? error_no_memory(error) : take_description(dataset, error))
        return dataset;
    dataset_free(dataset);
    return NULL;
}

void dataset_free(struct dataset *dataset)
{
    if (!dataset)
        return;
    struct dataset_state *state = dataset->state;
    for (size_t i = 0; i < dataset->table.column_count; i++) {
        free(dataset->table.columns[i].level_values);
        free(state->columns[i].levels.items);
    }
    if (state->source.release)
        state->source.release(state->source.context);
    free(state->columns);
    free(state->group.data);
    free(state->page.data);
    free(dataset->table.columns);
    free(dataset->habits);
    free(dataset->spelling.missing.items);
    free(dataset->description.data);
    free(dataset);
}

/* Steps forward within the page in hand. NULL if the text is not there. */
static const char *seek_text(struct dataset_state *state, size_t number)
{
    const char *text = NULL;
    for (; state->next_text <= number && state->page_rest.left; state->next_text++)
        if (!(text = take_text(&state->page_rest)))
            return NULL;
    return state->next_text == number + 1 ? text : NULL;
}

const char *dataset_text(struct dataset *dataset, size_t column, double cell, struct error *error)
{
    struct dataset_state *state = dataset->state;
    const struct texts *levels = &state->columns[column].levels;
    if (cell >= 0 && cell < (double)levels->count)
        return levels->items[(size_t)cell];
    size_t number = cell < 0 && cell > -0x1p53 ? (size_t)-cell - 1 : SIZE_MAX / 2;
    const char *text = seek_text(state, number);
    if (text)
        return text;
    state->page_rest = (struct cursor){0};
    state->next_text = number;
    if (!fetch(state, PART_TEXTS, &state->next_text, &state->page, error))
        return NULL;
    state->page_rest = (struct cursor){state->page.data, state->page.size, false};
    if (!(text = seek_text(state, number)))
        damaged(error);
    return text;
}
