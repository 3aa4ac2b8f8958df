#include "core/data/encoder.h"

#include "core/base/cpu.h"

#include <string.h>

const char *const task_names[] = {"classification", "regression", nullptr};

void encoder_free(struct encoder *encoder)
{
    if (!encoder)
        return;
    for (size_t i = 0; i < encoder->column_count; i++) {
        free(encoder->columns[i].name);
        free(encoder->columns[i].key);
        vocabulary_clear(&encoder->columns[i].levels);
        free(encoder->columns[i].lexicon.terms);
    }
    for (size_t i = 0; i < encoder->target_count; i++) {
        free(encoder->targets[i].name);
        free(encoder->targets[i].key);
    }
    vocabulary_clear(&encoder->classes);
    free(encoder->columns);
    free(encoder->features);
    free(encoder->edges);
    free(encoder->targets);
    free(encoder);
}

void encoder_lay_out(struct encoder *encoder)
{
    encoder->feature_count = encoder->edge_count = encoder->quantile_count = encoder->hot_count = 0;
    for (size_t i = 0; i < encoder->column_count; i++) {
        encoder->columns[i].first_feature = encoder->feature_count;
        encoder->feature_count += encoder->columns[i].feature_count;
        encoder->columns[i].first_edge = encoder->edge_count;
        encoder->edge_count += encoder->columns[i].edge_count;
    }
    for (size_t i = 0; i < encoder->column_count; i++)
        if (encoder->columns[i].edge_count)
            encoder->columns[i].quantile_input = encoder->feature_count + encoder->quantile_count++;
    encoder->dense_width = encoder->feature_count + encoder->quantile_count;
    size_t next = encoder->dense_width;
    for (size_t i = 0; i < encoder->column_count; i++) {
        struct input_column *column = &encoder->columns[i];
        if (column->type != COLUMN_CATEGORY)
            continue;
        column->hot_slot = encoder->hot_count++;
        column->first_input = (uint32_t)next;
        next += column->levels.names.count;
        if (column->other_input != NO_HOT_INPUT)
            column->other_input = (uint32_t)next++;
        if (column->missing_input != NO_HOT_INPUT)
            column->missing_input = (uint32_t)next++;
    }
    encoder->bag_count = encoder->term_count = 0;
    encoder->mean_terms = 0;
    for (size_t i = 0; i < encoder->column_count; i++) {
        struct input_column *column = &encoder->columns[i];
        if (column->type != COLUMN_TEXT)
            continue;
        column->bag_slot = encoder->bag_count++;
        column->first_input = (uint32_t)(next + encoder->term_count);
        encoder->term_count += column->lexicon.count;
        encoder->mean_terms += column->lexicon.mean_terms;
    }
    encoder->inputs = next + encoder->term_count;
}

bool encoder_borrow_notations(struct encoder *encoder, const struct table *table,
                              struct error *error)
{
    struct column_index index;
    const bool ok = column_index_open(&index, table, error);
    for (size_t i = 0; ok && i < encoder->column_count; i++) {
        const size_t place = column_index_find(&index, encoder->columns[i].key);
        if (place != NO_COLUMN)
            encoder->columns[i].notation = table->columns[place].notation;
    }
    column_index_close(&index);
    return ok;
}

static bool is_binned(const struct encoder *encoder)
{
    /* An unbounded value would swallow its neighbour when one is taken from the other. */
    for (size_t i = 0; i < encoder->feature_count; i++)
        if (encoder->features[i].curve == CURVE_LINEAR)
            return false;
    /* A column's value, and the bin that it falls in, break the runs of equal inputs in about four
     * places. */
    size_t numbers = encoder->column_count - encoder->hot_count - encoder->bag_count;
    return numbers > 0 && encoder->dense_width >= 10 * numbers;
}

struct examples encoder_examples(const struct encoder *encoder, size_t rows)
{
    return (struct examples){rows,
                             encoder->dense_width,
                             encoder->hot_count,
                             .quantile_count = encoder->quantile_count,
                             .binned = is_binned(encoder),
                             .bag_count = encoder->bag_count,
                             .term_count = encoder->term_count};
}

void sentinels_blank(struct sentinels sentinels, double *cells, size_t count)
{
    const double second = sentinels.second ? sentinels.second : sentinels.first;
    for (size_t i = 0; sentinels.first && i < count; i++)
        if (cells[i] == sentinels.first || cells[i] == second)
            cells[i] = NAN;
}

