#include "core/data/training_data.h"

#include "core/data/encode.h"

#include <math.h>
#include <sys/mman.h>

/* The split of the job's own table, and of its validation table if it has one. */
struct splits {
    struct split own, other;
};

/* The block's arrays. In each, the training rows come first and the validation rows next. */
struct encoding_block {
    const struct data_source *source;
    struct encoded_rows rows;
    float *weights;
    uint32_t next_place[SUBSET_VALIDATION + 1];
};

struct training_data training_data_sized(const struct encoder *encoder, size_t training_rows,
                                         size_t validation_rows)
{
    return (struct training_data){.train = encoder_examples(encoder, training_rows),
                                  .validation = encoder_examples(encoder, validation_rows)};
}

static bool split_tables(struct splits *splits, struct training_data *data,
                         const struct data_source *source, struct error *error)
{
    const struct encoder *encoder = source->encoder;
    if (!split_table(&splits->own, encoder, source->table, source->holdout, error) ||
        !split_require_training(&splits->own, error))
        return false;
    if (source->validation &&
        !split_table(&splits->other, encoder, source->validation, (struct holdout){1, 0}, error))
        return error->kind == ERROR_INVALID &&
               error_at(error, "/validation/dataset", "%s", error->detail);
    *data = training_data_sized(encoder, splits->own.training_rows,
                                splits->own.validation_rows + splits->other.validation_rows);
    return true;
}

static bool warn_of_unused(const struct split *split, const char *table, bool unknown_classes,
                           struct texts *warnings)
{
    return !split->unused_rows ||
           texts_add(warnings, "left out %zu %s of the %s whose target is missing%s",
                     split->unused_rows, split->unused_rows == 1 ? "row" : "rows", table,
                     unknown_classes ? " or is a class that the model does not have" : "");
}

static bool warn_of_splits(const struct splits *splits, const struct data_source *source,
                           struct texts *warnings)
{
    const struct texts *classes = &source->encoder->classes.names;
    struct mention lone = {0};
    for (size_t i = 0; i < classes->count; i++)
        if (splits->own.class_rows[i] == 1)
            mention_add(&lone, classes->items[i]);
    return warn_of_unused(&splits->own, "data set", source->inherited && classes->count,
                          warnings) &&
           warn_of_unused(&splits->other, "validation data set", classes->count, warnings) &&
           (!lone.count ||
            texts_add(warnings, "a class with a single row trains, but is not validated: %s",
                      mention_text(&lone)));
}

bool training_data_count(struct training_data *data, const struct data_source *source,
                         struct texts *warnings, struct error *error)
{
    struct splits splits = {0};
    bool ok = split_tables(&splits, data, source, error) &&
              (warn_of_splits(&splits, source, warnings) || error_no_memory(error));
    split_clear(&splits.own);
    split_clear(&splits.other);
    return ok;
}

static bool is_weighted(const struct data_source *source)
{
    return source->weight_key || source->class_weights || source->balance_classes;
}

size_t training_data_bytes(const struct training_data *data, const struct data_source *source)
{
    const struct encoder *encoder = source->encoder;
    size_t row_items =
        encoder->dense_width + encoder->hot_count + encoder->target_count + is_weighted(source);
    return (data->train.rows + data->validation.rows) * row_items * sizeof(float);
}

/* The block is mapped rather than allocated, so that its memory goes back to the system when it is
 * cleared. Huge pages make encoded it, and reading it in shuffled order, several times cheaper. */
static bool map_block(struct training_data *data, struct encoding_block *encoded,
                      struct error *error)
{
    const struct encoder *encoder = encoded->source->encoder;
    size_t size = training_data_bytes(data, encoded->source);
    size_t rows = data->train.rows + data->validation.rows;
    float *block = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED)
        return error_no_memory(error);
    madvise(block, size, MADV_HUGEPAGE);
    data->block = block;
    data->block_size = size;
    float *hot = block + rows * encoder->dense_width, *targets = hot + rows * encoder->hot_count;
    encoded->rows = (struct encoded_rows){.dense = block, .hot = (uint32_t *)hot};
    if (encoder->task == TASK_CLASSIFICATION)
        encoded->rows.labels = (uint32_t *)targets;
    else
        encoded->rows.targets = targets;
    encoded->weights = is_weighted(encoded->source) ? targets + rows * encoder->target_count : NULL;
    encoded->next_place[SUBSET_VALIDATION] = (uint32_t)data->train.rows;
    return true;
}

/* A table without the column, as a validation table may be, has rows of equal weight. Weights are
 * divided by the largest, so that they fit a float. */
