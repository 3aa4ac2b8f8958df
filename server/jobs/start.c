#include "server/jobs/start.h"

#include <float.h>
#include <stdio.h>
#include <string.h>

static bool take_hidden(struct integers *hidden, const struct architecture *shape,
                        const char *origin, struct error *error)
{
    struct integers found = {.count = (int64_t)shape->layers - 1};
    for (int64_t i = 0; i < found.count; i++)
        found.items[i] = (int64_t)shape->width[i + 1];
    if (hidden->count == UNSET)
        *hidden = found;
    bool same = hidden->count == found.count &&
                memcmp(hidden->items, found.items, (size_t)found.count * sizeof *found.items) == 0;
    return same || error_at(error, "/model/hidden",
                            "these are not the hidden layers of `%s`; leave `hidden` out", origin);
}

static bool resolve_from_parent(struct model_settings *model, const struct bytes *blob,
                                struct error *error)
{
    struct network *network =
        network_load(&(struct cursor){.next = blob->data, .left = blob->size}, error);
    if (!network)
        return false;
    struct architecture shape = network->shape;
    network_free(network);
    integer_default(&model->activation, shape.activation);
    if (model->activation != shape.activation)
        return error_at(error, "/model/activation",
                        "the weights of `from_job` were trained with %s; leave `activation` out",
                        activation_names[shape.activation]);
    return take_hidden(&model->hidden, &shape, "from_job", error);
}

static bool resolve_from_weights(struct model_settings *model, const json_t *layers,
                                 struct error *error)
{
    struct architecture shape = {.layers = json_array_size(layers)};
    bool ok = shape.layers && shape.layers <= NETWORK_MAX_LAYERS;
    for (size_t i = 0; ok && i < shape.layers; i++) {
        const json_t *layer = json_array_get(layers, i);
        shape.width[i + 1] = json_array_size(json_object_get(layer, "weight"));
        ok = shape.width[i + 1] && shape.width[i + 1] <= NETWORK_MAX_WIDTH &&
             json_object_get(layer, "bias") && json_object_size(layer) == 2;
    }
    if (!ok)
        return error_at(error, "/model/weights",
                        "weights must be a list of 1 to %d layers, each of them "
                        "{\"weight\": [[outputs x inputs]], \"bias\": [outputs]}",
                        NETWORK_MAX_LAYERS);
    return take_hidden(&model->hidden, &shape, "weights", error);
}

bool start_resolve_model(struct job_spec *spec, const struct job_blobs *parent, struct error *error)
{
    if (parent && spec->weights)
        return error_at(error, "/model", "start either `from_job` or from `weights`, not both");
    if (parent)
        return resolve_from_parent(&spec->training.model, &parent->network, error);
    return !spec->weights || resolve_from_weights(&spec->training.model, spec->weights, error);
}

static bool read_floats(float *values, size_t count, const json_t *list)
{
    bool ok = json_array_size(list) == count;
    for (size_t i = 0; ok && i < count; i++) {
        const json_t *item = json_array_get(list, i);
        ok = json_is_number(item) && fabs(json_number_value(item)) <= FLT_MAX;
        values[i] = ok ? (float)json_number_value(item) : 0;
    }
    return ok;
}

static bool read_layer(struct network *network, size_t index, const json_t *layer,
                       struct error *error)
{
    size_t inputs = network->shape.width[index], outputs = network->shape.width[index + 1];
    const json_t *rows = json_object_get(layer, "weight");
    char pointer[64];
    snprintf(pointer, sizeof pointer, "/model/weights/%zu/weight", index);
    bool ok = json_array_size(rows) == outputs;
    for (size_t i = 0; ok && i < outputs; i++)
        ok = read_floats(network_weights(network, index) + i * inputs, inputs,
                         json_array_get(rows, i));
    if (!ok)
        return error_at(error, pointer,
                        "this layer takes %zu inputs to %zu outputs, so its weight must be %zu "
                        "lists of %zu float32 numbers",
                        inputs, outputs, outputs, inputs);
    snprintf(pointer, sizeof pointer, "/model/weights/%zu/bias", index);
    return read_floats(network_biases(network, index), outputs, json_object_get(layer, "bias")) ||
           error_at(error, pointer, "this layer's bias must be a list of %zu float32 numbers",
                    outputs);
}

static bool save_weights(const json_t *layers, const struct architecture *shape, struct bytes *blob,
                         struct error *error)
{
    struct network *network = network_new(shape, error);
    bool ok = network;
    for (size_t i = 0; ok && i < shape->layers; i++)
        ok = read_layer(network, i, json_array_get(layers, i), error);
    if (ok)
        network_save(network, blob);
    network_free(network);
    return ok;
}

bool start_save(const struct job_spec *spec, const struct job_blobs *parent,
                const struct architecture *shape, struct bytes *network, struct error *error)
{
    if (parent)
        bytes_put(network, parent->network.data, parent->network.size);
    else if (spec->weights && !save_weights(spec->weights, shape, network, error))
        return false;
    return !network->failed || error_no_memory(error);
}
