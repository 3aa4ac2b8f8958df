#include "server/config.h"

#include "core/base/texts.h"
#include "core/kernels/dispatch.h"
#include "server/base/log.h"
#include "server/base/machine.h"
#include "server/json/read.h"
#include "server/json/schema.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

#define SETTING(member, kind)                                                                      \
    .name = #member, .type = (kind), .offset = offsetof(struct config, member)
constexpr double MIB = 0x1p20;
constexpr double GIB = 0x1p30;
constexpr double NO_LIMIT = 0x1p53;

enum { MAX_PATH = 4096 };

static const char *const executor_names[] = {"local", "slurm", nullptr};

/* take_defaults fills in the optional rows whose defaults depend on the machine. */
static const struct field config_fields[] = {
    {SETTING(listen, FIELD_TEXT), .max = 300, .fallback_text = "127.0.0.1:8470",
     .help = "HOST:PORT to serve on. Port 0 picks a free one. Beyond loopback a token is needed."},
    {SETTING(data_dir, FIELD_TEXT), .max = MAX_PATH, .optional = true,
     .help = "The folder of descentd.db. By default descentd under the XDG state folder."},
    {SETTING(workers, FIELD_INTEGER), .min = 1, .max = 1024, .optional = true,
     .help = "How many jobs train at once, and how many threads a lone job may use, up to the "
             "CPUs. By default the CPUs that affinity and the cgroup quota allow."},
    {SETTING(kernel, FIELD_CHOICE), .choices = kernel_names, .fallback = KERNEL_AUTO,
     .help = "The kernels that compute every job."},
    {SETTING(memory_bytes, FIELD_INTEGER), .min = 1, .max = NO_LIMIT, .optional = true,
     .help = "Memory that running jobs may take together. By default three quarters of what the "
             "machine and the cgroup allow."},
    {SETTING(checkpoint_seconds, FIELD_NUMBER), .min = 0.001, .max = 86400, .fallback = 3,
     .help = "Time between a running job's checkpoints."},

    {SETTING(max_body_bytes, FIELD_INTEGER), .min = 1, .max = NO_LIMIT, .optional = true,
     .help = "The largest JSON body. By default 1/64 of the memory, and at most 128M."},
    {SETTING(max_parsed_bytes, FIELD_INTEGER), .min = 1, .max = NO_LIMIT, .optional = true,
     .help =
         "Memory that JSON bodies may take together once parsed. By default 1/8 of the memory."},
    {SETTING(max_upload_bytes, FIELD_INTEGER), .min = 1, .max = NO_LIMIT, .fallback = 8 * GIB,
     .help = "The largest file, as sent."},
    {SETTING(max_inflated_bytes, FIELD_INTEGER), .min = 1, .max = NO_LIMIT, .fallback = 16 * GIB,
     .help = "The largest file, once decompressed."},
    {SETTING(max_columns, FIELD_INTEGER), .min = 1, .max = 1e7, .fallback = 200000,
     .help = "The most columns in a table."},
    {SETTING(max_cell_bytes, FIELD_INTEGER), .min = 1, .max = GIB, .fallback = MIB,
     .help = "The longest cell in a table."},
    {SETTING(max_nesting, FIELD_INTEGER), .min = 1, .max = 1000, .fallback = DOCUMENT_MAX_DEPTH,
     .help = "How deep lists and objects may nest in JSON."},
    {SETTING(max_parameters, FIELD_INTEGER), .min = 1, .max = NO_LIMIT, .fallback = 2e8,
     .help = "The most weights and biases in a network."},
    {SETTING(max_steps, FIELD_INTEGER), .min = 1, .max = NO_LIMIT, .fallback = 1e9,
     .help = "The most steps in a job."},
    {SETTING(max_queue, FIELD_INTEGER), .min = 1, .max = 1e9, .fallback = 100000,
     .help = "The most jobs that may wait to run."},
    {SETTING(max_connections, FIELD_INTEGER), .min = 4, .max = 1e6, .fallback = 4096,
     .help = "The most open connections. Past it, the one that has been silent longest is closed."},
    {SETTING(max_unsent_bytes, FIELD_INTEGER), .min = 1, .max = NO_LIMIT, .optional = true,
     .help = "Memory that large replies may take while clients read them. By default 1/16 of the "
             "memory."},
    {SETTING(idle_seconds, FIELD_INTEGER), .min = 1, .max = 86400, .fallback = 60,
     .help = "How long a client may stay silent before its connection is closed."},

    {SETTING(token, FIELD_TEXT), .max = 1024, .optional = true,
     .help = "The bearer token that allows everything."},
    {SETTING(read_token, FIELD_TEXT), .max = 1024, .optional = true,
     .help = "A bearer token that reads jobs, histories and metrics, but no data rows, models or "
             "backups."},
    {SETTING(token_file, FIELD_TEXT), .max = MAX_PATH, .optional = true,
     .help = "A file that holds the token."},
    {SETTING(read_token_file, FIELD_TEXT), .max = MAX_PATH, .optional = true,
     .help = "A file that holds the read-only token."},
    {SETTING(allow_origin, FIELD_TEXTS), .max = 300, .optional = true,
     .help = "Origins whose web pages may call the API, such as https://grafana.example.com."},
    {SETTING(allow_host, FIELD_TEXTS), .max = 300, .optional = true,
     .help = "Host names to answer to without a token, besides localhost."},
    {SETTING(tls_cert, FIELD_TEXT), .max = MAX_PATH, .optional = true,
     .help = "A PEM file with the certificate chain. With --tls-key, it turns HTTPS on."},
    {SETTING(tls_key, FIELD_TEXT), .max = MAX_PATH, .optional = true,
     .help = "A PEM file with the certificate's private key."},

    {SETTING(executor, FIELD_CHOICE), .choices = executor_names,
     .help = "Where jobs run: on threads of the daemon, or on a Slurm cluster."},
    {SETTING(slurm_url, FIELD_TEXT), .max = MAX_PATH, .optional = true,
     .help = "Where the nodes reach the daemon. By default its listening address, or this host's "
             "name if that is every address."},
    {SETTING(slurm_program, FIELD_TEXT), .max = MAX_PATH, .optional = true,
     .help = "The path of descentd on the nodes. By default the daemon's own."},
    {SETTING(slurm_partition, FIELD_TEXT), .max = MAX_PATH, .optional = true,
     .help = "sbatch's --partition."},
    {SETTING(slurm_account, FIELD_TEXT), .max = MAX_PATH, .optional = true,
     .help = "sbatch's --account."},
    {SETTING(slurm_time, FIELD_TEXT), .max = MAX_PATH, .optional = true,
     .help = "sbatch's --time."},
    {SETTING(slurm_output, FIELD_TEXT), .max = MAX_PATH, .fallback_text = "/dev/null",
     .help = "sbatch's --output, for the workers' logs."},
    {SETTING(slurm_cpus, FIELD_INTEGER), .min = 1, .max = 1024, .fallback = 1,
     .help = "CPUs for each Slurm job."},
    {SETTING(slurm_bundle, FIELD_INTEGER), .min = 1, .max = 10000, .fallback = 8,
     .help = "The most trials of a sweep in one Slurm job."},
    {SETTING(slurm_max_jobs, FIELD_INTEGER), .min = 1, .max = 1e6, .fallback = 500,
     .help = "The most Slurm jobs at once, waiting or running."},
    {SETTING(work_for, FIELD_TEXT), .max = MAX_PATH, .optional = true,
     .help = "Be a worker for the daemon at this URL, and exit when the work is done."},
    {SETTING(work_token, FIELD_TEXT), .max = MAX_PATH, .optional = true,
     .help = "What lets a worker claim its jobs."},
    {SETTING(work_node, FIELD_TEXT), .max = MAX_PATH, .optional = true,
     .help = "The worker's name in its jobs. By default the host name."},
    {SETTING(work_restart, FIELD_INTEGER), .min = 0, .max = 1e9, .fallback = 0,
     .help = "How often this work has been started before. The highest count wins."},
    {SETTING(work_cache, FIELD_TEXT), .max = MAX_PATH, .optional = true,
     .help = "Where a worker keeps data sets. By default descentd/datasets under the XDG cache "
             "folder."},
    {SETTING(work_authority, FIELD_TEXT), .max = MAX_PATH, .optional = true,
     .help =
         "A PEM file with the certificate that a worker is to trust, in place of the system's."},

    {SETTING(log_format, FIELD_CHOICE), .choices = log_format_names, .fallback = LOG_TEXT,
     .help = "The form of the log's lines."},
    {SETTING(log_level, FIELD_CHOICE), .choices = log_level_names, .fallback = LOG_INFO,
     .help = "The least level to log. Each request is logged at debug."},
    {SETTING(demo, FIELD_FLAG),
     .help = "If there are no data sets yet, generate one and compare four optimizers on it."},
    {SETTING(health_check, FIELD_FLAG),
     .help = "Ask the daemon that runs with these settings whether it is alive, and exit."},
    {SETTING(help, FIELD_FLAG), .help = "Print this and exit."},
    {SETTING(version, FIELD_FLAG), .help = "Print the version and exit."},
    {},
};

