/* u32 format, task, activation and count of dense layers; u32 widths, one more than those; and the
 * parameters as f32, in today's order. */
#include "core/model/legacy.h"

#include <string.h>

enum { FORMAT = 1, MAX_DENSE_LAYERS = 33 };

static uint32_t take_u32(struct cursor *cursor, uint32_t most)
{
    uint32_t value;
    CURSOR_GET(cursor, value);
    cursor->failed |= value > most;
    return cursor->failed ? 0 : value;
}

struct network *legacy_network_read(struct cursor *cursor, struct error *error)
{
    static const enum loss_kind losses[] = {LOSS_CROSS_ENTROPY, LOSS_SQUARED};
    static const enum layer_kind activations[] = {LAYER_RELU, LAYER_LEAKY_RELU, LAYER_TANH,
                                                  LAYER_SIGMOID, LAYER_SILU};
    const uint32_t format = take_u32(cursor, FORMAT);
    struct architecture architecture = {.loss.kind =
                                            losses[take_u32(cursor, COUNT_OF(losses) - 1)]};
    const struct layer activation = {.kind =
                                         activations[take_u32(cursor, COUNT_OF(activations) - 1)]};
    const uint32_t count = take_u32(cursor, MAX_DENSE_LAYERS);
    architecture.input = (struct shape){1, {take_u32(cursor, MAX_WIDTH)}};
    for (uint32_t i = 0; i < count; i++) {
        if (i > 0)
            architecture_add(&architecture, activation);
        architecture_add(&architecture,
                         (struct layer){LAYER_DENSE, .units = take_u32(cursor, MAX_WIDTH)});
    }
    const void *parameters = cursor_take(cursor, architecture.parameter_count, sizeof(float));
    if (format != FORMAT || !parameters || !architecture_check(&architecture, error)) {
        (void)error_set(error, ERROR_INTERNAL, "damaged_model", "the stored network is damaged");
        return nullptr;
    }
    struct network *network = network_new(&architecture, error);
    if (network)
        memcpy(network->parameters, parameters, architecture.parameter_count * sizeof(float));
    return network;
}
