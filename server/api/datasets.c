/* Data sets: uploading, describing, listing and deleting them, and reading their rows. */
#include "server/api/datasets.h"

#include "core/base/numbers.h"
#include "server/api/routes.h"
#include "server/http/page.h"
#include "server/store/datasets.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SHOWN_LEVELS = 20, SHOWN_LEVEL_BYTES = 200, CELLS_AT_ONCE = 1 << 16 };

static const struct schema column_schema = {
    "Column",
    MEMBERS(
        {"name", MEMBER_TEXT, .help = "Matched whatever its case and surrounding spaces."},
        {"type", MEMBER_TEXT, .choices = column_type_names, .help = "As guessed or declared."},
        {"missing", MEMBER_INTEGER, .help = "How many cells are missing."},
        {"distinct", MEMBER_INTEGER, .optional = true,
         .help = "How many different values there are. Absent if they were not counted."},
        {"min", MEMBER_ANY, .optional = true, .help = "The least number or the earliest date."},
        {"max", MEMBER_ANY, .optional = true, .help = "The greatest number or the latest date."},
        {"levels", MEMBER_TEXT, .lists = 1, .optional = true,
         .help = "A category's first 20 values, in order of appearance."})};

static const struct schema dataset_schema = {
    "Dataset",
    MEMBERS({"id", MEMBER_TEXT, .help = "Stands for the data set, as its name does."},
            {"name", MEMBER_TEXT, .nullable = true, .help = "Unique, if there is one."},
            {"created_at", MEMBER_TIME, .help = "When it was first uploaded."},
            {"rows", MEMBER_INTEGER, .help = "How many rows it has."},
            {"bytes", MEMBER_INTEGER, .help = "Its size as stored."},
            {"columns", MEMBER_OBJECT, .schema = &column_schema, .lists = 1,
             .help = "In the file's order."},
            {"warnings", MEMBER_TEXT, .lists = 1, .help = "What was guessed or left out."})};

static const struct schema dataset_page_schema = {
    "DatasetPage", MEMBERS({"datasets", MEMBER_OBJECT, .schema = &dataset_schema, .lists = 1,
                            .help = "Newest first."},
                           PAGE_CURSOR_MEMBER)};

static const struct schema row_page_schema = {
    "RowPage",
    MEMBERS({"rows", MEMBER_OBJECT, .lists = 1,
             .help = "Cells by column name: numbers, texts, RFC 3339 times, and null for missing."},
            PAGE_CURSOR_MEMBER)};

/* Unlike the daemon's own times, these may lie at or before 1970, and seldom have a fraction. */
static void emit_date(struct bytes *out, const char *key, double seconds)
{
    double milliseconds = round(seconds * 1000);
    time_t whole = (time_t)floor(milliseconds / 1000);
    int fraction = (int)(milliseconds - (double)whole * 1000);
    struct tm time = {};
    char text[64];
    gmtime_r(&whole, &time);
    int size = snprintf(text, sizeof text, "%04d-%02d-%02dT%02d:%02d:%02d", time.tm_year + 1900,
                        time.tm_mon + 1, time.tm_mday, time.tm_hour, time.tm_min, time.tm_sec);
    snprintf(text + size, sizeof text - (size_t)size, fraction ? ".%03dZ" : "Z", fraction);
    emit_text(out, key, text);
}

static void emit_value(struct bytes *out, const char *key, enum column_type type, double value)
{
    if (type == COLUMN_DATE && !isnan(value))
        emit_date(out, key, value);
    else
        emit_number(out, key, value);
}

static bool holds_texts(const struct column *column)
{
    return column->type == COLUMN_CATEGORY || column->type == COLUMN_TEXT;
}

static void emit_column(struct bytes *out, const struct column *column)
{
    emit_object(out, nullptr);
    emit_text(out, "name", column->name);
    emit_text(out, "type", column_type_names[column->type]);
    emit_integer(out, "missing", (int64_t)column->missing);
    if (column->levels.count)
        emit_integer(out, "distinct", (int64_t)column->levels.count);
    if (!holds_texts(column)) {
        emit_value(out, "min", column->type, column->min);
        emit_value(out, "max", column->type, column->max);
    }
    if (column->type == COLUMN_CATEGORY) {
        emit_array(out, "levels");
        for (size_t i = 0; i < min_size(column->levels.count, SHOWN_LEVELS); i++)
            emit_text_sized(out, nullptr, column->levels.items[i],
                            strnlen(column->levels.items[i], SHOWN_LEVEL_BYTES));
        emit_array_end(out);
    }
    emit_object_end(out);
}

