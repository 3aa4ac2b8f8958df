#include "core/data/encode.h"

#include <math.h>

/* Cells come by column and leave by row. Features wait in a tile until they fill a cache line of
 * each row. */
enum { TILE_FEATURES = 16 };

struct bound_column {
    size_t source;
    struct matcher matcher;
    size_t unlisted; /* cells so far */
};

struct binding {
    const struct encoder *encoder;
    const struct table *table;
    size_t bound_count;
    struct bound_column *bound; /* the inputs, then the targets if they are wanted */
    double *cells;
    float *tile;
    size_t tile_stride;
};

static const char *kind_name(enum column_type type)
{
    return type == COLUMN_NUMBER ? "numbers" : type == COLUMN_DATE ? "dates" : "text";
}

/* `levels` is NULL for a column that must hold numbers or dates. */
static bool bind_column(struct bound_column *bound, const struct column_index *index,
                        const char *name, const char *key, const struct vocabulary *levels,
                        struct error *error)
{
    bound->source = column_index_find(index, key);
    if (bound->source == NO_COLUMN)
        return error_set(error, ERROR_INVALID, "missing_column",
                         "the model needs the column \"%s\", which the data does not have", name);
    const struct column *column = &index->table->columns[bound->source];
    if (column->missing == index->table->rows)
        return true;
    if (!levels && !column_holds_numbers(column))
        return error_set(error, ERROR_INVALID, "wrong_column_type",
                         "the column \"%s\" holds text here, but did not in training", name);
    if (!column_is_readable(column))
        return error_set(error, ERROR_INVALID, "wrong_column_type",
                         "the column \"%s\" has too many distinct values to be a category", name);
    return !levels || matcher_open(&bound->matcher, levels, index->table, column) ||
           error_no_memory(error);
}

static bool bind_input(struct bound_column *bound, const struct column_index *index,
                       const struct input_column *input, struct error *error)
{
    bool category = input->type == COLUMN_CATEGORY;
    if (!bind_column(bound, index, input->name, input->key, category ? &input->levels : NULL,
                     error))
        return false;
    const struct column *column = &index->table->columns[bound->source];
    if (category || column->type == input->type || column->missing == index->table->rows)
        return true;
    return error_set(error, ERROR_INVALID, "wrong_column_type",
                     "the column \"%s\" holds %s here, but held %s in training", input->name,
                     kind_name(column->type), kind_name(input->type));
}

static bool bind_all(struct binding *binding, struct error *error)
{
    const struct encoder *encoder = binding->encoder;
    const struct vocabulary *classes =
        encoder->task == TASK_CLASSIFICATION ? &encoder->classes : NULL;
    struct column_index index;
    bool ok = column_index_open(&index, binding->table, error);
    for (size_t i = 0; ok && i < encoder->column_count; i++)
        ok = bind_input(&binding->bound[i], &index, &encoder->columns[i], error);
    for (size_t i = encoder->column_count; ok && i < binding->bound_count; i++) {
        const struct target_column *target = &encoder->targets[i - encoder->column_count];
        ok = bind_column(&binding->bound[i], &index, target->name, target->key, classes, error);
    }
    column_index_close(&index);
    return ok;
}

struct binding *binding_new(const struct encoder *encoder, const struct table *table,
                            bool with_targets, struct error *error)
{
    struct binding *binding = malloc(sizeof *binding);
    if (binding) {
        size_t count = encoder->column_count + (with_targets ? encoder->target_count : 0);
        /* An odd count of cache lines keeps the tile's rows from evicting each other. */
        size_t stride = (divide_up(group_at(table, 0).count, TILE_FEATURES) | 1) * TILE_FEATURES;
        *binding = (struct binding){
            .encoder = encoder,
            .table = table,
            .bound_count = count,
            .bound = calloc(count + 1, sizeof *binding->bound),
            .cells = group_buffer(table, sizeof *binding->cells),
            .tile = reallocarray(NULL, stride, TILE_FEATURES * sizeof *binding->tile),
            .tile_stride = stride,
        };
    }
    bool ok =
        (binding && binding->bound && binding->cells && binding->tile) || error_no_memory(error);
    if (ok && bind_all(binding, error))
        return binding;
    binding_free(binding);
    return NULL;
}

void binding_free(struct binding *binding)
{
    if (!binding)
        return;
    for (size_t i = 0; binding->bound && i < binding->bound_count; i++)
        matcher_close(&binding->bound[i].matcher);
    free(binding->bound);
    free(binding->cells);
    free(binding->tile);
    free(binding);
}

