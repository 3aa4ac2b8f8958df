#include "server/http/route.h"

#include "server/json/read.h"

#include <glib.h>
#include <string.h>

static bool path_matches(const char *pattern, const char *path, struct route_match *match)
{
    while (*pattern) {
        if (*pattern == '{') {
            match->id = path;
            match->id_length = strcspn(path, "/");
            if (!match->id_length)
                return false;
            path += match->id_length;
            pattern += strcspn(pattern, "/");
        } else if (*pattern++ != *path++) {
            return false;
        }
    }
    return !*path || (path[0] == '/' && !path[1] && path[-1] != '/');
}

struct route_match route_find(const struct route *const *tables, const char *method,
                              const char *path)
{
    if (g_str_equal(method, "HEAD"))
        method = "GET";
    struct route_match found = {};
    size_t index = 0;
    for (const struct route *const *table = tables; *table; table++) {
        for (const struct route *route = *table; route->path; route++) {
            struct route_match match = {.route = route, .index = index++};
            if (!path_matches(route->path, path, &match) || !g_str_equal(route->method, method))
                continue;
            if (!match.id)
                return match;
            found = match;
        }
    }
    return found;
}

char *route_allowed_methods(const struct route *const *tables, const char *path)
{
    static const char *const methods[] = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"};
    GString *allowed = g_string_new(nullptr);
    for (size_t i = 0; i < G_N_ELEMENTS(methods); i++)
        if (route_find(tables, methods[i], path).route)
            g_string_append_printf(allowed, "%s%s", allowed->len ? ", " : "", methods[i]);
    return g_string_free(allowed, allowed->len == 0);
}

char *url_decode(const char *escaped, size_t length, struct error *error)
{
    char *text = g_uri_unescape_segment(escaped, escaped + length, nullptr);
    if (text && g_utf8_validate(text, -1, nullptr))
        return text;
    g_free(text);
    (void)error_set(error, ERROR_UNREADABLE, "invalid_url",
                    "the URL must be UTF-8 text with no NUL, and each %% must be followed by two "
                    "hex digits (write %%25 for a percent sign)");
    return nullptr;
}

/* As forms send a filter that is not filled in. To a flag or a list, blank is a value. */
static bool is_left_blank(const struct field *fields, const char *name, const char *value)
{
    const struct field *field = *value ? nullptr : fields_find(fields, name, nullptr);
    return field && (field->required || (field->type != FIELD_FLAG && field->type != FIELD_TEXTS));
}

bool query_read_pair(const struct field *fields, void *base, const char *name, const char *value,
                     struct texts *kept, struct error *error)
{
    if (!*name && !value) /* a stray & */
        return true;
    g_autofree char *plain_name = url_decode(name, strlen(name), error);
    if (!plain_name)
        return false;
    if (!value)
        return fields_read_parameter(fields, base, plain_name, nullptr, error);
    if (is_left_blank(fields, plain_name, value))
        return true;
    g_autofree char *plain_value = url_decode(value, strlen(value), error);
    if (!plain_value)
        return false;
    if (!texts_add(kept, "%s", plain_value))
        return error_no_memory(error);
    return fields_read_parameter(fields, base, plain_name, kept->items[kept->count - 1], error);
}
