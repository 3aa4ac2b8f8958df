#include "core/data/encode.h"

#include <math.h>
#include <string.h>

/* Cells come by column and leave by row. Features wait in a tile until they fill a cache line of
 * each row. */
enum { TILE_FEATURES = 16 };
enum { MOST_RANGE_WARNINGS = 5 };

struct bound_column {
    size_t source;
    struct matcher matcher;
    bool spells_numbers; /* it has True and False, where the encoder has 1 and 0 */
    bool strays;         /* its least or greatest number is far from training's */
    size_t odd_cells;    /* so far: levels that are not listed, or numbers that are far */
    double first_far;
};

struct binding {
    const struct encoder *encoder;
    const struct table *table;
    size_t bound_count;
    struct bound_column *bound; /* the inputs, then the targets if they are wanted */
    bool strays;                /* any column does */
    double *cells;
    float *tile;
    size_t tile_stride;
};

static const char *kind_name(enum column_type type)
{
    return type == COLUMN_NUMBER ? "numbers" : type == COLUMN_DATE ? "dates" : "text";
}

static bool holds_booleans(const struct column *column)
{
    return column->type == COLUMN_CATEGORY && are_booleans(&column->levels);
}

static bool is_far(const struct column_extent *extent, double cell)
{
    return (cell < extent->far_below || cell > extent->far_above) &&
           extent->far_below < extent->far_above;
}

/* `levels` is NULL for a column that must hold numbers or dates. */
static bool bind_column(struct bound_column *bound, const struct table *table, const char *name,
                        const struct vocabulary *levels, bool takes_booleans, struct error *error)
{
    const struct column *column = &table->columns[bound->source];
    if (column->missing == table->rows)
        return true;
    bound->spells_numbers = !levels && takes_booleans && holds_booleans(column);
    if (!levels && !column_holds_numbers(column) && !bound->spells_numbers)
        return error_set(error, ERROR_INVALID, "wrong_column_type",
                         "the column \"%s\" holds text here, but did not in training", name);
    if (!column_is_readable(column))
        return error_set(error, ERROR_INVALID, "wrong_column_type",
                         "the column \"%s\" has too many distinct values to be a category", name);
    return !levels || matcher_open(&bound->matcher, levels, table, column) ||
           error_no_memory(error);
}

static bool bind_input(struct bound_column *bound, const struct table *table,
                       const struct input_column *input, struct error *error)
{
    bool category = input->type == COLUMN_CATEGORY;
    if (!bind_column(bound, table, input->name, category ? &input->levels : nullptr,
                     !category && input_may_be_boolean(input), error))
        return false;
    const struct column *column = &table->columns[bound->source];
    if (category || column->missing == table->rows)
        return true;
    bound->strays = is_far(&input->extent, column->min) || is_far(&input->extent, column->max);
    if (column->type == input->type || bound->spells_numbers)
        return true;
    return error_set(error, ERROR_INVALID, "wrong_column_type",
                     "the column \"%s\" holds %s here, but held %s in training", input->name,
                     kind_name(column->type), kind_name(input->type));
}

/* Rows to predict on come in the encoder's order, and so need no index. */
static bool find_source(struct bound_column *bound, struct column_index *index, size_t likely,
                        const char *name, const char *key, struct error *error)
{
    const struct table *table = index->table;
    bound->source = likely;
    if (likely < table->column_count && strcmp(table->columns[likely].key, key) == 0)
        return true;
    if (!index->sorted && !column_index_open(index, table, error))
        return false;
    bound->source = column_index_find(index, key);
    return bound->source != NO_COLUMN ||
           error_set(error, ERROR_INVALID, "missing_column",
                     "the model needs the column \"%s\", which the data does not have", name);
}

