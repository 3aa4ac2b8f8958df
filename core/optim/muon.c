#include "core/optim/muon.h"

#include "core/optim/average.h"

#include <cblas.h>

size_t muon_scratch_size(const struct architecture *shape)
{
    size_t size = 0;
    for (size_t l = 0; l + 1 < shape->layers; l++) {
        size_t side = min_size(shape->width[l], shape->width[l + 1]);
        size = max_size(size, 2 * shape->width[l] * shape->width[l + 1] + 2 * side * side);
    }
    return size;
}

/* Five Newton-Schulz steps, X = (a + bG + cGG) X with G = XX', on a matrix of norm 1. A tall matrix
 * is read in column order, which transposes it and keeps G small. Returns where the result is. */
static const float *orthogonalize(float *x, int rows, int columns)
{
    const float a = 3.4445F, b = -4.7750F, c = 2.0315F;
    const enum CBLAS_ORDER order = rows <= columns ? CblasRowMajor : CblasColMajor;
    const int side = rows <= columns ? rows : columns, length = rows + columns - side;
    const size_t size = (size_t)rows * columns, square = (size_t)side * side;
    float *next = x + size, *gram = next + size, *polynomial = gram + square;
    for (int round = 0; round < 5; round++) {
        cblas_sgemm(order, CblasNoTrans, CblasTrans, side, side, length, 1, x, columns, x, columns,
                    0, gram, side);
        cblas_scopy((int)square, gram, 1, polynomial, 1);
        cblas_sgemm(order, CblasNoTrans, CblasNoTrans, side, side, side, c, gram, side, gram, side,
                    b, polynomial, side);
        for (size_t i = 0; i < square; i += side + 1)
            polynomial[i] += a;
        cblas_sgemm(order, CblasNoTrans, CblasNoTrans, side, length, side, 1, polynomial, side, x,
                    columns, 0, next, columns);
        float *result = next;
        next = x;
        x = result;
    }
    return x;
}

void muon_direction(const struct layout *layout, size_t layer, const struct muon_step *step)
{
    const size_t inputs = layout->shape.width[layer], outputs = layout->shape.width[layer + 1];
    const float beta = step->beta;
    double squares = 0;
    for (size_t p = 0; p < layout->panels[layer].parts; p++) {
        struct panel panel = layout_panel(layout, layer, p);
        for (size_t input = 0; input < inputs; input++) {
            for (size_t i = 0; i < panel.outputs; i++) {
                size_t at = panel_weight(panel, input, i);
                float gradient = step->clip * step->gradient[at] + step->l2 * step->weights[at];
                step->velocity[at] = AVERAGE_NEXT(step->velocity[at], gradient, beta, 1 - beta);
                float ahead = AVERAGE_NEXT(step->velocity[at], gradient, beta, 1 - beta);
                step->scratch[input * outputs + panel.first_output + i] = ahead;
                squares += (double)ahead * ahead;
            }
        }
    }
    cblas_sscal((int)(inputs * outputs), (float)(1 / fmax(sqrt(squares), 1e-7)), step->scratch, 1);

    const float *direction = orthogonalize(step->scratch, (int)inputs, (int)outputs);
    /* To a root mean square of 0.2, which is typical of AdamW's direction. */
    const float scale = 0.2F * sqrtf((float)max_size(inputs, outputs));
    for (size_t p = 0; p < layout->panels[layer].parts; p++) {
        struct panel panel = layout_panel(layout, layer, p);
        for (size_t input = 0; input < inputs; input++)
            for (size_t i = 0; i < panel.outputs; i++)
                step->gradient[panel_weight(panel, input, i)] =
                    scale * direction[input * outputs + panel.first_output + i];
    }
}
