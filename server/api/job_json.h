/* A job as the API shows it. */
#pragma once

#include "server/json/schema.h"
#include "server/store/queue.h"

extern const struct schema job_schema, job_spec_schema, failure_schema, dry_run_schema;

/* An item of a list, or a whole document. */
void emit_job(struct bytes *out, const struct job *job);
/* The member "progress". */
void emit_job_progress(struct bytes *out, const struct job *job);
/* The member "error", which is null if the code is empty. */
void emit_failure(struct bytes *out, const char *code, const char *detail);
void emit_dry_run(struct bytes *out, const struct new_job *job);
