#include "core/optim/optimizer.h"

#include "core/base/numbers.h"
#include "core/optim/average.h"

#include <float.h>

/* clang-format off */
#define NUMBER(key, member) \
    .name = (key), .type = FIELD_NUMBER, .offset = offsetof(struct optimizer, member)
#define RATE(value) \
    {NUMBER("learning_rate", learning_rate), .above_min = true, .max = 1e12, .fallback = (value), \
     .help = "The rate before the schedule scales it."}
#define BETA(key, member, value, text) \
    {NUMBER(key, member), .max = 1, .below_max = true, .fallback = (value), .help = (text)}
#define FIRST_BETA(key, value) \
    BETA(key, beta1, value, "How much of the gradient's average each step keeps.")
#define SECOND_BETA(key, value) \
    BETA(key, beta2, value, "How much of the squared gradient's average each step keeps.")
#define EPSILON(value) \
    {NUMBER("epsilon", epsilon), .min = 1e-30, .max = 1e3, .fallback = (value), \
     .help = "Added to the root of the squared gradients."}
#define WEIGHT_DECAY(value) \
    {NUMBER("weight_decay", weight_decay), .max = 1e3, .fallback = (value), \
     .help = "Each step shrinks the weights by this times the rate."}
#define ADAM_FIELDS FIRST_BETA("beta1", 0.9), SECOND_BETA("beta2", 0.999), EPSILON(1e-8)
/* clang-format on */

const struct field optimizer_fields[] = {
    {NUMBER("clip_norm", clip_norm), .above_min = true, .max = 1e30, .optional = true,
     .help = "Scales the whole gradient down to this norm."},
    {NUMBER("l2", l2), .max = 1e3, .help = "Adds this times the weights to their gradient."},
    {},
};

static const struct field momentum_fields[] = {
    RATE(0.1),
    FIRST_BETA("beta", 0.9),
    {.name = "form",
     .type = FIELD_CHOICE,
     .offset = offsetof(struct optimizer, form),
     .choices = (const char *const[]){"average", "sum", nullptr},
     .help = "Whether the velocity averages the gradients or sums them. Summing makes the default "
             "rate 1 - beta times as large."},
    {.name = "nesterov",
     .type = FIELD_FLAG,
     .offset = offsetof(struct optimizer, nesterov),
     .help = "Steps from where the velocity is about to lead."},
    {},
};

static struct update sgd([[maybe_unused]] const struct optimizer *optimizer,
                         [[maybe_unused]] int64_t step)
{
    return (struct update){.rule = RULE_PLAIN, .gain = 1};
}

static struct update momentum(const struct optimizer *optimizer, [[maybe_unused]] int64_t step)
{
    return (struct update){
        .rule = optimizer->nesterov ? RULE_NESTEROV : RULE_MOMENTUM,
        .gain = optimizer->form == MOMENTUM_SUM ? 1 : (float)(1 - optimizer->beta1),
        .beta1 = (float)optimizer->beta1,
        .lookahead = (float)optimizer->beta1,
    };
}

/* Divides by the root of `share` times the second moment. A gradient whose square is flushed to
 * zero has only epsilon below it, which must then be no smaller, or the step would be many times
 * the rate. */
static struct update over_root(struct update update, const struct optimizer *optimizer,
                               double share)
{
    update.gain = (float)(update.gain / sqrt(share));
    update.epsilon = (float)(fmax(optimizer->epsilon, sqrtf(FLT_MIN)) / sqrt(share));
    return update;
}

static struct update rmsprop(const struct optimizer *optimizer, [[maybe_unused]] int64_t step)
{
    struct update update = {.rule = RULE_RMS, .gain = 1, .beta2 = (float)optimizer->beta2};
    return over_root(update, optimizer, 1 - optimizer->beta2);
}

static struct update adagrad(const struct optimizer *optimizer, [[maybe_unused]] int64_t step)
{
    return over_root((struct update){.rule = RULE_RMS, .gain = 1, .beta2 = 1}, optimizer, 1);
}

static struct update adam(const struct optimizer *optimizer, int64_t step)
{
    struct update update = {
        .rule = RULE_ADAM,
        .gain = (float)average_share(optimizer->beta1, step),
        .beta1 = (float)optimizer->beta1,
        .beta2 = (float)optimizer->beta2,
    };
    return over_root(update, optimizer, average_share(optimizer->beta2, step));
}

