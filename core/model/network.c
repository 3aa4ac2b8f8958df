#include "core/model/network.h"

#include "core/base/random.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool has_parameter(const struct layer_type *type, size_t index)
{
    return index < LAYER_MAX_PARAMETERS && type->parameters[index];
}

void architecture_add(struct architecture *architecture, struct layer layer)
{
    const struct layer_type *type = layer_type(layer.kind);
    layer.input = architecture->input;
    layer.ordinal = 0;
    for (size_t i = 0; i < architecture->layer_count; i++) {
        layer.input = architecture->layers[i].output;
        layer.ordinal += architecture->layers[i].kind == layer.kind;
    }
    layer.output = type->output_shape ? type->output_shape(&layer) : layer.input;
    layer.first_parameter = architecture->parameter_count;
    for (size_t i = 0; has_parameter(type, i); i++)
        architecture->parameter_count += shape_size(type->parameter_shape(&layer, i));
    architecture->layers[architecture->layer_count++] = layer;
}

static bool is_valid_row(struct shape shape)
{
    double size = 1; /* which can't wrap around */
    for (size_t axis = 0; axis < shape.rank; axis++)
        size *= (double)shape.dims[axis];
    return shape.rank > 0 && size >= 1 && size <= MAX_WIDTH;
}

bool architecture_check(const struct architecture *architecture, struct error *error)
{
    /* No other type takes one-hot inputs. */
    bool valid = architecture->layer_count > 0 && architecture->layers->kind == LAYER_DENSE &&
                 is_valid_row(architecture->input);
    for (size_t i = 0; i < architecture->layer_count; i++)
        valid &= is_valid_row(architecture->layers[i].output);
    return valid || error_set(error, ERROR_INVALID, "invalid_shape",
                              "a network starts with a dense layer, and each layer has 1 to %d "
                              "inputs and outputs",
                              MAX_WIDTH);
}

enum layer_kind architecture_activation(const struct architecture *architecture)
{
    for (size_t i = 0; i < architecture->layer_count; i++)
        if (architecture->layers[i].kind < LAYER_DENSE)
            return (enum layer_kind)architecture->layers[i].kind;
    return LAYER_RELU;
}

bool architecture_next_parameter(const struct architecture *architecture,
                                 struct parameter *parameter)
{
    if (*parameter->name) {
        parameter->offset += shape_size(parameter->shape);
        parameter->index++;
    }
    for (; parameter->layer < architecture->layer_count; parameter->layer++, parameter->index = 0) {
        const struct layer *layer = &architecture->layers[parameter->layer];
        const struct layer_type *type = layer_type(layer->kind);
        if (has_parameter(type, parameter->index)) {
            parameter->shape = type->parameter_shape(layer, parameter->index);
            snprintf(parameter->name, sizeof parameter->name, "%zu.%s", parameter->module,
                     type->parameters[parameter->index]);
            return true;
        }
        parameter->module += !type->training_only;
    }
    return false;
}

/* The first layer from `index` on that prediction runs, or the count of layers. */
static size_t next_to_predict(const struct architecture *architecture, size_t index)
{
    while (index < architecture->layer_count &&
           layer_type(architecture->layers[index].kind)->training_only)
        index++;
    return index;
}

bool architecture_equal(const struct architecture *a, const struct architecture *b)
{
    size_t i = 0, j = 0;
    while (i < a->layer_count && j < b->layer_count && a->layers[i].kind == b->layers[j].kind &&
           shape_equal(a->layers[i].output, b->layers[j].output)) {
        i = next_to_predict(a, i + 1);
        j = next_to_predict(b, j + 1);
    }
    return i == a->layer_count && j == b->layer_count && shape_equal(a->input, b->input) &&
           architecture_task(a) == architecture_task(b);
}

struct network *network_new(const struct architecture *architecture, struct error *error)
{
    if (!architecture_check(architecture, error))
        return nullptr;
    struct network *network =
        calloc(1, sizeof *network + architecture->parameter_count * sizeof(float));
    if (network)
        network->architecture = *architecture;
    else
        (void)error_no_memory(error);
    return network;
}

void network_free(struct network *network)
{
    free(network);
}

