#include "server/api/datasets.h"

#include "core/base/numbers.h"
#include "server/api/dataset_json.h"
#include "server/api/routes.h"
#include "server/http/page.h"
#include "server/http/reply.h"
#include "server/http/request.h"
#include "server/json/emit.h"
#include "server/service.h"
#include "server/store/staging.h"

#include <stdlib.h>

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
    {0},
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
    struct dataset *dataset = dataset_new(&upload->description, (struct part_source){0}, error);
    if (!dataset)
        return false;
    struct bytes out = {0};
    emit_texts(&out, NULL, &upload->warnings);
    char *warnings = emit_finish(&out), *columns = dataset_columns_json(&dataset->table);
    struct dataset_record record = {.name = name,
                                    .rows = (int64_t)dataset->table.rows,
                                    .columns = columns,
                                    .warnings = warnings};
    bool ok = ((warnings && columns) || error_no_memory(error)) &&
              staging_publish(staging, &dataset->description, &record, id, error);
    free(warnings);
    free(columns);
    dataset_free(dataset);
    return ok;
}

static bool add_dataset(struct service *service, const char *name, struct span file,
                        const struct csv_options *options, char id[ID_SIZE], struct error *error)
{
    struct staging *staging = staging_new(service->store, &service->stopping, error);
    if (!staging)
        return false;
    struct read_limits limits = read_limits_of(service->config);
    struct upload upload = {file, options, &limits, .sink = staging_sink(staging)};
    bool ok = (upload_is_zip(&upload) ? upload_read_npz : upload_read_csv)(&upload, error) &&
              publish(staging, &upload, name, id, error);
    free(upload.description.data);
    texts_clear(&upload.warnings);
    staging_free(staging);
    return ok;
}

static bool reply_dataset(struct service *service, struct request *request, const char *reference,
                          struct error *error)
{
    struct bytes out = {0};
    return reply_json_if(store_get_dataset(service->store, reference, emit_dataset, &out, error),
                         request, &out, error);
}

static bool upload_dataset(struct service *service, struct request *request, struct error *error)
{
    const struct upload_query *query = request_query(request);
    const struct body *body = request_body(request);
    struct span file = {body->data, body->size};
    char id[ID_SIZE];
    if (!add_dataset(service, query->name, file, &query->csv, id, error))
        return false;
    reply_header(request, "Location", "/v1/datasets/%s", id);
    return reply_dataset(service, request, id, error);
}

static bool get_dataset(struct service *service, struct request *request, struct error *error)
{
    return reply_dataset(service, request, request_id(request), error);
}

struct listing {
    struct page_draft page;
    int64_t last_key;
};

static void list_one(const struct dataset_record *record, void *context)
{
    struct listing *listing = context;
    if (page_admits(&listing->page)) {
        emit_dataset(record, &listing->page.out);
        listing->last_key = record->key;
    }
}

static bool list_datasets(struct service *service, struct request *request, struct error *error)
{
    const struct page *page = request_query(request);
    struct listing listing = {.page.room = page->limit, .last_key = INT64_MAX};
    emit_object(&listing.page.out, NULL);
    emit_array(&listing.page.out, "datasets");
    bool ok = page_position(page, &listing.last_key, sizeof listing.last_key, error) &&
              store_list_datasets(service->store, listing.last_key, page->limit + 1, list_one,
                                  &listing, error);
    page_end(&listing.page.out, listing.page.overflows ? &listing.last_key : NULL,
             sizeof listing.last_key);
    return reply_json_if(ok, request, &listing.page.out, error);
}

static bool list_rows(struct service *service, struct request *request, struct error *error)
{
    const struct page *page = request_query(request);
    size_t row = 0;
    struct dataset *dataset =
        page_position(page, &row, sizeof row, error)
            ? store_open_dataset(service->store, request_id(request), NULL, error)
            : NULL;
    if (!dataset)
        return false;
    size_t rows = dataset->table.rows;
    struct bytes out = {0};
    emit_object(&out, NULL);
    emit_array(&out, "rows");
    bool ok =
        emit_dataset_rows(&out, dataset, &row, min_size(row + (size_t)page->limit, rows), error);
    page_end(&out, row < rows ? &row : NULL, sizeof row);
    dataset_free(dataset);
    return reply_json_if(ok, request, &out, error);
}

static bool delete_dataset(struct service *service, struct request *request, struct error *error)
{
    return store_delete_dataset(service->store, request_id(request), error);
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
    {0},
};
