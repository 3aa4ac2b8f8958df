/* Forward selection by orthogonal least squares (Chen, Billings and Luo 1989), from the encoder's
 * inputs and their products. It is fitted to three quarters of a sample, and tested on the rest. */
#include "core/train/noise.h"

#include "core/base/random.h"
#include "core/data/encode.h"

#include <math.h>
#include <string.h>

enum {
    MIN_ROWS = 16,
    MAX_ROWS = 320,
    MAX_GROUPS = 3, /* of the table, each of which may have to come from the disk */
    MAX_TERMS = 512,
    MAX_DEGREE = 7,
    MAX_CHOSEN = 80,
    MAX_OUTPUTS = 16,
    PATIENCE = 16, /* terms chosen without a better test */
};

struct regression {
    const struct encoder *encoder;
    size_t rows, outputs, term_count, chosen;
    double terms[MAX_ROWS][MAX_TERMS];
    uint32_t labels[MAX_ROWS];
    double residuals[MAX_OUTPUTS][MAX_ROWS];
    double basis[MAX_CHOSEN][MAX_ROWS]; /* the chosen terms, orthonormal over the fitted rows */

    /* For each term, over the fitted rows. */
    double squares[MAX_TERMS], free_squares[MAX_TERMS]; /* all, and those outside the basis */
    double products[MAX_OUTPUTS][MAX_TERMS];            /* with the residuals */
};

static bool is_tested(size_t row)
{
    return row % 4 == 3;
}

/* Undoes the soft clip, so that a straight line is one. */
static double unclipped(const struct feature *feature, double value)
{
    const double share = value / SOFT_CLIP_LIMIT;
    return feature->curve == CURVE_SOFT_CLIP ? value / sqrt(fmax(1 - share * share, 1e-6)) : value;
}

/* Term 0 is the constant, and the inputs follow. A row without a target is left out. So is one with
 * the inputs of an earlier row, which memory alone would answer. */
static bool add_row(struct regression *fit, struct binding *binding, size_t table_row)
{
    const struct encoder *encoder = fit->encoder;
    float dense[MAX_TERMS], targets[MAX_OUTPUTS];
    uint32_t hot[MAX_TERMS], *label = &fit->labels[fit->rows];
    const bool classifies = encoder->task == TASK_CLASSIFICATION;
    if (!binding_encode(binding, table_row, 1,
                        &(struct encoded_rows){dense, hot, label, targets, nullptr},
                        &(struct error){}))
        return false;
    for (size_t i = 0; i < fit->outputs; i++) {
        if (classifies ? *label == NOT_LISTED : isnan(targets[i]))
            return true;
        fit->residuals[i][fit->rows] = classifies ? (double)(*label == i) : targets[i];
    }
    double *terms = memset(fit->terms[fit->rows], 0, sizeof *fit->terms);
    terms[0] = 1;
    for (size_t i = 0; i < encoder->dense_width; i++)
        terms[1 + i] = unclipped(&encoder->features[i], dense[i]);
    for (size_t i = 0; i < encoder->hot_count; i++)
        if (hot[i] != NO_HOT_INPUT)
            terms[1 + hot[i]] = 1;
    for (size_t row = 0; row < fit->rows; row++)
        if (memcmp(fit->terms[row], terms, fit->term_count * sizeof *terms) == 0)
            return true;
    fit->rows++;
    return true;
}

/* One row at random from each of equal stretches of a few groups. */
static bool read_sample(struct regression *fit, const struct table *table)
{
    struct binding *binding = binding_new(fit->encoder, table, true, &(struct error){});
    const size_t groups = divide_up(table->rows, table->group_rows),
                 used = min_size(groups, MAX_GROUPS);
    const uint64_t key = random_key(0, RANDOM_PROBE);
    bool ok = binding;
    for (size_t g = 0; ok && g < used; g++) {
        const struct range group = group_at(table, g * groups / used * table->group_rows);
        const size_t count = min_size(group.count, MAX_ROWS / used);
        for (size_t i = 0; ok && i < count; i++) {
            const size_t first = i * group.count / count, end = (i + 1) * group.count / count;
            ok = add_row(fit, binding, group.first + first + random_bits(key, i) % (end - first));
        }
    }
    binding_free(binding);
    return ok;
}

/* Adds the products of the numbers and levels, lowest degree first, while there is room. */
static void add_products(struct regression *fit)
{
    const struct encoder *encoder = fit->encoder;
    size_t factors[MAX_TERMS], count = 0;
    for (size_t i = 0; i < encoder->inputs; i++)
        if (i >= encoder->dense_width || encoder->features[i].curve <= CURVE_SOFT_CLIP)
            factors[count++] = 1 + i;

    /* Factors never fall from left to right, so each product comes up once. */
    struct monomial {
        size_t term, last_factor, degree;
    } queue[MAX_TERMS];
    size_t end = 0;
    for (; end < count; end++)
        queue[end] = (struct monomial){factors[end], end, 1};
    for (const struct monomial *next = queue; next < queue + end && next->degree < MAX_DEGREE;
         next++) {
        for (size_t f = next->last_factor; f < count && fit->term_count < MAX_TERMS; f++) {
            for (size_t row = 0; row < fit->rows; row++)
                fit->terms[row][fit->term_count] =
                    fit->terms[row][next->term] * fit->terms[row][factors[f]];
            queue[end++] = (struct monomial){fit->term_count++, f, next->degree + 1};
        }
    }
}

