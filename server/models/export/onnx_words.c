#include "server/models/export/onnx_words.h"

static const char *middle_axis(struct graph *graph)
{
    static const int64_t axis = 1;
    return graph_constant(graph, ELEMENT_INTEGER, &axis, SHAPE(1));
}

struct graph_bag read_bag(struct graph *graph, const struct input_column *column)
{
    const size_t count = column->lexicon.count;
    int64_t *hashes = graph_room(graph, count, sizeof *hashes);
    float *weights = graph_room(graph, count + 1, sizeof *weights);
    for (size_t i = 0; hashes && weights && i < count; i++) {
        hashes[i] = column->lexicon.terms[i].hash;
        weights[i] = column->lexicon.terms[i].weight;
    }
    /* A lookup needs at least one key. */
    const char *indices = count ? graph_find_integers(graph, column->name, hashes, count)
                                : GRAPH_NODE(graph, "Sub", column->name, column->name);
    const char *values = GRAPH_NODE(
        graph, "Gather", graph_constant(graph, ELEMENT_FLOAT, weights, SHAPE(count + 1)), indices);
    /* No weight is below 1, so only an empty bag is shorter. */
    static const float one = 1;
    const char *least = graph_constant(graph, ELEMENT_FLOAT, &one, SHAPE(1));
    const char *squares = GRAPH_NODE(graph, "Mul", values, values);
    const char *length = GRAPH_NODE(graph, "ReduceSum", squares, middle_axis(graph));
    length = GRAPH_NODE(graph, "Max", length, least);
    length = GRAPH_NODE(graph, "Sqrt", length);
    values = GRAPH_NODE(graph, "Div", values, length);
    return (struct graph_bag){count, indices,
                              GRAPH_NODE(graph, "Unsqueeze", values, middle_axis(graph))};
}

const char *weigh_bag(struct graph *graph, struct graph_bag bag, struct term_weights weights)
{
    const size_t outputs = weights.outputs;
    float *table = graph_room(graph, (bag.terms + 1) * outputs, sizeof *table);
    for (size_t term = 0; table && term < bag.terms; term++)
        for (size_t i = 0; i < outputs; i++)
            table[term * outputs + i] =
                weights.first[term * weights.term_stride + i * weights.output_stride];
    const char *vectors = GRAPH_NODE(
        graph, "Gather", graph_constant(graph, ELEMENT_FLOAT, table, SHAPE(bag.terms + 1, outputs)),
        bag.indices);
    const char *sums = GRAPH_NODE(graph, "MatMul", bag.values, vectors);
    return GRAPH_NODE(graph, "Squeeze", sums, middle_axis(graph));
}
