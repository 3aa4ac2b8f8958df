#include "server/jobs/attempt/plan.h"

#include "core/model/model.h"
#include "server/formats/dataset.h"
#include "server/jobs/resolve/spec.h"
#include "server/models/validation_rows.h"

#include <glib.h>
#include <pthread.h>

struct shared_features {
    size_t users;
    bool ready; /* until then its one user is encoding it */
    struct training_data data;
};

struct feature_cache {
    pthread_mutex_t lock;
    pthread_cond_t encoded;
    GHashTable *by_key;
};

struct feature_cache *feature_cache_new(void)
{
    struct feature_cache *cache = g_new(struct feature_cache, 1);
    *cache = (struct feature_cache){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                                    g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    return cache;
}

static gboolean clear_if_unused([[maybe_unused]] void *key, void *value,
                                [[maybe_unused]] void *context)
{
    struct shared_features *features = value;
    if (!features->users)
        training_data_clear(&features->data);
    return !features->users;
}

void feature_cache_trim(struct feature_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    g_hash_table_foreach_remove(cache->by_key, clear_if_unused, nullptr);
    pthread_mutex_unlock(&cache->lock);
}

void feature_cache_free(struct feature_cache *cache)
{
    if (!cache)
        return;
    feature_cache_trim(cache);
    g_hash_table_unref(cache->by_key);
    g_free(cache);
}

/* Joins the users of the job's features, and encodes them if they are new. */
static struct shared_features *acquire(struct feature_cache *cache, const struct job_data *data,
                                       struct error *error)
{
    pthread_mutex_lock(&cache->lock);
    struct shared_features *features;
    while ((features = g_hash_table_lookup(cache->by_key, data->features_key)) && !features->ready)
        pthread_cond_wait(&cache->encoded, &cache->lock);
    if (!features) {
        features = g_new0(struct shared_features, 1);
        g_hash_table_insert(cache->by_key, g_strdup(data->features_key), features);
    }
    features->users++;
    pthread_mutex_unlock(&cache->lock);
    feature_cache_trim(cache); /* the memory budget counts only what running jobs hold */
    if (features->ready)
        return features;

    bool ok = training_data_encode(&features->data, &data->source, error);
    pthread_mutex_lock(&cache->lock);
    features->ready = ok;
    if (!ok) {
        training_data_clear(&features->data);
        g_hash_table_remove(cache->by_key, data->features_key);
    }
    pthread_cond_broadcast(&cache->encoded);
    pthread_mutex_unlock(&cache->lock);
    return ok ? features : nullptr;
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
        return nullptr;
    *watched = (struct watched_table){dataset->table, &dataset->table, stop};
    watched->table.read = read_unless_stopped;
    return &watched->table;
}

bool job_plan_open(struct job_plan *plan, struct feature_cache *cache,
                   const struct assignment *assignment, const atomic_bool *stop,
                   struct error *error)
{
    *plan = (struct job_plan){};
    struct watched_table tables[2];
    struct job_data data = {.source.table = watch(&tables[0], assignment->datasets[0], stop),
                            .source.validation = watch(&tables[1], assignment->datasets[1], stop)};
    struct cursor start = cursor_of(&assignment->start_network);
    struct job_spec spec;
    json_t *document = job_spec_parse(&spec, &assignment->spec, error);
    data.weighs_classes_in_loss = spec.training.loss.kind == UNSET;
    bool ok = document && job_data_open(&data, &spec, &assignment->encoder, error) &&
              (!start.left || (plan->start = network_load(start, error))) &&
              (plan->features = acquire(cache, &data, error));
    plan->decision = DEFAULT_DECISION;
    ok = ok && (data.weighs_classes_in_loss ||
                class_settings_decide(&data.classes, data.encoder, &plan->features->data.train,
                                      &plan->decision, error));
    if (ok) {
        plan->encoder = g_steal_pointer(&data.encoder);
        plan->data = &plan->features->data;
        plan->threshold_rule = data.classes.rule;
        plan->has_validation_dataset = data.source.validation;
        plan->time_limit_seconds = spec.time_limit_seconds;
        plan->run = (struct run_plan){.training = spec.training,
                                      .architecture = job_architecture(&spec, plan->encoder),
                                      .train = plan->features->data.train,
                                      .validation = plan->features->data.validation.examples,
                                      .folds = plan->features->data.folds,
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
    struct assignment definition = {};
    *plan = (struct job_plan){};
    struct db *db = store_read(store);
    bool ok = store_read_end(db, store_get_definition(db, id, &definition, error), error) &&
              store_open_assigned_datasets(store, &definition, error) &&
              job_plan_open(plan, cache, &definition, nullptr, error);
    assignment_clear(&definition);
    return ok;
}

void job_plan_close(struct job_plan *plan, struct feature_cache *cache)
{
    encoder_free(plan->encoder);
    decision_clear(&plan->decision);
    network_free(plan->start);
    if (plan->features) {
        pthread_mutex_lock(&cache->lock);
        g_hash_table_foreach_remove(cache->by_key, clear_if_unused, nullptr);
        plan->features->users--;
        pthread_mutex_unlock(&cache->lock);
    }
    *plan = (struct job_plan){};
}

/* Equal encoders save to equal bytes. */
bool job_check_model(const struct assignment *definition, const struct report *report,
                     struct error *error)
{
    struct model model;
    if (!model_load(&model, report->model, error)) {
        model_clear(&model);
        return error->kind != ERROR_NO_MEMORY &&
               error_set(error, ERROR_INVALID, "wrong_model", "the model can't be read");
    }
    struct job_spec spec;
    struct bytes encoder = {}, stored = {};
    struct encoder *own = encoder_load(cursor_of(&definition->encoder), error);
    encoder_save(model.encoder, &encoder);
    if (own)
        encoder_save(own, &stored);
    json_t *document = job_spec_parse(&spec, &definition->spec, error);
    bool ok = own && document && (!(encoder.failed || stored.failed) || error_no_memory(error));
    if (ok) {
        const struct architecture expected = job_architecture(&spec, model.encoder);
        ok = (encoder.size == stored.size && memcmp(encoder.data, stored.data, encoder.size) == 0 &&
              architecture_equal(&model.network->architecture, &expected)) ||
             error_set(error, ERROR_INVALID, "wrong_model",
                       "the model does not fit the job's columns and layers");
    }
    ok = ok && (!report->scores.metrics ||
                validation_rows_check(model.encoder, cursor_of(&report->scores.rows), error));
    bytes_clear(&encoder);
    bytes_clear(&stored);
    encoder_free(own);
    job_spec_clear(&spec);
    json_decref(document);
    model_clear(&model);
    return ok;
}
