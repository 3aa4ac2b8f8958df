/* The encoder and the network, step for step, as ONNX operators. A function that returns a value's
 * name returns NULL if memory ran out; the graph remembers that, and is then never written. */
#include "server/models/export/export.h"

#include "server/json/emit.h"
#include "server/models/export/graph.h"

/* The number and date columns side by side, as rows x columns. */
struct number_inputs {
    const char *filled, *missing;
    int64_t *sources; /* for each feature, the column that it reads */
};

/* The features of one curve, which are computed together. */
struct curve_group {
    size_t count;
    int64_t *sources;
    double *centers, *scales, *gains;
};

static const char *gather(struct graph *graph, const char *value, const char *indices, int axis)
{
    GRAPH_NODE(graph, "Gather", value, indices);
    return graph_set_integer(graph, "axis", axis);
}

static const char *concat(struct graph *graph, const char *const *values, size_t count)
{
    graph_node(graph, "Concat", values, count);
    return graph_set_integer(graph, "axis", 1);
}

static const char *arg_max(struct graph *graph, const char *value)
{
    GRAPH_NODE(graph, "ArgMax", value);
    graph_set_integer(graph, "axis", 1);
    return graph_set_integer(graph, "keepdims", 0);
}

/* IsNaN takes no doubles in older runtimes. */
static const char *is_missing(struct graph *graph, const char *value)
{
    const char *present = GRAPH_NODE(graph, "Equal", value, value);
    return GRAPH_NODE(graph, "Not", present);
}

static const char *apply_vector(struct graph *graph, const char *operation, const char *value,
                                const double *items, size_t count)
{
    return GRAPH_NODE(graph, operation, value,
                      graph_constant(graph, ELEMENT_DOUBLE, items, SHAPE(count)));
}

static bool read_numbers(struct graph *graph, const struct encoder *encoder,
                         struct number_inputs *numbers)
{
    const char **names = graph_room(graph, encoder->column_count, sizeof *names);
    double *fills = graph_room(graph, encoder->column_count, sizeof *fills);
    numbers->sources = graph_room(graph, encoder->dense_width, sizeof *numbers->sources);
    double *firsts = graph_room(graph, encoder->column_count, sizeof *firsts);
    double *seconds = graph_room(graph, encoder->column_count, sizeof *seconds);
    if (!names || !fills || !firsts || !seconds || !numbers->sources)
        return false;
    size_t count = 0;
    bool has_sentinels = false;
    for (size_t i = 0; i < encoder->column_count; i++) {
        const struct input_column *column = &encoder->columns[i];
        if (column->type == COLUMN_CATEGORY)
            continue;
        for (size_t j = 0; j < column->feature_count; j++)
            numbers->sources[column->first_feature + j] = count;
        names[count] = column->name;
        has_sentinels |= column->sentinels.first != 0;
        firsts[count] = column->sentinels.first ? column->sentinels.first : NAN;
        seconds[count] = column->sentinels.second ? column->sentinels.second : NAN;
        fills[count++] = column->fill;
    }
    const char *cells = concat(graph, names, count);
    numbers->missing = is_missing(graph, cells);
    for (size_t i = 0; has_sentinels && i < 2; i++)
        numbers->missing =
            GRAPH_NODE(graph, "Or", numbers->missing,
                       apply_vector(graph, "Equal", cells, i ? seconds : firsts, count));
    numbers->filled = GRAPH_NODE(graph, "Where", numbers->missing,
                                 graph_constant(graph, ELEMENT_DOUBLE, fills, SHAPE(count)), cells);
    return true;
}

