/* A model's networks and their mean, step for step, as ONNX operators. As in onnx_encoder.h, a
 * value's name is NULL if memory ran out. */
#include "server/models/export/export.h"

#include "core/layers/embedding_tables.h"
#include "server/json/emit.h"
#include "server/models/export/onnx_encoder.h"

#include <float.h>

/* Adds the nodes in a layer type's row. `parameters` are the names of its constants. */
static const char *apply_nodes(struct graph *graph, const struct layer_type *type, const char *x,
                               const char *const *parameters)
{
    const char *y = x;
    for (const struct onnx_node *node = type->onnx; node && node->operation; node++) {
        const char *inputs[COUNT_OF(node->inputs)];
        size_t count = 0;
        for (const char *name; count < COUNT_OF(inputs) && (name = node->inputs[count]); count++) {
            inputs[count] = strcmp(name, "x") == 0 ? x : y;
            for (size_t i = 0; i < LAYER_MAX_PARAMETERS; i++)
                if (type->parameters[i] && strcmp(name, type->parameters[i]) == 0)
                    inputs[count] = parameters[i];
            if (!isnan(number_spelled(name)))
                inputs[count] =
                    graph_cast(graph, graph_number(graph, number_spelled(name)), ELEMENT_FLOAT);
        }
        y = graph_node(graph, node->operation, inputs, count);
        if (node->integer_attribute)
            graph_set_integer(graph, node->integer_attribute, (int64_t)node->value);
        if (node->float_attribute)
            graph_set_float(graph, node->float_attribute, (float)node->value);
    }
    return y;
}

/* A dense first layer. */

/* A one-hot input times the first layer's weights is one column of them, so it is looked up. */
static const char *weigh_category(struct graph_encoder *inputs, size_t column,
                                  const struct network *network)
{
    struct graph *graph = inputs->graph;
    const struct input_column *category = &inputs->encoder->columns[column];
    const size_t levels = category->levels.names.count + SPECIAL_LEVELS,
                 outputs = network->architecture.layers->units;
    float *table = graph_room(graph, levels * outputs, sizeof *table);
    for (size_t level = 0; table && level < levels; level++) {
        const uint32_t input = input_of_level(category, level);
        for (size_t i = 0; input != NO_HOT_INPUT && i < outputs; i++)
            table[level * outputs + i] = network->parameters[i * inputs->encoder->inputs + input];
    }
    const char *found = encoded_level(inputs, column);
    return graph_gather(graph, graph_constant(graph, ELEMENT_FLOAT, table, SHAPE(levels, outputs)),
                        found, 0);
}

static const char *weigh_numbers(struct graph_encoder *inputs, const struct network *network,
                                 const char *biases)
{
    struct graph *graph = inputs->graph;
    const struct encoder *encoder = inputs->encoder;
    const size_t width = encoder->dense_width, outputs = network->architecture.layers->units;
    const char *numbers = encoded_numbers(inputs);
    float *sorted = graph_room(graph, outputs * width, sizeof *sorted);
    for (size_t output = 0; sorted && output < outputs; output++)
        for (size_t i = 0; i < width; i++)
            sorted[output * width + i] =
                network->parameters[output * encoder->inputs + inputs->order[i]];
    return apply_nodes(
        graph, layer_type(LAYER_DENSE), numbers,
        (const char *[LAYER_MAX_PARAMETERS]){
            graph_constant(graph, ELEMENT_FLOAT, sorted, SHAPE(outputs, width)), biases});
}

