/* The one format of whatever is stored as bytes: named, typed tensors under a checksum.
 *
 *     archive = "DSCA", u32 version, tensors, u64 XXH3 of all that is before it
 *     tensor  = u8 length, name, u8 dtype, u8 rank, rank x u64 dimension, u64 size, size bytes
 *
 * Numbers are little-endian, items are in row-major order, and nothing is padded. A failure
 * sticks and makes later reads give zeros, so callers check once, at the end. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"
#include "core/base/field.h"
#include "core/base/shape.h"

#include <stdint.h>

/* The values are stored: append only. Each text ends with a NUL. */
enum dtype { DTYPE_U8, DTYPE_U32, DTYPE_I64, DTYPE_F32, DTYPE_F64, DTYPE_TEXT };

struct archive {
    struct bytes *out; /* NULL when reading */
    size_t start;      /* writing: where in `out` it begins; reading: where the search does */
    struct cursor tensors;
    char prefix[64];
    bool failed;
};

/* Starts an archive at the end of `out`, in which running out of memory sticks. */
struct archive archive_create(struct bytes *out);
void archive_finish(struct archive *archive);

/* Borrows the bytes, which must be one whole archive, and verifies their checksum. */
struct archive archive_open(struct cursor bytes);
/* Fails the archive unless what was read makes sense. Returns whether it is still sound. */
bool archive_require(struct archive *archive, bool condition);
/* Reports a failure as `code`, with "the stored <what> is damaged". */
bool archive_check(const struct archive *archive, const char *code, const char *what,
                   struct error *error);

/* Puts this before the names that follow, as in "layers.2.". */
[[gnu::format(printf, 2, 3)]]
void archive_prefix(struct archive *archive, const char *format, ...);

/* Adds a tensor of `size` bytes, and returns room for them, which may be unaligned or NULL. */
void *archive_extend(struct archive *archive, const char *name, enum dtype dtype,
                     struct shape shape, size_t size);
void archive_put(struct archive *archive, const char *name, enum dtype dtype, struct shape shape,
                 const void *items);
/* A vector of `count` texts, whose pointers lie `stride` bytes apart. */
void archive_put_texts(struct archive *archive, const char *name, char *const *texts, size_t count,
                       size_t stride);
void archive_put_text(struct archive *archive, const char *name, const char *text);

/* A tensor where it lies in the archive. cursor_text steps through one of texts. */
struct stored_tensor {
    struct shape shape;
    size_t count; /* of items, which is at most their bytes */
    struct cursor data;
};

bool archive_has(struct archive *archive, const char *name);
/* Fails unless there is one of this name and type. Reading in the order of writing is quickest. */
struct stored_tensor archive_get(struct archive *archive, const char *name, enum dtype dtype);
/* Borrowed from the archive's bytes. */
const char *archive_get_text(struct archive *archive, const char *name);

/* Writes or reads, as the archive does, a vector of `count` numbers that lie `stride` bytes apart.
 * So one function can list a struct's members for both directions. */
void archive_vector(struct archive *archive, const char *name, enum dtype dtype, void *items,
                    size_t count, size_t stride);

/* The same for the numbers and integers of a field table. Reading holds them to their bounds. */
void archive_fields(struct archive *archive, const struct field *fields, void *base);

/* clang-format off */
#define DTYPE_OF(item) _Generic((item), \
    char: DTYPE_U8, uint8_t: DTYPE_U8, uint32_t: DTYPE_U32, int64_t: DTYPE_I64, \
    uint64_t: DTYPE_I64, float: DTYPE_F32, double: DTYPE_F64)
/* clang-format on */

/* The same for one number, and for one member of each struct in an array. */
#define ARCHIVE_VALUE(archive, name, value)                                                        \
    archive_vector(archive, name, DTYPE_OF(value), &(value), 1, 0)
#define ARCHIVE_MEMBERS(archive, name, array, count, member)                                       \
    archive_vector(archive, name, DTYPE_OF((array)->member), (count) ? &(array)->member : nullptr, \
                   count, sizeof *(array))
