/* The optimizers' settings. Their update rules are in update.c. */
#pragma once

#include "core/base/field.h"
#include "core/kernels/kernels.h"
#include "core/optim/update.h"

enum optimizer_kind {
    OPTIMIZER_SGD,
    OPTIMIZER_MOMENTUM,
    OPTIMIZER_RMSPROP,
    OPTIMIZER_ADAM,
    OPTIMIZER_ADAMW,
    OPTIMIZER_ADAGRAD,
    OPTIMIZER_NADAM,
    OPTIMIZER_LION,
    OPTIMIZER_MUON,
};

enum momentum_form { MOMENTUM_AVERAGE, MOMENTUM_SUM };

/* Settings that the kind does not take stay unset. */
struct optimizer {
    int64_t kind;
    double learning_rate, clip_norm, l2;
    double beta1; /* of the gradient's average */
    double beta2; /* of its square's */
    double muon_beta;
    double epsilon, weight_decay;
    int64_t form, nesterov;
};

extern const struct field optimizer_fields[];
const struct field_variant *optimizer_variant(size_t kind);

/* The rate that the kind takes when none is named. */
double optimizer_default_rate(const struct optimizer *optimizer);
update_kernel *optimizer_kernel(enum isa isa);
/* The update of step `step`, counted from 1, at the scheduled `rate`. It includes weight decay and
 * l2, which the caller leaves out for biases. */
struct update optimizer_update(const struct optimizer *optimizer, double rate, int64_t step);
