/* One step of an optimizer, as a rule and its coefficients. g is the gradient, with l2 added:
 *
 *     weight = keep * weight - rate * gain * direction
 *
 * The velocity and the square are the averages of g and g * g without their factor 1 - beta. Like
 * the bias corrections, it goes into the gain and epsilon, and so costs nothing for each weight. */
#pragma once

enum { UPDATE_MAX_MOMENTS = 2 };

enum update_rule {
    RULE_PLAIN,    /* g */
    RULE_MOMENTUM, /* velocity */
    RULE_NESTEROV, /* g + lead * velocity */
    RULE_RMS,      /* g / (sqrt(square) + epsilon) */
    RULE_ADAM,     /* velocity / (sqrt(square) + epsilon) */
    RULE_NADAM,    /* (g + lead * velocity) / (sqrt(square) + epsilon) */
    RULE_SIGN,     /* the sign of g + lead * velocity, taken before the velocity moves */
    RULE_COUNT,
};

struct update {
    enum update_rule rule;
    float rate, gain, keep, l2;
    float velocity_beta, square_beta, lead, epsilon;
    float average_beta, average_share; /* for the average of the weights themselves */
};
