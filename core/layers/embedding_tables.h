/* An embedding as other programs apply it: three tables, with the gains multiplied in. */
#pragma once

#include "core/layers/layer.h"

struct embedding_table {
    struct shape shape;
    const float *values;
};

struct embedding_tables {
    struct embedding_table knots;  /* quantiles x (bins + 1) x units, equally spaced from -1 to 1 */
    struct embedding_table levels; /* a vector for each one-hot input, and then for each term */
    struct embedding_table scales; /* of the other numbers */
};

/* The shapes alone. */
static inline struct embedding_tables embedding_tables_of(const struct layer *layer)
{
    const struct layer_type *type = layer_type(LAYER_EMBEDDING);
    struct embedding_tables tables = {.knots.shape = type->parameter_shape(layer, 0),
                                      .levels.shape = type->parameter_shape(layer, 1),
                                      .scales.shape = type->parameter_shape(layer, 2)};
    tables.knots.shape.dims[1]++;
    return tables;
}

/* In floats. */
static inline size_t embedding_tables_size(const struct layer *layer)
{
    const struct embedding_tables tables = embedding_tables_of(layer);
    return shape_size(tables.knots.shape) + shape_size(tables.levels.shape) +
           shape_size(tables.scales.shape);
}

/* Writes the tables one after another into `room`. */
static inline struct embedding_tables embedding_tabulate(const struct layer *layer,
                                                         const float *parameters, float *room)
{
    layer_type(LAYER_EMBEDDING)->tabulate(layer, parameters, room);
    struct embedding_tables tables = embedding_tables_of(layer);
    tables.knots.values = room;
    tables.levels.values = tables.knots.values + shape_size(tables.knots.shape);
    tables.scales.values = tables.levels.values + shape_size(tables.levels.shape);
    return tables;
}
