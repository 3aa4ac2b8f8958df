#include "core/model/network.h"

#include "core/base/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *const task_names[] = {"classification", "regression", NULL};
const char *const activation_names[] = {"relu", "leaky_relu", "tanh", "sigmoid", "silu", NULL};

enum { NETWORK_FORMAT = 1 };

static size_t parameters_before(const struct architecture *shape, size_t layer)
{
    size_t count = 0;
    for (size_t l = 0; l < layer; l++)
        count += (shape->width[l] + 1) * shape->width[l + 1];
    return count;
}

size_t shape_parameters(const struct architecture *shape)
{
    return parameters_before(shape, shape->layers);
}

size_t shape_hidden_units(const struct architecture *shape)
{
    size_t units = 0;
    for (size_t l = 1; l < shape->layers; l++)
        units += shape->width[l];
    return units;
}

bool shape_equal(const struct architecture *a, const struct architecture *b)
{
    return a->task == b->task && a->activation == b->activation && a->layers == b->layers &&
           memcmp(a->width, b->width, (a->layers + 1) * sizeof *a->width) == 0;
}

bool shape_check(const struct architecture *shape, struct error *error)
{
    bool valid = shape->task <= TASK_REGRESSION && shape->activation <= ACTIVATION_SILU &&
                 shape->layers >= 1 && shape->layers <= NETWORK_MAX_LAYERS;
    for (size_t l = 0; valid && l <= shape->layers; l++)
        valid = shape->width[l] >= 1 && shape->width[l] <= NETWORK_MAX_WIDTH;
    return valid || error_set(error, ERROR_INVALID, "invalid_shape",
                              "a network has 1 to %d layers, each with 1 to %d inputs and outputs",
                              NETWORK_MAX_LAYERS, NETWORK_MAX_WIDTH);
}

struct network *network_new(const struct architecture *shape, struct error *error)
{
    if (!shape_check(shape, error))
        return NULL;
    struct network *network = calloc(1, sizeof *network + shape_parameters(shape) * sizeof(float));
    if (network)
        network->shape = *shape;
    else
        (void)error_no_memory(error);
    return network;
}

void network_free(struct network *network)
{
    free(network);
}

float *network_weights(const struct network *network, size_t layer)
{
    return (float *)network->parameters + parameters_before(&network->shape, layer);
}

float *network_biases(const struct network *network, size_t layer)
{
    return network_weights(network, layer + 1) - network->shape.width[layer + 1];
}

void network_randomize(struct network *network, uint64_t seed)
{
    const struct architecture *shape = &network->shape;
    bool saturates =
        shape->activation == ACTIVATION_TANH || shape->activation == ACTIVATION_SIGMOID;
    for (size_t l = 0; l < shape->layers; l++) {
        size_t inputs = shape->width[l], outputs = shape->width[l + 1];
        double bound = sqrt(6.0 / (double)(saturates ? inputs + outputs : inputs));
        /* No activation follows the last layer, and small first outputs make for a calm start. */
        if (l + 1 == shape->layers)
            bound = 1 / sqrt((double)inputs);
        uint64_t key = random_bits(random_key(seed, RANDOM_WEIGHTS), l);
        float *weights = network_weights(network, l);
        for (size_t i = 0; i < inputs * outputs; i++)
            weights[i] = (float)(bound * (2 * random_uniform(key, i) - 1));
    }
}

void network_save(const struct network *network, struct bytes *bytes)
{
    const struct architecture *shape = &network->shape;
    uint32_t header[] = {NETWORK_FORMAT, shape->task, shape->activation, (uint32_t)shape->layers};
    BYTES_PUT(bytes, header);
    for (size_t l = 0; l <= shape->layers; l++)
        BYTES_PUT(bytes, (uint32_t){(uint32_t)shape->width[l]});
    bytes_put(bytes, network->parameters, shape_parameters(shape) * sizeof(float));
}

struct network *network_load(struct cursor *cursor, struct error *error)
{
    uint32_t header[4];
    CURSOR_GET(cursor, header);
    struct architecture shape = {.task = header[1], .activation = header[2], .layers = header[3]};
    for (size_t l = 0; l <= shape.layers && l <= NETWORK_MAX_LAYERS; l++) {
        uint32_t width;
        CURSOR_GET(cursor, width);
        shape.width[l] = width;
    }
    bool readable = header[0] == NETWORK_FORMAT && shape_check(&shape, error);
    const void *parameters =
        readable ? cursor_take(cursor, shape_parameters(&shape), sizeof(float)) : NULL;
    if (!parameters) {
        (void)error_set(error, ERROR_INTERNAL, "damaged_model", "the stored network is damaged");
        return NULL;
    }
    struct network *network = network_new(&shape, error);
    if (network)
        memcpy(network->parameters, parameters, shape_parameters(&shape) * sizeof(float));
    return network;
}
