/* Lists of names: keeping them, quoting them in a message, and suggesting one for a typo. */
#pragma once

#include <stddef.h>

/* Owned strings. All zeros is the empty list. */
struct texts {
    char **items;
    size_t count;
};

/* Appends a formatted string. False if memory ran out. */
[[gnu::format(printf, 2, 3)]]
bool texts_add(struct texts *texts, const char *format, ...);
/* Appends copies of all the others. False if memory ran out. */
bool texts_extend(struct texts *texts, const struct texts *others);
void texts_clear(struct texts *texts);

/* A list for a message, of bounded length: "a", "b" and 7 more. All zeros is empty. */
struct mention {
    size_t count, shown, length;
    char text[400];
};

void mention_add(struct mention *mention, const char *name);
const char *mention_text(struct mention *mention);

/* Start with {.typed = ...} and offer each valid name. `best` is borrowed, and stays NULL while
 * none is near enough to suggest. */
struct nearest {
    const char *typed, *best;
    size_t distance;
};

void nearest_offer(struct nearest *nearest, const char *name);