static void emit_dataset(const struct dataset_record *record, void *out)
{
    emit_object(out, nullptr);
    emit_text(out, "id", record->id);
    emit_text(out, "name", record->name);
    emit_time(out, "created_at", record->created_ms);
    emit_integer(out, "rows", record->rows);
    emit_integer(out, "bytes", record->bytes);
    emit_raw(out, "columns", record->columns);
    emit_raw(out, "warnings", record->warnings);
    emit_object_end(out);
}

/* The row's cells lie `stride` apart. */
static bool emit_row(struct bytes *out, struct dataset *dataset, const double *cells, size_t stride,
                     struct error *error)
{
    emit_object(out, nullptr);
    for (size_t i = 0; i < dataset->table.column_count; i++) {
        const struct column *column = &dataset->table.columns[i];
        double cell = cells[i * stride];
        const char *text = nullptr;
        if (!holds_texts(column) || isnan(cell))
            emit_value(out, column->name, column->type, cell);
        else if ((text = dataset->table.text_of(&dataset->table, i, cell, error)))
            emit_text(out, column->name, text);
        else
            return false;
    }
    emit_object_end(out);
    return !out->failed || error_no_memory(error);
}

/* Writes the rows from `*row` up to `end`, or until the page is full, and moves `*row` past them.
 */
static bool emit_dataset_rows(struct bytes *out, struct dataset *dataset, size_t *row, size_t end,
                              struct error *error)
{
    const struct table *table = &dataset->table;
    size_t stride = divide_up(CELLS_AT_ONCE, table->column_count);
    double *cells = reallocarray(nullptr, table->column_count, stride * sizeof *cells);
    bool ok = cells || error_no_memory(error);
    while (ok && *row < end && out->size < PAGE_BYTES) {
        size_t left_in_group = table->group_rows - *row % table->group_rows;
        size_t count = min_size(min_size(stride, left_in_group), end - *row);
        for (size_t i = 0; ok && i < table->column_count; i++)
            ok = table->read(table, i, *row, count, cells + i * stride, error);
        for (size_t i = 0; ok && i < count && out->size < PAGE_BYTES; i++, ++*row)
            ok = emit_row(out, dataset, cells + i, stride, error);
    }
    free(cells);
    return ok;
}

struct upload_query {
    char *name;
    struct csv_options csv;
};

static const struct field upload_fields[] = {
    {.name = "name",
     .type = FIELD_TEXT,
     .offset = offsetof(struct upload_query, name),
     .min = 1,
     .max = 200,
     .optional = true,
     .help = "A unique name, which then serves wherever the id does."},
    {.type = FIELD_GROUP,
     .offset = offsetof(struct upload_query, csv),
     .fields = csv_option_fields},
    {},
};

struct read_limits read_limits_of(const struct config *config)
{
    return (struct read_limits){.inflated_bytes = (size_t)config->max_inflated_bytes,
                                .columns = (size_t)config->max_columns,
                                .cell_bytes = (size_t)config->max_cell_bytes};
}

static bool publish(struct staging *staging, struct upload *upload, const char *name,
                    char id[ID_SIZE], struct error *error)
{
    struct dataset *dataset = dataset_new(&upload->description, (struct part_source){}, error);
    if (!dataset)
        return false;
    struct bytes out = {};
    emit_texts(&out, nullptr, &upload->warnings);
    g_autofree char *warnings = emit_finish(&out);
    emit_array(&out, nullptr);
    for (size_t i = 0; i < dataset->table.column_count; i++)
        emit_column(&out, &dataset->table.columns[i]);
    emit_array_end(&out);
    g_autofree char *columns = emit_finish(&out);
    struct dataset_record record = {.name = name,
                                    .rows = (int64_t)dataset->table.rows,
                                    .columns = columns,
                                    .warnings = warnings};
    bool ok = ((warnings && columns) || error_no_memory(error)) &&
              staging_publish(staging, &dataset->description, &record, id, error);
    dataset_free(dataset);
    return ok;
}

