/* Whether a target holds classes or amounts. */
#pragma once

#include "core/data/fit_request.h"

struct task_guess {
    enum task task;
    const char *reason; /* NULL if there is no doubt; else it can follow "the target has" */
};

/* Text or two values are classes. Other numbers are judged by their pattern, by the column's name,
 * and by whether the inputs follow their order. */
bool guess_task(const struct table *table, size_t target, struct column_list inputs,
                struct task_guess *guess, struct error *error);
/* States a doubtful guess, and how to change it. False if memory ran out. */
bool warn_of_task(const struct task_guess *guess, const struct column *target,
                  struct texts *warnings);
