/* `descentd --work-for URL`: runs a bundle of a daemon's jobs on this machine. It knows nothing of
 * the scheduler that started it. */
#pragma once

#include "server/config.h"

#include <stdatomic.h>

/* Returns when no job is left, or after a checkpoint once `terminated` is set. */
bool remote_work(const struct config *config, const atomic_bool *terminated, struct error *error);
