#include "core/losses/loss.h"

#include <stdlib.h>
#include <string.h>

#define DECLARE(NAME, name) SIMD_EXTERN(const struct loss_type, name##_loss);
LOSS_TYPES(DECLARE)

const struct loss_type *loss_type_for(int64_t kind, enum isa isa)
{
#define ADDRESSES(NAME, name) SIMD_ADDRESSES(name##_loss),
    static const struct loss_type *const types[][ISA_COUNT] = {LOSS_TYPES(ADDRESSES)};
    return types[kind][isa];
}

const struct field_variant *loss_variant(size_t kind)
{
    return kind < LOSS_KINDS ? &loss_type((int64_t)kind)->variant : nullptr;
}

double targets_mean(struct target_values targets)
{
    double sum = 0, weights = 0;
    for (size_t row = 0; row < targets.examples->rows; row++) {
        sum += (double)examples_weight(targets.examples, row) * target_at(targets, row);
        weights += examples_weight(targets.examples, row);
    }
    return sum / weights;
}

static const uint32_t SIGN_BIT = 1U << 31;

/* Integers in the order of the floats. */
static uint32_t sort_key(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

/* Radix selection, a byte at a time, which needs no copy of the targets. */
double targets_quantile(struct target_values targets, double level)
{
    uint32_t found = 0, known = 0;
    double below = 0, wanted = 0;
    for (int shift = 24; shift >= 0; known |= 255U << shift, shift -= 8) {
        double weights[256] = {};
        for (size_t row = 0; row < targets.examples->rows; row++) {
            const uint32_t key = sort_key(target_at(targets, row));
            if ((key & known) == found)
                weights[key >> shift & 255] += examples_weight(targets.examples, row);
        }
        for (size_t i = 0; !known && i < 256; i++)
            wanted += level * weights[i];
        uint32_t byte = 0, last = 255;
        while (last > 0 && weights[last] == 0)
            last--;
        while (byte < last && below + weights[byte] < wanted)
            below += weights[byte++];
        found |= byte << shift;
    }
    const uint32_t bits = found & SIGN_BIT ? found ^ SIGN_BIT : ~found;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

bool loss_baseline(const struct loss *loss, const struct examples *examples, size_t outputs,
                   double *baseline, struct error *error)
{
    double *constant = calloc(outputs, sizeof *constant);
    if (!constant)
        return error_no_memory(error);
    *baseline = loss_type(loss->kind)->best_constant(loss, examples, outputs, constant);
    free(constant);
    return true;
}

double loss_of_zeros(const struct loss *loss, const struct examples *examples, size_t outputs)
{
    const struct loss_type *type = loss_type(loss->kind);
    if (type->task == TASK_CLASSIFICATION)
        return log((double)outputs);
    double sum = 0;
    for (size_t i = 0; i < examples->rows * outputs; i++)
        sum += type->of_output(loss, 0, examples->targets[i]).value;
    return sum / (double)(examples->rows * outputs);
}