static bool read_cells(struct binding *binding, const struct bound_column *bound,
                       struct range group, struct error *error)
{
    const struct table *table = binding->table;
    if (table->columns[bound->source].missing < table->rows)
        return table->read(table, bound->source, group.first, group.count, binding->cells, error);
    for (size_t i = 0; i < group.count; i++)
        binding->cells[i] = NAN;
    return true;
}

static size_t place_of(const struct encoded_rows *rows, size_t row)
{
    return rows->places ? rows->places[row] : row;
}

static void flush_tile(const struct binding *binding, size_t first_feature, size_t features,
                       size_t count, const struct encoded_rows *rows)
{
    const float *tile = binding->tile;
    size_t stride = binding->tile_stride, width = binding->encoder->dense_width;
    for (size_t i = 0; i < count; i++) {
        size_t place = place_of(rows, i);
        if (place == NOT_LISTED)
            continue;
        float *row = rows->dense + place * width + first_feature;
#pragma GCC unroll 16
        for (size_t j = 0; j < features; j++)
            row[j] = tile[j * stride + i];
    }
}

static void encode_numbers(struct binding *binding, const struct input_column *column, size_t count,
                           const struct encoded_rows *rows)
{
    const struct encoder *encoder = binding->encoder;
    for (size_t i = column->first_feature; i < column->first_feature + column->feature_count; i++) {
        size_t lane = i % TILE_FEATURES;
        feature_apply(&encoder->features[i], column->fill, binding->cells, count,
                      binding->tile + lane * binding->tile_stride);
        if (lane + 1 == TILE_FEATURES || i + 1 == encoder->dense_width)
            flush_tile(binding, i - lane, lane + 1, count, rows);
    }
}

static uint32_t level_of(const struct bound_column *bound, double cell)
{
    return isnan(cell) ? MEANS_MISSING : matcher_find(&bound->matcher, cell);
}

static uint32_t label_of(const struct bound_column *bound, double cell)
{
    uint32_t level = level_of(bound, cell);
    return level == MEANS_MISSING ? NOT_LISTED : level;
}

static void encode_levels(struct binding *binding, const struct input_column *column,
                          struct bound_column *bound, size_t count, const struct encoded_rows *rows)
{
    for (size_t i = 0; i < count; i++) {
        size_t place = place_of(rows, i);
        if (place == NOT_LISTED)
            continue;
        uint32_t level = level_of(bound, binding->cells[i]);
        bound->unlisted += level == NOT_LISTED;
        rows->hot[place * binding->encoder->hot_count + column->hot_slot] =
            level == MEANS_MISSING ? column->missing_input : encoder_level_input(column, level);
    }
}

bool binding_encode(struct binding *binding, size_t first_row, size_t count,
                    const struct encoded_rows *rows, struct error *error)
{
    for (size_t i = 0; i < binding->encoder->column_count; i++) {
        const struct input_column *column = &binding->encoder->columns[i];
        if (!read_cells(binding, &binding->bound[i], (struct range){first_row, count}, error))
            return false;
        if (column->type == COLUMN_CATEGORY)
            encode_levels(binding, column, &binding->bound[i], count, rows);
        else if (rows->dense)
            encode_numbers(binding, column, count, rows);
    }
    return binding_encode_targets(binding, first_row, count, rows, error);
}

bool binding_encode_targets(struct binding *binding, size_t first_row, size_t count,
                            const struct encoded_rows *rows, struct error *error)
{
    const struct encoder *encoder = binding->encoder;
    for (size_t t = 0; t < binding->bound_count - encoder->column_count; t++) {
        const struct bound_column *bound = &binding->bound[encoder->column_count + t];
        const struct target_column *target = &encoder->targets[t];
        if (!read_cells(binding, bound, (struct range){first_row, count}, error))
            return false;
        for (size_t i = 0; i < count; i++) {
            size_t place = place_of(rows, i);
            double cell = binding->cells[i];
            if (place == NOT_LISTED)
                continue;
            if (encoder->task == TASK_CLASSIFICATION)
                rows->labels[place] = label_of(bound, cell);
            else
                rows->targets[place * encoder->target_count + t] =
                    (float)((cell - target->center) / target->stddev);
        }
    }
    return true;
}

bool binding_warn(const struct binding *binding, struct texts *warnings)
{
    for (size_t i = 0; i < binding->encoder->column_count; i++) {
        size_t unlisted = binding->bound[i].unlisted;
        if (unlisted &&
            !texts_add(warnings,
                       "the column \"%s\" has a category that was rare or never seen "
                       "in training, in %zu %s",
                       binding->encoder->columns[i].name, unlisted, unlisted == 1 ? "row" : "rows"))
            return false;
    }
    return true;
}
