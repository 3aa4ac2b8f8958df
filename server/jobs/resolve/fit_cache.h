/* The last few fitted encoders, so that the trials of a sweep share one fit. For any thread. */
#pragma once

#include "server/jobs/resolve/spec.h"
#include "server/store/queue.h"

struct fit_cache *fit_cache_new(void);
void fit_cache_free(struct fit_cache *cache);

/* Gives the job its encoder and what else was learnt from the rows, the split, and the fit's
 * warnings. False if the key is unknown. Running out of memory sticks in the job's encoder. */
bool fit_cache_recall(struct fit_cache *cache, const char *key, struct new_job *job,
                      struct validation *validation, struct texts *warnings);
/* Takes the place of the least recently used, if memory allows. */
void fit_cache_remember(struct fit_cache *cache, const char *key, const struct new_job *job,
                        const struct validation *validation, const struct texts *warnings);
