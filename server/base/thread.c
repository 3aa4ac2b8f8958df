#include "server/base/thread.h"

#include "server/base/clock.h"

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
    int status = pthread_create(thread, nullptr, run, argument);
    return status == 0 || error_set(error, ERROR_INTERNAL, "no_thread",
                                    "can't start a thread for %s: %s", role, g_strerror(status));
}

bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline)
{
    if (isinf(deadline))
        return pthread_cond_wait(condition, lock) == 0;
    struct timespec until = timespec_of(deadline);
    return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &until) == 0;
}

bool thread_join_until(pthread_t thread, double deadline)
{
    if (isinf(deadline))
        return pthread_join(thread, nullptr) == 0;
    /* By the wall clock, as ThreadSanitizer knows no other timed join. */
    struct timespec until =
        timespec_of((double)g_get_real_time() / G_USEC_PER_SEC + deadline - clock_seconds());
    return pthread_timedjoin_np(thread, nullptr, &until) == 0;
}

struct task_pool {
    pthread_mutex_t lock;
    pthread_cond_t work;
    GQueue tasks;
    size_t idle, started, max_threads;
    int priority;
    bool closing;
    pthread_t threads[];
};

static struct pool_task *take_task(struct task_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->idle++;
    while (!pool->tasks.length && !pool->closing)
        pthread_cond_wait(&pool->work, &pool->lock);
    pool->idle--;
    GList *link = g_queue_pop_head_link(&pool->tasks);
    pthread_mutex_unlock(&pool->lock);
    return link ? link->data : nullptr;
}

static void *run_tasks(void *argument)
{
    struct task_pool *pool = argument;
    setpriority(PRIO_PROCESS, gettid(), pool->priority);
    for (struct pool_task *task; (task = take_task(pool));) {
        task->run(task->context);
        task->done(task->owner);
    }
    return nullptr;
}

/* If this fails, tasks wait for the threads that there are. */
static void add_thread(struct task_pool *pool)
{
    if (pthread_create(&pool->threads[pool->started], nullptr, run_tasks, pool) == 0)
        pool->started++;
}

struct task_pool *task_pool_new(size_t max_threads, int niceness)
{
    struct task_pool *pool = g_malloc(sizeof *pool + max_threads * sizeof *pool->threads);
    *pool = (struct task_pool){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                               .max_threads = max_threads,
                               .priority = getpriority(PRIO_PROCESS, 0) + niceness};
    add_thread(pool);
    if (pool->started)
        return pool;
    task_pool_free(pool);
    return nullptr;
}

void task_pool_submit(struct task_pool *pool, struct pool_task *task)
{
    pthread_mutex_lock(&pool->lock);
    task->link = (GList){.data = task};
    g_queue_push_tail_link(&pool->tasks, &task->link);
    if (pool->tasks.length > pool->idle && pool->started < pool->max_threads)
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
        pthread_join(pool->threads[i], nullptr);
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
