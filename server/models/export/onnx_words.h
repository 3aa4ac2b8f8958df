/* A text column as ONNX operators. Its input is the hashes of each row's terms. */
#pragma once

#include "core/data/encoder.h"
#include "server/models/export/graph.h"

struct graph_bag {
    size_t terms;        /* of the lexicon */
    const char *indices; /* rows x width, with `terms` for a hash that has no input */
    const char *values;  /* rows x 1 x width */
};

struct graph_bag read_bag(struct graph *graph, const struct input_column *column);

/* A layer's weights from the column's first term on. */
struct term_weights {
    const float *first;
    size_t outputs, term_stride, output_stride;
};

/* Gives rows x outputs. */
const char *weigh_bag(struct graph *graph, struct graph_bag bag, struct term_weights weights);