static bool fill_weights(struct encoding_block *encoded, const struct table *table, size_t column,
                         struct range group, double *cells, struct error *error)
{
    if (column != NO_COLUMN && !table->read(table, column, group.first, group.count, cells, error))
        return false;
    for (size_t i = 0; i < group.count; i++)
        if (encoded->rows.places[i] != NOT_LISTED)
            encoded->weights[encoded->rows.places[i]] =
                column == NO_COLUMN ? 1 : (float)(cells[i] / table->columns[column].max);
    return true;
}

static bool fill_from(struct encoding_block *encoded, const struct table *table,
                      const struct split *split, struct error *error)
{
    const char *weight_key = encoded->source->weight_key;
    struct column_index index = {0};
    struct binding *binding = binding_new(encoded->source->encoder, table, true, error);
    uint32_t *places = group_buffer(table, sizeof *places);
    double *cells = group_buffer(table, sizeof *cells);
    bool ok = binding && ((places && cells) || error_no_memory(error)) &&
              column_index_open(&index, table, error);
    size_t weight_column = ok && weight_key ? column_index_find(&index, weight_key) : NO_COLUMN;
    encoded->rows.places = places;
    for (struct range g = group_at(table, 0); ok && g.count; g = group_after(table, g)) {
        for (size_t i = 0; i < g.count; i++) {
            enum subset part = split->subsets[g.first + i];
            places[i] = part == SUBSET_UNUSED ? NOT_LISTED : encoded->next_place[part]++;
        }
        ok = binding_encode(binding, g.first, g.count, &encoded->rows, error) &&
             (!encoded->weights || fill_weights(encoded, table, weight_column, g, cells, error));
    }
    column_index_close(&index);
    binding_free(binding);
    free(places);
    free(cells);
    return ok;
}

static bool weigh_classes(struct encoding_block *encoded, const struct training_data *data,
                          struct error *error)
{
    const struct data_source *source = encoded->source;
    const uint32_t *labels = encoded->rows.labels;
    if (!labels)
        return true;
    size_t *class_rows = calloc(source->encoder->classes.names.count, sizeof *class_rows);
    if (!class_rows)
        return error_no_memory(error);
    for (size_t i = 0; i < data->train.rows; i++)
        class_rows[labels[i]]++;
    for (size_t i = 0; i < data->train.rows + data->validation.rows; i++) {
        if (source->class_weights)
            encoded->weights[i] *= (float)source->class_weights[labels[i]];
        if (source->balance_classes)
            encoded->weights[i] /= (float)max_size(class_rows[labels[i]], 1);
    }
    free(class_rows);
    return true;
}

static bool normalize_weights(float *weights, size_t rows, const char *part, struct error *error)
{
    double sum = 0;
    for (size_t i = 0; i < rows; i++)
        sum += weights[i];
    if (rows && sum == 0)
        return error_set(error, ERROR_INVALID, "zero_weights", "every %s row has a weight of 0",
                         part);
    for (size_t i = 0; i < rows; i++)
        weights[i] = (float)(weights[i] * (double)rows / sum);
    return true;
}

static bool finish_weights(struct encoding_block *encoded, const struct training_data *data,
                           struct error *error)
{
    size_t rows = data->train.rows;
    return weigh_classes(encoded, data, error) &&
           normalize_weights(encoded->weights, rows, "training", error) &&
           normalize_weights(encoded->weights + rows, data->validation.rows, "validation", error);
}

static void point_at(struct examples *examples, const struct encoding_block *encoded,
                     size_t first_row)
{
    const struct encoded_rows *rows = &encoded->rows;
    examples->dense = rows->dense + first_row * examples->dense_width;
    examples->hot = rows->hot + first_row * examples->hot_count;
    if (rows->labels)
        examples->labels = rows->labels + first_row;
    else
        examples->targets = rows->targets + first_row * encoded->source->encoder->target_count;
    examples->weights = encoded->weights ? encoded->weights + first_row : NULL;
}

bool training_data_encode(struct training_data *data, const struct data_source *source,
                          struct error *error)
{
    struct splits splits = {0};
    struct encoding_block encoded = {.source = source};
    *data = (struct training_data){0};
    bool ok =
        split_tables(&splits, data, source, error) && map_block(data, &encoded, error) &&
        fill_from(&encoded, source->table, &splits.own, error) &&
        (!source->validation || fill_from(&encoded, source->validation, &splits.other, error)) &&
        (!encoded.weights || finish_weights(&encoded, data, error));
    if (ok) {
        point_at(&data->train, &encoded, 0);
        point_at(&data->validation, &encoded, data->train.rows);
    }
    split_clear(&splits.own);
    split_clear(&splits.other);
    return ok;
}

void training_data_clear(struct training_data *data)
{
    if (data->block)
        munmap(data->block, data->block_size);
    *data = (struct training_data){0};
}
