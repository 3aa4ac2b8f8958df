#include "server/jobs/plan.h"

#include "server/jobs/source.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct shared_features {
    struct shared_features *next;
    char key[FINGERPRINT_SIZE];
    size_t users;
    bool ready; /* until then its one user is encoding it */
    struct training_data data;
};

struct feature_cache {
    pthread_mutex_t lock;
    pthread_cond_t encoded;
    struct shared_features *first;
};

struct feature_cache *feature_cache_new(void)
{
    struct feature_cache *cache = calloc(1, sizeof *cache);
    if (cache) {
        pthread_mutex_init(&cache->lock, NULL);
        pthread_cond_init(&cache->encoded, NULL);
    }
    return cache;
}

static void free_unused(struct feature_cache *cache)
{
    for (struct shared_features **link = &cache->first; *link;) {
        struct shared_features *features = *link;
        if (features->users) {
            link = &features->next;
            continue;
        }
        *link = features->next;
        training_data_clear(&features->data);
        free(features);
    }
}

void feature_cache_trim(struct feature_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    free_unused(cache);
    pthread_mutex_unlock(&cache->lock);
}

void feature_cache_free(struct feature_cache *cache)
{
    if (!cache)
        return;
    free_unused(cache);
    pthread_cond_destroy(&cache->encoded);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

static struct shared_features *find(struct feature_cache *cache, const char *key)
{
    struct shared_features *features = cache->first;
    while (features && strcmp(features->key, key) != 0)
        features = features->next;
    return features;
}

/* Joins the users of the features with this key; if they are new, the caller has to encode them.
 * Unused ones go, since the memory budget counts only what running jobs hold. */
static struct shared_features *join(struct feature_cache *cache, const char *key, bool *is_new)
{
    pthread_mutex_lock(&cache->lock);
    struct shared_features *features = NULL;
    while ((features = find(cache, key)) && !features->ready)
        pthread_cond_wait(&cache->encoded, &cache->lock);
    *is_new = !features;
    if (!features && (features = calloc(1, sizeof *features))) {
        memcpy(features->key, key, sizeof features->key);
        features->next = cache->first;
        cache->first = features;
    }
    if (features)
        features->users++;
    free_unused(cache);
    pthread_mutex_unlock(&cache->lock);
    return features;
}

static struct shared_features *acquire(struct feature_cache *cache, const struct job_source *source,
                                       struct error *error)
{
    bool is_new = false;
    struct shared_features *features = join(cache, source->features_key, &is_new);
    if (!features)
        (void)error_no_memory(error);
    if (!features || !is_new)
        return features;
    bool ok = training_data_encode(&features->data, &source->data, error);
    pthread_mutex_lock(&cache->lock);
    features->ready = ok;
    if (!ok) {
        features->users--;
        free_unused(cache);
    }
    pthread_cond_broadcast(&cache->encoded);
    pthread_mutex_unlock(&cache->lock);
    return ok ? features : NULL;
}

bool job_plan_open(struct feature_cache *cache, const struct job_spec *spec,
                   const struct job_data *data, const struct job_blobs *blobs,
                   struct job_plan *plan, struct error *error)
{
    *plan = (struct job_plan){.run.training = spec->training};
    struct cursor start = {.next = blobs->network.data, .left = blobs->network.size};
    struct job_source source;
    bool ok = job_source_open(&source, spec, data, &blobs->encoder, error) &&
              (!start.left || (plan->start = network_load(&start, error))) &&
              (plan->features = acquire(cache, &source, error));
    if (ok) {
        const struct encoder *encoder = source.encoder;
        plan->run.shape = training_shape(&spec->training, encoder->task, encoder->inputs,
                                         encoder_outputs(encoder));
        plan->run.train = plan->features->data.train;
        plan->run.validation = plan->features->data.validation;
        plan->run.start = plan->start;
    }
    job_source_close(&source);
    return ok;
}

void job_plan_close(struct feature_cache *cache, struct job_plan *plan)
{
    network_free(plan->start);
    if (plan->features) {
        pthread_mutex_lock(&cache->lock);
        free_unused(cache);
        plan->features->users--;
        pthread_mutex_unlock(&cache->lock);
    }
    *plan = (struct job_plan){0};
}
