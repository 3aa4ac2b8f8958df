#include "core/net/layout.h"

/* A narrow layer pays for each output with a sum across lanes, which only long rows repay. */
static bool is_narrow(size_t inputs, size_t outputs, size_t lanes)
{
    return outputs <= lanes / (inputs >= 6 * lanes ? 2 : 4);
}

void layout_init(struct layout *layout, const struct kernels *kernels,
                 const struct architecture *shape)
{
    *layout = (struct layout){.kernels = kernels, .shape = *shape};
    for (size_t l = 0; l < shape->layers; l++) {
        layout->panels[l] = cut_evenly(shape->width[l + 1], kernels->panel, kernels->lanes);
        layout->narrow[l] = is_narrow(shape->width[l], shape->width[l + 1], kernels->lanes);
        layout->offset[l] = layout->size;
        struct panel last = layout_panel(layout, l, layout->panels[l].parts - 1);
        layout->size = last.biases + last.width;
    }
}

enum direction { IMPORT, EXPORT };

static inline void copy(enum direction direction, float *portable, float *laid_out)
{
    if (direction == IMPORT)
        *laid_out = *portable;
    else
        *portable = *laid_out;
}

static inline void copy_panel(enum direction direction, struct panel panel, size_t inputs,
                              float *weights, float *biases, float *parameters)
{
    enum { STRIP = 16 }; /* a cache line, whichever side is being read across */
    for (size_t first = 0; first < inputs; first += STRIP)
        for (size_t output = 0; output < panel.outputs; output++)
            for (size_t input = first; input < min_size(first + STRIP, inputs); input++)
                copy(direction, weights + output * inputs + input,
                     parameters + panel_weight(panel, input, output));
    for (size_t output = 0; output < panel.outputs; output++)
        copy(direction, biases + output, parameters + panel.biases + output);
}

static inline void copy_all(enum direction direction, const struct layout *layout,
                            const struct network *network, float *parameters)
{
    for (size_t l = 0; l < layout->shape.layers; l++) {
        size_t inputs = layout->shape.width[l];
        for (size_t p = 0; p < layout->panels[l].parts; p++) {
            struct panel panel = layout_panel(layout, l, p);
            copy_panel(direction, panel, inputs,
                       network_weights(network, l) + panel.first_output * inputs,
                       network_biases(network, l) + panel.first_output, parameters);
        }
    }
}

void layout_import(const struct layout *layout, const struct network *from, float *to)
{
    copy_all(IMPORT, layout, from, to);
}

void layout_export(const struct layout *layout, const float *from, struct network *to)
{
    copy_all(EXPORT, layout, to, (float *)from);
}
