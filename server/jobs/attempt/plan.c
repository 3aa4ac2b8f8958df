#include "server/jobs/attempt/plan.h"

#include "core/model/model.h"
#include "server/formats/dataset.h"
#include "server/jobs/resolve/data.h"
#include "server/json/read.h"

#include <glib.h>
#include <pthread.h>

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
    struct feature_cache *cache = g_new0(struct feature_cache, 1);
    pthread_mutex_init(&cache->lock, NULL);
    pthread_cond_init(&cache->encoded, NULL);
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
    g_free(cache);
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

static struct shared_features *acquire(struct feature_cache *cache, const struct job_data *data,
                                       struct error *error)
{
    bool is_new = false;
    struct shared_features *features = join(cache, data->features_key, &is_new);
    if (!features)
        (void)error_no_memory(error);
    if (!features || !is_new)
        return features;
    bool ok = training_data_encode(&features->data, &data->source, error);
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

/* A table whose reads fail once a flag is set, as encoding a large one takes a while. */
struct watched_table {
    struct table table;
    const struct table *inner;
    const atomic_bool *stop;
};

static bool read_unless_stopped(const struct table *table, size_t column, size_t first_row,
                                size_t count, double *cells, struct error *error)
{
    const struct watched_table *watched = (const struct watched_table *)table;
    if (watched->stop && *watched->stop)
        return error_set(error, ERROR_BUSY, "stopped", "the job was stopped");
    return watched->inner->read(watched->inner, column, first_row, count, cells, error);
}

static const struct table *watch(struct watched_table *watched, const struct dataset *dataset,
                                 const atomic_bool *stop)
{
    if (!dataset)
        return NULL;
    *watched = (struct watched_table){dataset->table, &dataset->table, stop};
    watched->table.read = read_unless_stopped;
    return &watched->table;
}

/* Returns the document that the spec borrows from. Clear the spec whatever the outcome. */
static json_t *read_spec(const struct assignment *assignment, struct job_spec *spec,
                         struct error *error)
{
    *spec = (struct job_spec){0};
    json_t *document = document_parse((const char *)assignment->spec.data, assignment->spec.size,
                                      DOCUMENT_MAX_DEPTH, error);
    if (document && job_spec_read(spec, document, error))
        return document;
    json_decref(document);
    return NULL;
}

bool job_plan_open(struct job_plan *plan, struct feature_cache *cache,
                   const struct assignment *assignment, const atomic_bool *stop,
                   struct error *error)
{
    *plan = (struct job_plan){0};
    struct watched_table tables[2];
    struct job_data data = {.source.table = watch(&tables[0], assignment->datasets[0], stop),
                            .source.validation = watch(&tables[1], assignment->datasets[1], stop)};
    struct cursor start = cursor_of(&assignment->start_network);
    struct job_spec spec;
    json_t *document = read_spec(assignment, &spec, error);
    bool ok = document && job_data_open(&data, &spec, &assignment->encoder, error) &&
              (!start.left || (plan->start = network_load(start, error))) &&
              (plan->features = acquire(cache, &data, error));
    if (ok) {
        plan->encoder = g_steal_pointer(&data.encoder);
        plan->time_limit_seconds = spec.time_limit_seconds;
        plan->run = (struct run_plan){.training = spec.training,
                                      .architecture = job_architecture(&spec, plan->encoder),
                                      .train = plan->features->data.train,
                                      .validation = plan->features->data.validation,
                                      .start = plan->start,
                                      .kernel = (enum kernel_choice)assignment->kernel};
    }
    job_data_close(&data);
    job_spec_clear(&spec);
    json_decref(document);
    return ok;
}

bool job_plan_open_stored(struct job_plan *plan, struct feature_cache *cache, struct store *store,
                          const char *id, struct error *error)
{
    struct assignment definition = {0};
    *plan = (struct job_plan){0};
    struct db *db = store_read(store);
    bool ok = store_read_end(db, store_get_definition(db, id, &definition, error), error) &&
              store_open_assigned_datasets(store, &definition, error) &&
              job_plan_open(plan, cache, &definition, NULL, error);
    assignment_clear(&definition);
    return ok;
}

void job_plan_close(struct job_plan *plan, struct feature_cache *cache)
{
    encoder_free(plan->encoder);
    network_free(plan->start);
    if (plan->features) {
        pthread_mutex_lock(&cache->lock);
        free_unused(cache);
        plan->features->users--;
        pthread_mutex_unlock(&cache->lock);
    }
    *plan = (struct job_plan){0};
}

static bool require_fit(const struct model *model, const struct job_spec *spec,
                        const struct encoder *encoder, struct error *error)
{
    const struct architecture architecture = job_architecture(spec, encoder);
    struct bytes expected = {0}, given = {0};
    encoder_save(encoder, &expected);
    encoder_save(model->encoder, &given);
    bool ok = (!expected.failed && !given.failed) || error_no_memory(error);
    if (ok && (given.size != expected.size || memcmp(given.data, expected.data, given.size) != 0 ||
               !architecture_equal(&model->network->architecture, &architecture)))
        ok = error_set(error, ERROR_INVALID, "wrong_model",
                       "the model does not fit the job's columns and layers");
    bytes_clear(&expected);
    bytes_clear(&given);
    return ok;
}

bool job_check_model(const struct assignment *definition, struct cursor archive,
                     struct error *error)
{
    struct model model;
    if (!model_load(&model, archive, error)) {
        model_clear(&model);
        if (error->kind != ERROR_NO_MEMORY)
            error_record(error, ERROR_INVALID, "wrong_model", "", "the model can't be read");
        return false;
    }
    struct job_spec spec;
    json_t *document = read_spec(definition, &spec, error);
    struct encoder *encoder =
        document ? encoder_load(cursor_of(&definition->encoder), error) : NULL;
    bool ok = encoder && require_fit(&model, &spec, encoder, error);
    encoder_free(encoder);
    job_spec_clear(&spec);
    json_decref(document);
    model_clear(&model);
    return ok;
}
