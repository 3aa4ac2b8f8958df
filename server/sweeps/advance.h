/* Closing a round: what follows depends on the stored results alone, and is one commit. */
#pragma once

#include "server/sweeps/context.h"

/* For a sweep that is SWEEP_DUE: starts its next round, or ends it; as failed, if that round can
 * never start. After false, try again later. */
bool sweep_advance(const struct sweep_context *context, const char *id, struct error *error);