/* It takes the numbers, the one-hot inputs and the terms apart. */
static const char *weigh_inputs(struct graph_encoder *inputs, const struct network *network)
{
    struct graph *graph = inputs->graph;
    const struct encoder *encoder = inputs->encoder;
    const size_t outputs = network->architecture.layers->units;
    const char *sum = graph_constant(
        graph, ELEMENT_FLOAT, network->parameters + outputs * encoder->inputs, SHAPE(outputs));
    if (encoder->dense_width)
        sum = weigh_numbers(inputs, network, sum);
    for (size_t i = 0; i < encoder->column_count; i++)
        if (encoder->columns[i].type == COLUMN_CATEGORY)
            sum = GRAPH_NODE(graph, "Add", sum, weigh_category(inputs, i, network));
    for (size_t i = 0; i < encoder->column_count; i++) {
        if (encoder->columns[i].type != COLUMN_TEXT)
            continue;
        const struct term_weights weights = {network->parameters + encoder->columns[i].first_input,
                                             outputs, 1, encoder->inputs};
        sum = GRAPH_NODE(graph, "Add", sum, weigh_bag(graph, encoded_bag(inputs, i), weights));
    }
    return sum;
}

/* An embedding as the first layer. */

/* Where each row's quantiles fall among the knots, for the members of one recipe. */
struct knot_places {
    const char *low, *high; /* rows x quantiles */
    const char *share;      /* of the way between them, repeated for each unit */
};

static struct knot_places find_knots(struct graph_encoder *inputs, const struct layer *layer)
{
    struct graph *graph = inputs->graph;
    const size_t count = layer->quantiles, units = layer->units;
    int64_t *firsts = graph_room(graph, count, sizeof *firsts);
    int64_t *owners = graph_room(graph, count * units, sizeof *owners);
    for (size_t i = 0; firsts && owners && i < count * units; i++) {
        owners[i] = (int64_t)(i / units);
        firsts[owners[i]] = owners[i] * (layer->bins + 1);
    }
    const char *position = encoded_quantiles(inputs);
    position = GRAPH_NODE(graph, "Add", position, graph_float(graph, 1));
    position = GRAPH_NODE(graph, "Mul", position, graph_float(graph, 0.5F * (float)layer->bins));
    const char *bin = GRAPH_NODE(graph, "Floor", position);
    bin = GRAPH_NODE(graph, "Min", bin, graph_float(graph, (float)(layer->bins - 1)));
    const char *share = GRAPH_NODE(graph, "Sub", position, bin);
    share = graph_gather(graph, share,
                         graph_constant(graph, ELEMENT_INTEGER, owners, SHAPE(count * units)), 1);
    const char *low = graph_cast(graph, bin, ELEMENT_INTEGER);
    low =
        GRAPH_NODE(graph, "Add", low, graph_constant(graph, ELEMENT_INTEGER, firsts, SHAPE(count)));
    return (struct knot_places){low, GRAPH_NODE(graph, "Add", low, graph_integer(graph, 1)), share};
}

/* The table's vectors at rows x count places, side by side. */
static const char *look_up(struct graph *graph, const char *table, const char *places)
{
    return GRAPH_NODE(graph, "Flatten", graph_gather(graph, table, places, 0));
}

static const char *embed_quantiles(struct graph *graph, const struct embedding_table *knots,
                                   struct knot_places places)
{
    const size_t *dims = knots->shape.dims;
    const char *table =
        graph_constant(graph, ELEMENT_FLOAT, knots->values, SHAPE(dims[0] * dims[1], dims[2]));
    const char *low = look_up(graph, table, places.low);
    const char *rise = GRAPH_NODE(graph, "Sub", look_up(graph, table, places.high), low);
    return GRAPH_NODE(graph, "Add", low, GRAPH_NODE(graph, "Mul", rise, places.share));
}

static const char *embed_categories(struct graph_encoder *inputs,
                                    const struct embedding_table *levels)
{
    struct graph *graph = inputs->graph;
    const size_t count = levels->shape.dims[0] - inputs->encoder->term_count,
                 units = levels->shape.dims[1];
    float *table = graph_room(graph, (count + 1) * units, sizeof *table); /* the last is for none */
    if (table)
        memcpy(table, levels->values, count * units * sizeof *table);
    const char *hot = encoded_hot_inputs(inputs);
    return look_up(graph, graph_constant(graph, ELEMENT_FLOAT, table, SHAPE(count + 1, units)),
                   hot);
}

