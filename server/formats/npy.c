#include "server/formats/npy.h"

#include "core/base/numbers.h"

#include <glib.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_HEADER = 10000, READ_BYTES = 1 << 24 };

static bool unreadable(const struct npy *array, const char *why, struct error *error)
{
    return error_set(error, ERROR_UNREADABLE, "bad_npz", "array %s is damaged: %s", array->name,
                     why);
}

static bool read_bytes(const struct npy *array, void *bytes, size_t size, struct error *error)
{
    zip_int64_t got = zip_fread(array->file, bytes, size);
    return got == (zip_int64_t)size ||
           unreadable(array, got < 0 ? zip_file_strerror(array->file) : "it ends too early", error);
}

/* The header is a Python dictionary. Returns what follows one of its keys. */
static const char *value_of(const char *header, const char *key)
{
    const char *found = strstr(header, key);
    return found ? found + strlen(key) + strspn(found + strlen(key), "'\": ") : "";
}

static bool parse_type(struct npy *array, const char *type, const struct read_limits *limits,
                       struct error *error)
{
    bool plain = *type && strchr("<>|=", *type) && type[1];
    array->swapped = *type == '>';
    array->kind = plain ? type[1] : '?';
    size_t size = plain && g_ascii_isdigit(type[2]) ? strtoul(type + 2, NULL, 10) : 0;
    if (npy_has_strings(array) && size > limits->cell_bytes)
        return error_set(error, ERROR_TOO_LARGE, "cell_too_large",
                         "array %s has strings of more than %zu bytes, the limit that "
                         "--max-cell-bytes sets",
                         array->name, limits->cell_bytes);
    array->item_size = array->kind == 'U' ? 4 * size : size;
    bool number = strchr("biuf", array->kind) &&
                  (size == 2 || size == 4 || size == 8 || (size == 1 && array->kind != 'f'));
    return number || (npy_has_strings(array) && size) ||
           error_set(error, ERROR_INVALID, "unsupported_dtype",
                     "array %s has %s; convert it with astype(float) or, for labels, astype(str)",
                     array->name,
                     array->kind == 'O' ? "dtype object, whose pickles are never loaded"
                                        : "a dtype other than bool, integer, float or string");
}

static bool parse_shape(struct npy *array, const char *shape, struct error *error)
{
    if (*shape++ != '(')
        return unreadable(array, "its header has no shape", error);
    array->columns = 1;
    for (char *end; g_ascii_isdigit(*shape) && array->rank < NPY_MAX_RANK;) {
        size_t length = array->shape[array->rank++] = strtoul(shape, &end, 10);
        if (array->rank > 1 && __builtin_mul_overflow(array->columns, length, &array->columns))
            array->columns = SIZE_MAX;
        shape = end + strspn(end, "L, ");
    }
    array->rows = array->shape[0];
    if (*shape != ')')
        return unreadable(array, "its shape can't be read", error);
    return (array->rows && array->columns) ||
           error_set(error, ERROR_INVALID, "no_rows", "array %s has no rows or no columns",
                     array->name);
}

static bool read_header(struct npy *array, const struct read_limits *limits, struct error *error)
{
    char start[8], header[LONGEST_HEADER + 1];
    uint32_t size = 0;
    if (!read_bytes(array, start, sizeof start, error))
        return false;
    if (memcmp(start, "\x93NUMPY", 6) != 0)
        return unreadable(array, "it is not in NumPy's format", error);
    if (!read_bytes(array, &size, start[6] == 1 ? 2 : 4, error))
        return false;
    if (size > LONGEST_HEADER)
        return unreadable(array, "its header is too long", error);
    if (!read_bytes(array, header, size, error))
        return false;
    header[size] = '\0';
    array->fortran_order = *value_of(header, "fortran_order") == 'T';
    return parse_type(array, value_of(header, "descr"), limits, error) &&
           parse_shape(array, value_of(header, "shape"), error);
}

static bool absent(zip_t *archive, const char *name, struct error *error)
{
    if (zip_name_locate(archive, "[Content_Types].xml", 0) >= 0 ||
        zip_name_locate(archive, "mimetype", 0) >= 0)
        return error_set(error, ERROR_UNREADABLE, "spreadsheet",
                         "this is a spreadsheet's own file; save it as CSV");
    const char *first = zip_get_name(archive, 0, 0);
    return error_set(error, ERROR_INVALID, "missing_array",
                     "the zip file has no array %s (it starts with \"%.60s\"); write it with "
                     "numpy.savez(file, x=..., y=...), or send a CSV file unzipped or gzipped",
                     name, first ? first : "");
}