static const char size_units[] = "KMGT";

static char *flag_of(const struct field *field)
{
    return g_strdelimit(g_strconcat("--", field->name, nullptr), "_", '-');
}

static char *variable_of(const struct field *field)
{
    g_autofree char *upper = g_ascii_strup(field->name, -1);
    return g_strconcat("DESCENTD_", upper, nullptr);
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
    static const char *const endings[] = {"", "i", "iB", "B", "b", nullptr};
    char *rest;
    double amount = strtod(text, &rest);
    const char *unit = *rest ? strchr(size_units, g_ascii_toupper(*rest)) : nullptr;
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
    return nullptr;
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
        config->data_dir = g_build_filename(g_get_user_state_dir(), "descentd", nullptr);
    if (config->work_for && !config->work_cache)
        config->work_cache =
            g_build_filename(g_get_user_cache_dir(), "descentd", "datasets", nullptr);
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
        const char *space = strlen(text) > WIDTH ? memrchr(text, ' ', WIDTH + 1) : nullptr;
        size_t length = space ? (size_t)(space - text) : strlen(text);
        fprintf(out, "      %.*s\n", (int)length, text);
        text += length + (space != nullptr);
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
    g_autofree char *value = nullptr;
    if (field->type == FIELD_CHOICE)
        value = g_strjoinv("|", (char **)field->choices);
    else if (field->type == FIELD_TEXT || field->type == FIELD_TEXTS)
        value = g_strdup(field->type == FIELD_TEXT ? "TEXT" : "TEXT,...");
    else if (field->type != FIELD_FLAG)
        value = g_strdup(is_size(field) ? "SIZE" : "NUMBER");
    g_autofree char *fallback = value ? default_of(field) : nullptr;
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
