/* The models that were used last, kept loaded. Any thread may call. Release what these return. */
#pragma once

#include "server/models/model.h"

enum { MODEL_CACHE_SLOTS = 64, MODEL_CACHE_BYTES = 256 << 20 };

struct model_cache *model_cache_new(void);
void model_cache_free(struct model_cache *cache);

/* NULL unless it is loaded and current. Never touches the store. */
struct served_model *model_cache_find(struct service *service, const char *job_id);
/* Loads it if need be. */
struct served_model *model_cache_get(struct service *service, const char *job_id,
                                     struct error *error);
