/* The encoder as ONNX operators. Each value is computed when it is first asked for, and all of an
 * ensemble's members share it. A function that returns a value's name returns NULL if memory ran
 * out; the graph remembers that, and is then never written. */
#pragma once

#include "server/models/export/onnx_words.h"

/* The number and date columns side by side, as rows x columns. */
struct number_inputs {
    const char *filled, *missing;
    int64_t *sources; /* for each dense input, the column that it reads */
};

struct graph_encoder {
    struct graph *graph;
    const struct encoder *encoder;
    size_t *order; /* the network's input at each place of encoded_numbers */

    struct number_inputs numbers;
    const char *sorted_features, *features, *quantiles, *dense, *hot;
    const char **levels;    /* by column */
    struct graph_bag *bags; /* likewise */
};

/* Adds the graph's inputs. False if memory ran out. */
bool graph_encoder_open(struct graph_encoder *inputs, struct graph *graph,
                        const struct encoder *encoder);

/* Each is rows x its count in the encoder, which must not be 0. */
const char *encoded_features(struct graph_encoder *inputs);
const char *encoded_quantiles(struct graph_encoder *inputs);
/* Both side by side, in `order`. */
const char *encoded_numbers(struct graph_encoder *inputs);
/* The one-hot input that each category turns on, counted from the first. For none it is the count
 * of them. */
const char *encoded_hot_inputs(struct graph_encoder *inputs);

/* Each row's level in a category column: after those that are listed come "missing" and then "not
 * listed". */
const char *encoded_level(struct graph_encoder *inputs, size_t column);
enum { SPECIAL_LEVELS = 2 };
/* The input that such a level turns on, or NO_HOT_INPUT. */
uint32_t input_of_level(const struct input_column *column, size_t level);

struct graph_bag encoded_bag(struct graph_encoder *inputs, size_t column);
