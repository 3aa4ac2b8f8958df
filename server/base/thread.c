#include "server/base/thread.h"

#include "server/base/clock.h"

#include <glib.h>
#include <math.h>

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
