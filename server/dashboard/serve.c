#include "server/dashboard/serve.h"

#include "server/http/reply.h"

#include <string.h>

#define MEDIA_html "text/html; charset=utf-8"
#define MEDIA_css "text/css; charset=utf-8"
#define MEDIA_js "text/javascript; charset=utf-8"
#define MEDIA_svg "image/svg+xml"

/* Nothing inline, nothing from elsewhere, and no string ever parsed as markup. */
#define CONTENT_POLICY                                                                             \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                    \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "            \
    "require-trusted-types-for 'script'; trusted-types default"

static const struct asset {
    const char *name, *type;
    size_t size;
    const char *data;
} assets[] = {
#include "assets.inc"
    {},
};

static bool get_asset([[maybe_unused]] struct service *service, struct request *request,
                      struct error *error)
{
    const char *name = request->id ? request->id : "index.html";
    for (const struct asset *asset = assets; asset->name; asset++) {
        if (strcmp(asset->name, name) != 0)
            continue;
        reply_header(request, "Content-Security-Policy", CONTENT_POLICY);
        reply_header(request, "Referrer-Policy", "no-referrer");
        return reply_static(request, asset->type, asset->data, asset->size);
    }
    return error_set(error, ERROR_NOT_FOUND, "not_found", "the dashboard has no such file");
}

const struct route dashboard_routes[] = {
    {"GET", "/", "get_dashboard", "The dashboard", .access = ACCESS_OPEN,
     .reply_types = MEDIA_TYPES(MEDIA_html), .handle = get_asset},
    {"GET", "/assets/{name}", "get_asset", "A file of the dashboard", .access = ACCESS_OPEN,
     .reply_types = MEDIA_TYPES(MEDIA_js, MEDIA_css, MEDIA_svg, MEDIA_html), .handle = get_asset},
    {},
};