void network_initialize(struct network *network, uint64_t seed)
{
    const struct layer *layers = network->architecture.layers;
    const struct layer *end = layers + network->architecture.layer_count;
    uint64_t stream = 0;
    for (const struct layer *layer = layers; layer < end; layer++) {
        const struct layer_type *type = layer_type(layer->kind);
        if (type->initialize)
            type->initialize(layer, layer + 1 < end ? layer_type(layer[1].kind) : nullptr,
                             random_bits(random_key(seed, RANDOM_WEIGHTS), stream++),
                             network->parameters + layer->first_parameter);
    }
}

void network_archive_parameters(struct network *network, struct archive *archive)
{
    for (struct parameter each = {}; architecture_next_parameter(&network->architecture, &each);) {
        float *values = network->parameters + each.offset;
        if (archive->out) {
            archive_put(archive, each.name, DTYPE_F32, each.shape, values);
            continue;
        }
        struct stored_tensor stored = archive_get(archive, each.name, DTYPE_F32);
        if (archive_require(archive, shape_equal(stored.shape, each.shape)))
            cursor_get(&stored.data, values, stored.data.left);
    }
}

static const struct field_variant *layer_variant(size_t kind)
{
    return kind < LAYER_KINDS ? &layer_type((int64_t)kind)->variant : nullptr;
}

/* Writes or reads a layer or a loss, which start with their kind. It is stored by name. */
static void archive_variant(struct archive *archive, const struct field_variant *(*variant)(size_t),
                            int64_t *kind)
{
    if (archive->out) {
        archive_put_text(archive, "type", variant(*kind)->name);
    } else {
        const char *name = archive_get_text(archive, "type");
        for (*kind = 0; variant(*kind) && strcmp(variant(*kind)->name, name) != 0;)
            ++*kind;
    }
    if (archive_require(archive, variant(*kind) != nullptr))
        archive_fields(archive, variant(*kind)->fields, kind);
}

void network_write(const struct network *network, struct archive *archive)
{
    struct architecture *architecture = (struct architecture *)&network->architecture;
    archive_prefix(archive, "network.");
    archive_put(archive, "input_shape", DTYPE_I64, SHAPE(architecture->input.rank),
                architecture->input.dims);
    archive_prefix(archive, "network.loss.");
    archive_variant(archive, loss_variant, &architecture->loss.kind);
    for (size_t i = 0; i < architecture->layer_count; i++) {
        archive_prefix(archive, "network.layers.%zu.", i);
        archive_variant(archive, layer_variant, &architecture->layers[i].kind);
    }
    archive_prefix(archive, "network.parameters.");
    network_archive_parameters((struct network *)network, archive);
}

struct network *network_read(struct archive *archive, struct error *error)
{
    struct architecture architecture = {};
    struct shape *input = &architecture.input;
    archive_prefix(archive, "network.");
    input->rank = min_size(archive_get(archive, "input_shape", DTYPE_I64).count, SHAPE_MAX_RANK);
    archive_vector(archive, "input_shape", DTYPE_I64, input->dims, input->rank,
                   sizeof *input->dims);
    archive_prefix(archive, "network.loss.");
    archive_variant(archive, loss_variant, &architecture.loss.kind);
    for (struct layer layer = {};;) {
        archive_prefix(archive, "network.layers.%zu.", architecture.layer_count);
        if (!archive_has(archive, "type"))
            break;
        archive_variant(archive, layer_variant, &layer.kind);
        if (archive_require(archive, architecture.layer_count < MAX_LAYERS))
            architecture_add(&architecture, layer);
    }
    /* Nothing is allocated for parameters that can't be there. */
    archive_require(archive,
                    architecture_check(&architecture, error) &&
                        architecture.parameter_count <= archive->tensors.left / sizeof(float));
    struct network *network = archive->failed ? nullptr : network_new(&architecture, error);
    archive_prefix(archive, "network.parameters.");
    if (network)
        network_archive_parameters(network, archive);
    if (archive_check(archive, "damaged_model", "network", error))
        return network;
    network_free(network);
    return nullptr;
}

void network_save(const struct network *network, struct bytes *out)
{
    struct archive archive = archive_create(out);
    network_write(network, &archive);
    archive_finish(&archive);
}

struct network *network_load(struct cursor bytes, struct error *error)
{
    struct archive archive = archive_open(bytes);
    return network_read(&archive, error);
}
