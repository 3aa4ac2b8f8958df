/* Each thread has a range of the tasks, the same from step to step, so that its data stays in its
 * cache. When that is done it takes from the others' ends; so a thread that the system has put to
 * sleep holds up no task but the one it is in. */
#include "core/base/team.h"

#include "core/base/arena.h"
#include "core/base/flush.h"
#include "core/base/numbers.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    END_SHIFT = 16,
    NEXT_MASK = (1 << END_SHIFT) - 1,
    ROUND_TASKS = 4096,
    SPINS = 4000, /* about 100 microseconds: longer than the gaps within a step */
};

struct member {
    _Alignas(CACHE_LINE) _Atomic uint32_t range; /* the next task, and above it the end */
    struct team *team;
    pthread_t thread;
};

struct team {
    size_t size, started;
    _Atomic size_t active;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    _Atomic size_t sleepers;
    atomic_bool closing;

    /* These are steady for whoever holds a task, as the round can't end without it. */
    _Alignas(CACHE_LINE) _Atomic uint64_t round;
    team_task *task;
    void *context;
    size_t first;

    _Alignas(CACHE_LINE) _Atomic size_t unfinished;
    _Alignas(CACHE_LINE) double results[ROUND_TASKS];
    struct member members[];
};

static void relax(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

static bool claim(struct member *owner, bool from_end, size_t *task)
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

static void work(struct team *team, size_t thread)
{
    size_t active = team->active, done = 0, task = 0;
    for (size_t i = 0; i < active; i++) {
        for (; claim(&team->members[(thread + i) % active], i > 0, &task); done++)
            team->results[task] = team->task(team->context, team->first + task, thread);
    }
    if (done)
        team->unfinished -= done;
}

static void await_round(struct team *team, size_t thread, uint64_t seen)
{
    for (int spin = 0; spin < SPINS && thread < team->active; spin++) {
        if (team->round != seen)
            return;
        relax();
    }
    pthread_mutex_lock(&team->lock);
    while (!team->closing) {
        /* Only a wanted thread asks to be woken for a round; team_use wakes the others. */
        bool wanted = thread < team->active;
        team->sleepers += wanted;
        bool called = wanted && team->round != seen;
        if (!called)
            pthread_cond_wait(&team->wake, &team->lock);
        team->sleepers -= wanted;
        if (called)
            break;
    }
    pthread_mutex_unlock(&team->lock);
}

static void *assist(void *argument)
{
    struct member *member = argument;
    struct team *team = member->team;
    size_t thread = member - team->members;
    flush_to_zero_begin();
    while (!team->closing) {
        uint64_t seen = team->round;
        work(team, thread);
        await_round(team, thread, seen);
    }
    return NULL;
}

static void wake_all(struct team *team)
{
    pthread_mutex_lock(&team->lock);
    pthread_cond_broadcast(&team->wake);
    pthread_mutex_unlock(&team->lock);
}

struct team *team_new(size_t size)
{
    size_t bytes = sizeof(struct team) + size * sizeof(struct member);
    struct team *team = aligned_alloc(_Alignof(struct team), bytes);
    if (!team)
        return NULL;
    memset(team, 0, bytes);
    team->size = size;
    team->started = 1;
    team->active = 1;
    pthread_mutex_init(&team->lock, NULL);
    pthread_cond_init(&team->wake, NULL);
    return team;
}

void team_free(struct team *team)
{
    if (!team)
        return;
    team->closing = true;
    team->round++;
    wake_all(team);
    for (size_t i = 1; i < team->started; i++)
        pthread_join(team->members[i].thread, NULL);
    pthread_mutex_destroy(&team->lock);
    pthread_cond_destroy(&team->wake);
    free(team);
}

void team_use(struct team *team, size_t threads)
{
    threads = min_size(max_size(threads, 1), team->size);
    while (team->started < threads) {
        struct member *member = &team->members[team->started];
        member->team = team;
        if (pthread_create(&member->thread, NULL, assist, member) == 0)
            team->started++;
        else
            threads = team->size = team->started; /* fewer threads give the same result */
    }
    if (atomic_exchange(&team->active, threads) != threads)
        wake_all(team);
}

size_t team_active(const struct team *team)
{
    return team ? team->active : 1;
}

static void run_round(struct team *team, size_t count)
{
    size_t active = team->active;
    team->unfinished = count;
    for (size_t i = 0; i < active; i++)
        team->members[i].range = (uint32_t)(divide_up(count * i, active) |
                                            divide_up(count * (i + 1), active) << END_SHIFT);
    team->round++;
    if (team->sleepers)
        wake_all(team);
    work(team, 0);
    for (size_t spin = 0; team->unfinished; spin++) {
        if (spin < SPINS)
            relax();
        else
            sched_yield();
    }
}

double team_share(struct team *team, size_t count, team_task *task, void *context)
{
    if (team->active == 1)
        return team_run(NULL, count, task, context);
    double sum = 0;
    for (size_t first = 0; first < count; first += ROUND_TASKS) {
        size_t round_count = min_size(ROUND_TASKS, count - first);
        team->task = task;
        team->context = context;
        team->first = first;
        run_round(team, round_count);
        for (size_t i = 0; i < round_count; i++)
            sum += team->results[i];
    }
    return sum;
}
