/* What sweeps and histories share with the routes of jobs. */
#pragma once

#include "server/http/request.h"
#include "server/store/idempotency.h"
#include "server/store/jobs.h"

extern const struct schema failure_schema;

/* The member "progress". */
void emit_job_progress(struct bytes *out, const struct job *job);
/* The member "error", which is null if the code is empty. */
void emit_failure(struct bytes *out, const char *code, const char *detail);

/* Idempotency-Key, for a route's `headers`. */
extern const struct field idempotency_headers[];

/* Reads the header. `id` becomes that of what the key has already made, or "". The write that makes
 * the resource must check again with store_recall_key, as a retry may overtake its first try. */
bool idempotency_read(struct service *service, const struct request *request, const json_t *body,
                      struct idempotency *idempotency, char id[ID_SIZE], struct error *error);
