#include "server/http/auth.h"

#include "server/base/log.h"
#include "server/base/secret.h"
#include "server/http/reply.h"
#include "server/http/socket.h"

#include <glib.h>
#include <gnutls/gnutls.h>
#include <string.h>
#include <sys/stat.h>

/* A secret that is pasted or mounted from a file often ends in a line break. */
static bool trim_token(char *token, const char *source, struct error *error)
{
    if (!*g_strstrip(token))
        return bad_setting(error, "%s is empty", source);
    for (const char *at = token; *at; at++)
        if (!g_ascii_isgraph(*at))
            return bad_setting(error, "%s must be printable ASCII with no spaces", source);
    return true;
}

static bool read_token_file(char **token, const char *path, struct error *error)
{
    g_autoptr(GError) failure = nullptr;
    if (!g_file_get_contents(path, token, nullptr, &failure))
        return bad_setting(error, "can't read the token: %s", failure->message);
    return trim_token(*token, path, error);
}

static bool load_token(char **token, const char *variable, const char *value, const char *path,
                       struct error *error)
{
    if (value && path)
        return bad_setting(error, "%s and its file are both set; keep one", variable);
    if (path)
        return read_token_file(token, path, error);
    *token = g_strdup(value);
    return !value || trim_token(*token, variable, error);
}

static bool write_new_token(const char *path, struct error *error)
{
    char secret[SECRET_SIZE];
    if (!secret_draw(secret, error))
        return false;
    g_autofree char *line = g_strconcat(secret, "\n", nullptr);
    g_autoptr(GError) failure = nullptr;
    return g_file_set_contents_full(path, line, -1,
                                    G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
                                    S_IRUSR | S_IWUSR, &failure) ||
           bad_setting(error, "can't keep a token: %s", failure->message);
}

static bool load_generated_token(char **token, const char *folder, struct error *error)
{
    g_autofree char *path = g_build_filename(folder, "token", nullptr);
    if (!g_file_test(path, G_FILE_TEST_EXISTS) && !write_new_token(path, error))
        return false;
    /* Kubernetes opens a volume's files to the pod's group at every mount. */
    if (chmod(path, S_IRUSR | S_IWUSR) != 0)
        return bad_setting(error, "can't make %s private: %m", path);
    log_warning("requests need the bearer token in %s; set DESCENTD_TOKEN to choose your own",
                path);
    return read_token_file(token, path, error);
}

static bool check_origins(const struct texts *origins, struct error *error)
{
    for (size_t i = 0; i < origins->count; i++)
        if (!g_regex_match_simple("^https?://[^/*\\s]+$", origins->items[i], 0, 0))
            return bad_setting(error,
                               "--allow-origin takes a scheme and a host with no path or wildcard, "
                               "such as https://example.com:3000, not \"%s\"",
                               origins->items[i]);
    return true;
}

bool auth_init(struct auth *auth, const struct config *config, bool loopback, struct error *error)
{
    *auth = (struct auth){.config = config};
    if (!check_origins(&config->allow_origin, error) ||
        !load_token(&auth->token, "DESCENTD_TOKEN", config->token, config->token_file, error) ||
        !load_token(&auth->read_token, "DESCENTD_READ_TOKEN", config->read_token,
                    config->read_token_file, error))
        return false;
    /* A read-only token would hold no one back if having none allowed everything. */
    bool needed = !loopback || auth->read_token;
    if (needed && !auth->token && !load_generated_token(&auth->token, config->data_dir, error))
        return false;
    if (auth->read_token && g_strcmp0(auth->token, auth->read_token) == 0)
        return bad_setting(error, "the read-only token must differ from the full one");
    return true;
}

void auth_clear(struct auth *auth)
{
    g_free(auth->token);
    g_free(auth->read_token);
}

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

bool auth_check_origin(const struct auth *auth, struct request *request, struct error *error)
{
    const struct config *config = auth->config;
    const char *origin = request_header(request, "Origin");
    bool allowed = is_listed(&config->allow_origin, origin);
    if (config->allow_origin.count)
        reply_header(request, "Vary", "Origin");
    if (allowed) {
        reply_header(request, "Access-Control-Allow-Origin", "%s", origin);
        reply_header(request, "Access-Control-Expose-Headers",
                     "Content-Disposition, Descentd-Warnings, ETag, Location, Retry-After");
    }
    if (auth->token)
        return true;
    const char *host = request_header(request, "Host");
    if (host && !is_our_host(config, host))
        return refuse(request, 403, error, "foreign_host",
                      "without a token the daemon answers only to localhost; set DESCENTD_TOKEN, "
                      "or name this host in --allow-host");
    if (origin && !allowed && !is_same_origin(origin, host))
        return refuse(request, 403, error, "foreign_origin",
                      "pages of other sites may not call the daemon; name this origin in "
                      "--allow-origin");
    return true;
}

void auth_answer_preflight(const struct auth *auth, struct request *request, const char *methods)
{
    if (!is_listed(&auth->config->allow_origin, request_header(request, "Origin")))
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

enum access auth_access(const struct auth *auth, const struct request *request)
{
    if (!auth->token)
        return ACCESS_WRITE;
    const char *given = request_bearer(request);
    if (is_token(given, auth->token))
        return ACCESS_WRITE;
    return is_token(given, auth->read_token) ? ACCESS_READ : ACCESS_OPEN;
}

bool auth_check_token(struct request *request, enum access needed, struct error *error)
{
    if (request->access <= needed)
        return true;
    if (request->access == ACCESS_READ)
        return refuse(request, 403, error, "read_only_token",
                      "the read-only token can't change anything, nor reach data rows, models or "
                      "backups; use the full token");
    reply_header(request, "WWW-Authenticate", "Bearer realm=\"descentd\"");
    if (request_bearer(request))
        return refuse(request, 401, error, "wrong_token", "the token is not this daemon's");
    return refuse(request, 401, error, "missing_token",
                  "send the daemon's token in the header \"Authorization: Bearer TOKEN\"");
}
