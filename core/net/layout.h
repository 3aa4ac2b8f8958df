/* Where the kernels keep a network's parameters. A layer is cut by outputs into panels. A panel is
 * one run of memory: a row of weights for each input, then a row of biases, each padded with zeros
 * to whole vectors. So products read weights in order, with no packing, and an optimizer sees flat
 * spans. The gradient and the optimizer's state have the same layout.
 *
 * A narrow layer has so few outputs that such rows would be mostly padding. Its one panel has a row
 * of weights for each output instead. */
#pragma once

#include "core/base/cut.h"
#include "core/kernels/kernels.h"

struct layout {
    const struct kernels *kernels;
    struct architecture shape;
    struct cut panels[NETWORK_MAX_LAYERS]; /* of the outputs */
    bool narrow[NETWORK_MAX_LAYERS];
    size_t offset[NETWORK_MAX_LAYERS];
    size_t size; /* in floats */
};

struct panel {
    size_t first_output, outputs;
    size_t width;           /* the outputs, padded */
    size_t weights, biases; /* offsets */
    size_t input_stride, output_stride;
};

void layout_init(struct layout *layout, const struct kernels *kernels,
                 const struct architecture *shape);

static inline size_t layout_pad(const struct layout *layout, size_t count)
{
    size_t spare = layout->kernels->lanes - 1;
    return (count + spare) & ~spare;
}

static inline struct panel layout_panel(const struct layout *layout, size_t layer, size_t index)
{
    const struct part outputs = cut_part(&layout->panels[layer], index);
    const size_t inputs = layout->shape.width[layer], width = layout_pad(layout, outputs.count);
    const size_t at = layout->offset[layer] + outputs.first * (inputs + 1);
    if (!layout->narrow[layer])
        return (struct panel){outputs.first,       outputs.count, width, at,
                              at + inputs * width, width,         1};
    const size_t row = layout_pad(layout, inputs);
    return (struct panel){0, outputs.count, width, at, at + outputs.count * row, 1, row};
}

/* The offset of a weight. The output counts from the panel's first. */
static inline size_t panel_weight(struct panel panel, size_t input, size_t output)
{
    return panel.weights + input * panel.input_stride + output * panel.output_stride;
}

/* Some inputs' weights, as they are stored: inputs by outputs, or the reverse in a narrow layer. */
static inline struct matrix panel_weights(struct panel panel, const float *parameters,
                                          struct part inputs)
{
    float *first = (float *)parameters + panel_weight(panel, inputs.first, 0);
    return panel.input_stride == 1
               ? (struct matrix){first, panel.outputs, inputs.count, panel.output_stride}
               : (struct matrix){first, inputs.count, panel.outputs, panel.input_stride};
}

void layout_import(const struct layout *layout, const struct network *from, float *to);
void layout_export(const struct layout *layout, const float *from, struct network *to);
