#include "server/models/model.h"

#include "server/formats/input.h"
#include "server/store/datasets.h"
#include "server/store/models.h"

#include <pthread.h>

enum { CACHE_SLOTS = 64, CACHE_BYTES = 256 << 20 };
enum { LEVEL_BYTES = 96, COLUMN_BYTES = 512 }; /* guesses at what each takes, with its indexes */

struct model_cache {
    struct store *store;
    enum kernel_choice kernel;

    pthread_mutex_t lock;
    _Atomic uint64_t generation; /* counts the invalidations */
    GQueue models;               /* the last used first */
    size_t bytes;
};

bool model_read(struct store *store, const char *job_id, struct model *model, char dataset[ID_SIZE],
                struct error *error)
{
    struct bytes archive = {};
    *model = (struct model){};
    struct db *db = store_read(store);
    bool ok = store_read_end(db, store_get_model(db, job_id, &archive, dataset, error), error) &&
              model_load(model, cursor_of(&archive), error);
    bytes_clear(&archive);
    return ok;
}

static bool load(const struct model_cache *cache, struct served_model *model, const char *job_id,
                 struct error *error)
{
    char dataset[ID_SIZE];
    if (!model_read(cache->store, job_id, &model->trained, dataset, error))
        return false;
    g_strlcpy(model->job_id, job_id, sizeof model->job_id);
    const struct encoder *encoder = model->trained.encoder;
    const struct network *network = model->trained.network;
    const struct examples like = encoder_examples(encoder, 0);
    if (!(model->predictor = predictor_new(network, &like, cache->kernel, error)) ||
        !(model->training = store_open_description(cache->store, dataset, error)) ||
        !encoder_borrow_notations(model->trained.encoder, &model->training->table, error) ||
        !(model->form = input_form_new(model->training, encoder, error)))
        return false;
    const struct table *table = &model->training->table;
    model->bytes = 2 * sizeof(float) * network->architecture.parameter_count;
    for (size_t i = 0; i < table->column_count; i++)
        model->bytes += COLUMN_BYTES + LEVEL_BYTES * table->columns[i].levels.count;
    return true;
}

struct served_model *model_hold(struct served_model *model)
{
    model->holders++;
    return model;
}

void model_release(struct served_model *model)
{
    if (!model || --model->holders)
        return;
    input_form_free(model->form);
    dataset_free(model->training);
    predictor_free(model->predictor);
    model_clear(&model->trained);
    g_free(model);
}

struct model_cache *model_cache_new(struct store *store, enum kernel_choice kernel)
{
    struct model_cache *cache = g_new(struct model_cache, 1);
    *cache = (struct model_cache){store, kernel, .lock = PTHREAD_MUTEX_INITIALIZER};
    return cache;
}

static void drop_oldest(struct model_cache *cache)
{
    struct served_model *model = g_queue_pop_tail_link(&cache->models)->data;
    cache->bytes -= model->bytes;
    model_release(model);
}

void model_cache_invalidate(struct model_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    cache->generation++;
    while (cache->models.length)
        drop_oldest(cache);
    pthread_mutex_unlock(&cache->lock);
}

void model_cache_free(struct model_cache *cache)
{
    if (!cache)
        return;
    model_cache_invalidate(cache);
    g_free(cache);
}

/* Makes the job's model the last used, if it is there. Needs the lock. */
static struct served_model *use(struct model_cache *cache, const char *job_id)
{
    for (GList *link = cache->models.head; link; link = link->next) {
        struct served_model *model = link->data;
        if (strcmp(model->job_id, job_id) == 0) {
            g_queue_unlink(&cache->models, link);
            g_queue_push_head_link(&cache->models, link);
            return model;
        }
    }
    return nullptr;
}

struct served_model *model_cache_find(struct model_cache *cache, const char *job_id)
{
    pthread_mutex_lock(&cache->lock);
    struct served_model *model = use(cache, job_id);
    if (model)
        model_hold(model);
    pthread_mutex_unlock(&cache->lock);
    return model;
}

/* A model above the whole budget is kept too, alone: it is the one that costs most to load. */
static void add(struct model_cache *cache, struct served_model *model)
{
    model->link.data = model_hold(model);
    g_queue_push_head_link(&cache->models, &model->link);
    cache->bytes += model->bytes;
    while (cache->models.length > (cache->bytes > CACHE_BYTES ? 1 : CACHE_SLOTS))
        drop_oldest(cache);
}

struct served_model *model_cache_get(struct model_cache *cache, const char *job_id,
                                     struct error *error)
{
    uint64_t generation = cache->generation;
    struct served_model *model = model_cache_find(cache, job_id);
    if (model)
        return model;
    model = g_new0(struct served_model, 1);
    atomic_init(&model->holders, 1);
    if (!load(cache, model, job_id, error)) {
        model_release(model);
        return nullptr;
    }
    pthread_mutex_lock(&cache->lock);
    /* After an invalidation, what was loaded may be out of date already. */
    if (cache->generation == generation && !use(cache, job_id))
        add(cache, model);
    pthread_mutex_unlock(&cache->lock);
    return model;
}
