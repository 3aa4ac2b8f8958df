/* Making any bytes safe to print. What is not UTF-8 becomes U+FFFD. */
#pragma once

#include "core/base/bytes.h"

/* Appends the text as a JSON string, with its quotes. */
void escape_json(struct bytes *out, const char *text, size_t size);
/* A copy to g_free, with control characters as \xNN: it can neither start a line of its own nor
 * steer a terminal. */
char *escape_controls(const char *text);
