#include "server/base/clock.h"
#include "server/base/wakeups.h"

#include <glib.h>
#include <math.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

struct sleeper {
    struct waiter waiter;
    sem_t woken;
};

static void wake(void *woken)
{
    sem_post(woken);
}

static void sleep_on(struct wakeups *wakeups, struct sleeper *sleeper, struct waiter waiter)
{
    sem_init(&sleeper->woken, 0, 0);
    sleeper->waiter = waiter;
    sleeper->waiter.wake = wake;
    sleeper->waiter.context = &sleeper->woken;
    wakeups_wait(wakeups, &sleeper->waiter);
}

static bool was_woken(struct sleeper *sleeper)
{
    return sem_trywait(&sleeper->woken) == 0;
}

static void an_announcement_wakes_its_topic_once([[maybe_unused]] void **state)
{
    struct wakeups *wakeups = wakeups_new(&(struct error){});
    struct sleeper ours, other;
    sleep_on(wakeups, &ours, (struct waiter){.topic = "a", .deadline = INFINITY});
    sleep_on(wakeups, &other, (struct waiter){.topic = "b", .deadline = INFINITY});
    wakeups_announce(wakeups, "a");
    wakeups_announce(wakeups, "a");
    assert_true(was_woken(&ours));
    assert_false(was_woken(&ours));
    assert_false(was_woken(&other));
    wakeups_free(wakeups);
    assert_true(was_woken(&other));
}

static void an_announcement_after_the_mark_is_not_missed([[maybe_unused]] void **state)
{
    struct wakeups *wakeups = wakeups_new(&(struct error){});
    struct sleeper sleeper;
    struct waiter waiter = {.topic = "a", .mark = wakeups_mark(wakeups), .deadline = INFINITY};
    wakeups_announce(wakeups, "a");
    sleep_on(wakeups, &sleeper, waiter);
    assert_true(was_woken(&sleeper));
    waiter.mark = wakeups_mark(wakeups);
    sleep_on(wakeups, &sleeper, waiter);
    assert_false(was_woken(&sleeper));
    wakeups_free(wakeups);
}

static void a_sooner_deadline_overtakes_a_later_one([[maybe_unused]] void **state)
{
    struct wakeups *wakeups = wakeups_new(&(struct error){});
    struct sleeper later, sooner;
    double now = clock_seconds();
    sleep_on(wakeups, &later, (struct waiter){.topic = "a", .deadline = now + 1e6});
    sleep_on(wakeups, &sooner, (struct waiter){.topic = "a", .deadline = now + 0.01});
    sem_wait(&sooner.woken);
    assert_false(was_woken(&later));
    wakeups_free(wakeups);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_announcement_wakes_its_topic_once),
        cmocka_unit_test(an_announcement_after_the_mark_is_not_missed),
        cmocka_unit_test(a_sooner_deadline_overtakes_a_later_one),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
