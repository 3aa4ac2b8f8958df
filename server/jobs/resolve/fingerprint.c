#include "server/jobs/resolve/fingerprint.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

void fingerprint_of(const void *data, size_t size, char text[FINGERPRINT_SIZE])
{
    XXH128_hash_t hash = XXH3_128bits(data, size);
    snprintf(text, FINGERPRINT_SIZE, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
}
