/* Warnings about a file, of which a very wide one could otherwise have thousands. */
#pragma once

#include "core/base/error.h"
#include "core/base/texts.h"

/* Start with `warnings`, to which they are appended. Running out of memory sticks. */
struct notes {
    struct texts *warnings;
    size_t count; /* also of those that are left out */
    bool failed;
};

[[gnu::format(printf, 2, 3)]]
void note(struct notes *notes, const char *format, ...);
/* Says how many were left out. False if memory ever ran out. */
bool notes_finish(struct notes *notes, struct error *error);
