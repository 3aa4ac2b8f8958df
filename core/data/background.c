#include "core/data/background.h"

#include "core/base/random.h"

enum { MAX_VALUES = 1 << 20, CANDIDATE_VALUES = 1 << 18, MAX_CANDIDATES_PER_ROW = 32 };
#define HOT_VARIANCE 0.25 /* the most that a one-hot input can have */

/* For each input, how far the chosen rows' sum is above what the candidates' mean would give. */
struct imbalance {
    const struct examples *train;
    size_t candidates;
    double *excess, *weights;
};

static size_t candidate(const struct imbalance *imbalance, size_t index)
{
    return random_stratified(random_key(0, RANDOM_BACKGROUND), index, imbalance->candidates,
                             imbalance->train->rows);
}

static double add_input(const struct imbalance *imbalance, size_t input, double value)
{
    const double before = imbalance->excess[input];
    imbalance->excess[input] += value;
    return imbalance->weights[input] * value * (2 * before + value);
}

/* Adds a multiple of a row, and returns the change in the weighted sum of squared excesses. */
static double add_row(const struct imbalance *imbalance, size_t row, double times)
{
    const struct examples *train = imbalance->train;
    double change = 0;
    for (size_t i = 0; i < train->dense_width; i++)
        change += add_input(imbalance, i, times * train->dense[row * train->dense_width + i]);
    for (size_t i = row * train->hot_count; i < (row + 1) * train->hot_count; i++)
        if (train->hot[i] != NO_HOT_INPUT)
            change += add_input(imbalance, train->hot[i], times);
    return change;
}

/* Starts with none of `rows` chosen. An input weighs the inverse of its variance. */
static void start_imbalance(const struct imbalance *imbalance, size_t inputs, size_t rows)
{
    const struct examples *train = imbalance->train;
    const double candidates = (double)imbalance->candidates;
    for (size_t i = 0; i < imbalance->candidates; i++)
        add_row(imbalance, candidate(imbalance, i), -(double)rows / candidates);
    for (size_t i = 0; i < imbalance->candidates; i++) {
        const size_t first = candidate(imbalance, i) * train->dense_width;
        for (size_t j = 0; j < train->dense_width; j++) {
            const double distance = train->dense[first + j] + imbalance->excess[j] / (double)rows;
            imbalance->weights[j] += distance * distance;
        }
    }
    for (size_t i = 0; i < inputs; i++) {
        const double variance =
            i < train->dense_width ? imbalance->weights[i] / candidates : HOT_VARIANCE;
        imbalance->weights[i] = variance > 1e-12 ? 1 / variance : 0;
    }
}

/* Each row comes from a stretch of its own. It starts as a random one, which keeps the sample's
 * spread, and gives way to any other that brings the means closer. */
static void balance(const struct imbalance *imbalance, struct row_buffer *background)
{
    const size_t rows = background->examples.rows, each = imbalance->candidates / rows;
    for (size_t i = 0; i < rows; i++)
        add_row(imbalance, candidate(imbalance, i * each), 1);
    for (size_t i = 0; i < rows; i++) {
        size_t chosen = candidate(imbalance, i * each);
        for (size_t j = 1; j < each; j++) {
            const size_t other = candidate(imbalance, i * each + j);
            const double removal = add_row(imbalance, chosen, -1);
            if (removal + add_row(imbalance, other, 1) < 0) {
                chosen = other;
            } else {
                add_row(imbalance, other, -1);
                add_row(imbalance, chosen, 1);
            }
        }
        row_buffer_set_row(background, i, (struct row_at){imbalance->train, chosen});
    }
}

static size_t bags_in(const struct row_buffer *background)
{
    return background->examples.rows * background->examples.bag_count;
}

/* The model outlives the training rows. */
static bool own_words(struct row_buffer *background)
{
    for (struct bag *bag = background->bags; bag < background->bags + bags_in(background); bag++) {
        struct bag_item *items = bag_store_take(&background->words, bag->count);
        if (!items)
            return false;
        bag->items = bag->count ? memcpy(items, bag->items, bag->count * sizeof *items) : nullptr;
    }
    return true;
}

