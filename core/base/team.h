/* Threads that share numbered tasks. Which thread ran which task never shows in the result. */
#pragma once

#include <stddef.h>

/* `thread` is below the team's size, and no two running tasks have the same. */
typedef double team_task(void *context, size_t task, size_t thread);

/* Starts no thread yet. NULL if memory ran out. */
struct team *team_new(size_t size);
void team_free(struct team *team);

/* How many threads take part from now on, the caller included. The others sleep. */
void team_use(struct team *team, size_t threads);

/* How many threads take part. A NULL team is the caller alone. */
size_t team_active(const struct team *team);

/* Serves team_run. */
double team_share(struct team *team, size_t count, team_task *task, void *context);

/* Runs tasks 0 to count - 1 and adds their results in that order. The team may be NULL. */
static inline double team_run(struct team *team, size_t count, team_task *task, void *context)
{
    if (team && count > 1)
        return team_share(team, count, task, context);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += task(context, i, 0);
    return sum;
}
