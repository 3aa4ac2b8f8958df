/* One step of an optimizer, as a rule and its coefficients. g is the gradient, with l2 added:
 *
 *     weight = decay * weight - rate * gain * direction
 *     m = beta1 * m + g            the first moment
 *     v = beta2 * v + g * g        the second moment
 *
 * The moments lack their factor 1 - beta. Like the bias corrections, it goes into the gain and
 * epsilon, and so costs nothing for each weight. */
#pragma once

#include <stddef.h>

enum update_rule {
    RULE_PLAIN,    /* g */
    RULE_MOMENTUM, /* m */
    RULE_NESTEROV, /* g + lookahead * m */
    RULE_RMS,      /* g / (sqrt(v) + epsilon) */
    RULE_ADAM,     /* m / (sqrt(v) + epsilon) */
    RULE_NADAM,    /* (g + lookahead * m) / (sqrt(v) + epsilon) */
    RULE_SIGN,     /* the sign of g + lookahead * m, taken before m moves */
    RULE_COUNT,
};

static inline bool rule_has_first_moment(enum update_rule rule)
{
    return rule != RULE_PLAIN && rule != RULE_RMS;
}

static inline bool rule_has_second_moment(enum update_rule rule)
{
    return rule == RULE_RMS || rule == RULE_ADAM || rule == RULE_NADAM;
}

struct update {
    enum update_rule rule;
    float rate, gain, decay, l2;
    float beta1, beta2, lookahead, epsilon;
    float average_beta, average_share; /* for the average of the weights themselves */
};

/* Consecutive parameters, in whole vectors. Their gradient is the outer product of `factors` and
 * `gradient`: so one row's gradient need never be written out, and a single factor clips. */
struct update_span {
    float *weights, *first_moment, *second_moment;
    float *average; /* may be NULL */
    const float *factors, *gradient;
    size_t factor_count, gradient_count;
};

/* Applies the update, and returns the sum of the gradient's squares. */
typedef double update_kernel(const struct update *update, const struct update_span *span);