bool npy_open(struct npy *array, zip_t *archive, const char *name, const struct read_limits *limits,
              struct error *error)
{
    *array = (struct npy){.name = name};
    char entry[32];
    snprintf(entry, sizeof entry, "%s.npy", name);
    zip_int64_t index = zip_name_locate(archive, entry, ZIP_FL_NOCASE);
    if (index < 0)
        return absent(archive, name, error);
    if (!(array->file = zip_fopen_index(archive, (zip_uint64_t)index, 0)))
        return unreadable(array, zip_strerror(archive), error);
    if (!read_header(array, limits, error))
        return false;
    size_t size;
    if (__builtin_mul_overflow(array->rows, array->columns, &size) ||
        __builtin_mul_overflow(size, array->item_size, &size))
        size = SIZE_MAX;
    return require_inflated_size(size, limits, error);
}

void npy_close(struct npy *array)
{
    if (array->file)
        zip_fclose(array->file);
    free(array->items.data);
    *array = (struct npy){0};
}

static void swap_bytes(struct npy *array)
{
    size_t size = array->kind == 'U' ? 4 : array->kind == 'S' ? 1 : array->item_size;
    for (unsigned char *item = array->items.data; item < array->items.data + array->items.size;
         item += size)
        for (size_t low = 0, high = size - 1; low < high; low++, high--) {
            unsigned char byte = item[low];
            item[low] = item[high];
            item[high] = byte;
        }
}

/* Memory grows with the bytes that are really there, whatever the header claims. */
static bool load(struct npy *array, size_t rows, struct error *error)
{
    array->items.size = 0;
    for (size_t left = rows * array->columns * array->item_size; left;) {
        size_t size = min_size(left, READ_BYTES);
        void *room = bytes_extend(&array->items, size);
        if (!room)
            return error_no_memory(error);
        if (!read_bytes(array, room, size, error))
            return false;
        left -= size;
    }
    if (array->swapped)
        swap_bytes(array);
    return true;
}

bool npy_advance(struct npy *array, size_t count, struct error *error)
{
    array->first_row += array->row_count;
    array->row_count = count;
    if ((!array->fortran_order || !array->first_row) &&
        !load(array, array->fortran_order ? array->rows : count, error))
        return false;
    /* libzip checks the CRC when a read meets the end. */
    return array->first_row + count < array->rows || zip_fread(array->file, &(char){0}, 1) >= 0 ||
           unreadable(array, zip_file_strerror(array->file), error);
}

/* A column's first item in hand, and the bytes from each to the next. */
static const unsigned char *locate(const struct npy *array, size_t column, size_t *step)
{
    *step = array->item_size * (array->fortran_order ? 1 : array->columns);
    if (!array->fortran_order)
        return array->items.data + column * array->item_size;
    size_t reversed = 0;
    for (size_t axis = array->rank - 1; axis > 0; axis--) {
        reversed = reversed * array->shape[axis] + column % array->shape[axis];
        column /= array->shape[axis];
    }
    return array->items.data + (reversed * array->rows + array->first_row) * array->item_size;
}

static double from_half(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    if (exponent == 31)
        size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

#define CONVERT(letter, type, to_double)                                                           \
    if (kind == (letter) && array->item_size == sizeof(type))                                      \
        for (size_t i = 0; i < array->row_count; i++) {                                            \
            type item;                                                                             \
            memcpy(&item, first + i * step, sizeof item);                                          \
            values[i] = to_double(item);                                                           \
        }

void npy_numbers(const struct npy *array, size_t column, double *values)
{
    size_t step;
    const unsigned char *first = locate(array, column, &step);
    char kind = array->kind == 'b' ? 'u' : array->kind;
    CONVERT('u', uint8_t, (double))
    CONVERT('u', uint16_t, (double))
    CONVERT('u', uint32_t, (double))
    CONVERT('u', uint64_t, (double))
    CONVERT('i', int8_t, (double))
    CONVERT('i', int16_t, (double))
    CONVERT('i', int32_t, (double))
    CONVERT('i', int64_t, (double))
    CONVERT('f', uint16_t, from_half)
    CONVERT('f', float, (double))
    CONVERT('f', double, (double))
}

void npy_string(const struct npy *array, size_t row, size_t column, struct bytes *text)
{
    size_t step;
    const unsigned char *item = locate(array, column, &step);
    item += row * step;
    text->size = 0;
    bytes_put(text, item, array->kind == 'S' ? array->item_size : 0);
    for (size_t i = 0; array->kind == 'U' && i < array->item_size; i += sizeof(gunichar)) {
        gunichar character;
        char utf8[6];
        memcpy(&character, item + i, sizeof character);
        bytes_put(
            text, utf8,
            (size_t)g_unichar_to_utf8(g_unichar_validate(character) ? character : 0xfffd, utf8));
    }
}
