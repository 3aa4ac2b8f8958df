#include "core/data/training_data.h"

#include "core/base/arena.h"
#include "core/data/encode.h"

#include <sys/mman.h>

/* The split of the job's own table, and of its validation table if it has one. */
struct splits {
    struct split own, other;
};

/* The block's arrays. In each, training rows come first, then validation rows, then known ones. A
 * row that is more than one of those is there more than once. */
struct encoding_block {
    const struct data_source *source;
    struct row_counts counts;
    struct encoded_rows rows;
    float *weights;
    uint32_t *withheld;
    /* These start at the first validation row. */
    uint32_t *table_rows;
    uint8_t *folds, *buckets;
    double *truth;

    /* The next free places; held-out rows are sorted by fold. */
    uint32_t next_training, next_validation[MAX_FOLDS], next_known[MAX_FOLDS];
};

static bool split_tables(struct splits *splits, struct row_counts *counts,
                         const struct data_source *source, struct error *error)
{
    const struct encoder *encoder = source->encoder;
    const struct holdout whole = {.fraction = 1, .learnt = source->holdout.learnt};
    if (!split_table(&splits->own, encoder, source->table, source->holdout, error) ||
        !split_require_training(&splits->own, error))
        return false;
    if (source->validation &&
        !split_table(&splits->other, encoder, source->validation, whole, error))
        return error->kind == ERROR_INVALID &&
               error_at(error, "/validation/dataset", "%s", error->detail);
    splits->other.training_rows = 0; /* what an ancestor learnt there is only left out */
    *counts = (struct row_counts){splits->own.training_rows,
                                  splits->own.validation_rows + splits->other.validation_rows,
                                  splits->own.known_rows,
                                  encoder->classes.names.count == 2 &&
                                      splits->own.class_rows[0] < splits->own.class_rows[1],
                                  (source->validation ? &splits->other : &splits->own)->learnt_rows,
                                  .classes = encoder->classes.names.count};
    for (size_t i = 0; i < counts->classes; i++) {
        const size_t rows = splits->own.class_rows[i];
        if (rows && (!counts->rarest_class || rows < counts->rarest_class))
            counts->rarest_class = rows;
        if (rows > counts->commonest_class)
            counts->commonest_class = rows;
    }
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
    struct mention lone = {};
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

bool training_data_count(struct row_counts *counts, const struct data_source *source,
                         struct texts *warnings, struct error *error)
{
    struct splits splits = {};
    bool ok = split_tables(&splits, counts, source, error) &&
              (warn_of_splits(&splits, source, warnings) || error_no_memory(error));
    split_clear(&splits.own);
    split_clear(&splits.other);
    return ok;
}

static bool is_weighted(const struct data_source *source)
{
    return source->weight_key || source->class_weights || source->balance_classes;
}

static void take_arrays(struct encoding_block *block, struct arena *arena)
{
    const struct encoder *encoder = block->source->encoder;
    const size_t held = block->counts.validation + block->counts.known,
                 rows = block->counts.training + held;
    const size_t targets = encoder->task == TASK_REGRESSION ? encoder->target_count : 0;
    const bool has_folds = holdout_networks(&block->source->holdout) > 0;
    block->rows.dense = arena_take(arena, rows, encoder->dense_width * sizeof(float));
    block->rows.hot = arena_take(arena, rows, encoder->hot_count * sizeof(uint32_t));
    block->rows.labels = arena_take(arena, targets ? 0 : rows, sizeof(uint32_t));
    block->rows.targets = arena_take(arena, rows, targets * sizeof(float));
    block->weights = arena_take(arena, is_weighted(block->source) ? rows : 0, sizeof(float));
    block->withheld = arena_take(arena, has_folds ? block->counts.training : 0, sizeof(uint32_t));
    block->table_rows = arena_take(arena, held, sizeof *block->table_rows);
    block->folds = arena_take(arena, held, sizeof *block->folds);
    block->buckets = arena_take(arena, held, sizeof *block->buckets);
    block->truth = arena_take(arena, held, targets * sizeof *block->truth);
}

struct training_data training_data_sized(const struct data_source *source, struct row_counts counts)
{
    struct arena arena = {};
    take_arrays(&(struct encoding_block){source, .counts = counts}, &arena);
    return (struct training_data){.train = encoder_examples(source->encoder, counts.training),
                                  .validation.examples =
                                      encoder_examples(source->encoder, counts.validation),
                                  .known.examples = encoder_examples(source->encoder, counts.known),
                                  .folds = holdout_networks(&source->holdout),
                                  .kind = source->holdout.kind,
                                  .block_size = arena.used};
}

/* The block is mapped rather than allocated, so that its memory goes back to the system when it is
 * cleared. Huge pages make filling it, and reading it in shuffled order, several times cheaper. */
static bool map_block(struct training_data *data, struct encoding_block *block, struct error *error)
{
    *data = training_data_sized(block->source, block->counts);
    void *start =
        mmap(nullptr, data->block_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return error_no_memory(error);
    madvise(start, data->block_size, MADV_HUGEPAGE);
    data->block = start;
    take_arrays(block, &(struct arena){.start = start});
    return true;
}

/* Sets where each fold's rows start, from `first` on. */
static void find_fold_starts(uint32_t *starts, size_t first, const uint8_t *folds, size_t rows)
{
    size_t counts[UINT8_MAX + 1] = {};
    for (size_t row = 0; row < rows; row++)
        counts[folds[row]]++;
    for (size_t fold = 0; fold < MAX_FOLDS; first += counts[fold++])
        starts[fold] = (uint32_t)first;
}

enum row_role { AS_TRAINING, AS_VALIDATION, AS_KNOWN, ROLES };

/* The place of a row in one role, or NOT_LISTED. */
static uint32_t place_row(struct encoding_block *block, const struct split *split, size_t row,
                          enum row_role role, bool may_train)
{
    if (role == AS_TRAINING) {
        if (!may_train || !split_trains(split, row))
            return NOT_LISTED;
        if (block->withheld)
            block->withheld[block->next_training] = split_withheld(split, row);
        return block->next_training++;
    }
    const uint8_t fold = (role == AS_KNOWN ? split->known_folds : split->folds)[row];
    if (fold >= NO_FOLD)
        return NOT_LISTED;
    const uint32_t place = (role == AS_KNOWN ? block->next_known : block->next_validation)[fold]++;
    const size_t held = place - block->counts.training;
    block->table_rows[held] = (uint32_t)row;
    block->folds[held] = fold;
    block->buckets[held] = split->buckets[row];
    return place;
}

static void copy_items(void *array, size_t item_size, size_t from, size_t to)
{
    if (array)
        memcpy((char *)array + to * item_size, (char *)array + from * item_size, item_size);
}

static void copy_row(const struct encoding_block *block, size_t from, size_t to)
{
    const struct encoder *encoder = block->source->encoder;
    copy_items(block->rows.dense, encoder->dense_width * sizeof(float), from, to);
    copy_items(block->rows.hot, encoder->hot_count * sizeof(uint32_t), from, to);
    copy_items(block->rows.labels, sizeof(uint32_t), from, to);
    copy_items(block->rows.targets, encoder->target_count * sizeof(float), from, to);
    copy_items(block->weights, sizeof(float), from, to);
}

/* One table on its way into the block. */
struct table_filler {
    const struct table *table;
    const struct split *split;
    struct binding *binding;
    struct column_index index;
    double *cells;
    uint32_t *encoded_at;      /* for each row of the group at hand, */
    uint32_t (*places)[ROLES]; /* and all the places that it goes to */
};

/* A table without the column, as a validation table may be, has rows of equal weight. Weights are
 * divided by the largest, so that they fit a float. */
static bool fill_weights(const struct encoding_block *block, const struct table_filler *filler,
                         struct range group, struct error *error)
{
    const struct table *table = filler->table;
    const char *key = block->source->weight_key;
    const size_t column = key ? column_index_find(&filler->index, key) : NO_COLUMN;
    if (column != NO_COLUMN &&
        !table->read(table, column, group.first, group.count, filler->cells, error))
        return false;
    for (size_t i = 0; i < group.count; i++)
        if (filler->encoded_at[i] != NOT_LISTED)
            block->weights[filler->encoded_at[i]] =
                column == NO_COLUMN ? 1 : (float)(filler->cells[i] / table->columns[column].max);
    return true;
}

static bool fill_truth(const struct encoding_block *block, const struct table_filler *filler,
                       struct range group, struct error *error)
{
    const struct encoder *encoder = block->source->encoder;
    for (size_t t = 0; t < encoder->target_count; t++) {
        const size_t column = column_index_find(&filler->index, encoder->targets[t].key);
        if (!filler->table->read(filler->table, column, group.first, group.count, filler->cells,
                                 error))
            return false;
        for (size_t i = 0; i < group.count; i++)
            for (enum row_role role = AS_VALIDATION; role < ROLES; role++)
                if (filler->places[i][role] != NOT_LISTED)
                    block->truth[(filler->places[i][role] - block->counts.training) *
                                     encoder->target_count +
                                 t] = filler->cells[i];
    }
    return true;
}

static bool fill_group(struct encoding_block *block, const struct table_filler *filler,
                       struct range group, struct error *error)
{
    const bool may_train = filler->split->training_rows > 0;
    for (size_t i = 0; i < group.count; i++) {
        filler->encoded_at[i] = NOT_LISTED;
        for (enum row_role role = 0; role < ROLES; role++) {
            filler->places[i][role] =
                place_row(block, filler->split, group.first + i, role, may_train);
            filler->encoded_at[i] =
                (uint32_t)min_size(filler->encoded_at[i], filler->places[i][role]);
        }
    }
    block->rows.places = filler->encoded_at;
    if (!binding_encode(filler->binding, group.first, group.count, &block->rows, error) ||
        (block->weights && !fill_weights(block, filler, group, error)) ||
        (block->truth && !fill_truth(block, filler, group, error)))
        return false;
    for (size_t i = 0; i < group.count; i++)
        for (enum row_role role = AS_VALIDATION; role < ROLES; role++)
            if (filler->places[i][role] != NOT_LISTED &&
                filler->places[i][role] != filler->encoded_at[i])
                copy_row(block, filler->encoded_at[i], filler->places[i][role]);
    return true;
}

static bool fill_from(struct encoding_block *block, const struct table *table,
                      const struct split *split, struct error *error)
{
    const struct row_counts counts = block->counts;
    find_fold_starts(block->next_validation, counts.training, split->folds, table->rows);
    find_fold_starts(block->next_known, counts.training + counts.validation, split->known_folds,
                     table->rows);
    struct table_filler filler = {table,
                                  split,
                                  binding_new(block->source->encoder, table, true, error),
                                  .cells = group_buffer(table, sizeof *filler.cells),
                                  .encoded_at = group_buffer(table, sizeof *filler.encoded_at),
                                  .places = group_buffer(table, sizeof *filler.places)};
    bool ok = filler.binding &&
              ((filler.cells && filler.encoded_at && filler.places) || error_no_memory(error)) &&
              column_index_open(&filler.index, table, error);
    for (struct range g = group_at(table, 0); ok && g.count; g = group_after(table, g))
        ok = fill_group(block, &filler, g, error);
    column_index_close(&filler.index);
    binding_free(filler.binding);
    free(filler.cells);
    free(filler.encoded_at);
    free(filler.places);
    return ok;
}

/* The encoder has seen a fold's rows, so some of their inputs are ones that the fold's network
 * never trained on: a level of their own, or a bin of later times. The served network will meet new
 * rows without those, so take them away. `highest` has room for each input. */
static void hide_unseen_inputs(const struct encoding_block *block, size_t fold, float *highest)
{
    const struct data_source *source = block->source;
    const struct encoder *encoder = source->encoder;
    const size_t width = encoder->dense_width, slots = encoder->hot_count,
                 training = block->counts.training;
    for (const struct input_column *column = encoder->columns;
         column < encoder->columns + encoder->column_count; column++) {
        const bool is_category = column->type == COLUMN_CATEGORY;
        if (!is_category && (source->holdout.kind != SPLIT_TIME || !source->holdout.key ||
                             strcmp(column->key, source->holdout.key) != 0))
            continue;
        const size_t first = column->first_feature, end = first + column->feature_count;
        for (size_t row = 0; row < training + block->counts.validation + block->counts.known;
             row++) {
            const bool trains = row < training && !(block->withheld[row] >> fold & 1);
            if (!trains && (row < training || block->folds[row - training] != fold))
                continue;
            uint32_t *hot =
                is_category ? &block->rows.hot[row * slots + column->hot_slot] : nullptr;
            if (hot && *hot != NO_HOT_INPUT && trains)
                highest[*hot] = 1;
            else if (hot && *hot != NO_HOT_INPUT && highest[*hot] < 1)
                *hot = column->other_input != NO_HOT_INPUT && highest[column->other_input] == 1
                           ? column->other_input
                           : NO_HOT_INPUT;
            for (size_t i = first; i < end; i++) {
                float *value = &block->rows.dense[row * width + i];
                if (trains)
                    highest[i] = fmaxf(highest[i], *value);
                else if (encoder->features[i].curve == CURVE_BIN)
                    *value = fminf(highest[i], *value);
            }
        }
    }
}

static bool hide_from_folds(const struct encoding_block *block, size_t folds, struct error *error)
{
    const size_t inputs = block->source->encoder->inputs;
    float *highest = calloc(inputs, sizeof *highest);
    if (!highest)
        return error_no_memory(error);
    for (size_t fold = 0; fold < folds; fold++) {
        for (size_t i = 0; i < inputs; i++)
            highest[i] = -INFINITY;
        hide_unseen_inputs(block, fold, highest);
    }
    free(highest);
    return true;
}

static bool weigh_classes(const struct encoding_block *block, struct error *error)
{
    const struct data_source *source = block->source;
    const uint32_t *labels = block->rows.labels;
    if (!labels)
        return true;
    size_t *class_rows = calloc(source->encoder->classes.names.count, sizeof *class_rows);
    if (!class_rows)
        return error_no_memory(error);
    for (size_t i = 0; i < block->counts.training; i++)
        class_rows[labels[i]]++;
    for (size_t i = 0; i < block->counts.training + block->counts.validation; i++) {
        if (source->class_weights)
            block->weights[i] *= (float)source->class_weights[labels[i]];
        if (source->balance_classes)
            block->weights[i] /= (float)max_size(class_rows[labels[i]], 1);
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

static bool finish_weights(const struct encoding_block *block, struct error *error)
{
    const size_t rows = block->counts.training;
    return weigh_classes(block, error) &&
           normalize_weights(block->weights, rows, "training", error) &&
           normalize_weights(block->weights + rows, block->counts.validation, "validation", error);
}

#define FROM(array, first) ((array) ? (array) + (first) : nullptr)

static void point_at(struct examples *examples, const struct encoding_block *block, size_t first)
{
    examples->dense = FROM(block->rows.dense, first * examples->dense_width);
    examples->hot = FROM(block->rows.hot, first * examples->hot_count);
    examples->labels = FROM(block->rows.labels, first);
    examples->targets = FROM(block->rows.targets, first * block->source->encoder->target_count);
    examples->weights = FROM(block->weights, first);
}

/* `first` counts from the first validation row. */
static void point_at_held_out(struct held_out *held, const struct encoding_block *block,
                              size_t first)
{
    point_at(&held->examples, block, block->counts.training + first);
    held->examples.folds = FROM(block->folds, first);
    held->table_rows = FROM(block->table_rows, first);
    held->buckets = FROM(block->buckets, first);
    held->truth = FROM(block->truth, first * block->source->encoder->target_count);
}

bool training_data_encode(struct training_data *data, const struct data_source *source,
                          struct error *error)
{
    struct splits splits = {};
    struct encoding_block block = {.source = source};
    *data = (struct training_data){};
    bool ok =
        split_tables(&splits, &block.counts, source, error) && map_block(data, &block, error) &&
        fill_from(&block, source->table, &splits.own, error) &&
        (!source->validation || fill_from(&block, source->validation, &splits.other, error)) &&
        (!data->folds || hide_from_folds(&block, data->folds, error)) &&
        (!block.weights || finish_weights(&block, error));
    if (ok) {
        point_at(&data->train, &block, 0);
        data->train.withheld = block.withheld;
        point_at_held_out(&data->validation, &block, 0);
        point_at_held_out(&data->known, &block, block.counts.validation);
    }
    split_clear(&splits.own);
    split_clear(&splits.other);
    return ok;
}

void training_data_clear(struct training_data *data)
{
    if (data->block)
        munmap(data->block, data->block_size);
    *data = (struct training_data){};
}
