#include "core/data/row_buffer.h"

#include <string.h>

bool row_buffer_open(struct row_buffer *buffer, const struct encoder *encoder, size_t rows,
                     struct error *error)
{
    struct examples form = encoder_examples(encoder, rows);
    form.dense = buffer->dense = calloc(rows * form.dense_width + 1, sizeof *buffer->dense);
    form.hot = buffer->hot = calloc(rows * form.hot_count + 1, sizeof *buffer->hot);
    form.bags = buffer->bags = calloc(rows * form.bag_count + 1, sizeof *buffer->bags);
    buffer->words = (struct bag_store){};
    buffer->examples = form;
    return (buffer->dense && buffer->hot && buffer->bags) || error_no_memory(error);
}

void row_buffer_clear(struct row_buffer *buffer)
{
    free(buffer->dense);
    free(buffer->hot);
    free(buffer->bags);
    bag_store_clear(&buffer->words);
    *buffer = (struct row_buffer){};
}

size_t rows_holding(const struct encoder *encoder, size_t values)
{
    return divide_up(values, encoder->dense_width + encoder->hot_count + encoder->bag_count +
                                 2 * (size_t)encoder->mean_terms);
}

/* Some places in a row of `examples.dense`, `examples.hot` and `examples.bags`. */
struct places {
    struct range dense, hot, bags;
};

static struct places places_of(const struct encoder *encoder, size_t index)
{
    const struct input_column *column = &encoder->columns[index];
    return (struct places){{column->first_feature, column->feature_count},
                           {column->hot_slot, column->type == COLUMN_CATEGORY},
                           {column->bag_slot, column->type == COLUMN_TEXT}};
}

static const float *dense_at(struct row_at at, size_t place)
{
    return at.examples->dense + at.row * at.examples->dense_width + place;
}

static const uint32_t *hot_at(struct row_at at, size_t place)
{
    return at.examples->hot + at.row * at.examples->hot_count + place;
}

static const struct bag *bag_at(struct row_at at, size_t place)
{
    return at.examples->bags + at.row * at.examples->bag_count + place;
}

static void copy(struct row_buffer *buffer, size_t row, struct places places, struct row_at from)
{
    if (places.dense.count)
        memcpy(buffer->dense + row * buffer->examples.dense_width + places.dense.first,
               dense_at(from, places.dense.first), places.dense.count * sizeof(float));
    if (places.hot.count)
        memcpy(buffer->hot + row * buffer->examples.hot_count + places.hot.first,
               hot_at(from, places.hot.first), places.hot.count * sizeof(uint32_t));
    if (places.bags.count)
        memcpy(buffer->bags + row * buffer->examples.bag_count + places.bags.first,
               bag_at(from, places.bags.first), places.bags.count * sizeof(struct bag));
}

void row_buffer_set_row(struct row_buffer *buffer, size_t row, struct row_at from)
{
    const struct examples *form = &buffer->examples;
    copy(buffer, row,
         (struct places){{0, form->dense_width}, {0, form->hot_count}, {0, form->bag_count}}, from);
}

/* A number's quantile lies apart from its features. */
static struct places quantile_of(const struct encoder *encoder, size_t index)
{
    const struct input_column *column = &encoder->columns[index];
    return (struct places){.dense = {column->quantile_input, column->edge_count > 0}};
}

void row_buffer_set_column(struct row_buffer *buffer, size_t row, const struct encoder *encoder,
                           size_t column, struct row_at from)
{
    copy(buffer, row, quantile_of(encoder, column), from);
    copy(buffer, row, places_of(encoder, column), from);
}

static bool bags_differ(const struct bag *a, const struct bag *b)
{
    return a->count != b->count ||
           (a->count && memcmp(a->items, b->items, a->count * sizeof *a->items) != 0);
}

static bool differ(struct places places, struct row_at a, struct row_at b)
{
    const struct range dense = places.dense, hot = places.hot;
    if (places.bags.count)
        return bags_differ(bag_at(a, places.bags.first), bag_at(b, places.bags.first));
    return (dense.count && memcmp(dense_at(a, dense.first), dense_at(b, dense.first),
                                  dense.count * sizeof(float)) != 0) ||
           (hot.count &&
            memcmp(hot_at(a, hot.first), hot_at(b, hot.first), hot.count * sizeof(uint32_t)) != 0);
}

bool column_differs(const struct encoder *encoder, size_t column, struct row_at a, struct row_at b)
{
    return differ(places_of(encoder, column), a, b) || differ(quantile_of(encoder, column), a, b);
}