static inline double clip(double value, double limit)
{
    value = value < limit ? value : limit;
    return value > -limit ? value : -limit;
}

static inline float feature_of(enum feature_curve curve, struct feature feature, double fill,
                               double cell)
{
    bool missing = isnan(cell);
    double z = ((missing ? fill : cell) - feature.center) * feature.scale;
    z = clip(z, curve == CURVE_BIN ? 1 : FEATURE_MAX);
    if (curve == CURVE_SOFT_CLIP)
        z /= sqrt(1 + z * z * (1 / (SOFT_CLIP_LIMIT * SOFT_CLIP_LIMIT)));
    else if (curve == CURVE_SINE)
        z = sin(z);
    else if (curve == CURVE_MISSING)
        z = missing;
    return (float)(feature.gain * z);
}

[[gnu::always_inline]] static inline void apply_in_vectors(enum feature_curve curve,
                                                           struct feature feature, double fill,
                                                           const double *cells, size_t count,
                                                           float *values)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        values[i] = feature_of(curve, feature, fill, cells[i]);
}

VECTORIZED void feature_apply(const struct feature *feature, double fill, const double *cells,
                              size_t count, float *values)
{
    /* The curves that most cells take get loops of their own. */
    if (feature->curve == CURVE_LINEAR)
        apply_in_vectors(CURVE_LINEAR, *feature, fill, cells, count, values);
    else if (feature->curve == CURVE_BIN)
        apply_in_vectors(CURVE_BIN, *feature, fill, cells, count, values);
    else if (feature->curve == CURVE_SOFT_CLIP)
        apply_in_vectors(CURVE_SOFT_CLIP, *feature, fill, cells, count, values);
    else
        for (size_t i = 0; i < count; i++)
            values[i] = feature_of(feature->curve, *feature, fill, cells[i]);
}

void quantile_apply(const struct encoder *encoder, const struct input_column *column,
                    const double *cells, size_t count, float *values)
{
    const double *edges = encoder->edges + column->first_edge;
    const size_t bins = column->edge_count - 1;
    for (size_t i = 0; i < count; i++) {
        const double cell = isnan(cells[i]) ? column->fill : cells[i];
        size_t bin = 0;
        for (size_t left = bins; left > 1; left -= left / 2) /* a binary search, without branches */
            bin += edges[bin + left / 2] <= cell ? left / 2 : 0;
        const double half = edges[bin + 1] / 2 - edges[bin] / 2;
        const double within = clip((cell - (edges[bin] + half)) / half, 1);
        values[i] = (float)(((double)(2 * (int64_t)bin + 1) + within) / (double)bins - 1);
    }
}

/* The functions on numbers serve both writing and reading. */

static void archive_settings(struct archive *archive, struct encoder *encoder)
{
    archive_prefix(archive, "encoder.");
    ARCHIVE_VALUE(archive, "task", encoder->task);
    ARCHIVE_VALUE(archive, "scaling", encoder->encoding.scaling);
    ARCHIVE_VALUE(archive, "scale_targets", encoder->encoding.scale_targets);
    ARCHIVE_VALUE(archive, "bins", encoder->encoding.bins);
    ARCHIVE_VALUE(archive, "quantiles", encoder->encoding.quantiles);
    ARCHIVE_VALUE(archive, "min_level_rows", encoder->encoding.min_level_rows);
}

static void archive_columns(struct archive *archive, struct input_column *columns, size_t count)
{
    ARCHIVE_MEMBERS(archive, "columns.type", columns, count, type);
    ARCHIVE_MEMBERS(archive, "columns.fill", columns, count, fill);
    ARCHIVE_MEMBERS(archive, "columns.feature_count", columns, count, feature_count);
    ARCHIVE_MEMBERS(archive, "columns.edge_count", columns, count, edge_count);
    ARCHIVE_MEMBERS(archive, "columns.other_input", columns, count, other_input);
    ARCHIVE_MEMBERS(archive, "columns.missing_input", columns, count, missing_input);
    ARCHIVE_MEMBERS(archive, "columns.sentinels.first", columns, count, sentinels.first);
    ARCHIVE_MEMBERS(archive, "columns.sentinels.second", columns, count, sentinels.second);
    ARCHIVE_MEMBERS(archive, "columns.extent.present_share", columns, count, extent.present_share);
    ARCHIVE_MEMBERS(archive, "columns.extent.min", columns, count, extent.min);
    ARCHIVE_MEMBERS(archive, "columns.extent.max", columns, count, extent.max);
    ARCHIVE_MEMBERS(archive, "columns.extent.far_below", columns, count, extent.far_below);
    ARCHIVE_MEMBERS(archive, "columns.extent.far_above", columns, count, extent.far_above);
}

