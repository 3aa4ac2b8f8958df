/* Uploads of NumPy's npz files. */
#include "core/base/bytes.h"
#include "core/base/numbers.h"
#include "server/formats/type_inference.h"
#include "server/formats/upload.h"

#include <glib.h>
#include <math.h>
#include <stdckdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zip.h>

enum { NPY_MAX_RANK = 32 };

/* One NumPy array inside the zip file, read as a table: its first axis gives the rows, and the
 * others are flattened into columns. */
struct npy {
    const char *name;
    zip_file_t *file;
    char kind; /* NumPy's letter: b, i, u or f for numbers, and U or S for strings */
    size_t item_size;
    bool swapped, fortran_order;
    size_t rank, shape[NPY_MAX_RANK];
    size_t rows, columns;

    struct bytes items; /* the rows in hand; in Fortran's order, all of them */
    size_t first_row, row_count;
};

static bool npy_has_strings(const struct npy *array)
{
    return array->kind == 'U' || array->kind == 'S';
}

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
    size_t size = plain && g_ascii_isdigit(type[2]) ? strtoul(type + 2, nullptr, 10) : 0;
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
        if (array->rank > 1 && ckd_mul(&array->columns, array->columns, length))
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

static bool absent(zip_t *zip, const char *name, struct error *error)
{
    if (zip_name_locate(zip, "[Content_Types].xml", 0) >= 0 ||
        zip_name_locate(zip, "mimetype", 0) >= 0)
        return error_set(error, ERROR_UNREADABLE, "spreadsheet",
                         "this is a spreadsheet's own file; save it as CSV");
    const char *first = zip_get_name(zip, 0, 0);
    return error_set(error, ERROR_INVALID, "missing_array",
                     "the zip file has no array %s (it starts with \"%.60s\"); write it with "
                     "numpy.savez(file, x=..., y=...), or send a CSV file unzipped or gzipped",
                     name, first ? first : "");
}

/* Call npy_close even if this fails. */
static bool npy_open(struct npy *array, zip_t *zip, const char *name,
                     const struct read_limits *limits, struct error *error)
{
    *array = (struct npy){.name = name};
    char entry[32];
    snprintf(entry, sizeof entry, "%s.npy", name);
    zip_int64_t index = zip_name_locate(zip, entry, ZIP_FL_NOCASE);
    if (index < 0)
        return absent(zip, name, error);
    if (!(array->file = zip_fopen_index(zip, (zip_uint64_t)index, 0)))
        return unreadable(array, zip_strerror(zip), error);
    if (!read_header(array, limits, error))
        return false;
    size_t size;
    if (ckd_mul(&size, array->rows, array->columns) || ckd_mul(&size, size, array->item_size))
        size = SIZE_MAX;
    return require_inflated_size(size, limits, error);
}

