#include "server/models/export/graph.h"

#include "core/base/numbers.h"

#include <glib.h>
#include <onnx.pb-c.h>

enum { IR_VERSION = 8, OPSET = 17, ML_OPSET = 2, MAX_ATTRIBUTES = 3, MAX_FILE_BYTES = INT32_MAX };
static char ml_domain[] = "ai.onnx.ml";

static const struct {
    int type;
    size_t size;
} elements[] = {[ELEMENT_FLOAT] = {ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT, sizeof(float)},
                [ELEMENT_DOUBLE] = {ONNX__TENSOR_PROTO__DATA_TYPE__DOUBLE, sizeof(double)},
                [ELEMENT_INTEGER] = {ONNX__TENSOR_PROTO__DATA_TYPE__INT64, sizeof(int64_t)},
                [ELEMENT_TEXT] = {ONNX__TENSOR_PROTO__DATA_TYPE__STRING, 0}};

struct graph {
    GPtrArray *owned;
    GPtrArray *inputs, *outputs, *constants, *nodes;
    GHashTable *input_names;
    bool failed;
};

struct node {
    Onnx__NodeProto proto;
    char *output;
    Onnx__AttributeProto *attributes[MAX_ATTRIBUTES];
};

struct constant {
    Onnx__TensorProto proto;
    int64_t dims[SHAPE_MAX_RANK];
};

/* An input or an output, with all the messages that spell out its type. */
struct port {
    Onnx__ValueInfoProto proto;
    Onnx__TypeProto type;
    Onnx__TypeProto__Tensor tensor;
    Onnx__TensorShapeProto shape;
    Onnx__TensorShapeProto__Dimension rows, width, *dims[2];
};

struct graph *graph_new(void)
{
    struct graph *graph = g_new(struct graph, 1);
    *graph = (struct graph){.owned = g_ptr_array_new_with_free_func(g_free),
                            .inputs = g_ptr_array_new_with_free_func(g_free),
                            .outputs = g_ptr_array_new_with_free_func(g_free),
                            .constants = g_ptr_array_new_with_free_func(g_free),
                            .nodes = g_ptr_array_new_with_free_func(g_free),
                            .input_names = g_hash_table_new(g_str_hash, g_str_equal)};
    return graph;
}

void graph_free(struct graph *graph)
{
    GPtrArray *lists[] = {graph->owned, graph->inputs, graph->outputs, graph->constants,
                          graph->nodes};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        g_ptr_array_unref(lists[i]);
    g_hash_table_unref(graph->input_names);
    g_free(graph);
}

static void *keep(GPtrArray *list, void *item)
{
    g_ptr_array_add(list, item);
    return item;
}

void *graph_room(struct graph *graph, size_t count, size_t item_size)
{
    void *room = g_try_malloc0_n(max_size(count, 1), item_size);
    graph->failed |= !room;
    return keep(graph->owned, room);
}

static char *free_name(struct graph *graph, char *name)
{
    while (g_hash_table_contains(graph->input_names, keep(graph->owned, name)))
        name = g_strconcat(name, "_", nullptr);
    return name;
}

static void add_port(GPtrArray *list, const char *name, enum element element, size_t width)
{
    struct port *port = keep(list, g_new(struct port, 1));
    *port = (struct port){.proto = ONNX__VALUE_INFO_PROTO__INIT,
                          .type = ONNX__TYPE_PROTO__INIT,
                          .tensor = ONNX__TYPE_PROTO__TENSOR__INIT,
                          .shape = ONNX__TENSOR_SHAPE_PROTO__INIT,
                          .rows = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__INIT,
                          .width = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__INIT,
                          .dims = {&port->rows, &port->width}};
    port->proto.name = (char *)name;
    port->proto.type = &port->type;
    port->type.value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    port->type.tensor_type = &port->tensor;
    port->tensor.has_elem_type = true;
    port->tensor.elem_type = elements[element].type;
    port->tensor.shape = &port->shape;
    port->shape.n_dim = width ? 2 : 1;
    port->shape.dim = port->dims;
    port->rows.value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
    port->rows.dim_param = "rows";
    port->width.value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
    port->width.dim_value = width;
}

void graph_input(struct graph *graph, const char *name, enum element element)
{
    g_hash_table_add(graph->input_names, (char *)name);
    add_port(graph->inputs, name, element, 1);
}

static struct node *last_node(const struct graph *graph)
{
    return graph->nodes->pdata[graph->nodes->len - 1];
}

void graph_output(struct graph *graph, const char *name, const char *value, enum element element,
                  size_t width)
{
    GRAPH_NODE(graph, "Identity", value);
    last_node(graph)->output = free_name(graph, g_strdup(name));
    add_port(graph->outputs, last_node(graph)->output, element, width);
}

static ProtobufCBinaryData *binary_texts(struct graph *graph, char *const *texts, size_t count)
{
    ProtobufCBinaryData *items = graph_room(graph, count, sizeof *items);
    for (size_t i = 0; items && i < count; i++)
        items[i] = (ProtobufCBinaryData){strlen(texts[i]), (uint8_t *)texts[i]};
    return items;
}

