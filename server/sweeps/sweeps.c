#include "server/sweeps/sweeps.h"

#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/base/thread.h"
#include "server/base/wakeups.h"
#include "server/store/sweeps.h"
#include "server/sweeps/advance.h"
#include "server/sweeps/begin.h"
#include "server/sweeps/steer.h"

#include <glib.h>
#include <pthread.h>

static const double RETRY_SECONDS = 1;

struct sweeps {
    struct sweep_context context;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    GQueue woken; /* watches */
    bool stopping;
};

/* One for each sweep that has not ended. It is waiting, woken, or being looked at. */
struct watch {
    struct sweeps *sweeps;
    struct waiter waiter;
    char id[ID_SIZE];
    bool failing;
};

static void wake(void *context)
{
    struct sweeps *sweeps = ((struct watch *)context)->sweeps;
    pthread_mutex_lock(&sweeps->lock);
    g_queue_push_tail(&sweeps->woken, context);
    pthread_cond_signal(&sweeps->changed);
    pthread_mutex_unlock(&sweeps->lock);
}

static void start_watching(struct sweeps *sweeps, const char *id)
{
    struct watch *watch = g_new(struct watch, 1);
    *watch = (struct watch){sweeps, .waiter = {.topic = watch->id, .wake = wake, .context = watch}};
    g_strlcpy(watch->id, id, sizeof watch->id);
    wake(watch);
}

/* A closed round is announced too, so the next is looked at even if it has nothing to wait for. */
static void look_at(const struct sweep_context *context, struct watch *watch)
{
    struct error error = {0};
    watch->waiter.mark = wakeups_mark(context->wakeups);
    struct db *db = store_read(context->store);
    enum sweep_status status = store_sweep_status(db, watch->id);
    bool read = store_read_end(db, true, &error);
    if (read && status == SWEEP_OVER) {
        g_free(watch);
        return;
    }
    bool ok = read && (status != SWEEP_DUE || sweep_advance(context, watch->id, &error));
    if (!ok && !watch->failing)
        log_warning("sweep %s is held until its round can be closed: %s", watch->id, error.detail);
    watch->failing = !ok;
    watch->waiter.deadline = ok ? INFINITY : clock_seconds() + RETRY_SECONDS;
    wakeups_wait(context->wakeups, &watch->waiter);
}

/* NULL when it is time to stop. */
static struct watch *next_woken(struct sweeps *sweeps)
{
    pthread_mutex_lock(&sweeps->lock);
    while (!sweeps->stopping && g_queue_is_empty(&sweeps->woken))
        pthread_cond_wait(&sweeps->changed, &sweeps->lock);
    struct watch *watch = sweeps->stopping ? NULL : g_queue_pop_head(&sweeps->woken);
    pthread_mutex_unlock(&sweeps->lock);
    return watch;
}

static void *run_watches(void *argument)
{
    struct sweeps *sweeps = argument;
    for (struct watch *watch; (watch = next_woken(sweeps));)
        look_at(&sweeps->context, watch);
    return NULL;
}

static bool watch_unended(struct sweeps *sweeps, struct error *error)
{
    struct texts ids = {0};
    struct db *db = store_read(sweeps->context.store);
    bool ok = store_read_end(db, store_unended_sweeps(db, &ids), error);
    for (size_t i = 0; i < ids.count; i++)
        start_watching(sweeps, ids.items[i]);
    texts_clear(&ids);
    return ok;
}

struct sweeps *sweeps_start(const struct sweep_context *context, struct error *error)
{
    struct sweeps *sweeps = g_new0(struct sweeps, 1);
    sweeps->context = *context;
    pthread_mutex_init(&sweeps->lock, NULL);
    pthread_cond_init(&sweeps->changed, NULL);
    if (watch_unended(sweeps, error) &&
        thread_start(&sweeps->thread, run_watches, sweeps, "the sweeps", error))
        return sweeps;
    sweeps_free(sweeps);
    return NULL;
}

void sweeps_stop(struct sweeps *sweeps)
{
    if (!sweeps || sweeps->stopping)
        return;
    pthread_mutex_lock(&sweeps->lock);
    sweeps->stopping = true;
    pthread_cond_signal(&sweeps->changed);
    pthread_mutex_unlock(&sweeps->lock);
    pthread_join(sweeps->thread, NULL);
}

void sweeps_free(struct sweeps *sweeps)
{
    if (!sweeps)
        return;
    g_queue_clear_full(&sweeps->woken, g_free);
    pthread_cond_destroy(&sweeps->changed);
    pthread_mutex_destroy(&sweeps->lock);
    g_free(sweeps);
}

bool sweeps_submit(struct sweeps *sweeps, json_t *request, const struct idempotency *idempotency,
                   char id[ID_SIZE], struct error *error)
{
    bool is_new;
    if (!sweep_begin(&sweeps->context, request, idempotency, id, &is_new, error))
        return false;
    if (is_new)
        start_watching(sweeps, id);
    queue_wake(sweeps->context.queue);
    return true;
}

bool sweeps_act(struct sweeps *sweeps, const char *id, enum job_action action, struct error *error)
{
    return sweep_act(&sweeps->context, id, action, error);
}
