#include "core/losses/loss.h"

#include <stdlib.h>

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

bool loss_baseline(const struct loss *loss, const struct examples *examples, size_t outputs,
                   double *baseline, struct error *error)
{
    double *constant = calloc(3 * outputs, sizeof *constant);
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
        sum += type->of_residual(loss, -examples->targets[i]).value;
    return sum / (double)(examples->rows * outputs);
}
