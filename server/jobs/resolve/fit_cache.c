#include "server/jobs/resolve/fit_cache.h"

#include <glib.h>
#include <pthread.h>

enum { CACHED_FITS = 16 };

/* All that resolving learns by reading the rows. */
struct cached_fit {
    char key[FINGERPRINT_SIZE];
    uint64_t last_use;
    struct bytes encoder;
    struct texts warnings;
    struct validation validation; /* resolved; it owns `column`, and has no `dataset` */
    struct row_counts rows;
    bool stopping_misleads;
    double noise;
};

struct fit_cache {
    pthread_mutex_t lock;
    uint64_t uses;
    struct cached_fit entries[CACHED_FITS];
};

struct fit_cache *fit_cache_new(void)
{
    struct fit_cache *cache = g_new0(struct fit_cache, 1);
    pthread_mutex_init(&cache->lock, nullptr);
    return cache;
}

static void forget_fit(struct cached_fit *fit)
{
    bytes_clear(&fit->encoder);
    texts_clear(&fit->warnings);
    free(fit->validation.column);
    *fit = (struct cached_fit){};
}

void fit_cache_free(struct fit_cache *cache)
{
    if (!cache)
        return;
    for (size_t i = 0; i < CACHED_FITS; i++)
        forget_fit(&cache->entries[i]);
    g_free(cache);
}

/* The entry with this key, or else the one to give up for it. */
static struct cached_fit *entry_for(struct fit_cache *cache, const char *key)
{
    struct cached_fit *oldest = cache->entries;
    for (struct cached_fit *entry = cache->entries; entry < cache->entries + CACHED_FITS; entry++) {
        if (strcmp(entry->key, key) == 0)
            return entry;
        if (entry->last_use < oldest->last_use)
            oldest = entry;
    }
    return oldest;
}

static void copy_split(struct validation *to, const struct validation *from)
{
    char *dataset = to->dataset;
    free(to->column);
    *to = *from;
    to->column = g_strdup(from->column);
    to->dataset = dataset;
}

bool fit_cache_recall(struct fit_cache *cache, const char *key, struct new_job *job,
                      struct validation *validation, struct texts *warnings)
{
    pthread_mutex_lock(&cache->lock);
    struct cached_fit *fit = entry_for(cache, key);
    bool found = strcmp(fit->key, key) == 0;
    if (found) {
        fit->last_use = ++cache->uses;
        job->rows = fit->rows;
        job->noise = fit->noise;
        job->stopping_misleads = fit->stopping_misleads;
        copy_split(validation, &fit->validation);
        bytes_put(&job->encoder, fit->encoder.data, fit->encoder.size);
        job->encoder.failed |= !texts_extend(warnings, &fit->warnings);
    }
    pthread_mutex_unlock(&cache->lock);
    return found;
}

void fit_cache_remember(struct fit_cache *cache, const char *key, const struct new_job *job,
                        const struct validation *validation, const struct texts *warnings)
{
    pthread_mutex_lock(&cache->lock);
    struct cached_fit *fit = entry_for(cache, key);
    forget_fit(fit);
    g_strlcpy(fit->key, key, sizeof fit->key);
    fit->last_use = ++cache->uses;
    fit->rows = job->rows;
    fit->noise = job->noise;
    fit->stopping_misleads = job->stopping_misleads;
    copy_split(&fit->validation, validation);
    bytes_put(&fit->encoder, job->encoder.data, job->encoder.size);
    if (fit->encoder.failed || !texts_extend(&fit->warnings, warnings))
        forget_fit(fit);
    pthread_mutex_unlock(&cache->lock);
}