static struct update nadam(const struct optimizer *optimizer, int64_t step)
{
    struct update update = adam(optimizer, step);
    double beta = optimizer->beta1;
    update.rule = RULE_NADAM;
    update.lookahead = (float)(beta * average_share(beta, step + 1) / average_share(beta, step));
    return update;
}

static struct update lion(const struct optimizer *optimizer, [[maybe_unused]] int64_t step)
{
    return (struct update){
        .rule = RULE_SIGN,
        .gain = 1,
        .beta1 = (float)optimizer->beta2,
        .lookahead = (float)(optimizer->beta1 * (1 - optimizer->beta2) / (1 - optimizer->beta1)),
    };
}

static const struct optimizer_type {
    struct field_variant variant; /* its first field is the rate */
    struct update (*update)(const struct optimizer *optimizer, int64_t step);
} optimizers[] = {
    [OPTIMIZER_SGD] = {{"sgd", "Plain gradient descent.", FIELDS(RATE(0.03))}, sgd},
    [OPTIMIZER_MOMENTUM] = {{"momentum", "Follows an average of the gradients.", momentum_fields},
                            momentum},
    [OPTIMIZER_RMSPROP] = {{"rmsprop",
                            "Divides by the root of an average of the squared gradients.",
                            FIELDS(RATE(0.001), SECOND_BETA("beta", 0.9), EPSILON(1e-8))},
                           rmsprop},
    [OPTIMIZER_ADAM] = {{"adam", "Momentum and RMSprop together, with bias correction.",
                         FIELDS(RATE(0.002), ADAM_FIELDS)},
                        adam},
    [OPTIMIZER_ADAMW] = {{"adamw", "Adam with decoupled weight decay.",
                          FIELDS(RATE(0.002), ADAM_FIELDS, WEIGHT_DECAY(0.01))},
                         adam},
    [OPTIMIZER_ADAGRAD] = {{"adagrad", "Divides by the root of the sum of all squared gradients.",
                            FIELDS(RATE(0.02), EPSILON(1e-10))},
                           adagrad},
    [OPTIMIZER_NADAM] = {{"nadam", "Adam with Nesterov momentum.",
                          FIELDS(RATE(0.002), ADAM_FIELDS)},
                         nadam},
    [OPTIMIZER_LION] =
        {{"lion", "Steps by the sign of the momentum.",
          FIELDS(RATE(0.0005),
                 BETA("beta1", beta1, 0.9,
                      "The share of the gradient's average in each step's direction."),
                 BETA("beta2", beta2, 0.99, "How much of the gradient's average each step keeps."),
                 WEIGHT_DECAY(0))},
         lion},
    [OPTIMIZER_MUON] =
        {{"muon", "Orthogonalized momentum for the hidden layers' weights, and AdamW for the rest.",
          FIELDS(RATE(0.005),
                 BETA("beta", muon_beta, 0.95,
                      "How much of the hidden layers' momentum each step keeps."),
                 ADAM_FIELDS, WEIGHT_DECAY(0.01))},
         adam},
};

const struct field_variant *optimizer_variant(size_t kind)
{
    return kind < COUNT_OF(optimizers) ? &optimizers[kind].variant : nullptr;
}

double optimizer_default_rate(const struct optimizer *optimizer)
{
    const struct field *fields = optimizers[optimizer->kind].variant.fields;
    struct optimizer whole = *optimizer;
    fields_default(fields, &whole);
    /* Rounded, so that the spec shows 0.01 and not 0.009999999999999998. */
    return whole.form == MOMENTUM_SUM ? significant(fields->fallback * (1 - whole.beta1), 6)
                                      : fields->fallback;
}

update_kernel *optimizer_kernel(enum isa isa)
{
    SIMD_EXTERN(update_kernel, update);
    static update_kernel *const kernels[] = SIMD_ADDRESSES(update);
    return kernels[isa];
}

struct update optimizer_update(const struct optimizer *optimizer, double rate, int64_t step)
{
    struct update update = optimizers[optimizer->kind].update(optimizer, step);
    update.rate = (float)rate;
    update.decay = isnan(optimizer->weight_decay) ? 1 : (float)(1 - rate * optimizer->weight_decay);
    update.l2 = (float)optimizer->l2;
    return update;
}
