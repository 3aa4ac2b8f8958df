#include "core/base/bytes.h"

#include <stdckdint.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

void bytes_clear(struct bytes *bytes)
{
    free(bytes->data);
    *bytes = (struct bytes){};
}

void *bytes_extend(struct bytes *bytes, size_t size)
{
    bytes->failed |= size > SIZE_MAX / 4 - bytes->size;
    if (bytes->failed)
        return nullptr;
    size_t needed = bytes->size + size;
    if (needed > bytes->capacity || !bytes->data) {
        size_t doubled = 2 * bytes->capacity + 64;
        size_t capacity = needed > doubled ? needed : doubled;
        unsigned char *data = realloc(bytes->data, capacity);
        bytes->failed = !data;
        if (!data)
            return nullptr;
        bytes->data = data;
        bytes->capacity = capacity;
    }
    bytes->size = needed;
    return bytes->data + needed - size;
}

void bytes_put(struct bytes *bytes, const void *source, size_t size)
{
    void *room = bytes_extend(bytes, size);
    if (room && size)
        memcpy(room, source, size);
}

const void *cursor_take(struct cursor *cursor, size_t count, size_t item_size)
{
    size_t size = 0;
    cursor->failed |= ckd_mul(&size, count, item_size) || size > cursor->left;
    if (cursor->failed)
        return nullptr;
    const void *taken = cursor->next;
    cursor->next += size;
    cursor->left -= size;
    return taken;
}

const char *cursor_text(struct cursor *cursor)
{
    size_t size = 0;
    while (size < cursor->left && cursor->next[size]) /* most are too short to repay a call */
        size++;
    return cursor_take(cursor, size + 1, 1);
}

void cursor_get(struct cursor *cursor, void *destination, size_t size)
{
    const void *source = cursor_take(cursor, 1, size);
    if (source)
        memcpy(destination, source, size);
    else
        memset(destination, 0, size);
}
