#include "server/http/guard.h"

#include "server/http/address.h"
#include "server/http/problem.h"
#include "server/http/reply.h"
#include "server/http/request.h"

#include <glib.h>
#include <gnutls/gnutls.h>
#include <string.h>

static bool is_listed(const struct texts *list, const char *text)
{
    for (size_t i = 0; text && i < list->count; i++)
        if (g_ascii_strcasecmp(list->items[i], text) == 0)
            return true;
    return false;
}

/* Any other name could be one that a web page has pointed at this machine (DNS rebinding). */
static bool is_our_host(const struct config *config, const char *host)
{
    g_autofree char *name = address_host(host);
    if (address_names_loopback(name) || is_listed(&config->allow_host, name) ||
        is_listed(&config->allow_host, host))
        return true;
    g_autofree char *listening = address_host(config->listen);
    return g_ascii_strcasecmp(name, listening) == 0;
}

static bool is_same_origin(const char *origin, const char *host)
{
    const char *separator = strstr(origin, "://");
    return host && separator && g_ascii_strcasecmp(separator + strlen("://"), host) == 0;
}

bool guard_check_site(const struct guard *guard, struct request *request, struct error *error)
{
    const struct config *config = guard->config;
    const char *origin = request_header(request, "Origin");
    bool invited = is_listed(&config->allow_origin, origin);
    if (config->allow_origin.count)
        reply_header(request, "Vary", "Origin");
    if (invited) {
        reply_header(request, "Access-Control-Allow-Origin", "%s", origin);
        reply_header(request, "Access-Control-Expose-Headers",
                     "Content-Disposition, Descentd-Warnings, ETag, Location, Retry-After");
    }
    if (guard->token)
        return true;
    const char *host = request_header(request, "Host");
    if (host && !is_our_host(config, host))
        return refuse(request, 403, error, "foreign_host",
                      "without a token the daemon answers only to localhost; set DESCENTD_TOKEN, "
                      "or name this host in --allow-host");
    if (origin && !invited && !is_same_origin(origin, host))
        return refuse(request, 403, error, "foreign_origin",
                      "pages of other sites may not call the daemon; name this origin in "
                      "--allow-origin");
    return true;
}

void guard_answer_preflight(const struct guard *guard, struct request *request, const char *methods)
{
    if (!is_listed(&guard->config->allow_origin, request_header(request, "Origin")))
        return;
    reply_header(request, "Access-Control-Allow-Methods", "%s", methods);
    reply_header(request, "Access-Control-Allow-Headers",
                 "Authorization, Content-Type, Idempotency-Key, If-None-Match, Last-Event-ID");
    reply_header(request, "Access-Control-Max-Age", "600");
}

static bool is_token(const char *given, const char *token)
{
    return given && token && strlen(given) == strlen(token) &&
           gnutls_memcmp(given, token, strlen(token)) == 0;
}

enum access guard_access(const struct guard *guard, const struct request *request)
{
    if (!guard->token)
        return ACCESS_WRITE;
    const char *given = request_bearer(request);
    if (is_token(given, guard->token))
        return ACCESS_WRITE;
    return is_token(given, guard->read_token) ? ACCESS_READ : ACCESS_OPEN;
}

bool guard_check_token(const struct guard *guard, struct request *request, enum access access,
                       struct error *error)
{
    enum access granted = guard_access(guard, request);
    if (granted <= access)
        return true;
    if (granted == ACCESS_READ)
        return refuse(request, 403, error, "read_only_token",
                      "the read-only token can't change anything, nor reach data rows, models or "
                      "backups; use the full token");
    reply_header(request, "WWW-Authenticate", "Bearer realm=\"descentd\"");
    if (request_bearer(request))
        return refuse(request, 401, error, "wrong_token", "the token is not this daemon's");
    return refuse(request, 401, error, "missing_token",
                  "send the daemon's token in the header \"Authorization: Bearer TOKEN\"");
}
