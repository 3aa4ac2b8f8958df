#include "server/formats/csv_ahead.h"

#include "core/base/bytes.h"
#include "core/base/numbers.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    SMALL_FILE_BYTES = 256 << 10, /* is read before a thread would be of use */
    BUNDLE_BYTES = 256 << 10,
    BUNDLES = 8,
};

struct relay {
    const struct text_file *file;
    struct csv_dialect dialect;
    size_t *empty_after;
    enum flow flow; /* with `error`, how the splitting ended; read once its thread is joined */
    struct error error;
    struct bytes bundles[BUNDLES]; /* a ring; each holds copies of rows, end to end */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    size_t filled;  /* bundles so far; the splitter alone writes it, so reads it without the lock */
    size_t emptied; /* likewise, by the taker */
    bool split_all, enough;
};

/* Hands on the bundle in hand, and waits for the next to be free. */
static enum flow hand_on(struct relay *relay)
{
    pthread_mutex_lock(&relay->lock);
    relay->filled++;
    pthread_cond_signal(&relay->changed);
    while (relay->filled - relay->emptied == BUNDLES && !relay->enough)
        pthread_cond_wait(&relay->changed, &relay->lock);
    enum flow flow = relay->enough ? FLOW_ENOUGH : FLOW_MORE;
    pthread_mutex_unlock(&relay->lock);
    return flow;
}

static enum flow bundle_row(void *context, const struct csv_row *row, struct error *error)
{
    struct relay *relay = context;
    const size_t size = csv_row_size(row);
    struct bytes *bundle = &relay->bundles[relay->filled % BUNDLES];
    if (bundle->size > 0 && bundle->size + size > bundle->capacity) {
        if (hand_on(relay) != FLOW_MORE)
            return FLOW_ENOUGH;
        bundle = &relay->bundles[relay->filled % BUNDLES];
    }
    /* Rows point into their bundle, so only an empty one may grow. */
    if (bundle->size == 0 && bytes_extend(bundle, max_size(size, BUNDLE_BYTES)))
        bundle->size = 0;
    void *room = bytes_extend(bundle, size);
    if (!room) {
        (void)error_no_memory(error);
        return FLOW_FAILED;
    }
    csv_row_copy_to(row, room);
    return FLOW_MORE;
}

static void *split(void *context)
{
    struct relay *relay = context;
    relay->flow = csv_rows_read(relay->file, relay->dialect, bundle_row, relay, relay->empty_after,
                                &relay->error);
    pthread_mutex_lock(&relay->lock);
    relay->filled++;
    relay->split_all = true;
    pthread_cond_signal(&relay->changed);
    pthread_mutex_unlock(&relay->lock);
    return NULL;
}

static enum flow take_bundle(struct bytes *bundle, row_taker *take, void *context,
                             struct error *error)
{
    /* A copy, since the bundle that is being written may share this one's cache line. */
    const struct bytes rows = *bundle;
    enum flow flow = FLOW_MORE;
    for (size_t at = 0; at < rows.size && flow == FLOW_MORE;) {
        const struct csv_row *row = (const struct csv_row *)(rows.data + at);
        flow = take(context, row, error);
        at += csv_row_size(row);
    }
    bundle->size = 0;
    return flow;
}

static enum flow take_all(struct relay *relay, row_taker *take, void *context, struct error *error)
{
    enum flow flow = FLOW_MORE;
    pthread_mutex_lock(&relay->lock);
    while (flow == FLOW_MORE && (relay->emptied < relay->filled || !relay->split_all)) {
        if (relay->emptied == relay->filled) {
            pthread_cond_wait(&relay->changed, &relay->lock);
            continue;
        }
        pthread_mutex_unlock(&relay->lock);
        flow = take_bundle(&relay->bundles[relay->emptied % BUNDLES], take, context, error);
        pthread_mutex_lock(&relay->lock);
        relay->emptied++;
        relay->enough = flow != FLOW_MORE;
        pthread_cond_signal(&relay->changed);
    }
    pthread_mutex_unlock(&relay->lock);
    return flow;
}

enum flow csv_rows_read_ahead(const struct text_file *file, struct csv_dialect dialect,
                              row_taker *take, void *context, size_t *empty_after,
                              struct error *error)
{
    struct relay relay = {file, dialect, empty_after, .lock = PTHREAD_MUTEX_INITIALIZER,
                          .changed = PTHREAD_COND_INITIALIZER};
    pthread_t splitter;
    if (file->bytes.size <= SMALL_FILE_BYTES || pthread_create(&splitter, NULL, split, &relay) != 0)
        return csv_rows_read(file, dialect, take, context, empty_after, error);
    enum flow flow = take_all(&relay, take, context, error);
    pthread_join(splitter, NULL);
    /* A fault in splitting lies after every row that was handed on, so it counts last. */
    if (flow == FLOW_MORE) {
        flow = relay.flow;
        if (flow == FLOW_FAILED)
            *error = relay.error;
    }
    for (size_t i = 0; i < BUNDLES; i++)
        free(relay.bundles[i].data);
    pthread_cond_destroy(&relay.changed);
    pthread_mutex_destroy(&relay.lock);
    return flow;
}
