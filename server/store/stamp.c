#include "server/store/stamp.h"

#include <glib.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

void stamp_id(char id[ID_SIZE], const char *prefix)
{
    static const char digits[] = "0123456789abcdefghjkmnpqrstvwxyz"; /* none that look alike */
    unsigned char drawn[16];
    arc4random_buf(drawn, sizeof drawn);
    char *next = id + snprintf(id, ID_SIZE, "%.6s_", prefix);
    for (size_t i = 0; i < sizeof drawn; i++)
        *next++ = digits[drawn[i] % 32];
    *next = '\0';
}

void fingerprint_of(const void *data, size_t size, char text[FINGERPRINT_SIZE])
{
    XXH128_hash_t hash = XXH3_128bits(data, size);
    snprintf(text, FINGERPRINT_SIZE, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
}

int64_t stamp_now_ms(void)
{
    return g_get_real_time() / 1000;
}
