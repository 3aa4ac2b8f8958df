/* Packing values into stored blobs, and unpacking blobs that may be damaged. A failure sticks, so
 * callers check once at the end. */
#pragma once

#include <stddef.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "stored blobs are little-endian");

/* A growing buffer. All zeros is empty. */
struct bytes {
    unsigned char *data;
    size_t size, capacity;
    bool failed;
};

/* Frees the data, and leaves it empty. */
void bytes_clear(struct bytes *bytes);
/* Appends `size` bytes for the caller to fill. NULL if memory ran out. */
void *bytes_extend(struct bytes *bytes, size_t size);
void bytes_put(struct bytes *bytes, const void *source, size_t size);
#define BYTES_PUT(bytes, value) bytes_put(bytes, &(value), sizeof(value))

struct cursor {
    const unsigned char *next;
    size_t left;
    bool failed;
};

static inline struct cursor cursor_of(const struct bytes *bytes)
{
    return (struct cursor){bytes->data, bytes->size, false};
}

/* Steps over `count` items and returns the first, which may be unaligned. NULL past the end. */
const void *cursor_take(struct cursor *cursor, size_t count, size_t item_size);
/* Steps over a text and its NUL, and returns it. NULL past the end. */
const char *cursor_text(struct cursor *cursor);
/* Copies the next `size` bytes, or zeros past the end. */
void cursor_get(struct cursor *cursor, void *destination, size_t size);
#define CURSOR_GET(cursor, value) cursor_get(cursor, &(value), sizeof(value))