static bool bind_all(struct binding *binding, struct error *error)
{
    const struct encoder *encoder = binding->encoder;
    const struct table *table = binding->table;
    const struct vocabulary *classes =
        encoder->task == TASK_CLASSIFICATION ? &encoder->classes : nullptr;
    struct column_index index = {.table = table};
    bool ok = true;
    for (size_t i = 0; ok && i < encoder->column_count; i++) {
        const struct input_column *input = &encoder->columns[i];
        ok = find_source(&binding->bound[i], &index, i, input->name, input->key, error) &&
             bind_input(&binding->bound[i], table, input, error);
        binding->strays |= binding->bound[i].strays;
    }
    for (size_t i = encoder->column_count; ok && i < binding->bound_count; i++) {
        const struct target_column *target = &encoder->targets[i - encoder->column_count];
        ok = find_source(&binding->bound[i], &index, i, target->name, target->key, error) &&
             bind_column(&binding->bound[i], table, target->name, classes, false, error);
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
            .tile = reallocarray(nullptr, stride, TILE_FEATURES * sizeof *binding->tile),
            .tile_stride = stride,
        };
    }
    bool ok =
        (binding && binding->bound && binding->cells && binding->tile) || error_no_memory(error);
    if (ok && bind_all(binding, error))
        return binding;
    binding_free(binding);
    return nullptr;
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
    const struct column *column = &table->columns[bound->source];
    double *cells = binding->cells;
    if (column->missing == table->rows) {
        for (size_t i = 0; i < group.count; i++)
            cells[i] = NAN;
        return true;
    }
    if (!table->read(table, bound->source, group.first, group.count, cells, error))
        return false;
    for (size_t i = 0; bound->spells_numbers && i < group.count; i++)
        if (!isnan(cells[i]))
            cells[i] = boolean_spelled(column->levels.items[(size_t)cells[i]]);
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
        bound->odd_cells += level == NOT_LISTED;
        rows->hot[place * binding->encoder->hot_count + column->hot_slot] =
            level == MEANS_MISSING ? column->missing_input : encoder_level_input(column, level);
    }
}

static void count_far(const struct binding *binding, const struct input_column *column,
                      struct bound_column *bound, size_t count, const struct encoded_rows *rows)
{
    for (size_t i = 0; i < count; i++)
        if (place_of(rows, i) != NOT_LISTED && is_far(&column->extent, binding->cells[i]) &&
            !bound->odd_cells++)
            bound->first_far = binding->cells[i];
}