/* `places` starts empty for each recipe. */
static const char *embed_inputs(struct graph_encoder *inputs, const struct network *network,
                                struct knot_places *places)
{
    struct graph *graph = inputs->graph;
    const struct encoder *encoder = inputs->encoder;
    const struct layer *layer = network->architecture.layers;
    const char **parts = graph_room(graph, 3 + encoder->bag_count, sizeof *parts);
    float *room = graph_room(graph, embedding_tables_size(layer), sizeof *room);
    if (!parts || !room)
        return nullptr;
    const struct embedding_tables tables = embedding_tabulate(layer, network->parameters, room);
    size_t count = 0;
    if (shape_size(tables.knots.shape)) {
        if (!places->low)
            *places = find_knots(inputs, layer);
        parts[count++] = embed_quantiles(graph, &tables.knots, *places);
    }
    if (encoder->hot_count)
        parts[count++] = embed_categories(inputs, &tables.levels);
    for (size_t i = 0; i < encoder->column_count; i++) {
        if (encoder->columns[i].type != COLUMN_TEXT)
            continue;
        const size_t units = layer->units,
                     first = encoder->columns[i].first_input - encoder->dense_width;
        parts[count++] =
            weigh_bag(graph, encoded_bag(inputs, i),
                      (struct term_weights){tables.levels.values + first * units, units, units, 1});
    }
    if (encoder->feature_count) {
        const char *features = encoded_features(inputs);
        parts[count++] = GRAPH_NODE(
            graph, "Mul", features,
            graph_constant(graph, ELEMENT_FLOAT, tables.scales.values, tables.scales.shape));
    }
    return graph_concat(graph, parts, count);
}

/* The members, and their mean. */

static const char *apply_network(struct graph_encoder *inputs, const struct network *network,
                                 struct knot_places *places)
{
    struct graph *graph = inputs->graph;
    const struct architecture *architecture = &network->architecture;
    const char *value = architecture->layers->kind == LAYER_EMBEDDING
                            ? embed_inputs(inputs, network, places)
                            : weigh_inputs(inputs, network);
    for (size_t i = 1; i < architecture->layer_count; i++) {
        const char *constants[LAYER_MAX_PARAMETERS] = {};
        for (struct parameter each = {}; architecture_next_parameter(architecture, &each);)
            if (each.layer == i)
                constants[each.index] = graph_constant(
                    graph, ELEMENT_FLOAT, network->parameters + each.offset, each.shape);
        value = apply_nodes(graph, layer_type(architecture->layers[i].kind), value, constants);
    }
    return value;
}

static const char *leave_log_scale(struct graph *graph, struct log_scale scale, const char *output)
{
    const char *knee = graph_number(graph, scale.knee);
    output = graph_cast(graph, output, ELEMENT_DOUBLE);
    const char *bounded = GRAPH_NODE(graph, "Min", output, graph_number(graph, scale.highest));
    const char *value = GRAPH_NODE(graph, "Exp", GRAPH_NODE(graph, "Div", bounded, knee));
    value = GRAPH_NODE(graph, "Sub", value, graph_number(graph, 1));
    value = GRAPH_NODE(graph, "Mul", value, knee);
    value = GRAPH_NODE(graph, "Add", value, GRAPH_NODE(graph, "Sub", output, bounded));
    return graph_cast(graph, value, ELEMENT_FLOAT);
}

/* As predictor_run: logits, or targets in scaled units. */
static const char *apply_ensemble(struct graph_encoder *inputs, const struct ensemble *ensemble)
{
    struct graph *graph = inputs->graph;
    const struct architecture *first = ensemble_architecture(ensemble);
    const bool as_probabilities = averages_probabilities(first, ensemble->count);
    struct knot_places places = {};
    const char *sum = nullptr;
    for (size_t i = 0; i < ensemble->count; i++) {
        const struct ensemble_member *member = &ensemble->members[i];
        if (i % ensemble->bag == 0)
            places = (struct knot_places){};
        const char *value = apply_network(inputs, member->network, &places);
        if (as_probabilities)
            value = GRAPH_NODE(graph, loss_type(first->loss.kind)->onnx_link, value);
        if (member->log_scale.knee)
            value = leave_log_scale(graph, member->log_scale, value);
        if (ensemble->count > 1)
            value = GRAPH_NODE(graph, "Mul", value, graph_float(graph, (float)member->weight));
        sum = i ? GRAPH_NODE(graph, "Add", sum, value) : value;
    }
    return as_probabilities ? GRAPH_NODE(graph, "Log",
                                         GRAPH_NODE(graph, "Max", sum, graph_float(graph, FLT_MIN)))
                            : sum;
}