static void archive_features(struct archive *archive, struct feature *features, size_t count)
{
    ARCHIVE_MEMBERS(archive, "features.curve", features, count, curve);
    ARCHIVE_MEMBERS(archive, "features.center", features, count, center);
    ARCHIVE_MEMBERS(archive, "features.scale", features, count, scale);
    ARCHIVE_MEMBERS(archive, "features.gain", features, count, gain);
}

static void archive_targets(struct archive *archive, struct target_column *targets, size_t count)
{
    ARCHIVE_MEMBERS(archive, "targets.center", targets, count, center);
    ARCHIVE_MEMBERS(archive, "targets.stddev", targets, count, stddev);
    ARCHIVE_MEMBERS(archive, "targets.sentinels.first", targets, count, sentinels.first);
    ARCHIVE_MEMBERS(archive, "targets.sentinels.second", targets, count, sentinels.second);
    ARCHIVE_MEMBERS(archive, "targets.never_negative", targets, count, never_negative);
    ARCHIVE_MEMBERS(archive, "targets.log_link", targets, count, log_link);
}

static void write_vocabulary(struct archive *archive, const struct vocabulary *vocabulary)
{
    const struct texts *names = &vocabulary->names;
    archive_put_texts(archive, "names", names->items, names->count, sizeof *names->items);
    archive_put(archive, "values", DTYPE_F64, SHAPE(vocabulary->values ? names->count : 0),
                vocabulary->values);
}

void encoder_write(const struct encoder *encoder, struct archive *archive)
{
    struct input_column *columns = encoder->columns;
    struct target_column *targets = encoder->targets;
    archive_settings(archive, (struct encoder *)encoder);
    archive_put_texts(archive, "columns.name", &columns->name, encoder->column_count,
                      sizeof *columns);
    archive_put_texts(archive, "columns.key", &columns->key, encoder->column_count,
                      sizeof *columns);
    archive_columns(archive, columns, encoder->column_count);
    archive_features(archive, encoder->features, encoder->feature_count);
    archive_put(archive, "edges", DTYPE_F64, SHAPE(encoder->edge_count), encoder->edges);
    archive_put_texts(archive, "targets.name", &targets->name, encoder->target_count,
                      sizeof *targets);
    archive_put_texts(archive, "targets.key", &targets->key, encoder->target_count,
                      sizeof *targets);
    archive_targets(archive, targets, encoder->target_count);
    archive_prefix(archive, "encoder.classes.");
    write_vocabulary(archive, &encoder->classes);
    for (size_t i = 0; i < encoder->column_count; i++) {
        archive_prefix(archive, "encoder.columns.%zu.levels.", i);
        if (columns[i].type == COLUMN_CATEGORY)
            write_vocabulary(archive, &columns[i].levels);
        else if (columns[i].type == COLUMN_TEXT)
            lexicon_write(&columns[i].lexicon, archive);
    }
}

/* These return false if memory ran out, and leave any other failure in the archive. */

/* Zeroed items for the tensor of this name, and its count. */
static void *items_for(struct archive *archive, const char *name, enum dtype dtype, size_t size,
                       size_t *count)
{
    const size_t stored = archive_get(archive, name, dtype).count;
    void *items = calloc(stored + 1, size);
    *count = items ? stored : 0;
    return items;
}

static bool read_texts(struct archive *archive, const char *name, char **texts, size_t count,
                       size_t stride)
{
    struct stored_tensor tensor = archive_get(archive, name, DTYPE_TEXT);
    for (size_t i = 0; archive_require(archive, tensor.count == count) && i < count; i++)
        // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): the same member of each struct
        if (!(*(char **)((char *)texts + i * stride) = strdup(cursor_text(&tensor.data))))
            return false;
    return true;
}

static bool read_vocabulary(struct archive *archive, struct vocabulary *vocabulary)
{
    struct texts *names = &vocabulary->names;
    if (!(names->items = items_for(archive, "names", DTYPE_TEXT, sizeof(char *), &names->count)) ||
        !read_texts(archive, "names", names->items, names->count, sizeof(char *)))
        return false;
    double *values = nullptr;
    if (archive_get(archive, "values", DTYPE_F64).count > 0) {
        if (!(values = vocabulary->values = calloc(names->count + 1, sizeof *values)))
            return false;
        archive_vector(archive, "values", DTYPE_F64, values, names->count, sizeof *values);
    }
    for (size_t i = 1; i < names->count && names->items[i - 1] && names->items[i]; i++)
        archive_require(archive, values ? values[i - 1] < values[i]
                                        : strcmp(names->items[i - 1], names->items[i]) < 0);
    return true;
}

