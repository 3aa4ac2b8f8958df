/* Ids, fingerprints and times, as rows hold them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { ID_SIZE = 24, FINGERPRINT_SIZE = 33 };

/* A new id such as "job_k3v9x0q2m7c4t1bz". The prefix has at most 6 letters. */
void stamp_id(char id[ID_SIZE], const char *prefix);

/* A short name for some bytes, which differs whenever they do. */
void fingerprint_of(const void *data, size_t size, char text[FINGERPRINT_SIZE]);

/* Milliseconds since 1970. */
int64_t stamp_now_ms(void);
