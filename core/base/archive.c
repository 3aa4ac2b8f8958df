#include "core/base/archive.h"

#include <stdarg.h>
#include <stdckdint.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

static const char MAGIC[] = {'D', 'S', 'C', 'A'};
constexpr uint32_t VERSION = 1;

static const size_t item_sizes[] = {[DTYPE_U8] = 1,  [DTYPE_U32] = 4, [DTYPE_I64] = 8,
                                    [DTYPE_F32] = 4, [DTYPE_F64] = 8, [DTYPE_TEXT] = 1};

struct archive archive_create(struct bytes *out)
{
    struct archive archive = {.out = out, .start = out->size};
    BYTES_PUT(out, MAGIC);
    BYTES_PUT(out, VERSION);
    return archive;
}

void archive_finish(struct archive *archive)
{
    struct bytes *out = archive->out;
    if (out->failed)
        return;
    uint64_t checksum = XXH3_64bits(out->data + archive->start, out->size - archive->start);
    BYTES_PUT(out, checksum);
}

struct archive archive_open(struct cursor bytes)
{
    const struct cursor whole = bytes;
    char magic[sizeof MAGIC];
    uint32_t version;
    uint64_t checksum;
    CURSOR_GET(&bytes, magic);
    CURSOR_GET(&bytes, version);
    const size_t size = bytes.left - sizeof checksum;
    const void *tensors = cursor_take(&bytes, size, 1);
    CURSOR_GET(&bytes, checksum);
    if (bytes.failed || memcmp(magic, MAGIC, sizeof magic) != 0 || version != VERSION ||
        checksum != XXH3_64bits(whole.next, whole.left - sizeof checksum))
        return (struct archive){.failed = true};
    return (struct archive){.tensors = {tensors, size, false}};
}

bool archive_require(struct archive *archive, bool condition)
{
    archive->failed |= !condition;
    return !archive->failed;
}

bool archive_check(const struct archive *archive, const char *code, const char *what,
                   struct error *error)
{
    return !archive->failed ||
           error_set(error, ERROR_INTERNAL, code,
                     "the stored %s is damaged, or comes from a newer version", what);
}

void archive_prefix(struct archive *archive, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(archive->prefix, sizeof archive->prefix, format, arguments);
    va_end(arguments);
}

void *archive_extend(struct archive *archive, const char *name, enum dtype dtype,
                     struct shape shape, size_t size)
{
    struct bytes *out = archive->out;
    BYTES_PUT(out, (uint8_t){strlen(archive->prefix) + strlen(name)});
    bytes_put(out, archive->prefix, strlen(archive->prefix));
    bytes_put(out, name, strlen(name));
    BYTES_PUT(out, (uint8_t){dtype});
    BYTES_PUT(out, (uint8_t){shape.rank});
    for (size_t axis = 0; axis < shape.rank; axis++)
        BYTES_PUT(out, (uint64_t){shape.dims[axis]});
    BYTES_PUT(out, (uint64_t){size});
    return bytes_extend(out, size);
}

void archive_put(struct archive *archive, const char *name, enum dtype dtype, struct shape shape,
                 const void *items)
{
    size_t size = shape_size(shape) * item_sizes[dtype];
    void *room = archive_extend(archive, name, dtype, shape, size);
    if (room && size)
        memcpy(room, items, size);
}

static const char *text_at(char *const *texts, size_t offset)
{
    return *(char *const *)((const char *)texts + offset);
}

void archive_put_texts(struct archive *archive, const char *name, char *const *texts, size_t count,
                       size_t stride)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += strlen(text_at(texts, i * stride)) + 1;
    char *room = archive_extend(archive, name, DTYPE_TEXT, SHAPE(count), size);
    for (size_t i = 0; room && i < count; i++)
        room = stpcpy(room, text_at(texts, i * stride)) + 1;
}

void archive_put_text(struct archive *archive, const char *name, const char *text)
{
    archive_put_texts(archive, name, &(char *){(char *)text}, 1, 0);
}