bool binding_encode(struct binding *binding, size_t first_row, size_t count,
                    const struct encoded_rows *rows, struct error *error)
{
    for (size_t i = 0; i < binding->encoder->column_count; i++) {
        const struct input_column *column = &binding->encoder->columns[i];
        if (!read_cells(binding, &binding->bound[i], (struct range){first_row, count}, error))
            return false;
        if (column->sentinels.first)
            sentinels_blank(column->sentinels, binding->cells, count);
        if (binding->bound[i].strays)
            count_far(binding, column, &binding->bound[i], count, rows);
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
        sentinels_blank(target->sentinels, binding->cells, count);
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

bool binding_warns_of_cells(const struct binding *binding)
{
    return binding->strays || binding->encoder->hot_count;
}

static bool warn_of_cells(const struct input_column *input, const struct bound_column *bound,
                          struct texts *warnings)
{
    const size_t count = bound->odd_cells;
    const char *rows = count == 1 ? "row" : "rows";
    if (input->type == COLUMN_CATEGORY)
        return texts_add(warnings,
                         "the column \"%s\" has a category that was rare or never seen "
                         "in training, in %zu %s",
                         input->name, count, rows);
    if (input->type == COLUMN_DATE)
        return texts_add(warnings,
                         "the column \"%s\" has a date far outside training's range, in %zu %s; "
                         "check it, or train on data of that time",
                         input->name, count, rows);
    return texts_add(warnings,
                     "the column \"%s\" is far outside training's range of %g to %g in %zu %s, "
                     "as with %g; check its units, as the model can only guess there",
                     input->name, input->extent.min, input->extent.max, count, rows,
                     bound->first_far);
}

static bool warn_of_unit(const struct input_column *input, const struct column *column,
                         struct texts *warnings)
{
    const char *trained = input->notation.unit, *given = column->notation.unit;
    if (given && !trained)
        return texts_add(warnings,
                         "the column \"%s\" has numbers in \"%s\", but had no unit in training; "
                         "none is converted, so send them as in training",
                         input->name, given);
    if (given && strcmp(given, trained) != 0)
        return texts_add(warnings,
                         "the column \"%s\" has numbers in \"%s\", but had \"%s\" in training; "
                         "none is converted, so send them as in training",
                         input->name, given, trained);
    /* A bare 40 is how JSON says 40%, so only what looks like a fraction is suspect. */
    const double size = fmax(-column->min, column->max);
    if (!given && trained && *trained == '%' && size > 0 && size <= 1 &&
        fmax(-input->extent.min, input->extent.max) > 1)
        return texts_add(warnings,
                         "the column \"%s\" has no number above 1, but had percentages in "
                         "training; for 40%%, send 40 or \"40%%\", not 0.4",
                         input->name);
    return !column->notation.currency || !input->notation.currency ||
           column->notation.currency == input->notation.currency ||
           texts_add(warnings,
                     "the column \"%s\" has another currency than in training; none is "
                     "converted, so send it as in training",
                     input->name);
}

static bool warn_of_zone(const struct input_column *input, const struct column *column,
                         struct texts *warnings)
{
    if (input->notation.zone == ZONE_UNKNOWN)
        return true;
    if (input->notation.zone && !column->notation.zone)
        return texts_add(warnings,
                         "the column \"%s\" has times without an offset, unlike in training; they "
                         "are read as UTC, so add one, such as +02:00 or Z",
                         input->name);
    return input->notation.zone || column->notation.zone != ZONE_OFFSET ||
           texts_add(warnings,
                     "the column \"%s\" has times with an offset, unlike in training; they are "
                     "moved to UTC, so leave it out if training's times were local",
                     input->name);
}

static bool warn_of_notation(const struct input_column *input, const struct column *column,
                             struct texts *warnings)
{
    if (column->type == COLUMN_DATE)
        return warn_of_zone(input, column, warnings);
    return column->type != COLUMN_NUMBER ||
           !(input->notation.unit || column->notation.unit || column->notation.currency) ||
           warn_of_unit(input, column, warnings);
}

/* A few rows may all lack a cell that training's rows often lacked. */
static bool is_oddly_blank(const struct input_column *input, size_t rows)
{
    return pow(1 - input->extent.present_share, (double)rows) < (rows == 1 ? 0.02 : 0.002);
}

bool binding_warn(const struct binding *binding, struct texts *warnings)
{
    const struct table *table = binding->table;
    struct mention blank = {}, strays = {};
    size_t described = 0;
    for (size_t i = 0; i < binding->encoder->column_count; i++) {
        const struct input_column *input = &binding->encoder->columns[i];
        const struct bound_column *bound = &binding->bound[i];
        const struct column *column = &table->columns[bound->source];
        if (column->missing < table->rows) {
            if (!warn_of_notation(input, column, warnings))
                return false;
        } else if (is_oddly_blank(input, table->rows)) {
            mention_add(&blank, input->name);
        }
        if (!bound->odd_cells)
            continue;
        if (bound->strays && ++described > MOST_RANGE_WARNINGS)
            mention_add(&strays, input->name);
        else if (!warn_of_cells(input, bound, warnings))
            return false;
    }
    return (!strays.count ||
            texts_add(warnings, "also far outside training's range: %s", mention_text(&strays))) &&
           (!blank.count ||
            texts_add(warnings,
                      "blank or unreadable in every row, unlike in training: %s; the answers are "
                      "made without such a column, so check that it was sent",
                      mention_text(&blank)));
}
