/* The daemon's settings. Each is a flag (--data-dir) and a variable (DESCENTD_DATA_DIR). */
#pragma once

#include "core/base/error.h"
#include "core/base/field.h"

#include <stdio.h>

enum executor_kind { EXECUTOR_LOCAL, EXECUTOR_SLURM };

struct config {
    char *listen, *data_dir;
    int64_t workers;
    size_t cores;   /* that training may keep busy: the workers, or the CPUs if they are fewer */
    int64_t kernel; /* an enum kernel_choice */
    int64_t memory_bytes; /* what running jobs may take together */
    double checkpoint_seconds;

    int64_t max_body_bytes, max_parsed_bytes, max_upload_bytes, max_inflated_bytes;
    int64_t max_columns, max_cell_bytes, max_nesting;
    int64_t max_parameters, max_steps, max_queue;
    int64_t max_connections, max_unsent_bytes, idle_seconds;

    char *token, *read_token, *token_file, *read_token_file;
    struct texts allow_origin, allow_host;
    char *tls_cert, *tls_key;

    int64_t executor;
    char *slurm_url, *slurm_program, *slurm_partition, *slurm_account, *slurm_time, *slurm_output;
    int64_t slurm_cpus, slurm_bundle, slurm_max_jobs;
    char *work_for, *work_token, *work_node, *work_cache, *work_authority;
    int64_t work_restart;

    int64_t log_format, log_level; /* the enums of log.h */
    int64_t demo;
    int64_t health_check, help, version; /* commands, which stay last */
};

#define bad_setting(error, ...) error_set(error, ERROR_INVALID, "invalid_setting", __VA_ARGS__)

/* `arguments` are the words after the program's name, ending with NULL. Flags win over variables,
 * and those over defaults. Call config_clear even if this fails. */
bool config_load(struct config *config, char **arguments, struct error *error);
void config_clear(struct config *config);
void config_print_help(FILE *out);