const char *graph_constant(struct graph *graph, enum element element, const void *items,
                           struct shape shape)
{
    struct constant *constant = keep(graph->constants, g_new(struct constant, 1));
    *constant = (struct constant){.proto = ONNX__TENSOR_PROTO__INIT};
    for (size_t axis = 0; axis < shape.rank; axis++)
        constant->dims[axis] = (int64_t)shape.dims[axis];
    Onnx__TensorProto *tensor = &constant->proto;
    tensor->name = free_name(graph, g_strdup_printf("constant/%u", graph->constants->len));
    tensor->has_data_type = true;
    tensor->data_type = elements[element].type;
    tensor->n_dims = shape.rank;
    tensor->dims = constant->dims;
    if (element == ELEMENT_TEXT) {
        tensor->n_string_data = shape_size(shape);
        tensor->string_data = binary_texts(graph, items, shape_size(shape));
    } else {
        tensor->has_raw_data = true;
        tensor->raw_data.len = shape_size(shape) * elements[element].size;
        tensor->raw_data.data = (uint8_t *)items;
    }
    return tensor->name;
}

const char *graph_number(struct graph *graph, double value)
{
    void *copy = keep(graph->owned, g_memdup2(&value, sizeof value));
    return graph_constant(graph, ELEMENT_DOUBLE, copy, (struct shape){});
}

const char *graph_node(struct graph *graph, const char *operation, const char *const *inputs,
                       size_t count)
{
    struct node *node = keep(graph->nodes, g_new(struct node, 1));
    *node = (struct node){.proto = ONNX__NODE_PROTO__INIT};
    node->output = free_name(graph, g_strdup_printf("%s/%u", operation, graph->nodes->len));
    node->proto.op_type = (char *)operation;
    node->proto.n_input = count;
    node->proto.input = keep(graph->owned, g_memdup2(inputs, count * sizeof *inputs));
    node->proto.n_output = 1;
    node->proto.output = &node->output;
    node->proto.attribute = node->attributes;
    return node->output;
}

static Onnx__AttributeProto *add_attribute(struct graph *graph, const char *name,
                                           Onnx__AttributeProto__AttributeType type)
{
    Onnx__AttributeProto *attribute = keep(graph->owned, g_new(Onnx__AttributeProto, 1));
    onnx__attribute_proto__init(attribute);
    attribute->name = (char *)name;
    attribute->has_type = true;
    attribute->type = type;
    struct node *node = last_node(graph);
    return node->attributes[node->proto.n_attribute++] = attribute;
}

const char *graph_set_integer(struct graph *graph, const char *name, int64_t value)
{
    Onnx__AttributeProto *attribute =
        add_attribute(graph, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT);
    attribute->has_i = true;
    attribute->i = value;
    return last_node(graph)->output;
}

void graph_set_float(struct graph *graph, const char *name, float value)
{
    Onnx__AttributeProto *attribute =
        add_attribute(graph, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT);
    attribute->has_f = true;
    attribute->f = value;
}

const char *graph_cast(struct graph *graph, const char *value, enum element element)
{
    GRAPH_NODE(graph, "Cast", value);
    return graph_set_integer(graph, "to", elements[element].type);
}

const char *graph_find(struct graph *graph, const char *texts, char *const *keys, size_t count)
{
    GRAPH_NODE(graph, "LabelEncoder", texts);
    last_node(graph)->proto.domain = ml_domain;
    Onnx__AttributeProto *from =
        add_attribute(graph, "keys_strings", ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRINGS);
    Onnx__AttributeProto *to =
        add_attribute(graph, "values_int64s", ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS);
    from->n_strings = to->n_ints = count;
    from->strings = binary_texts(graph, keys, count);
    to->ints = graph_room(graph, count, sizeof *to->ints);
    for (size_t i = 0; to->ints && i < count; i++)
        to->ints[i] = i;
    return graph_set_integer(graph, "default_int64", count);
}

#define SET_LIST(message, field, list)                                                             \
    ((message).n_##field = (list)->len, (message).field = (void *)(list)->pdata)

bool graph_write(struct graph *graph, const char *key, const char *value, struct bytes *out,
                 struct error *error)
{
    if (graph->failed)
        return error_no_memory(error);
    Onnx__GraphProto body = ONNX__GRAPH_PROTO__INIT;
    body.name = "descentd";
    SET_LIST(body, input, graph->inputs);
    SET_LIST(body, output, graph->outputs);
    SET_LIST(body, initializer, graph->constants);
    SET_LIST(body, node, graph->nodes);

    Onnx__OperatorSetIdProto standard = ONNX__OPERATOR_SET_ID_PROTO__INIT, ml = standard;
    Onnx__OperatorSetIdProto *sets[] = {&standard, &ml};
    standard.has_version = ml.has_version = true;
    standard.domain = "";
    standard.version = OPSET;
    ml.domain = ml_domain;
    ml.version = ML_OPSET;

    Onnx__StringStringEntryProto property = ONNX__STRING_STRING_ENTRY_PROTO__INIT;
    property.key = (char *)key;
    property.value = (char *)value;

    Onnx__ModelProto model = ONNX__MODEL_PROTO__INIT;
    model.has_ir_version = true;
    model.ir_version = IR_VERSION;
    model.producer_name = "descentd";
    model.producer_version = DESCENT_VERSION;
    model.n_opset_import = COUNT_OF(sets);
    model.opset_import = sets;
    model.graph = &body;
    model.n_metadata_props = 1;
    model.metadata_props = &(Onnx__StringStringEntryProto *){&property};

    size_t size = onnx__model_proto__get_packed_size(&model);
    if (size > MAX_FILE_BYTES)
        return error_set(error, ERROR_INVALID, "model_too_large",
                         "an ONNX file holds up to 2 GiB, and this model needs %zu bytes; ask for "
                         "format=safetensors",
                         size);
    uint8_t *file = bytes_extend(out, size);
    if (!file)
        return error_no_memory(error);
    onnx__model_proto__pack(&model, file);
    return true;
}