/* Reads the tensor at `in`, and says whether it has this name. */
static bool take_tensor(const struct archive *archive, struct cursor *in, const char *name,
                        uint8_t *dtype, struct stored_tensor *tensor)
{
    uint8_t length, rank;
    uint64_t size;
    CURSOR_GET(in, length);
    const char *stored_name = cursor_take(in, length, 1);
    CURSOR_GET(in, *dtype);
    CURSOR_GET(in, rank);
    in->failed |= rank > SHAPE_MAX_RANK;
    *tensor = (struct stored_tensor){.shape.rank = in->failed ? 0 : rank, .count = 1};
    for (size_t axis = 0; axis < tensor->shape.rank; axis++) {
        CURSOR_GET(in, size);
        tensor->shape.dims[axis] = size;
        in->failed |= ckd_mul(&tensor->count, tensor->count, size);
    }
    CURSOR_GET(in, size);
    tensor->data = (struct cursor){cursor_take(in, size, 1), size, false};

    const size_t prefix_length = strlen(archive->prefix);
    return !in->failed && length == prefix_length + strlen(name) &&
           memcmp(stored_name, archive->prefix, prefix_length) == 0 &&
           memcmp(stored_name + prefix_length, name, length - prefix_length) == 0;
}

/* Looks from the last find to the end, and then through all. */
static bool find(struct archive *archive, const char *name, uint8_t *dtype,
                 struct stored_tensor *tensor)
{
    for (int round = 0; round < 2 && !archive->failed; round++) {
        struct cursor in = archive->tensors;
        cursor_take(&in, round == 0 ? archive->start : 0, 1);
        while (in.left > 0 && archive_require(archive, !in.failed)) {
            const size_t offset = archive->tensors.left - in.left;
            if (take_tensor(archive, &in, name, dtype, tensor)) {
                archive->start = offset;
                return true;
            }
        }
    }
    return false;
}

bool archive_has(struct archive *archive, const char *name)
{
    return find(archive, name, &(uint8_t){}, &(struct stored_tensor){});
}

static bool holds_its_items(struct stored_tensor tensor, enum dtype dtype)
{
    if (dtype != DTYPE_TEXT)
        cursor_take(&tensor.data, tensor.count, item_sizes[dtype]);
    for (size_t i = 0; dtype == DTYPE_TEXT && i < tensor.count && !tensor.data.failed; i++)
        cursor_text(&tensor.data);
    return !tensor.data.failed && tensor.data.left == 0;
}

struct stored_tensor archive_get(struct archive *archive, const char *name, enum dtype dtype)
{
    uint8_t stored_dtype;
    struct stored_tensor tensor;
    bool sound = find(archive, name, &stored_dtype, &tensor) && stored_dtype == dtype &&
                 holds_its_items(tensor, dtype);
    return archive_require(archive, sound) && sound ? tensor
                                                    : (struct stored_tensor){.data.failed = true};
}

const char *archive_get_text(struct archive *archive, const char *name)
{
    struct stored_tensor tensor = archive_get(archive, name, DTYPE_TEXT);
    return archive_require(archive, tensor.count == 1) ? cursor_text(&tensor.data) : "";
}

/* Constant sizes make plain loads and stores of the copies, of which a wide table has many. */
static void copy_items(char *to, size_t to_stride, const char *from, size_t from_stride,
                       size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++, to += to_stride, from += from_stride)
        size == 8 ? memcpy(to, from, 8) : size == 4 ? memcpy(to, from, 4) : memcpy(to, from, 1);
}

void archive_vector(struct archive *archive, const char *name, enum dtype dtype, void *items,
                    size_t count, size_t stride)
{
    static const char zeros[8];
    const size_t size = item_sizes[dtype];
    if (archive->out) {
        char *room = archive_extend(archive, name, dtype, SHAPE(count), count * size);
        copy_items(room, size, items, stride, room ? count : 0, size);
        return;
    }
    const struct stored_tensor tensor = archive_get(archive, name, dtype);
    const bool sound = archive_require(archive, tensor.count == count);
    copy_items(items, stride, sound ? (const char *)tensor.data.next : zeros, sound ? size : 0,
               count, size);
}

void archive_fields(struct archive *archive, const struct field *fields, void *base)
{
    for (const struct field *field = fields; field && field->type; field++) {
        void *place = field_place(field, base);
        const bool is_number = field->type == FIELD_NUMBER;
        archive_vector(archive, field->name, is_number ? DTYPE_F64 : DTYPE_I64, place, 1, 0);
        archive_require(
            archive, field_allows(field, is_number ? *(double *)place : (double)*(int64_t *)place));
    }
}
