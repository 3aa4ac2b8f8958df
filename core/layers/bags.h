/* A first layer's work on the bags of words in the current batch. */
#pragma once

#include "core/kernels/vector.h"
#include "core/layers/layer.h"

/* Weights, or their gradient, with a padded row for each input from `first` on. */
struct bag_table {
    struct matrix values;
    size_t first;
    bool by_columns; /* it is transposed, and needs no padding */
};

/* The items whose inputs the table has. */
INLINE struct bag items_within(struct bag bag, const struct bag_table *table)
{
    const size_t end =
        table->first + (table->by_columns ? table->values.columns : table->values.rows);
    const struct bag_item *item = bag.items;
    if (!bag.count || item[bag.count - 1].input < table->first || item->input >= end)
        return (struct bag){};
    for (size_t left = bag.count; left > 1; left -= left / 2)
        item += item[left / 2 - 1].input < table->first ? left / 2 : 0;
    size_t count = 0;
    while (item + count < bag.items + bag.count && item[count].input < end)
        count++;
    return (struct bag){item, count};
}

INLINE void add_scaled(float *sums, const float *values, float factor, size_t count)
{
    for (size_t i = 0; i < count; i += LANES)
        vector_store(sums + i, vector_load(sums + i) + factor * vector_load(values + i));
}

INLINE void weigh_bag(struct bag bag, const struct bag_table *table, float *row, bool backward)
{
    const struct matrix values = table->values;
    for (size_t i = 0; i < bag.count; i++) {
        const size_t index = bag.items[i].input - table->first;
        const float value = bag.items[i].value;
        if (!table->by_columns && backward)
            add_scaled(matrix_row(values, index), row, value, values.columns);
        else if (!table->by_columns)
            add_scaled(row, matrix_row(values, index), value, values.columns);
        for (size_t j = 0; table->by_columns && j < values.rows; j++)
            if (backward)
                matrix_row(values, j)[index] += value * row[j];
            else
                row[j] += value * matrix_row(values, j)[index];
    }
}

INLINE void weigh_bags(const struct workspace *work, size_t first_row, struct bag_table table,
                       struct matrix rows, bool backward)
{
    for (size_t row = 0; work->bag_count && row < rows.rows; row++) {
        const struct bag *bags = work->bags + work->rows[first_row + row] * work->bag_count;
        for (size_t slot = 0; slot < work->bag_count; slot++)
            weigh_bag(items_within(bags[slot], &table), &table, matrix_row(rows, row), backward);
    }
}

/* Adds each item's value times its weights to `out`, which has the batch's rows from `first_row`.
 */
INLINE void gather_bags(const struct workspace *work, size_t first_row, struct bag_table weights,
                        struct matrix out)
{
    weigh_bags(work, first_row, weights, out, false);
}

/* Adds the gradient of those weights, given that of the whole batch's outputs. */
INLINE void scatter_bags(const struct workspace *work, struct bag_table gradient, struct matrix dy)
{
    weigh_bags(work, 0, gradient, dy, true);
}
