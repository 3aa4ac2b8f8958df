/* Starting threads, and waiting for them until a deadline on the clock of clock_seconds. */
#pragma once

#include "core/base/error.h"

#include <pthread.h>

/* `role` names the thread in the error, as in "the timer". */
bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument, const char *role,
                  struct error *error);

/* Sets up a condition for thread_wait_until. */
void thread_condition_init(pthread_cond_t *condition);
/* False once the deadline, which may be INFINITY, has passed. */
bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline);
/* False if the thread is still running at the deadline. */
bool thread_join_until(pthread_t thread, double deadline);
