/* Reads a request line, "METHOD /path?query", against the daemon's real routes. */
#include "server/api/routes.h"
#include "server/http/route.h"
#include "server/json/read.h"

#include <glib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_query(const struct route *route, char *query)
{
    struct error error = {};
    struct texts kept = {};
    g_autofree void *base = g_malloc0(route->query_size);
    fields_unset(route->query, base);
    bool ok = true;
    while (ok && query) {
        char *value = strsep(&query, "&");
        const char *name = strsep(&value, "=");
        ok = query_read_pair(route->query, base, name, value, &kept, &error);
    }
    ok = ok && fields_require(route->query, base, &error) && fields_default(route->query, base);
    g_assert(ok || (error.kind && *error.detail));
    fields_clear(route->query, base);
    texts_clear(&kept);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *line = g_strndup((const char *)data, size);
    char *rest = line;
    const char *method = strsep(&rest, " ");
    const char *path = strsep(&rest, "?");
    if (!path)
        return 0;
    struct route_match match = route_find(route_tables, method, path);
    g_autofree char *allowed = route_allowed_methods(route_tables, path);
    if (match.id)
        g_free(url_decode(match.id, match.id_length, &(struct error){}));
    if (match.route) {
        g_assert(allowed);
        read_query(match.route, rest);
    }
    return 0;
}
