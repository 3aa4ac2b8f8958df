#include "core/base/numbers.h"
#include "server/formats/npy.h"
#include "server/formats/upload.h"
#include "server/formats/verdict.h"

#include <math.h>
#include <stdlib.h>

struct npz {
    struct npy x, y;
    struct reading reading;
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
    struct reading *reading = &npz->reading;
    size_t inputs = npz->x.columns, count = inputs + npz->y.columns;
    if (!(reading->columns = calloc(count, sizeof *reading->columns)))
        return error_no_memory(error);
    reading->column_count = count;
    reading->place = "row";
    for (size_t i = 0; i < count; i++) {
        bool named = i < inputs           ? texts_add(&npz->names, "x%zu", i + 1)
                     : count > inputs + 1 ? texts_add(&npz->names, "y%zu", i - inputs + 1)
                                          : texts_add(&npz->names, "y");
        if (!named)
            return error_no_memory(error);
        reading->columns[i].plan = (struct column_plan){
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
        double *cells = builder_cell(&npz->reading.builder, column);
        npy_numbers(&npz->x, column, cells);
        for (size_t i = 0; npz->x.kind == 'f' && i < npz->x.row_count; i++)
            if (isinf(cells[i])) {
                cells[i] = NAN;
                npz->infinities++;
            }
        npz->reading.columns[column].evidence.counts[CELL_INTEGER] += npz->x.row_count;
    }
}

static bool take_target(struct npz *npz, size_t row, size_t column, struct error *error)
{
    size_t index = npz->x.columns + column;
    if (!npy_has_strings(&npz->y))
        return reading_take_number(&npz->reading, index,
                                   npz->targets[column * npz->y.row_count + row], error);
    npy_string(&npz->y, row, column, &npz->label);
    if (npz->label.failed)
        return error_no_memory(error);
    struct span label = {(const char *)npz->label.data, npz->label.size};
    return reading_take_text(&npz->reading, index, span_trim(label), error);
}

static bool take_group(struct npz *npz, size_t count, struct error *error)
{
    if (!npy_advance(&npz->x, count, error) || !npy_advance(&npz->y, count, error))
        return false;
    take_inputs(npz);
    for (size_t column = 0; column < npz->y.columns; column++)
        npy_numbers(&npz->y, column, npz->targets + column * count);
    for (size_t row = 0; row < count; row++) {
        npz->reading.line++;
        for (size_t column = 0; column < npz->y.columns; column++)
            if (!take_target(npz, row, column, error))
                return false;
        if (!builder_add_rows(&npz->reading.builder, 1, error))
            return false;
    }
    return true;
}

static bool take_rows(struct npz *npz, struct upload *upload, struct error *error)
{
    struct reading *reading = &npz->reading;
    size_t rows = npz->x.rows;
    if (!reading_restart(reading, rows, upload->sink, error))
        return false;
    size_t step = reading->builder.group_rows;
    if (!(npz->targets = calloc(step * npz->y.columns, sizeof *npz->targets)))
        return error_no_memory(error);
    for (size_t row = 0; row < rows; row += step)
        if (!take_group(npz, min_size(step, rows - row), error))
            return false;
    struct notes notes = {0};
    if (npz->infinities)
        note(&notes, "the infinite values in x count as missing (%zu in all)", npz->infinities);
    bool ok = verdict_reach(reading, &notes, error) && builder_finish(&reading->builder, error) &&
              notes_publish(&notes, &upload->warnings, error);
    notes_clear(&notes);
    return ok;
}

static zip_t *open_archive(struct span file, struct error *error)
{
    zip_error_t failure;
    zip_error_init(&failure);
    zip_source_t *source = zip_source_buffer_create(file.text, file.size, 0, &failure);
    zip_t *archive = source ? zip_open_from_source(source, ZIP_RDONLY, &failure) : NULL;
    if (!archive) {
        (void)error_set(error, ERROR_UNREADABLE, "bad_npz",
                        "the zip file is damaged or cut short: %s", zip_error_strerror(&failure));
        zip_source_free(source);
    }
    zip_error_fini(&failure);
    return archive;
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
    zip_t *archive =
        require_no_options(upload->options, error) ? open_archive(upload->file, error) : NULL;
    if (!archive)
        return false;
    struct npz npz = {0};
    bool ok = npy_open(&npz.x, archive, "x", upload->limits, error) &&
              npy_open(&npz.y, archive, "y", upload->limits, error) &&
              check_shapes(&npz, upload->limits, error) && plan_columns(&npz, error) &&
              take_rows(&npz, upload, error) &&
              reading_describe(&npz.reading, &upload->description, error);
    npy_close(&npz.x);
    npy_close(&npz.y);
    zip_discard(archive);
    reading_clear(&npz.reading);
    texts_clear(&npz.names);
    free(npz.targets);
    free(npz.label.data);
    return ok;
}
