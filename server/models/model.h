/* Stored models, loaded and ready to answer, and a cache of those that were used last. A loaded
 * model never changes, so threads may share it. Any thread may call these. */
#pragma once

#include "core/model/model.h"
#include "server/store/stamp.h"
#include "server/store/store.h"

#include <glib.h>
#include <stdatomic.h>

/* Reads a job's model, or says why it has none, as store_get_model does. Clear it either way. */
bool model_read(struct store *store, const char *job_id, struct model *model, char dataset[ID_SIZE],
                struct error *error);

struct served_model {
    char job_id[ID_SIZE];
    struct model trained;
    struct predictor *predictor;
    struct dataset *training; /* its description alone, which outlives the data set */
    struct input_form *form;  /* reads new rows as the training file was read */
    size_t bytes;             /* roughly what all this takes */
    char *_Atomic importance; /* JSON, set by the first request for it */
    atomic_size_t holders;
    GList link; /* the cache's */
};

struct served_model *model_hold(struct served_model *model);
/* The last holder frees it. Takes NULL. */
void model_release(struct served_model *model);
typedef struct served_model served_model;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(served_model, model_release)

struct model_cache *model_cache_new(struct store *store, enum kernel_choice kernel);
void model_cache_free(struct model_cache *cache);
/* Forgets every model. Call it after a commit from which a job's model may change or go. */
void model_cache_invalidate(struct model_cache *cache);

/* Holds the model for the caller. NULL unless it is loaded: this never touches the store. */
struct served_model *model_cache_find(struct model_cache *cache, const char *job_id);
/* The same, but loads it if need be. */
struct served_model *model_cache_get(struct model_cache *cache, const char *job_id,
                                     struct error *error);
