/* Activations, their derivatives, and dropout. */
#include "core/base/random.h"
#include "core/kernels/simd/simd.h"

struct activated {
    vector value, slope;
};

INLINE vector sigmoid(vector z)
{
    return 1 / (1 + vector_exp(-z));
}

INLINE struct activated activation_of(enum activation activation, vector z)
{
    const vector one = vector_splat(1);
    switch (activation) {
    case ACTIVATION_RELU:
        return (struct activated){vector_max(VECTOR_ZERO, z), vector_keep(z > 0, one)};
    case ACTIVATION_LEAKY_RELU: {
        vector slope = vector_select(z > 0, one, vector_splat(LEAKY_RELU_SLOPE));
        return (struct activated){z * slope, slope};
    }
    case ACTIVATION_TANH: {
        vector grown = vector_expm1(2 * z);
        vector value = grown / (grown + 2);
        return (struct activated){value, 1 - value * value};
    }
    case ACTIVATION_SIGMOID: {
        vector value = sigmoid(z);
        return (struct activated){value, value * (1 - value)};
    }
    default: {
        vector gate = sigmoid(z);
        return (struct activated){z * gate, gate * (1 + z * (1 - gate))};
    }
    }
}

/* MurmurHash3's finalizer on each unit's number, less its last step, which stirs only low bits. */
INLINE vector_bits unit_bits(uint32_t row_key, size_t column)
{
    vector_bits bits = (vector_bits)LANE_NUMBERS + (row_key + (uint32_t)column);
    bits = (bits ^ (bits >> 16)) * 0x85ebca6bU;
    bits = (bits ^ (bits >> 13)) * 0xc2b2ae35U;
    return bits;
}

INLINE void activate(enum activation activation, struct matrix values, float *slopes,
                     struct dropout dropout)
{
    const uint32_t threshold = (uint32_t)(dropout.rate * 0x1p32);
    const vector boost = vector_splat(1 / (1 - dropout.rate));
    for (size_t row = 0; row < values.rows; row++) {
        uint32_t row_key = (uint32_t)random_bits(dropout.key, dropout.first_row + row);
        for (size_t column = 0; column < values.columns; column += LANES) {
            size_t at = row * values.stride + column;
            struct activated unit = activation_of(activation, vector_load(values.values + at));
            if (threshold) {
                vector factor = vector_keep(
                    unit_bits(row_key, dropout.first_column + column) >= threshold, boost);
                unit.value *= factor;
                unit.slope *= factor;
            }
            vector_store(values.values + at, unit.value);
            if (slopes)
                vector_store(slopes + at, unit.slope);
        }
    }
}

void SIMD(activate)(enum activation activation, struct matrix values, float *slopes,
                    const struct dropout *dropout)
{
    /* One copy of the loop for each activation. */
    UNROLL
    for (enum activation each = ACTIVATION_RELU; each <= ACTIVATION_SILU; each++) {
        if (each == activation)
            activate(each, values, slopes, *dropout);
    }
}
