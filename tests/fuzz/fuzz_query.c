/* Reads the input as a query string, through the table of every route. */
#include "server/api/routes.h"
#include "server/json/emit.h"
#include "server/json/read.h"

#include <glib.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Whatever was accepted can be written as JSON, which the same table accepts. */
static void check_round_trip(const struct route *route, void *query)
{
    struct bytes out = {};
    emit_object(&out, nullptr);
    emit_fields(&out, route->query, query);
    emit_object_end(&out);
    struct error error = {};
    json_auto_t *document = document_parse((char *)out.data, out.size, DOCUMENT_MAX_DEPTH, &error);
    if (!document || !fields_read(route->query, query, document, "", &error))
        g_error("%s: %s", route->path, error.detail);
    free(out.data);
}

static void read_query(const struct route *route, char **pairs)
{
    g_autofree void *query = g_malloc0(route->query_size);
    struct error error = {};
    fields_unset(route->query, query);
    bool ok = true;
    for (char **pair = pairs; ok && *pair; pair++) {
        g_auto(GStrv) sides = g_strsplit(*pair, "=", 2);
        ok = !sides[0] || fields_read_parameter(route->query, query, sides[0], sides[1], &error);
    }
    if (ok && fields_require(route->query, query, &error))
        check_round_trip(route, query);
    fields_clear(route->query, query);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((const char *)data, size);
    g_auto(GStrv) pairs = g_strsplit(text ? text : "", "&", -1);
    for (const struct route *const *table = route_tables; *table; table++)
        for (const struct route *route = *table; route->method; route++)
            if (route->query)
                read_query(route, pairs);
    return 0;
}
