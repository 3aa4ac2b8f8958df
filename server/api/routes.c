/* The list of all routes, and /openapi.json, which is written from it. */
#include "server/api/routes.h"

#include "server/dashboard/serve.h"

#include <stdio.h>
#include <string.h>

static void emit_parameters(struct schema_writer *writer, const struct field *fields,
                            const char *place)
{
    struct bytes *out = writer->out;
    for (const struct field *field = fields; field && field->type; field++) {
        if (field->type == FIELD_GROUP) {
            emit_parameters(writer, field->fields, place);
            continue;
        }
        struct field bare = *field;
        bare.help = nullptr;
        emit_object(out, nullptr);
        emit_text(out, "name", field->name);
        emit_text(out, "in", place);
        if (field->help)
            emit_text(out, "description", field->help);
        if (field->required)
            emit_flag(out, "required", true);
        json_schema_field(writer, "schema", &bare);
        emit_object_end(out);
    }
}

static void emit_path_parameter(struct schema_writer *writer, const char *path)
{
    const char *brace = strchr(path, '{');
    if (!brace)
        return;
    g_autofree char *name = g_strndup(brace + 1, strcspn(brace + 1, "}"));
    emit_parameters(writer, FIELDS({name, .type = FIELD_TEXT, .required = true}), "path");
}

static void emit_media(struct schema_writer *writer, const char *type, const struct schema *schema)
{
    g_autofree char *bare_type = g_strndup(type, strcspn(type, ";"));
    emit_object(writer->out, bare_type);
    if (schema)
        json_schema_use(writer, "schema", schema);
    else if (strcmp(bare_type, "multipart/form-data") == 0)
        emit_raw(writer->out, "schema",
                 "{\"type\":\"object\",\"required\":[\"file\"],"
                 "\"properties\":{\"file\":{\"type\":\"string\",\"format\":\"binary\"}}}");
    emit_object_end(writer->out);
}

static void emit_content(struct schema_writer *writer, const struct schema *json,
                         const char *const *other_types)
{
    if (!json && !other_types)
        return;
    emit_object(writer->out, "content");
    if (json)
        emit_media(writer, MEDIA_JSON, json);
    for (const char *const *type = other_types; type && *type; type++)
        emit_media(writer, *type, nullptr);
    emit_object_end(writer->out);
}

static void emit_success(struct schema_writer *writer, const struct route *route, unsigned status)
{
    char key[16];
    (void)snprintf(key, sizeof key, "%u", status);
    emit_object(writer->out, key);
    emit_text(writer->out, "description", "Success.");
    bool differs = status == route->other_status && route->other_reply;
    emit_content(writer, differs ? route->other_reply : route->reply, route->reply_types);
    emit_object_end(writer->out);
}

static void emit_responses(struct schema_writer *writer, const struct route *route)
{
    struct bytes *out = writer->out;
    emit_object(out, "responses");
    emit_success(writer, route, route->status ? route->status : 200);
    if (route->other_status)
        emit_success(writer, route, route->other_status);
    if (strcmp(route->method, "GET") == 0)
        emit_raw(out, "304", "{\"$ref\":\"#/components/responses/NotModified\"}");
    emit_raw(out, "default", "{\"$ref\":\"#/components/responses/Problem\"}");
    emit_object_end(out);
}

static void emit_operation(struct schema_writer *writer, const struct route *route)
{
    static const char *const security[] = {[ACCESS_WRITE] = "[{\"token\":[]},{}]",
                                           [ACCESS_READ] =
                                               "[{\"token\":[]},{\"read_token\":[]},{}]",
                                           [ACCESS_OPEN] = "[]"};
    struct bytes *out = writer->out;
    g_autofree char *method = g_ascii_strdown(route->method, -1);
    emit_object(out, method);
    emit_text(out, "operationId", route->operation);
    emit_text(out, "summary", route->summary);
    if (route->description)
        emit_text(out, "description", route->description);
    emit_raw(out, "security", route->admits ? "[{\"work_token\":[]}]" : security[route->access]);
    emit_array(out, "parameters");
    emit_path_parameter(writer, route->path);
    emit_parameters(writer, route->query, "query");
    emit_parameters(writer, route->headers, "header");
    emit_array_end(out);
    if (route->body || route->body_types) {
        emit_object(out, "requestBody");
        emit_content(writer, route->body, route->body_types);
        emit_object_end(out);
    }
    emit_responses(writer, route);
    emit_object_end(out);
}