static const char *apply_curve(struct graph *graph, enum feature_curve curve, const char *z)
{
    double limit = curve == CURVE_BIN ? 1 : FEATURE_MAX;
    z = GRAPH_NODE(graph, "Clip", z, graph_number(graph, -limit), graph_number(graph, limit));
    if (curve == CURVE_SINE)
        return GRAPH_NODE(graph, "Sin", z);
    if (curve != CURVE_SOFT_CLIP)
        return z;
    const char *value = GRAPH_NODE(graph, "Div", z, graph_number(graph, SOFT_CLIP_LIMIT));
    value = GRAPH_NODE(graph, "Mul", value, value);
    value = GRAPH_NODE(graph, "Add", value, graph_number(graph, 1));
    value = GRAPH_NODE(graph, "Sqrt", value);
    return GRAPH_NODE(graph, "Div", z, value);
}

static const char *apply_group(struct graph *graph, const struct number_inputs *numbers,
                               enum feature_curve curve, const struct curve_group *group)
{
    const char *sources =
        graph_constant(graph, ELEMENT_INTEGER, group->sources, SHAPE(group->count));
    const char *value;
    if (curve == CURVE_MISSING) {
        value = graph_cast(graph, gather(graph, numbers->missing, sources, 1), ELEMENT_DOUBLE);
    } else {
        value = gather(graph, numbers->filled, sources, 1);
        value = apply_vector(graph, "Sub", value, group->centers, group->count);
        value = apply_vector(graph, "Mul", value, group->scales, group->count);
        value = apply_curve(graph, curve, value);
    }
    value = apply_vector(graph, "Mul", value, group->gains, group->count);
    return graph_cast(graph, value, ELEMENT_FLOAT);
}

/* The features, sorted by curve. `order` gets the network's input for each. */
static const char *encode_numbers(struct graph *graph, const struct encoder *encoder, size_t *order)
{
    size_t width = encoder->dense_width, placed = 0, part_count = 0;
    struct number_inputs numbers;
    int64_t *sources = graph_room(graph, width, sizeof *sources);
    double *terms = graph_room(graph, 3 * width, sizeof *terms);
    if (!sources || !terms || !read_numbers(graph, encoder, &numbers))
        return nullptr;
    const char *parts[CURVE_COUNT];
    for (enum feature_curve curve = 0; curve < CURVE_COUNT; curve++) {
        struct curve_group group = {.sources = sources + placed,
                                    .centers = terms + placed,
                                    .scales = terms + width + placed,
                                    .gains = terms + 2 * width + placed};
        for (size_t i = 0; i < width; i++) {
            const struct feature *feature = &encoder->features[i];
            if (feature->curve != curve)
                continue;
            group.sources[group.count] = numbers.sources[i];
            group.centers[group.count] = feature->center;
            group.scales[group.count] = feature->scale;
            group.gains[group.count++] = feature->gain;
            order[placed++] = i;
        }
        if (group.count)
            parts[part_count++] = apply_group(graph, &numbers, curve, &group);
    }
    return concat(graph, parts, part_count);
}

/* These two give each row's level; after the levels come "missing" and then "not listed". */
static const char *find_name(struct graph *graph, const struct input_column *column)
{
    size_t count = column->levels.names.count;
    char **keys = graph_room(graph, count + 1, sizeof *keys);
    for (size_t i = 0; keys && i <= count; i++)
        keys[i] = i < count ? column->levels.names.items[i] : "";
    if (!keys)
        return nullptr;
    static const int64_t first = 0;
    const char *levels = graph_find(graph, column->name, keys, count + 1);
    return gather(graph, levels, graph_constant(graph, ELEMENT_INTEGER, &first, (struct shape){}),
                  1);
}

static const char *find_value(struct graph *graph, const struct input_column *column)
{
    const char *tests[3];
    tests[0] = apply_vector(graph, "Equal", column->name, column->levels.values,
                            column->levels.names.count);
    tests[1] = is_missing(graph, column->name);
    tests[2] = GRAPH_NODE(graph, "Not", tests[1]);
    return arg_max(graph, graph_cast(graph, concat(graph, tests, 3), ELEMENT_FLOAT));
}

