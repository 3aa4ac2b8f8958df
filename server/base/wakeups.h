/* Tells those who wait on a topic, such as a job's id, that it has changed. Any thread may call. */
#pragma once

#include "core/base/error.h"

#include <stdint.h>

struct wakeups *wakeups_new(struct error *error);
void wakeups_free(struct wakeups *wakeups);

/* Call after the change can be seen. Cheap, but meant for changes of state, not for every step. */
void wakeups_announce(struct wakeups *wakeups, const char *topic);

/* The caller sets the first five members, and keeps the waiter alive until it is woken. */
struct waiter {
    const char *topic;
    uint64_t mark;   /* from wakeups_mark, taken before looking at the topic's state */
    double deadline; /* on the clock of clock_seconds */
    void (*wake)(void *context);
    void *context;
    struct waiter *next;
};

uint64_t wakeups_mark(struct wakeups *wakeups);
/* Calls `wake` once, on any thread: at the first announcement after the mark, at the deadline, or
 * when closing. It may also come early. */
void wakeups_wait(struct wakeups *wakeups, struct waiter *waiter);
/* Wakes everyone, now and from now on. */
void wakeups_close(struct wakeups *wakeups);
