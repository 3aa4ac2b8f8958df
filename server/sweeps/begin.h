/* From a posted sweep to its first round in the queue. */
#pragma once

#include "server/store/idempotency.h"
#include "server/sweeps/context.h"

#include <jansson.h>

/* Stores all of it or nothing, and gives its id. `*is_new` is false if a retry has overtaken this
 * request. Fills in `request`'s job. */
bool sweep_begin(const struct sweep_context *context, json_t *request,
                 const struct idempotency *idempotency, char id[ID_SIZE], bool *is_new,
                 struct error *error);
