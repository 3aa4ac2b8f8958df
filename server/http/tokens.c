/* Where the guard's tokens come from. */
#include "server/http/guard.h"

#include "server/base/log.h"
#include "server/base/secret.h"

#include <glib.h>
#include <sys/stat.h>

/* A secret that is pasted or mounted from a file often ends in a line break. */
static bool tidy_token(char *token, const char *source, struct error *error)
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
    g_autoptr(GError) failure = NULL;
    if (!g_file_get_contents(path, token, NULL, &failure))
        return bad_setting(error, "can't read the token: %s", failure->message);
    return tidy_token(*token, path, error);
}

static bool take_token(char **token, const char *variable, const char *value, const char *path,
                       struct error *error)
{
    if (value && path)
        return bad_setting(error, "%s and its file are both set; keep one", variable);
    if (path)
        return read_token_file(token, path, error);
    *token = g_strdup(value);
    return !value || tidy_token(*token, variable, error);
}

static bool write_new_token(const char *path, struct error *error)
{
    char secret[SECRET_SIZE];
    if (!secret_draw(secret, error))
        return false;
    g_autofree char *line = g_strconcat(secret, "\n", NULL);
    g_autoptr(GError) failure = NULL;
    return g_file_set_contents_full(path, line, -1,
                                    G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
                                    S_IRUSR | S_IWUSR, &failure) ||
           bad_setting(error, "can't keep a token: %s", failure->message);
}

static bool take_kept_token(char **token, const char *folder, struct error *error)
{
    g_autofree char *path = g_build_filename(folder, "token", NULL);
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

bool guard_init(struct guard *guard, const struct config *config, bool loopback,
                struct error *error)
{
    *guard = (struct guard){.config = config};
    if (!check_origins(&config->allow_origin, error) ||
        !take_token(&guard->token, "DESCENTD_TOKEN", config->token, config->token_file, error) ||
        !take_token(&guard->read_token, "DESCENTD_READ_TOKEN", config->read_token,
                    config->read_token_file, error))
        return false;
    /* A read-only token would hold no one back if having none allowed everything. */
    bool needed = !loopback || guard->read_token;
    if (needed && !guard->token && !take_kept_token(&guard->token, config->data_dir, error))
        return false;
    if (guard->read_token && g_strcmp0(guard->token, guard->read_token) == 0)
        return bad_setting(error, "the read-only token must differ from the full one");
    return true;
}

void guard_clear(struct guard *guard)
{
    g_free(guard->token);
    g_free(guard->read_token);
}