bool background_choose(struct row_buffer *background, const struct encoder *encoder,
                       const struct examples *train, struct error *error)
{
    const size_t rows =
        min_size(min_size(BACKGROUND_ROWS, train->rows), rows_holding(encoder, MAX_VALUES));
    const size_t most = min_size(train->rows, rows_holding(encoder, CANDIDATE_VALUES));
    const size_t each = max_size(1, min_size(most / rows, MAX_CANDIDATES_PER_ROW));
    double *room = calloc(2 * encoder->inputs, sizeof *room);
    const bool ok =
        row_buffer_open(background, encoder, rows, error) && (room || error_no_memory(error));
    if (ok) {
        const struct imbalance imbalance = {train, rows * each, room, room + encoder->inputs};
        start_imbalance(&imbalance, encoder->inputs, rows);
        balance(&imbalance, background);
    }
    free(room);
    return ok && (own_words(background) || error_no_memory(error));
}

bool background_make_up(struct row_buffer *background, const struct encoder *encoder,
                        struct error *error)
{
    if (!row_buffer_open(background, encoder, 1, error))
        return false;
    for (size_t i = 0; i < encoder->hot_count; i++)
        background->hot[i] = NO_HOT_INPUT;
    for (const struct input_column *column = encoder->columns;
         column < encoder->columns + encoder->column_count; column++)
        for (size_t i = 0; i < column->feature_count; i++)
            feature_apply(&encoder->features[column->first_feature + i], column->fill,
                          &column->fill, 1, &background->dense[column->first_feature + i]);
    return true;
}

static void archive_inputs(struct archive *archive, const struct row_buffer *background)
{
    const struct examples *form = &background->examples;
    archive_vector(archive, "dense", DTYPE_F32, background->dense, form->rows * form->dense_width,
                   sizeof *background->dense);
    archive_vector(archive, "hot", DTYPE_U32, background->hot, form->rows * form->hot_count,
                   sizeof *background->hot);
}

static void archive_bag(struct archive *archive, struct bag_item *items, size_t count)
{
    ARCHIVE_MEMBERS(archive, "inputs", items, count, input);
    ARCHIVE_MEMBERS(archive, "values", items, count, value);
}

static bool read_bags(struct row_buffer *background, const struct encoder *encoder,
                      struct archive *archive)
{
    for (size_t i = 0; i < bags_in(background); i++) {
        archive_prefix(archive, "background.bags.%zu.", i);
        const size_t count = archive_get(archive, "inputs", DTYPE_U32).count;
        struct bag_item *items = bag_store_take(&background->words, count);
        if (!items)
            return false;
        archive_bag(archive, memset(items, 0, count * sizeof *items), count);
        for (size_t j = 0; j < count; j++)
            archive_require(archive,
                            items[j].input < encoder->inputs &&
                                items[j].input >= (j ? items[j - 1].input + 1
                                                     : encoder->inputs - encoder->term_count));
        background->bags[i] = (struct bag){items, count};
    }
    return true;
}

void background_write(const struct row_buffer *background, struct archive *archive)
{
    if (!background->examples.rows)
        return;
    archive_prefix(archive, "background.");
    ARCHIVE_VALUE(archive, "rows", (uint64_t){background->examples.rows});
    archive_inputs(archive, background);
    for (size_t i = 0; i < bags_in(background); i++) {
        archive_prefix(archive, "background.bags.%zu.", i);
        archive_bag(archive, (struct bag_item *)background->bags[i].items,
                    background->bags[i].count);
    }
}

bool background_read(struct row_buffer *background, const struct encoder *encoder,
                     struct archive *archive, struct error *error)
{
    uint64_t rows = 0;
    archive_prefix(archive, "background.");
    if (!archive_has(archive, "rows"))
        return true;
    ARCHIVE_VALUE(archive, "rows", rows);
    if (!archive_require(archive, rows > 0 && rows <= BACKGROUND_ROWS))
        return true;
    if (!row_buffer_open(background, encoder, rows, error))
        return false;
    archive_inputs(archive, background);
    for (const uint32_t *hot = background->hot; hot < background->hot + rows * encoder->hot_count;
         hot++)
        archive_require(archive, *hot == NO_HOT_INPUT ||
                                     (*hot >= encoder->dense_width && *hot < encoder->inputs));
    return read_bags(background, encoder, archive) || error_no_memory(error);
}
