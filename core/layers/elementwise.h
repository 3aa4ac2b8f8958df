/* Makes a layer type of one function. The file that includes this defines `activation`, and puts
 * ELEMENTWISE_LAYER in its type. */
#pragma once

#include "core/base/random.h"
#include "core/kernels/vector.h"
#include "core/layers/layer.h"

/* A function's value and its derivatives. What a caller does not use is never computed. */
struct activated {
    vector value, first, second;
};

INLINE struct activated activation(vector x);

/* MurmurHash3's finalizer on each unit's number, less its last step, which stirs only low bits. */
INLINE vector_bits unit_bits(uint32_t row_key, size_t column)
{
    vector_bits bits = (vector_bits)LANE_NUMBERS + (row_key + (uint32_t)column);
    bits = (bits ^ (bits >> 16)) * 0x85ebca6bU;
    bits = (bits ^ (bits >> 13)) * 0xc2b2ae35U;
    return bits;
}

/* The block is a copy, which no store can change, so that it stays in registers. */
INLINE void activate_rows(struct activation_block block, bool second_order)
{
    const uint32_t threshold = (uint32_t)(block.dropout * 0x1p32);
    const vector boost = vector_splat(1 / (1 - block.dropout));
    for (size_t row = 0; row < block.in.rows; row++) {
        uint32_t row_key = (uint32_t)random_bits(block.key, block.first_row + row);
        for (size_t column = 0; column < block.in.columns; column += LANES) {
            size_t at = row * block.in.stride + column;
            struct activated unit = activation(vector_load(block.in.values + at));
            if (threshold) {
                vector mask = vector_keep(
                    unit_bits(row_key, block.first_column + column) >= threshold, boost);
                unit = (struct activated){unit.value * mask, unit.first * mask, unit.second * mask};
            }
            vector_store(block.out + at, unit.value);
            if (block.first)
                vector_store(block.first + at, unit.first);
            if (second_order)
                vector_store(block.second + at, unit.second);
        }
    }
}

static void activate(const struct activation_block *block)
{
    if (block->second)
        activate_rows(*block, true);
    else
        activate_rows(*block, false);
}

#define ELEMENTWISE_LAYER                                                                          \
    .op_size = sizeof(struct op), .plan = elementwise_plan, .forward = elementwise_forward,        \
    .backward = elementwise_backward, .activate = activate