static bool reply_dataset(struct service *service, struct request *request, const char *reference,
                          struct error *error)
{
    struct bytes out = {};
    return reply_json_if(store_get_dataset(service->store, reference, emit_dataset, &out, error),
                         request, &out, error);
}

static bool upload_dataset(struct service *service, struct request *request, struct error *error)
{
    const struct upload_query *query = request->query;
    struct staging *staging = staging_new(service->store, &service->stopping, error);
    if (!staging)
        return false;
    struct span file = {request->body.data, request->body.size};
    struct read_limits limits = read_limits_of(service->config);
    struct upload upload = {file, &query->csv, &limits, .sink = staging_sink(staging)};
    char id[ID_SIZE];
    bool ok = (upload_is_zip(&upload) ? upload_read_npz : upload_read_csv)(&upload, error) &&
              publish(staging, &upload, query->name, id, error);
    free(upload.description.data);
    texts_clear(&upload.warnings);
    staging_free(staging);
    if (ok)
        reply_header(request, "Location", "/v1/datasets/%s", id);
    return ok && reply_dataset(service, request, id, error);
}

static bool get_dataset(struct service *service, struct request *request, struct error *error)
{
    return reply_dataset(service, request, request->id, error);
}

static void add_to_page(const struct dataset_record *record, void *context)
{
    struct page_writer *writer = context;
    if (page_admits(writer, &record->key))
        emit_dataset(record, &writer->out);
}

static bool list_datasets(struct service *service, struct request *request, struct error *error)
{
    const struct page *page = request->query;
    struct page_writer writer;
    int64_t key = INT64_MAX;
    if (!page_begin(&writer, page, "datasets", &key, sizeof key, error))
        return false;
    bool ok =
        store_list_datasets(service->store, key, page->limit + 1, add_to_page, &writer, error);
    return reply_json_if(ok, request, page_end(&writer), error);
}

static bool list_rows(struct service *service, struct request *request, struct error *error)
{
    const struct page *page = request->query;
    struct page_writer writer;
    size_t row = 0;
    if (!page_begin(&writer, page, "rows", &row, sizeof row, error))
        return false;
    struct dataset *dataset = store_open_dataset(service->store, request->id, nullptr, error);
    bool ok = dataset &&
              emit_dataset_rows(&writer.out, dataset, &row,
                                min_size(row + (size_t)page->limit, dataset->table.rows), error);
    writer.has_more = ok && row < dataset->table.rows;
    dataset_free(dataset);
    return reply_json_if(ok, request, page_end(&writer), error);
}

static bool delete_dataset(struct service *service, struct request *request, struct error *error)
{
    return store_delete_dataset(service->store, request->id, error);
}

const struct route dataset_routes[] = {
    {"POST", "/v1/datasets", "upload_dataset", "Upload a data set",
     "The body is the file, or a multipart form with a part named `file`: CSV or TSV, gzipped or "
     "not, or an npz with arrays `x` and `y`. The same content again returns the same data set.",
     .execution = EXECUTION_UPLOAD, QUERY(upload_fields, struct upload_query),
     .body_kind = BODY_LARGE,
     .body_types = MEDIA_TYPES("text/csv", MEDIA_BINARY, "multipart/form-data"), .status = 201,
     .reply = &dataset_schema, .handle = upload_dataset},
    {"GET", "/v1/datasets", "list_datasets", "List the data sets", .execution = EXECUTION_BLOCKING,
     QUERY(page_fields, struct page), .reply = &dataset_page_schema, .handle = list_datasets},
    {"GET", "/v1/datasets/{id}", "get_dataset", "Describe a data set",
     .execution = EXECUTION_BLOCKING, .reply = &dataset_schema, .handle = get_dataset},
    {"GET", "/v1/datasets/{id}/rows", "list_rows", "Read a data set's rows as they were understood",
     .execution = EXECUTION_BLOCKING, QUERY(page_fields, struct page), .reply = &row_page_schema,
     .handle = list_rows},
    {"DELETE", "/v1/datasets/{id}", "delete_dataset", "Delete a data set",
     "Refused while a job that has not ended uses it. The models of ended jobs go on working.",
     .execution = EXECUTION_BLOCKING, .status = 204, .handle = delete_dataset},
    {},
};
