/* Threads that share numbered tasks. Which thread ran which task never shows in the result. */
#pragma once

#include <stddef.h>

/* `thread` is below the pool's size, and no two running tasks have the same. */
typedef double parallel_task(void *context, size_t task, size_t thread);

/* Starts no thread yet. NULL if memory ran out. */
struct thread_pool *thread_pool_new(size_t size);
size_t thread_pool_bytes(size_t size);
void thread_pool_free(struct thread_pool *pool);

/* How many threads take part from now on, the caller included. The others sleep. */
void thread_pool_set_threads(struct thread_pool *pool, size_t threads);

/* How many threads take part. A NULL pool is the caller alone. */
size_t thread_pool_threads(const struct thread_pool *pool);

/* The pool if this many multiply-adds repay waking it, and else NULL. Count other work as the
 * multiply-adds that take as long. */
static inline struct thread_pool *thread_pool_for(struct thread_pool *pool, size_t multiply_adds)
{
    return multiply_adds >= 1 << 18 ? pool : nullptr;
}

/* Serves parallel_for. */
double thread_pool_run(struct thread_pool *pool, size_t count, parallel_task *task, void *context);

/* Runs tasks 0 to count - 1 and adds their results in that order. The pool may be NULL. */
static inline double parallel_for(struct thread_pool *pool, size_t count, parallel_task *task,
                                  void *context)
{
    if (pool && count > 1)
        return thread_pool_run(pool, count, task, context);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += task(context, i, 0);
    return sum;
}
