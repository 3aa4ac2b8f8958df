#include "server/models/cache.h"

#include "server/jobs/jobs.h"

#include <glib.h>
#include <pthread.h>

struct model_cache {
    pthread_mutex_t lock;
    uint64_t era; /* jobs_model_era when the models were loaded */
    size_t count, bytes;
    struct served_model *models[MODEL_CACHE_SLOTS]; /* the last used first */
};

struct model_cache *model_cache_new(void)
{
    struct model_cache *cache = g_new0(struct model_cache, 1);
    pthread_mutex_init(&cache->lock, NULL);
    return cache;
}

static void drop_oldest(struct model_cache *cache)
{
    struct served_model *model = cache->models[--cache->count];
    cache->bytes -= model->bytes;
    model_release(model);
}

void model_cache_free(struct model_cache *cache)
{
    if (!cache)
        return;
    while (cache->count)
        drop_oldest(cache);
    pthread_mutex_destroy(&cache->lock);
    g_free(cache);
}

/* Takes the lock, and forgets every model if any job's may have changed. */
static struct model_cache *enter(struct service *service)
{
    struct model_cache *cache = service->models;
    pthread_mutex_lock(&cache->lock);
    uint64_t era = jobs_model_era(service->jobs);
    while (era != cache->era && cache->count)
        drop_oldest(cache);
    cache->era = era;
    return cache;
}

static void put_first(struct model_cache *cache, struct served_model *model, size_t from)
{
    memmove(cache->models + 1, cache->models, from * sizeof *cache->models);
    cache->models[0] = model;
}

static struct served_model *use(struct model_cache *cache, const char *job_id)
{
    for (size_t i = 0; i < cache->count; i++) {
        if (strcmp(cache->models[i]->job_id, job_id) == 0) {
            put_first(cache, cache->models[i], i);
            return cache->models[0];
        }
    }
    return NULL;
}

struct served_model *model_cache_find(struct service *service, const char *job_id)
{
    struct model_cache *cache = enter(service);
    struct served_model *model = use(cache, job_id);
    if (model)
        model_hold(model);
    pthread_mutex_unlock(&cache->lock);
    return model;
}

/* A model above the whole budget is kept too, alone: it is the one that costs most to load. */
static void add(struct model_cache *cache, struct served_model *model)
{
    cache->bytes += model->bytes;
    while (cache->count == MODEL_CACHE_SLOTS || (cache->count && cache->bytes > MODEL_CACHE_BYTES))
        drop_oldest(cache);
    put_first(cache, model_hold(model), cache->count++);
}

struct served_model *model_cache_get(struct service *service, const char *job_id,
                                     struct error *error)
{
    uint64_t era = jobs_model_era(service->jobs);
    struct served_model *model = model_cache_find(service, job_id);
    if (model || !(model = served_model_load(service, job_id, error)))
        return model;
    struct model_cache *cache = enter(service);
    if (cache->era == era && !use(cache, job_id))
        add(cache, model);
    pthread_mutex_unlock(&cache->lock);
    return model;
}
