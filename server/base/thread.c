#include "server/base/thread.h"

#include "server/base/clock.h"

#include <glib.h>
#include <math.h>
#include <sys/resource.h>
#include <unistd.h>

static struct timespec timespec_of(double seconds)
{
    return (struct timespec){(time_t)seconds, (long)(fmod(seconds, 1) * 1e9)};
}

bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument, const char *role,
                  struct error *error)
{
    int status = pthread_create(thread, NULL, run, argument);
    return status == 0 || error_set(error, ERROR_INTERNAL, "no_thread",
                                    "can't start a thread for %s: %s", role, g_strerror(status));
}

void thread_condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &monotonic);
    pthread_condattr_destroy(&monotonic);
}

bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline)
{
    if (isinf(deadline))
        return pthread_cond_wait(condition, lock) == 0;
    struct timespec until = timespec_of(deadline);
    return pthread_cond_timedwait(condition, lock, &until) == 0;
}

bool thread_join_until(pthread_t thread, double deadline)
{
    /* By the wall clock, as ThreadSanitizer knows no other timed join. */
    struct timespec until =
        timespec_of((double)g_get_real_time() / G_USEC_PER_SEC + deadline - clock_seconds());
    return pthread_timedjoin_np(thread, NULL, &until) == 0;
}

struct task_pool {
    pthread_mutex_t lock;
    pthread_cond_t work;
    struct pool_task *first, **last;
    size_t queued, idle, started, max_threads;
    int priority;
    bool closing;
    pthread_t threads[];
};

static struct pool_task *take_task(struct task_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->idle++;
    while (!pool->first && !pool->closing)
        pthread_cond_wait(&pool->work, &pool->lock);
    pool->idle--;
    struct pool_task *task = pool->first;
    if (task) {
        pool->first = task->next;
        if (--pool->queued == 0)
            pool->last = &pool->first;
    }
    pthread_mutex_unlock(&pool->lock);
    return task;
}

static void *run_tasks(void *argument)
{
    struct task_pool *pool = argument;
    setpriority(PRIO_PROCESS, gettid(), pool->priority);
    for (struct pool_task *task; (task = take_task(pool));) {
        task->run(task->context);
        task->done(task->owner);
    }
    return NULL;
}

/* If this fails, tasks wait for the threads that there are. */
static void add_thread(struct task_pool *pool)
{
    if (pthread_create(&pool->threads[pool->started], NULL, run_tasks, pool) == 0)
        pool->started++;
}

struct task_pool *task_pool_new(size_t max_threads, int niceness)
{
    struct task_pool *pool = g_malloc0(sizeof *pool + max_threads * sizeof *pool->threads);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work, NULL);
    pool->last = &pool->first;
    pool->max_threads = max_threads;
    pool->priority = getpriority(PRIO_PROCESS, 0) + niceness;
    add_thread(pool);
    if (pool->started)
        return pool;
    task_pool_free(pool);
    return NULL;
}

void task_pool_submit(struct task_pool *pool, struct pool_task *task)
{
    pthread_mutex_lock(&pool->lock);
    task->next = NULL;
    *pool->last = task;
    pool->last = &task->next;
    if (++pool->queued > pool->idle && pool->started < pool->max_threads)
        add_thread(pool);
    pthread_cond_signal(&pool->work);
    pthread_mutex_unlock(&pool->lock);
}

void task_pool_free(struct task_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->work);
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < pool->started; i++)
        pthread_join(pool->threads[i], NULL);
    pthread_cond_destroy(&pool->work);
    pthread_mutex_destroy(&pool->lock);
    g_free(pool);
}

struct semaphore semaphore_of(size_t count)
{
    return (struct semaphore){PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
                              PTHREAD_COND_INITIALIZER, count};
}

/* Whoever waits holds the turn, so that smaller requests can't keep a large one out for ever. */
void semaphore_acquire(struct semaphore *semaphore, size_t count)
{
    pthread_mutex_lock(&semaphore->turn);
    pthread_mutex_lock(&semaphore->lock);
    while (semaphore->available < count)
        pthread_cond_wait(&semaphore->released, &semaphore->lock);
    semaphore->available -= count;
    pthread_mutex_unlock(&semaphore->lock);
    pthread_mutex_unlock(&semaphore->turn);
}

void semaphore_release(struct semaphore *semaphore, size_t count)
{
    pthread_mutex_lock(&semaphore->lock);
    semaphore->available += count;
    pthread_cond_signal(&semaphore->released);
    pthread_mutex_unlock(&semaphore->lock);
}
