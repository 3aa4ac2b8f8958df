/* A short name for some bytes, which differs whenever they do. */
#pragma once

#include "server/store/stamp.h"

#include <stddef.h>

void fingerprint_of(const void *data, size_t size, char text[FINGERPRINT_SIZE]);