/* A one-hot input times the first layer's weights is one column of them, so it is looked up. */
static const char *weigh_category(struct graph *graph, const struct input_column *column,
                                  const struct network *network)
{
    size_t levels = column->levels.names.count;
    size_t inputs = shape_size(network->architecture.input),
           outputs = network->architecture.layers->units;
    float *table = graph_room(graph, (levels + 2) * outputs, sizeof *table);
    const float *weights = network->parameters;
    for (size_t level = 0; table && level < levels + 2; level++) {
        uint32_t input = level == levels
                             ? column->missing_input
                             : encoder_level_input(column, level < levels ? level : NOT_LISTED);
        for (size_t i = 0; input != NO_HOT_INPUT && i < outputs; i++)
            table[level * outputs + i] = weights[i * inputs + input];
    }
    const char *found = (column->levels.values ? find_value : find_name)(graph, column);
    return gather(graph, graph_constant(graph, ELEMENT_FLOAT, table, SHAPE(levels + 2, outputs)),
                  found, 0);
}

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

static const char *weigh_numbers(struct graph *graph, const struct model *model, const char *biases)
{
    const struct encoder *encoder = model->encoder;
    size_t width = encoder->dense_width, outputs = model->network->architecture.layers->units;
    size_t *order = graph_room(graph, width, sizeof *order);
    float *sorted = graph_room(graph, outputs * width, sizeof *sorted);
    if (!order || !sorted)
        return nullptr;
    const char *features = encode_numbers(graph, encoder, order);
    const float *weights = model->network->parameters;
    for (size_t output = 0; output < outputs; output++)
        for (size_t i = 0; i < width; i++)
            sorted[output * width + i] = weights[output * encoder->inputs + order[i]];
    return apply_nodes(
        graph, layer_type(LAYER_DENSE), features,
        (const char *[]){graph_constant(graph, ELEMENT_FLOAT, sorted, SHAPE(outputs, width)),
                         biases});
}

/* The first layer is dense, and takes the numbers and the one-hot inputs apart. */
static const char *first_layer(struct graph *graph, const struct model *model)
{
    const struct encoder *encoder = model->encoder;
    const struct network *network = model->network;
    const size_t outputs = network->architecture.layers->units;
    const char *sum = graph_constant(
        graph, ELEMENT_FLOAT, network->parameters + outputs * encoder->inputs, SHAPE(outputs));
    if (encoder->dense_width)
        sum = weigh_numbers(graph, model, sum);
    for (size_t i = 0; i < encoder->column_count; i++)
        if (encoder->columns[i].type == COLUMN_CATEGORY)
            sum =
                GRAPH_NODE(graph, "Add", sum, weigh_category(graph, &encoder->columns[i], network));
    return sum;
}

static const char *apply_network(struct graph *graph, const struct model *model)
{
    const struct network *network = model->network;
    const struct architecture *architecture = &network->architecture;
    const char *value = first_layer(graph, model);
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

static void output_classes(struct graph *graph, const struct model *model, const char *logits)
{
    const struct texts *classes = &model->encoder->classes.names;
    const char *link = loss_type(model->network->architecture.loss.kind)->onnx_link;
    const float *log_weights = model->decision.log_weights;
    const char *weighted = logits;
    if (log_weights)
        weighted =
            GRAPH_NODE(graph, "Add", logits,
                       graph_constant(graph, ELEMENT_FLOAT, log_weights, SHAPE(classes->count)));
    const char *names = graph_constant(graph, ELEMENT_TEXT, classes->items, SHAPE(classes->count));
    const char *labels = gather(graph, names, arg_max(graph, weighted), 0);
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
    value = apply_vector(graph, "Mul", value, stddevs, count);
    value = apply_vector(graph, "Add", value, centers, count);
    if (has_floor)
        value = apply_vector(graph, "Max", value, floors, count);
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
    for (size_t i = 0; i < encoder->column_count; i++) {
        const struct input_column *column = &encoder->columns[i];
        bool text = column->type == COLUMN_CATEGORY && !column->levels.values;
        graph_input(graph, column->name, text ? ELEMENT_TEXT : ELEMENT_DOUBLE);
    }
    const char *value = apply_network(graph, model);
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
