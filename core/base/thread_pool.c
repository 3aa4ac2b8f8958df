/* Each thread has a range of the tasks, the same from step to step, so that its data stays in its
 * cache. When that is done it takes from the others' ends; so a thread that the system has put to
 * sleep holds up no task but the one it is in. */
#include "core/base/thread_pool.h"

#include "core/base/arena.h"
#include "core/base/cpu.h"
#include "core/base/numbers.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    END_SHIFT = 16,
    NEXT_MASK = (1 << END_SHIFT) - 1,
    ROUND_TASKS = 4096,
    SPINS = 4000, /* about 100 microseconds: longer than the gaps within a step */
};

struct pool_thread {
    alignas(CACHE_LINE) _Atomic uint32_t range; /* the next task, and above it the end */
    struct thread_pool *pool;
    pthread_t thread;
};

struct thread_pool {
    size_t size, started;
    _Atomic size_t active;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    _Atomic size_t sleepers;
    atomic_bool closing;

    /* These are steady for whoever holds a task, as the round can't end without it. */
    alignas(CACHE_LINE) _Atomic uint64_t round;
    parallel_task *task;
    void *context;
    size_t first;

    alignas(CACHE_LINE) _Atomic size_t unfinished;
    alignas(CACHE_LINE) double results[ROUND_TASKS];
    struct pool_thread members[];
};

static void relax(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

static bool claim(struct pool_thread *owner, bool from_end, size_t *task)
{
    uint32_t range = atomic_load(&owner->range);
    while ((range & NEXT_MASK) < range >> END_SHIFT) {
        if (atomic_compare_exchange_weak(&owner->range, &range,
                                         from_end ? range - (1 << END_SHIFT) : range + 1)) {
            *task = from_end ? (range >> END_SHIFT) - 1 : range & NEXT_MASK;
            return true;
        }
    }
    return false;
}

static void work(struct thread_pool *pool, size_t thread)
{
    size_t active = pool->active, done = 0, task = 0;
    for (size_t i = 0; i < active; i++) {
        for (; claim(&pool->members[(thread + i) % active], i > 0, &task); done++)
            pool->results[task] = pool->task(pool->context, pool->first + task, thread);
    }
    if (done)
        pool->unfinished -= done;
}

static void await_round(struct thread_pool *pool, size_t thread, uint64_t seen)
{
    for (int spin = 0; spin < SPINS && thread < pool->active; spin++) {
        if (pool->round != seen)
            return;
        relax();
    }
    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        /* Only a wanted thread asks to be woken for a round; thread_pool_set_threads wakes the
         * others. */
        bool wanted = thread < pool->active;
        pool->sleepers += wanted;
        bool called = wanted && pool->round != seen;
        if (!called)
            pthread_cond_wait(&pool->wake, &pool->lock);
        pool->sleepers -= wanted;
        if (called)
            break;
    }
    pthread_mutex_unlock(&pool->lock);
}

static void *thread_main(void *argument)
{
    struct pool_thread *member = argument;
    struct thread_pool *pool = member->pool;
    size_t thread = member - pool->members;
    flush_to_zero_begin();
    while (!pool->closing) {
        uint64_t seen = pool->round;
        work(pool, thread);
        await_round(pool, thread, seen);
    }
    return nullptr;
}

static void wake_all(struct thread_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

size_t thread_pool_bytes(size_t size)
{
    return sizeof(struct thread_pool) + size * sizeof(struct pool_thread);
}

struct thread_pool *thread_pool_new(size_t size)
{
    const size_t bytes = thread_pool_bytes(size);
    struct thread_pool *pool = aligned_alloc(alignof(struct thread_pool), bytes);
    if (!pool)
        return nullptr;
    memset(pool, 0, bytes);
    pool->size = size;
    pool->started = 1;
    pool->active = 1;
    pthread_mutex_init(&pool->lock, nullptr);
    pthread_cond_init(&pool->wake, nullptr);
    return pool;
}

void thread_pool_free(struct thread_pool *pool)
{
    if (!pool)
        return;
    pool->closing = true;
    pool->round++;
    wake_all(pool);
    for (size_t i = 1; i < pool->started; i++)
        pthread_join(pool->members[i].thread, nullptr);
    pthread_mutex_destroy(&pool->lock);
    pthread_cond_destroy(&pool->wake);
    free(pool);
}

void thread_pool_set_threads(struct thread_pool *pool, size_t threads)
{
    threads = min_size(max_size(threads, 1), pool->size);
    while (pool->started < threads) {
        struct pool_thread *member = &pool->members[pool->started];
        member->pool = pool;
        if (pthread_create(&member->thread, nullptr, thread_main, member) == 0)
            pool->started++;
        else
            threads = pool->size = pool->started; /* fewer threads give the same result */
    }
    if (atomic_exchange(&pool->active, threads) != threads)
        wake_all(pool);
}

size_t thread_pool_threads(const struct thread_pool *pool)
{
    return pool ? pool->active : 1;
}

static void run_round(struct thread_pool *pool, size_t count)
{
    size_t active = pool->active;
    pool->unfinished = count;
    for (size_t i = 0; i < active; i++)
        pool->members[i].range = (uint32_t)(divide_up(count * i, active) |
                                            divide_up(count * (i + 1), active) << END_SHIFT);
    pool->round++;
    if (pool->sleepers)
        wake_all(pool);
    work(pool, 0);
    for (size_t spin = 0; pool->unfinished; spin++) {
        if (spin < SPINS)
            relax();
        else
            sched_yield();
    }
}

double thread_pool_run(struct thread_pool *pool, size_t count, parallel_task *task, void *context)
{
    if (pool->active == 1)
        return parallel_for(nullptr, count, task, context);
    double sum = 0;
    for (size_t first = 0; first < count; first += ROUND_TASKS) {
        size_t round_count = min_size(ROUND_TASKS, count - first);
        pool->task = task;
        pool->context = context;
        pool->first = first;
        run_round(pool, round_count);
        for (size_t i = 0; i < round_count; i++)
            sum += pool->results[i];
    }
    return sum;
}
