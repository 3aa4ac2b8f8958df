#include "core/optim/update.h"

#include "core/kernels/vector.h"
#include "core/optim/average.h"

enum { GROUP = REGISTERS / 8 }; /* vectors that go through each stage together */

/* struct update, broadcast to vectors once and for all. */
struct coefficients {
    enum update_rule rule; /* this and the next are constant wherever the loop is instantiated */
    bool regularizes;
    vector rate, decay, l2, beta1, beta2, lookahead, epsilon, average_beta, average_share;
};

/* Moves a stored average one step toward `value`. */
INLINE vector advance(float *average, vector value, vector beta, vector share)
{
    vector next = AVERAGE_NEXT(vector_load(average), value, beta, share);
    vector_store(average, next);
    return next;
}

/* Advances the moments at `at`, and returns the step that a rate of 1 would take. */
INLINE vector direction(const struct coefficients *with, const struct update_span *span, size_t at,
                        vector gradient, vector square)
{
    const enum update_rule rule = with->rule;
    const vector one = vector_splat(1);
    if (rule == RULE_SIGN) {
        vector mix = gradient + with->lookahead * vector_load(span->first_moment + at);
        advance(span->first_moment + at, gradient, with->beta1, one);
        return vector_keep(mix > 0, one) - vector_keep(mix < 0, one);
    }
    vector step = gradient;
    if (rule_has_first_moment(rule))
        step = advance(span->first_moment + at, gradient, with->beta1, one);
    if (rule == RULE_NESTEROV || rule == RULE_NADAM)
        step = gradient + with->lookahead * step;
    if (rule_has_second_moment(rule))
        step /= vector_sqrt(advance(span->second_moment + at, square, with->beta2, one)) +
                with->epsilon;
    return step;
}

/* Updates `count` vectors from `at` on, and returns the sum of their gradients' squares. */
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
            weights[i] *= with->decay;
        }
    }
    UNROLL
    for (int i = 0; i < count; i++) {
        weights[i] -= with->rate * direction(with, span, at + i * LANES, gradients[i], squares[i]);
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
INLINE double apply(enum update_rule rule, bool regularizes, const struct update *update,
                    struct update_span span)
{
    const struct coefficients with = {
        .rule = rule,
        .regularizes = regularizes,
        .rate = vector_splat(update->rate * update->gain),
        .decay = vector_splat(update->decay),
        .l2 = vector_splat(update->l2),
        .beta1 = vector_splat(update->beta1),
        .beta2 = vector_splat(update->beta2),
        .lookahead = vector_splat(update->lookahead),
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

update_kernel SIMD(update);

double SIMD(update)(const struct update *update, const struct update_span *span)
{
    /* One copy of the loop for each rule. Returning from within would make it one for all. */
    const bool regularizes = update->l2 != 0 || update->decay != 1;
    double squares = 0;
    UNROLL
    for (enum update_rule each = 0; each < RULE_COUNT; each++) {
        if (each == update->rule)
            squares =
                regularizes ? apply(each, true, update, *span) : apply(each, false, update, *span);
    }
    return squares;
}
