/* What the CSV and npz targets share: whatever is accepted must read back, cell by cell. */
#pragma once

#include "server/formats/input.h"
#include "server/formats/upload.h"

#include <glib.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct read_limits limits = {
    .inflated_bytes = 1 << 18, .columns = 300, .cell_bytes = 2000};
static const struct csv_options no_csv_options = {
    .header = UNSET, .skip_rows = UNSET, .units_row = UNSET, .total_row = UNSET};

static void check_cells(struct dataset *dataset)
{
    const struct table *table = &dataset->table;
    struct error error = {};
    size_t *missing = g_new0(size_t, table->column_count);
    for (size_t row = 0; row < table->rows; row++)
        for (size_t i = 0; i < table->column_count; i++) {
            const struct column *column = &table->columns[i];
            double cell;
            g_assert_true(table->read(table, i, row, 1, &cell, &error));
            if (isnan(cell))
                missing[i]++;
            else if (column->type == COLUMN_NUMBER || column->type == COLUMN_DATE)
                g_assert_true(isfinite(cell) && cell >= column->min && cell <= column->max);
            else
                g_assert_true(g_utf8_validate(table->text_of(table, i, cell, &error), -1, nullptr));
        }
    for (size_t i = 0; i < table->column_count; i++)
        g_assert_true(missing[i] == table->columns[i].missing);
    g_free(missing);
}

struct kept_part {
    enum part_kind kind;
    size_t position;
    struct bytes archive;
};

static void clear_part(void *part)
{
    bytes_clear(&((struct kept_part *)part)->archive);
}

static bool put_part(void *parts, enum part_kind kind, size_t position, struct bytes *archive,
                     [[maybe_unused]] struct error *error)
{
    g_array_append_vals(parts, &(struct kept_part){kind, position, *archive}, 1);
    *archive = (struct bytes){};
    return true;
}

static bool reset_parts(void *parts, [[maybe_unused]] struct error *error)
{
    g_array_set_size(parts, 0);
    return true;
}

static bool get_part(void *context, enum part_kind kind, size_t position, struct bytes *archive,
                     struct error *error)
{
    GArray *parts = context;
    for (size_t i = parts->len; i--;) {
        const struct kept_part *part = &g_array_index(parts, struct kept_part, i);
        if (part->kind == kind && part->position <= position) {
            bytes_put(archive, part->archive.data, part->archive.size);
            return true;
        }
    }
    return dataset_damaged(error);
}

static void release_parts(void *parts)
{
    g_array_unref(parts);
}

/* NULL if the file is refused. */
static struct dataset *read_upload(bool (*read)(struct upload *, struct error *), struct span file,
                                   const struct csv_options *options)
{
    GArray *parts = g_array_new(false, false, sizeof(struct kept_part));
    g_array_set_clear_func(parts, clear_part);
    struct part_sink sink = {put_part, reset_parts, parts};
    struct part_source source = {get_part, release_parts, parts};
    struct upload upload = {file, options, &limits, .sink = &sink};
    struct error error = {};
    bool accepted = read(&upload, &error);
    texts_clear(&upload.warnings);
    if (!accepted) {
        g_assert_true(error.kind && error.kind < ERROR_NO_MEMORY);
        source.release(source.context);
        return nullptr;
    }
    struct dataset *dataset = dataset_new(&upload.description, source, &error);
    g_assert_true(dataset && dataset->table.rows && dataset->table.column_count);
    check_cells(dataset);
    return dataset;
}

/* The form of a model that skips every third column from `first_unused` on. Free the columns of
 * `encoder` after it. */
static inline struct input_form *form_of(const struct dataset *training, size_t first_unused,
                                         struct encoder *encoder)
{
    const struct table *table = &training->table;
    *encoder = (struct encoder){.columns = g_new(struct input_column, table->column_count)};
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        if (i < first_unused || (i - first_unused) % 3)
            encoder->columns[encoder->column_count++] = (struct input_column){
                .key = column->key,
                .type = column->type == COLUMN_TEXT ? COLUMN_CATEGORY : column->type,
                .levels.names = column->levels};
    }
    return input_form_new(training, encoder, &(struct error){});
}
