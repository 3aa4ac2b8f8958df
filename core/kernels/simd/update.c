/* The optimizers' update rules. core/optim/optimizer.c gives them their coefficients. */
#include "core/kernels/simd/simd.h"
#include "core/optim/average.h"

enum { GROUP = REGISTERS / 8 }; /* vectors that go through each stage together */

/* struct update, spread over the lanes once and for all. */
struct coefficients {
    enum update_rule rule; /* constant wherever the loop is instantiated */
    bool regularizes;
    vector rate, keep, l2, velocity_beta, square_beta, lead, epsilon, average_beta, average_share;
};

/* Moves a stored average one step toward `value`. */
INLINE vector advance(float *average, vector value, vector beta, vector share)
{
    vector next = AVERAGE_NEXT(vector_load(average), value, beta, share);
    vector_store(average, next);
    return next;
}

/* Advances the moments at `at`, and returns the step that a rate of 1 would take. */
INLINE vector direction(const struct coefficients *with, float *const moments[], size_t at,
                        vector gradient, vector square)
{
    const enum update_rule rule = with->rule;
    const vector one = vector_splat(1);
    if (rule == RULE_SIGN) {
        vector mix = gradient + with->lead * vector_load(moments[0] + at);
        advance(moments[0] + at, gradient, with->velocity_beta, one);
        return vector_keep(mix > 0, one) - vector_keep(mix < 0, one);
    }
    vector step = gradient;
    bool has_velocity = rule != RULE_PLAIN && rule != RULE_RMS;
    if (has_velocity)
        step = advance(moments[0] + at, gradient, with->velocity_beta, one);
    if (rule == RULE_NESTEROV || rule == RULE_NADAM)
        step = gradient + with->lead * step;
    if (rule == RULE_RMS || rule == RULE_ADAM || rule == RULE_NADAM)
        step /= vector_sqrt(advance(moments[has_velocity] + at, square, with->square_beta, one)) +
                with->epsilon;
    return step;
}

/* Updates `count` vectors from `at` on, and returns the sum of their gradients' squares. The
 * multipliers set the pace, so a branch that spares them costs nothing. */
INLINE vector apply_group(const struct coefficients *with, const struct update_span *span,
                          size_t at, float factor, const float *from, int count)
{
    vector weights[GROUP], gradients[GROUP], squares[GROUP], sum = VECTOR_ZERO;
    UNROLL
    for (int i = 0; i < count; i++) {
        weights[i] = vector_load(span->weights + at + i * LANES);
        gradients[i] = factor * vector_load(from + i * LANES);
        squares[i] = gradients[i] * gradients[i];
        sum = i == 0 ? squares[i] : sum + squares[i];
    }
    if (with->regularizes) {
        UNROLL
        for (int i = 0; i < count; i++) {
            gradients[i] += with->l2 * weights[i];
            squares[i] = gradients[i] * gradients[i];
            weights[i] *= with->keep;
        }
    }
    UNROLL
    for (int i = 0; i < count; i++) {
        weights[i] -=
            with->rate * direction(with, span->moments, at + i * LANES, gradients[i], squares[i]);
        vector_store(span->weights + at + i * LANES, weights[i]);
    }
    if (span->average) {
        UNROLL
        for (int i = 0; i < count; i++)
            advance(span->average + at + i * LANES, weights[i], with->average_beta,
                    with->average_share);
    }
    return sum;
}

/* The span is a copy, which no store can change, so that it stays in registers. */
INLINE double apply(enum update_rule rule, const struct update *update, struct update_span span)
{
    const struct coefficients with = {
        .rule = rule,
        .regularizes = update->l2 != 0 || update->keep != 1,
        .rate = vector_splat(update->rate * update->gain),
        .keep = vector_splat(update->keep),
        .l2 = vector_splat(update->l2),
        .velocity_beta = vector_splat(update->velocity_beta),
        .square_beta = vector_splat(update->square_beta),
        .lead = vector_splat(update->lead),
        .epsilon = vector_splat(update->epsilon),
        .average_beta = vector_splat(update->average_beta),
        .average_share = vector_splat(update->average_share),
    };
    vector squares = VECTOR_ZERO;
    for (size_t row = 0; row < span.factor_count; row++) {
        const float factor = span.factors[row];
        const size_t start = row * span.gradient_count;
        size_t column = 0;
        for (; column + GROUP * LANES <= span.gradient_count; column += GROUP * LANES)
            squares +=
                apply_group(&with, &span, start + column, factor, span.gradient + column, GROUP);
        for (; column < span.gradient_count; column += LANES)
            squares += apply_group(&with, &span, start + column, factor, span.gradient + column, 1);
    }
    return vector_sum(squares);
}

double SIMD(update)(const struct update *update, const struct update_span *span)
{
    /* One copy of the loop for each rule. Returning from within would make it one for all. */
    double squares = 0;
    UNROLL
    for (enum update_rule each = 0; each < RULE_COUNT; each++) {
        if (each == update->rule)
            squares = apply(each, update, *span);
    }
    return squares;
}
