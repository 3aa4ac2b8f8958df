#include "server/config.h"

#include "core/base/nearest.h"
#include "server/base/machine.h"
#include "server/json/describe.h"
#include "server/json/read.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

static const char size_units[] = "KMGT";

static char *flag_of(const struct field *field)
{
    return g_strdelimit(g_strconcat("--", field->name, NULL), "_", '-');
}

static char *variable_of(const struct field *field)
{
    g_autofree char *upper = g_ascii_strup(field->name, -1);
    return g_strconcat("DESCENTD_", upper, NULL);
}

/* A secret is no flag, because every user can read a command line. */
static bool is_secret(const struct field *field)
{
    return g_str_has_suffix(field->name, "token");
}

/* These are no variables: DESCENTD_VERSION=1.2 in a deployment must not stop the daemon. */
static bool is_command(const struct field *field)
{
    return field->offset >= offsetof(struct config, health_check);
}

static bool is_size(const struct field *field)
{
    return g_str_has_suffix(field->name, "_bytes");
}

/* Turns 64M, 64Mi, 64MiB and 64MB into plain digits, and copies anything else. */
static char *expand_size(const char *text)
{
    static const char *const endings[] = {"", "i", "iB", "B", "b", NULL};
    char *rest;
    double amount = strtod(text, &rest);
    const char *unit = *rest ? strchr(size_units, g_ascii_toupper(*rest)) : NULL;
    if (rest == text || !unit || !g_strv_contains(endings, rest + 1))
        return g_strdup(text);
    return g_strdup_printf("%.0f", ldexp(amount, 10 * (int)(unit - size_units + 1)));
}

static bool set(struct config *config, const struct field *field, const char *text,
                const char *label, struct error *error)
{
    g_autofree char *value = is_size(field) ? expand_size(text) : g_strdup(text);
    if (field_read_text(field, config, value, label, error))
        return true;
    /* The reader's message may quote the value. */
    return is_secret(field) && bad_setting(error, "%s is too long, or is not text", label);
}

static const struct field *find_flag(const char *flag, struct error *error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    struct nearest nearest = {.typed = flag};
    for (const struct field *field = config_fields; field->type; field++) {
        char *name = flag_of(field);
        g_ptr_array_add(names, name);
        if (g_str_equal(name, flag))
            return field;
        nearest_offer(&nearest, name);
    }
    if (nearest.best)
        (void)bad_setting(error, "\"%s\" is not a flag; did you mean %s?", flag, nearest.best);
    else
        (void)bad_setting(error, "\"%s\" is not a flag; --help lists them", flag);
    return NULL;
}

/* Reads --name, --name=value or --name value, and steps `words` to the last word used. */
static bool read_flag(struct config *config, char ***words, struct error *error)
{
    g_auto(GStrv) parts = g_strsplit(g_str_equal(**words, "-h") ? "--help" : **words, "=", 2);
    const char *flag = *parts ? parts[0] : "";
    const struct field *field = find_flag(flag, error);
    if (!field)
        return false;
    if (is_secret(field)) {
        g_autofree char *variable = variable_of(field);
        return bad_setting(error, "other users can read a command line: set %s instead", variable);
    }
    const char *value = parts[1];
    if (!value)
        value = field->type == FIELD_FLAG ? "true" : *++*words;
    if (!value || !*value || (!parts[1] && g_str_has_prefix(value, "--")))
        return bad_setting(error, "%s needs a value", flag);
    return set(config, field, value, flag, error);
}

static bool read_variables(struct config *config, struct error *error)
{
    for (const struct field *field = config_fields; field->type; field++) {
        g_autofree char *variable = variable_of(field);
        const char *value = getenv(variable);
        if (value && *value && !is_command(field) && !field_is_set(field, config) &&
            !set(config, field, value, variable, error))
            return false;
    }
    return true;
}

static bool take_defaults(struct config *config, struct error *error)
{
    struct machine machine = machine_measure();
    integer_default(&config->workers, machine.cpus);
    config->cores = (size_t)MIN(config->workers, machine.cpus);
    integer_default(&config->memory_bytes, machine.memory_bytes / 4 * 3);
    integer_default(&config->max_parsed_bytes, machine.memory_bytes / 8);
    integer_default(&config->max_unsent_bytes, machine.memory_bytes / 16);
    integer_default(&config->max_body_bytes, MIN(machine.memory_bytes / 64, 128 << 20));
    if (!config->data_dir)
        config->data_dir = g_build_filename(g_get_user_state_dir(), "descentd", NULL);
    if (config->work_for && !config->work_cache)
        config->work_cache = g_build_filename(g_get_user_cache_dir(), "descentd", "datasets", NULL);
    return fields_default(config_fields, config) || error_no_memory(error);
}

bool config_load(struct config *config, char **arguments, struct error *error)
{
    fields_unset(config_fields, config);
    for (char **word = arguments; *word; word++)
        if (!read_flag(config, &word, error))
            return false;
    if (!read_variables(config, error) || !take_defaults(config, error))
        return false;
    if (!config->tls_cert != !config->tls_key)
        return bad_setting(error, "--tls-cert and --tls-key go together");
    return true;
}

void config_clear(struct config *config)
{
    fields_clear(config_fields, config);
}

static void print_wrapped(FILE *out, const char *text)
{
    enum { WIDTH = 72 };
    while (*text) {
        const char *space = strlen(text) > WIDTH ? memrchr(text, ' ', WIDTH + 1) : NULL;
        size_t length = space ? (size_t)(space - text) : strlen(text);
        fprintf(out, "      %.*s\n", (int)length, text);
        text += length + (space != NULL);
    }
}

static char *default_of(const struct field *field)
{
    if (!is_size(field) || field->optional)
        return describe_default(field);
    int power = ilogb(field->fallback) / 10;
    return g_strdup_printf("%g%c", ldexp(field->fallback, -10 * power), size_units[power - 1]);
}

static void print_setting(FILE *out, const struct field *field)
{
    g_autofree char *name = is_secret(field) ? variable_of(field) : flag_of(field);
    g_autofree char *value = NULL;
    if (field->type == FIELD_CHOICE)
        value = g_strjoinv("|", (char **)field->choices);
    else if (field->type == FIELD_TEXT || field->type == FIELD_TEXTS)
        value = g_strdup(field->type == FIELD_TEXT ? "TEXT" : "TEXT,...");
    else if (field->type != FIELD_FLAG)
        value = g_strdup(is_size(field) ? "SIZE" : "NUMBER");
    g_autofree char *fallback = value ? default_of(field) : NULL;
    fprintf(out, "  %s", name);
    if (value)
        fprintf(out, "%c%s", is_secret(field) ? '=' : ' ', value);
    if (fallback)
        fprintf(out, " (default %s)", fallback);
    fputc('\n', out);
    print_wrapped(out, field->help);
}

void config_print_help(FILE *out)
{
    fputs("Usage: descentd [FLAG]...\n"
          "Trains neural networks on tables, over HTTP.\n\n"
          "Each setting is also a variable: --data-dir is DESCENTD_DATA_DIR. Flags win.\n"
          "A SIZE is in bytes, or ends in K, M, G or T for powers of 1024.\n\n",
          out);
    for (const struct field *field = config_fields; field->type; field++)
        print_setting(out, field);
}