/* OpenAPI groups the routes of a path, which may come from several tables. */
static void emit_paths(struct schema_writer *writer)
{
    g_autoptr(GPtrArray) left = g_ptr_array_new();
    for (const struct route *const *table = route_tables; *table; table++)
        for (const struct route *route = *table; route->method; route++)
            g_ptr_array_add(left, (void *)route);
    emit_object(writer->out, "paths");
    while (left->len > 0) {
        const char *path = ((const struct route *)left->pdata[0])->path;
        emit_object(writer->out, path);
        for (unsigned i = 0; i < left->len;) {
            if (strcmp(((const struct route *)left->pdata[i])->path, path) == 0)
                emit_operation(writer, g_ptr_array_remove_index(left, i));
            else
                i++;
        }
        emit_object_end(writer->out);
    }
    emit_object_end(writer->out);
}

static void emit_bearer(struct bytes *out, const char *name, const char *description)
{
    emit_object(out, name);
    emit_text(out, "type", "http");
    emit_text(out, "scheme", "bearer");
    emit_text(out, "description", description);
    emit_object_end(out);
}

static void emit_components(struct schema_writer *writer)
{
    struct bytes *out = writer->out;
    emit_object(out, "components");
    emit_object(out, "securitySchemes");
    emit_bearer(out, "token", "The full token. A daemon on loopback may have none.");
    emit_bearer(out, "read_token", "Reaches jobs, histories and metrics, and changes nothing.");
    emit_bearer(out, "work_token", "The daemon gives one to each worker that it starts.");
    emit_object_end(out);

    emit_object(out, "responses");
    emit_raw(out, "NotModified", "{\"description\":\"If-None-Match has the current ETag.\"}");
    emit_object(out, "Problem");
    emit_text(out, "description", "A refusal or failure, as in RFC 9457.");
    emit_object(out, "content");
    emit_media(writer, MEDIA_PROBLEM, &problem_schema);
    emit_object_end(out);
    emit_object_end(out);
    emit_object_end(out);

    emit_object(out, "schemas");
    json_schema_definitions(writer);
    emit_object_end(out);
    emit_object_end(out);
}

static bool get_openapi([[maybe_unused]] struct service *service, struct request *request,
                        struct error *error)
{
    struct bytes out = {};
    g_autoptr(GPtrArray) named = g_ptr_array_new();
    struct schema_writer writer = {&out, named};
    emit_object(&out, nullptr);
    emit_text(&out, "openapi", "3.1.0");
    emit_object(&out, "info");
    emit_text(&out, "title", "descentd");
    emit_text(&out, "version", DESCENT_VERSION);
    emit_text(&out, "description",
              "Trains neural networks on tables. In a request, null is the same as leaving a "
              "field out. In a reply, a number that is not finite is null.");
    emit_object_end(&out);
    emit_paths(&writer);
    emit_components(&writer);
    emit_object_end(&out);
    return reply_json(request, &out, error);
}

static const struct route openapi_routes[] = {
    {
        .method = "GET",
        .path = "/openapi.json",
        .operation = "get_openapi",
        .summary = "Describe this interface in OpenAPI 3.1",
        .access = ACCESS_READ,
        .reply_types = MEDIA_TYPES(MEDIA_JSON),
        .handle = get_openapi,
    },
    {},
};

const struct route *const route_tables[] = {
    dataset_routes, job_routes,       sweep_routes,   history_routes,   model_routes, backup_routes,
    work_routes,    operation_routes, openapi_routes, dashboard_routes, nullptr,
};
