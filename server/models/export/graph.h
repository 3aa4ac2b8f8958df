/* Building an ONNX graph. Values are passed by their names, which the graph owns. The first axis of
 * each input and output is the rows. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"
#include "core/base/shape.h"

#include <stdint.h>

enum element { ELEMENT_FLOAT, ELEMENT_DOUBLE, ELEMENT_INTEGER, ELEMENT_TEXT };

struct graph *graph_new(void);
void graph_free(struct graph *graph);

/* Zeroed room that lasts as long as the graph. NULL if memory ran out, which fails graph_write. */
void *graph_room(struct graph *graph, size_t count, size_t item_size);

#define ANY_WIDTH SIZE_MAX

/* An input of rows x `width`. Add all of them first, so that no other name is given to one of
 * theirs. */
void graph_input(struct graph *graph, const char *name, enum element element, size_t width);
/* An output of rows x `width`, or of rows alone if that is 0. A taken name gets underscores. */
void graph_output(struct graph *graph, const char *name, const char *value, enum element element,
                  size_t width);

/* A constant that borrows its items: float, double, int64_t or char *. */
const char *graph_constant(struct graph *graph, enum element element, const void *items,
                           struct shape shape);
/* Scalars. */
const char *graph_number(struct graph *graph, double value);
const char *graph_float(struct graph *graph, float value);
const char *graph_integer(struct graph *graph, int64_t value);

/* Applies an operator and returns its result: GRAPH_NODE(graph, "Add", a, b). */
const char *graph_node(struct graph *graph, const char *operation, const char *const *inputs,
                       size_t count);
#define GRAPH_NODE(graph, operation, ...)                                                          \
    graph_node(graph, operation, (const char *[]){__VA_ARGS__},                                    \
               sizeof((const char *[]){__VA_ARGS__}) / sizeof(const char *))
/* These set an attribute of the last node. The first returns that node's result. */
const char *graph_set_integer(struct graph *graph, const char *name, int64_t value);
void graph_set_float(struct graph *graph, const char *name, float value);

const char *graph_cast(struct graph *graph, const char *value, enum element element);
const char *graph_gather(struct graph *graph, const char *value, const char *indices, int axis);
/* These two work along the second axis. */
const char *graph_concat(struct graph *graph, const char *const *values, size_t count);
const char *graph_arg_max(struct graph *graph, const char *value);
/* Applies an operator to the value and a borrowed vector of doubles. */
const char *graph_apply_vector(struct graph *graph, const char *operation, const char *value,
                               const double *items, size_t count);
/* The index of each text in `keys`, or `count` if it is not there. Borrows the keys. */
const char *graph_find(struct graph *graph, const char *texts, char *const *keys, size_t count);
const char *graph_find_integers(struct graph *graph, const char *integers, int64_t *keys,
                                size_t count);

/* The model's metadata gets the one property. */
bool graph_write(struct graph *graph, const char *key, const char *value, struct bytes *out,
                 struct error *error);