static void output_classes(struct graph *graph, const struct model *model, const char *logits)
{
    const struct texts *classes = &model->encoder->classes.names;
    const char *link = loss_type(model_loss(model)->kind)->onnx_link;
    const float *log_weights = model->decision.log_weights;
    const char *weighted = logits;
    if (log_weights)
        weighted =
            GRAPH_NODE(graph, "Add", logits,
                       graph_constant(graph, ELEMENT_FLOAT, log_weights, SHAPE(classes->count)));
    const char *names = graph_constant(graph, ELEMENT_TEXT, classes->items, SHAPE(classes->count));
    const char *labels = graph_gather(graph, names, graph_arg_max(graph, weighted), 0);
    graph_output(graph, "predictions", labels, ELEMENT_TEXT, 0);
    graph_output(graph, "probabilities", GRAPH_NODE(graph, link, logits), ELEMENT_FLOAT,
                 classes->count);
}

static void output_targets(struct graph *graph, const struct encoder *encoder, const char *outputs)
{
    size_t count = encoder->target_count;
    double *stddevs = graph_room(graph, count, sizeof *stddevs);
    double *centers = graph_room(graph, count, sizeof *centers);
    double *floors = graph_room(graph, count, sizeof *floors);
    bool has_floor = false;
    for (size_t i = 0; stddevs && centers && floors && i < count; i++) {
        has_floor |= encoder->targets[i].never_negative;
        floors[i] = encoder->targets[i].never_negative ? 0 : -INFINITY;
        stddevs[i] = encoder->targets[i].stddev;
        centers[i] = encoder->targets[i].center;
    }
    const char *value = graph_cast(graph, outputs, ELEMENT_DOUBLE);
    if (encoder->targets[0].log_link)
        value = GRAPH_NODE(graph, "Exp", value);
    value = graph_apply_vector(graph, "Mul", value, stddevs, count);
    value = graph_apply_vector(graph, "Add", value, centers, count);
    if (has_floor)
        value = graph_apply_vector(graph, "Max", value, floors, count);
    graph_output(graph, "predictions", value, ELEMENT_DOUBLE, count);
}

/* What the outputs' columns stand for, as a JSON list to free. */
static char *output_names(const struct encoder *encoder)
{
    struct bytes list = {};
    emit_array(&list, nullptr);
    for (size_t i = 0; i < encoder_outputs(encoder); i++)
        emit_text(&list, nullptr,
                  encoder->task == TASK_REGRESSION ? encoder->targets[i].name
                                                   : encoder->classes.names.items[i]);
    emit_array_end(&list);
    return emit_finish(&list);
}

bool export_onnx(const struct model *model, struct bytes *out, struct error *error)
{
    const struct encoder *encoder = model->encoder;
    struct graph *graph = graph_new();
    struct graph_encoder inputs;
    const char *value = graph_encoder_open(&inputs, graph, encoder)
                            ? apply_ensemble(&inputs, &model->ensemble)
                            : nullptr;
    if (encoder->task == TASK_CLASSIFICATION)
        output_classes(graph, model, value);
    else
        output_targets(graph, encoder, value);
    char *names = output_names(encoder);
    const char *key = encoder->task == TASK_CLASSIFICATION ? "classes" : "targets";
    bool ok = names ? graph_write(graph, key, names, out, error) : error_no_memory(error);
    free(names);
    graph_free(graph);
    return ok;
}
