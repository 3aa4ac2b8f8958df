/* Comparing and tidying the UTF-8 text of names and cells. */
#pragma once

#include "core/base/error.h"

#include <stddef.h>

/* Some bytes that belong to someone else. */
struct span {
    const char *text;
    size_t size;
};

/* A name without its case, surrounding spaces and Unicode variants, as struct column's `key`.
 * Free it with free. NULL if memory ran out. */
char *column_key(const char *name);
char *span_key(struct span span);

/* Drops spaces of any kind from both ends. */
struct span span_trim(struct span span);
struct span span_of(const char *text);
bool span_equals(struct span span, struct span other);
/* Whether it is `word`, in any case of ASCII. */
bool span_is(struct span span, const char *word);
bool span_starts(struct span span, const char *prefix);
/* NUL counts as neither ASCII nor UTF-8. */
bool span_is_ascii(struct span span);
bool span_require_utf8(struct span span, size_t line, struct error *error);
