#include "server/config.h"

#include "core/kernels/dispatch.h"
#include "server/base/log.h"
#include "server/json/read.h"

#define SETTING(member, kind)                                                                      \
    .name = #member, .type = (kind), .offset = offsetof(struct config, member)
#define MIB 0x1p20
#define GIB 0x1p30
#define NO_LIMIT 0x1p53

enum { MAX_PATH = 4096 };

static const char *const executor_names[] = {"local", "slurm", NULL};

/* config.c fills in the optional rows whose defaults depend on the machine. */
const struct field config_fields[] = {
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
    {0},
};
