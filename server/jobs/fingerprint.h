/* A short name for some values, which differs whenever they do. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"
#include "server/store/stamp.h"

/* Appends a run of bytes, so that where it ends is part of the fingerprint. */
void fingerprint_add(struct bytes *values, const void *data, size_t size);
/* NULL differs from every text. */
void fingerprint_add_text(struct bytes *values, const char *text);

/* Frees `values`. */
bool fingerprint_finish(struct bytes *values, char text[FINGERPRINT_SIZE], struct error *error);