static void npy_close(struct npy *array)
{
    if (array->file)
        zip_fclose(array->file);
    free(array->items.data);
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

/* Takes the next rows in hand. */
static bool npy_advance(struct npy *array, size_t count, struct error *error)
{
    array->first_row += array->row_count;
    array->row_count = count;
    if ((!array->fortran_order || !array->first_row) &&
        !load(array, array->fortran_order ? array->rows : count, error))
        return false;
    /* libzip checks the CRC when a read meets the end. */
    return array->first_row + count < array->rows || zip_fread(array->file, &(char){}, 1) >= 0 ||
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

/* One column of the rows in hand. */
static void npy_numbers(const struct npy *array, size_t column, double *values)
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

/* Replaces `text` with one string of the rows in hand, as UTF-8 if it is valid. */
static void npy_string(const struct npy *array, size_t row, size_t column, struct bytes *text)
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

/* The table that the arrays x and y make */

struct npz {
    struct npy x, y;
    struct table_reader reader;
    struct texts names;
    double *targets; /* one column of one group of y */
    struct bytes label;
    size_t infinities;
};

bool upload_is_zip(const struct upload *upload)
{
    return span_starts(upload->file, "PK\x03\x04") || span_starts(upload->file, "PK\x05\x06");
}

static bool check_shapes(const struct npz *npz, const struct read_limits *limits,
                         struct error *error)
{
    const struct npy *x = &npz->x, *y = &npz->y;
    if (npy_has_strings(x))
        return error_set(error, ERROR_INVALID, "unsupported_dtype",
                         "array x must hold numbers; send a table with texts as CSV");
    if (x->rows != y->rows)
        return error_set(error, ERROR_INVALID, "shape_mismatch",
                         "x has %zu rows and y has %zu; their first axes must be equal", x->rows,
                         y->rows);
    size_t cells = x->columns * x->item_size + y->columns * y->item_size;
    return require_column_count(x->columns + y->columns, limits, error) &&
           require_inflated_size(cells * x->rows, limits, error);
}

static bool plan_columns(struct npz *npz, struct error *error)
{
    struct table_reader *reader = &npz->reader;
    size_t inputs = npz->x.columns, count = inputs + npz->y.columns;
    if (!(reader->columns = calloc(count, sizeof *reader->columns)))
        return error_no_memory(error);
    reader->column_count = count;
    for (size_t i = 0; i < count; i++) {
        bool named = i < inputs           ? texts_add(&npz->names, "x%zu", i + 1)
                     : count > inputs + 1 ? texts_add(&npz->names, "y%zu", i - inputs + 1)
                                          : texts_add(&npz->names, "y");
        if (!named)
            return error_no_memory(error);
        reader->columns[i].plan = (struct column_plan){
            .name = npz->names.items[i],
            .key = npz->names.items[i],
            .type = i >= inputs && npy_has_strings(&npz->y) ? COLUMN_CATEGORY : COLUMN_NUMBER,
            .type_is_fixed = true,
            .most_texts = MAX_TEXT_LEVELS,
            .most_numbers = i < inputs || count > inputs + 1 ? 0 : MAX_NUMBER_LEVELS,
        };
    }
    return true;
}

static void take_inputs(struct npz *npz)
{
    for (size_t column = 0; column < npz->x.columns; column++) {
        double *cells = builder_cell(&npz->reader.builder, column);
        npy_numbers(&npz->x, column, cells);
        for (size_t i = 0; npz->x.kind == 'f' && i < npz->x.row_count; i++)
            if (isinf(cells[i])) {
                cells[i] = NAN;
                npz->infinities++;
            }
        npz->reader.columns[column].evidence.counts[CELL_INTEGER] += npz->x.row_count;
    }
}

static bool take_target(struct npz *npz, size_t row, size_t column, struct error *error)
{
    size_t index = npz->x.columns + column;
    if (!npy_has_strings(&npz->y))
        return table_reader_take_number(&npz->reader, index,
                                        npz->targets[column * npz->y.row_count + row], error);
    npy_string(&npz->y, row, column, &npz->label);
    if (npz->label.failed)
        return error_no_memory(error);
    struct span label = {(const char *)npz->label.data, npz->label.size};
    return table_reader_take_text(&npz->reader, index, span_trim(label), error);
}

static bool take_group(struct npz *npz, size_t count, struct error *error)
{
    if (!npy_advance(&npz->x, count, error) || !npy_advance(&npz->y, count, error))
        return false;
    take_inputs(npz);
    for (size_t column = 0; column < npz->y.columns; column++)
        npy_numbers(&npz->y, column, npz->targets + column * count);
    for (size_t row = 0; row < count; row++) {
        npz->reader.line++;
        for (size_t column = 0; column < npz->y.columns; column++)
            if (!take_target(npz, row, column, error))
                return false;
        if (!builder_add_rows(&npz->reader.builder, 1, error))
            return false;
    }
    return true;
}

static bool take_rows(struct npz *npz, struct upload *upload, struct error *error)
{
    struct table_reader *reader = &npz->reader;
    size_t rows = npz->x.rows;
    if (!table_reader_restart(reader, rows, upload->sink, error))
        return false;
    size_t step = reader->builder.group_rows;
    if (!(npz->targets = calloc(step * npz->y.columns, sizeof *npz->targets)))
        return error_no_memory(error);
    for (size_t row = 0; row < rows; row += step)
        if (!take_group(npz, min_size(step, rows - row), error))
            return false;
    if (npz->infinities)
        note(&reader->notes, "the infinite values in x count as missing (%zu in all)",
             npz->infinities);
    return check_columns(reader, error);
}

static zip_t *open_zip(struct span file, struct error *error)
{
    zip_error_t failure;
    zip_error_init(&failure);
    zip_source_t *source = zip_source_buffer_create(file.text, file.size, 0, &failure);
    zip_t *zip = source ? zip_open_from_source(source, ZIP_RDONLY, &failure) : nullptr;
    if (!zip) {
        (void)error_set(error, ERROR_UNREADABLE, "bad_npz",
                        "the zip file is damaged or cut short: %s", zip_error_strerror(&failure));
        zip_source_free(source);
    }
    zip_error_fini(&failure);
    return zip;
}

static bool require_no_options(const struct csv_options *options, struct error *error)
{
    for (const struct field *field = csv_option_fields; field->type; field++)
        if (field_is_set(field, options))
            return error_set(error, ERROR_INVALID, "invalid_field",
                             "`%s` is for CSV, and this is an npz file", field->name);
    return true;
}

bool upload_read_npz(struct upload *upload, struct error *error)
{
    zip_t *zip =
        require_no_options(upload->options, error) ? open_zip(upload->file, error) : nullptr;
    if (!zip)
        return false;
    struct npz npz = {.reader = {.notes = {.warnings = &upload->warnings}, .place = "row"}};
    bool ok = npy_open(&npz.x, zip, "x", upload->limits, error) &&
              npy_open(&npz.y, zip, "y", upload->limits, error) &&
              check_shapes(&npz, upload->limits, error) && plan_columns(&npz, error) &&
              take_rows(&npz, upload, error) &&
              table_reader_describe(&npz.reader, &upload->description, error);
    npy_close(&npz.x);
    npy_close(&npz.y);
    zip_discard(zip);
    table_reader_clear(&npz.reader);
    texts_clear(&npz.names);
    free(npz.targets);
    free(npz.label.data);
    return ok;
}