static double fitted_dot(const struct regression *fit, const double *a, const double *b)
{
    double sum = 0;
    for (size_t row = 0; row < fit->rows; row++)
        sum += is_tested(row) ? 0 : a[row] * b[row];
    return sum;
}

/* The same with every term. */
static void dot_terms(const struct regression *fit, const double *vector, double *restrict sums)
{
    memset(sums, 0, MAX_TERMS * sizeof *sums);
    for (size_t row = 0; row < fit->rows; row++)
        for (size_t i = 0; !is_tested(row) && i < MAX_TERMS; i++)
            sums[i] += vector[row] * fit->terms[row][i];
}

/* Takes a unit vector's part out of another, and returns its size. */
static double project_out(const struct regression *fit, const double *unit, double *vector)
{
    const double size = fitted_dot(fit, unit, vector);
    for (size_t row = 0; row < fit->rows; row++)
        vector[row] -= size * unit[row];
    return size;
}

static void choose_term(struct regression *fit, size_t term)
{
    double *unit = fit->basis[fit->chosen], shared[MAX_TERMS];
    for (size_t row = 0; row < fit->rows; row++)
        unit[row] = fit->terms[row][term];
    for (size_t i = 0; i < fit->chosen; i++)
        project_out(fit, fit->basis[i], unit);
    const double length = sqrt(fitted_dot(fit, unit, unit));
    for (size_t row = 0; row < fit->rows; row++)
        unit[row] /= length;
    fit->chosen++;

    dot_terms(fit, unit, shared);
    for (size_t i = 0; i < fit->term_count; i++)
        fit->free_squares[i] -= shared[i] * shared[i];
    for (size_t output = 0; output < fit->outputs; output++) {
        const double size = project_out(fit, unit, fit->residuals[output]);
        for (size_t i = 0; i < fit->term_count; i++)
            fit->products[output][i] -= size * shared[i];
    }
}

/* The term that would explain the most, or 0 if none would. A product must do so by a margin, since
 * there are many of them to fit by chance. */
static size_t best_term(const struct regression *fit)
{
    size_t best = 0;
    double most = 0;
    for (size_t i = 1; i < fit->term_count; i++) {
        if (fit->free_squares[i] <= 1e-9 * fit->squares[i])
            continue;
        double gain = 0;
        for (size_t output = 0; output < fit->outputs; output++)
            gain += fit->products[output][i] * fit->products[output][i] / fit->free_squares[i];
        gain /= i > fit->encoder->inputs ? 2 : 1;
        if (gain > most) {
            most = gain;
            best = i;
        }
    }
    return best;
}

static bool is_misclassed(const struct regression *fit, size_t row)
{
    const size_t label = fit->labels[row];
    for (size_t other = 0; other < fit->outputs; other++)
        if (other != label && -fit->residuals[other][row] >= 1 - fit->residuals[label][row])
            return true;
    return false;
}

/* Errors of class start at one, so that a few lucky rows prove nothing. */
static double test_error(const struct regression *fit)
{
    double squares = 0, errors = 1;
    const bool classifies = fit->encoder->task == TASK_CLASSIFICATION;
    for (size_t row = 0; row < fit->rows; row++) {
        if (!is_tested(row))
            continue;
        errors += classifies && is_misclassed(fit, row);
        for (size_t output = 0; output < fit->outputs; output++)
            squares += fit->residuals[output][row] * fit->residuals[output][row];
    }
    return classifies ? errors * errors : squares;
}

static double unexplained_share(struct regression *fit)
{
    for (size_t row = 0; row < fit->rows; row++)
        for (size_t i = 0; !is_tested(row) && i < fit->term_count; i++)
            fit->squares[i] += fit->terms[row][i] * fit->terms[row][i];
    memcpy(fit->free_squares, fit->squares, sizeof fit->squares);
    for (size_t output = 0; output < fit->outputs; output++)
        dot_terms(fit, fit->residuals[output], fit->products[output]);
    choose_term(fit, 0);

    const double of_constant = test_error(fit);
    double lowest = of_constant;
    for (size_t stale = 0, term;
         stale < PATIENCE && fit->chosen < MAX_CHOSEN && (term = best_term(fit));) {
        choose_term(fit, term);
        const double error = test_error(fit);
        stale = error < lowest ? 0 : stale + 1;
        lowest = fmin(lowest, error);
    }
    /* A target that is constant in the sample may vary elsewhere. */
    return of_constant > 1e-12 && isfinite(of_constant) ? lowest / of_constant : 1;
}

double target_noise(const struct encoder *encoder, const struct table *table)
{
    if (max_size(encoder->inputs, encoder->hot_count) >= MAX_TERMS ||
        encoder_outputs(encoder) > MAX_OUTPUTS)
        return 1;
    struct regression *fit = calloc(1, sizeof *fit);
    if (!fit)
        return 1;
    fit->encoder = encoder;
    fit->outputs = encoder_outputs(encoder);
    fit->term_count = 1 + encoder->inputs;
    double noise = 1;
    if (read_sample(fit, table) && fit->rows >= MIN_ROWS) {
        add_products(fit);
        noise = unexplained_share(fit);
    }
    free(fit);
    return noise;
}
