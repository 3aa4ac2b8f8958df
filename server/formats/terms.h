/* Breaking free text into words. Trained models depend on every detail of it, and the manual's
 * Python repeats it. */
#pragma once

#include "core/base/bytes.h"

/* The rest of a cell is not read. */
enum { MAX_TEXT_CHARACTERS = 10000 };

/* As struct table's `hash_terms`. The text is UTF-8. */
void hash_terms(const char *text, struct bytes *hashes);
