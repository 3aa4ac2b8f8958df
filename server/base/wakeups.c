#include "server/base/wakeups.h"

#include "server/base/clock.h"
#include "server/base/thread.h"

#include <math.h>
#include <stdatomic.h>

enum { BUCKETS = 256 };

struct topic_bucket {
    struct waiter *waiters;
    uint64_t announced; /* the mark just after its last announcement */
};

struct wakeups {
    pthread_mutex_t lock;
    pthread_cond_t sooner;
    pthread_t timer;
    _Atomic uint64_t mark;
    double next_deadline;
    bool closed;
    struct topic_bucket buckets[BUCKETS];
};

static struct topic_bucket *bucket_of(struct wakeups *wakeups, const char *topic)
{
    return &wakeups->buckets[g_str_hash(topic) % BUCKETS];
}

static void move_waiter(struct waiter **link, struct waiter **list)
{
    struct waiter *waiter = *link;
    *link = waiter->next;
    waiter->next = *list;
    *list = waiter;
}

/* Called without the lock: a woken waiter may be freed, or wait again, at once. */
static void wake_all(struct waiter *waiter)
{
    for (struct waiter *next; waiter; waiter = next) {
        next = waiter->next;
        waiter->wake(waiter->context);
    }
}

static struct waiter *take_due(struct wakeups *wakeups, double now)
{
    struct waiter *due = nullptr;
    wakeups->next_deadline = INFINITY;
    for (size_t i = 0; i < BUCKETS; i++) {
        for (struct waiter **link = &wakeups->buckets[i].waiters; *link;) {
            if ((*link)->deadline <= now) {
                move_waiter(link, &due);
            } else {
                wakeups->next_deadline = fmin(wakeups->next_deadline, (*link)->deadline);
                link = &(*link)->next;
            }
        }
    }
    return due;
}

static void *run_timer(void *argument)
{
    struct wakeups *wakeups = argument;
    for (bool closed = false; !closed;) {
        pthread_mutex_lock(&wakeups->lock);
        double now;
        while ((now = clock_seconds()) < wakeups->next_deadline && !wakeups->closed)
            thread_wait_until(&wakeups->sooner, &wakeups->lock, wakeups->next_deadline);
        closed = wakeups->closed;
        struct waiter *due = take_due(wakeups, closed ? INFINITY : now);
        pthread_mutex_unlock(&wakeups->lock);
        wake_all(due);
    }
    return nullptr;
}

struct wakeups *wakeups_new(struct error *error)
{
    struct wakeups *wakeups = g_new(struct wakeups, 1);
    *wakeups = (struct wakeups){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                                .next_deadline = INFINITY};
    if (thread_start(&wakeups->timer, run_timer, wakeups, "the timer", error))
        return wakeups;
    g_free(wakeups);
    return nullptr;
}

void wakeups_close(struct wakeups *wakeups)
{
    pthread_mutex_lock(&wakeups->lock);
    wakeups->closed = true;
    pthread_cond_signal(&wakeups->sooner);
    pthread_mutex_unlock(&wakeups->lock);
}

void wakeups_free(struct wakeups *wakeups)
{
    if (!wakeups)
        return;
    wakeups_close(wakeups);
    pthread_join(wakeups->timer, nullptr);
    g_free(wakeups);
}

void wakeups_announce(struct wakeups *wakeups, const char *topic)
{
    struct topic_bucket *bucket = bucket_of(wakeups, topic);
    struct waiter *woken = nullptr;
    pthread_mutex_lock(&wakeups->lock);
    bucket->announced = ++wakeups->mark;
    for (struct waiter **link = &bucket->waiters; *link;) {
        if (g_str_equal((*link)->topic, topic))
            move_waiter(link, &woken);
        else
            link = &(*link)->next;
    }
    pthread_mutex_unlock(&wakeups->lock);
    wake_all(woken);
}

uint64_t wakeups_mark(struct wakeups *wakeups)
{
    return wakeups->mark;
}

void wakeups_wait(struct wakeups *wakeups, struct waiter *waiter)
{
    struct topic_bucket *bucket = bucket_of(wakeups, waiter->topic);
    pthread_mutex_lock(&wakeups->lock);
    bool due = wakeups->closed || bucket->announced > waiter->mark;
    if (!due) {
        waiter->next = bucket->waiters;
        bucket->waiters = waiter;
        if (waiter->deadline < wakeups->next_deadline) {
            wakeups->next_deadline = waiter->deadline;
            pthread_cond_signal(&wakeups->sooner);
        }
    }
    pthread_mutex_unlock(&wakeups->lock);
    if (due)
        waiter->wake(waiter->context);
}