static bool read_inputs(struct archive *archive, struct encoder *encoder)
{
    struct input_column *columns = encoder->columns =
        items_for(archive, "columns.name", DTYPE_TEXT, sizeof *columns, &encoder->column_count);
    const size_t count = encoder->column_count;
    if (!columns || !read_texts(archive, "columns.name", &columns->name, count, sizeof *columns) ||
        !read_texts(archive, "columns.key", &columns->key, count, sizeof *columns))
        return false;
    archive_columns(archive, columns, count);
    size_t width = 0;
    struct feature *features = encoder->features =
        items_for(archive, "features.curve", DTYPE_U32, sizeof *features, &width);
    archive_features(archive, features, width);
    for (size_t i = 0; i < width; i++)
        archive_require(archive, features[i].curve < CURVE_COUNT && isfinite(features[i].center) &&
                                     isfinite(features[i].scale) && isfinite(features[i].gain));
    size_t edges = 0;
    encoder->edges = items_for(archive, "edges", DTYPE_F64, sizeof(double), &edges);
    archive_vector(archive, "edges", DTYPE_F64, encoder->edges, edges, sizeof(double));
    for (size_t i = 0; i < count; i++) {
        const bool category = columns[i].type == COLUMN_CATEGORY;
        const bool numbers = input_holds_numbers(&columns[i]);
        archive_require(archive, columns[i].type <= COLUMN_TEXT && isfinite(columns[i].fill) &&
                                     numbers == (columns[i].feature_count > 0) &&
                                     columns[i].feature_count <= width &&
                                     columns[i].edge_count <= (numbers ? edges : 0) &&
                                     columns[i].edge_count != 1);
        archive_prefix(archive, "encoder.columns.%zu.levels.", i);
        if (category && !read_vocabulary(archive, &columns[i].levels))
            return false;
        if (columns[i].type == COLUMN_TEXT && !lexicon_read(&columns[i].lexicon, archive))
            return false;
    }
    encoder_lay_out(encoder);
    archive_require(archive, encoder->feature_count == width && encoder->edge_count == edges &&
                                 encoder->inputs && encoder->inputs <= MAX_WIDTH);
    return features && encoder->edges;
}

static bool read_targets(struct archive *archive, struct encoder *encoder)
{
    archive_prefix(archive, "encoder.");
    struct target_column *targets = encoder->targets =
        items_for(archive, "targets.name", DTYPE_TEXT, sizeof *targets, &encoder->target_count);
    const size_t count = encoder->target_count;
    if (!targets || !read_texts(archive, "targets.name", &targets->name, count, sizeof *targets) ||
        !read_texts(archive, "targets.key", &targets->key, count, sizeof *targets))
        return false;
    archive_targets(archive, targets, count);
    for (size_t i = 0; i < count; i++)
        archive_require(archive, isfinite(targets[i].center) && isfinite(targets[i].stddev) &&
                                     targets[i].stddev > 0);
    archive_prefix(archive, "encoder.classes.");
    if (!read_vocabulary(archive, &encoder->classes))
        return false;
    archive_require(archive, encoder_outputs(encoder) &&
                                 (encoder->task == TASK_REGRESSION ||
                                  (encoder->task == TASK_CLASSIFICATION && count == 1)));
    return true;
}

struct encoder *encoder_read(struct archive *archive, struct error *error)
{
    struct encoder *encoder = calloc(1, sizeof *encoder);
    if (encoder) {
        archive_settings(archive, encoder);
        archive_require(archive, (uint64_t)encoder->encoding.scaling <= SCALING_NONE);
    }
    bool allocated = encoder && read_inputs(archive, encoder) && read_targets(archive, encoder);
    if (allocated ? archive_check(archive, "damaged_encoder", "encoder", error)
                  : error_no_memory(error))
        return encoder;
    encoder_free(encoder);
    return nullptr;
}

void encoder_save(const struct encoder *encoder, struct bytes *out)
{
    struct archive archive = archive_create(out);
    encoder_write(encoder, &archive);
    archive_finish(&archive);
}

struct encoder *encoder_load(struct cursor bytes, struct error *error)
{
    struct archive archive = archive_open(bytes);
    return encoder_read(&archive, error);
}
