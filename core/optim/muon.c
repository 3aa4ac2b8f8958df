#include "core/optim/muon.h"

#include "core/base/numbers.h"
#include "core/optim/average.h"

#include <cblas.h>

void muon_momentum(float beta, float clip, float l2, const float *weights, float *momentum,
                   float *gradient, size_t count)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        float g = clip * gradient[i] + l2 * weights[i];
        momentum[i] = AVERAGE_NEXT(momentum[i], g, beta, 1 - beta);
        gradient[i] = AVERAGE_NEXT(momentum[i], g, beta, 1 - beta);
    }
}

size_t muon_scratch_size(size_t rows, size_t columns)
{
    return rows * columns + 2 * min_size(rows, columns) * min_size(rows, columns);
}

/* Five Newton-Schulz steps, X = (a + bG + cGG) X with G = XX', on a matrix of norm 1. A tall matrix
 * is read in column order, which transposes it and keeps G small. Returns where the result is. */
static const float *orthogonalize(float *x, int rows, int columns, float *scratch)
{
    const float a = 3.4445F, b = -4.7750F, c = 2.0315F;
    const enum CBLAS_ORDER order = rows <= columns ? CblasRowMajor : CblasColMajor;
    const int side = rows <= columns ? rows : columns, length = rows + columns - side;
    const size_t size = (size_t)rows * columns, square = (size_t)side * side;
    float *next = scratch, *gram = next + size, *polynomial = gram + square;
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

void muon_direction(float *matrix, size_t rows, size_t columns, float *scratch)
{
    const size_t size = rows * columns;
    double squares = 0;
    for (size_t i = 0; i < size; i++)
        squares += (double)matrix[i] * matrix[i];
    cblas_sscal((int)size, (float)(1 / fmax(sqrt(squares), 1e-7)), matrix, 1);
    const float *direction = orthogonalize(matrix, (int)rows, (int)columns, scratch);
    /* To a root mean square of 0.2, which is typical of AdamW's direction. */
    const float scale = 0.2F * sqrtf((float)max_size(rows, columns));
    for (size_t i = 0; i < size; i++)
        matrix[i] = scale * direction[i];
}
