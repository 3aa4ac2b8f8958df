/* Threads, a pool of them, and ways to wait. Deadlines are on the clock of clock_seconds, or
 * INFINITY. Locks are pthread's, as ThreadSanitizer can't see glib's; they need no destroying. */
#pragma once

#include "core/base/error.h"

#include <glib.h>
#include <pthread.h>

/* `role` names the thread in the error, as in "the timer". */
bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument, const char *role,
                  struct error *error);

/* False once the deadline has passed. */
bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline);
/* False if the thread is still running at the deadline. */
bool thread_join_until(pthread_t thread, double deadline);

/* Threads that run tasks in order of arrival. They start as they are needed. */
struct task_pool;

/* The caller keeps a task alive until `done` is called, which is right after `run`. */
struct pool_task {
    void (*run)(void *context);
    void *context;
    void (*done)(void *owner);
    void *owner;
    GList link; /* the pool's */
};

/* Its threads run `niceness` below the caller's priority. NULL if not even one could start. */
struct task_pool *task_pool_new(size_t max_threads, int niceness);
void task_pool_submit(struct task_pool *pool, struct pool_task *task);
/* Runs what was submitted first. */
void task_pool_free(struct task_pool *pool);

/* A counting semaphore from which each caller takes as many units as it needs. */
struct semaphore {
    pthread_mutex_t turn, lock;
    pthread_cond_t released;
    size_t available;
};

struct semaphore semaphore_of(size_t count);
/* Waits for `count` units, which must be within the total. The caller must hold none. */
void semaphore_acquire(struct semaphore *semaphore, size_t count);
void semaphore_release(struct semaphore *semaphore, size_t count);
