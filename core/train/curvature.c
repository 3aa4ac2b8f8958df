#include "core/train/curvature.h"

#include "core/base/numbers.h"
#include "core/base/random.h"
#include "core/data/split.h"
#include "core/train/hessian.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>

const char *const point_names[] = {"minimum", "saddle", "flat", "slope", nullptr};
const char *const point_explanations[] = {
    [POINT_MINIMUM] = "The gradient is small and no direction curves clearly down, so more "
                      "training from here gains little.",
    [POINT_SADDLE] = "The gradient is small, but the loss curves down in some direction, so "
                     "there is still a way down. Momentum, adam or small batches find it sooner.",
    [POINT_FLAT] = "The loss is high, yet nothing here slopes or curves down. Units may be dead "
                   "or saturated: start from fresh weights, with scaled inputs or a lower rate.",
    [POINT_SLOPE] = "The gradient is still large, so training stopped on a slope. Train for "
                    "longer, or with a rate that decays."};

enum {
    MIN_ROWS = 256,
    PRODUCT_WORK = 1 << 27, /* rows times parameters */
    MAX_UNIT_VALUES = 1 << 22,
    CHECK_EVERY = 10,
    MIN_ITERATIONS = 40,
    MAX_ITERATIONS = 300,
};
constexpr size_t TOTAL_WORK = (size_t)1 << 33;
constexpr double TOLERANCE = 1e-4; /* of the larger eigenvalue's size */

/* LAPACK, as OpenBLAS exports it. Fortran passes the length of `job` last. */
void dstev_(const char *job, const blasint *order, double *diagonal, double *off_diagonal,
            double *vectors, const blasint *stride, double *work, blasint *info, size_t job_size);

/* The Hessian as a tridiagonal matrix in the basis that Lanczos iteration builds. The basis loses
 * its orthogonality over time, which repeats eigenvalues but does not move the extreme ones, so
 * only its last two vectors are kept. */
struct lanczos {
    blasint order;
    double diagonal[MAX_ITERATIONS], off_diagonal[MAX_ITERATIONS];
    double eigenvectors[MAX_ITERATIONS * MAX_ITERATIONS];
    double *current, *previous;
    uint32_t rows[CURVATURE_MAX_ROWS];
    double memory[];
};

static size_t sample_size(const struct architecture *architecture, size_t available)
{
    size_t units = shape_size(architecture->input);
    for (size_t i = 0; i < architecture->layer_count; i++)
        if (!layer_type(architecture->layers[i].kind)->activate)
            units += shape_size(architecture->layers[i].output);
    size_t affordable = max_size(MIN_ROWS, PRODUCT_WORK / architecture->parameter_count);
    return min_size(min_size(available, CURVATURE_MAX_ROWS),
                    min_size(affordable, divide_up(MAX_UNIT_VALUES, units)));
}

static bool is_learnt(const struct examples *examples, size_t row, size_t fold)
{
    return fold == NO_FOLD || !(examples->withheld[row] >> fold & 1);
}

static size_t count_learnt(const struct examples *examples, size_t fold)
{
    size_t count = 0;
    for (size_t row = 0; row < examples->rows; row++)
        count += is_learnt(examples, row, fold);
    return count;
}

/* One row from each of `count` equal stretches of those that were learnt. The batch is all of
 * `sample`, so that nothing looks ahead in the order past its end. */
static struct batch take_sample(struct examples *sample, size_t fold, size_t count, uint32_t *order)
{
    const size_t learnt = count_learnt(sample, fold);
    for (size_t i = 0, row = 0, passed = 0; i < count; i++) {
        const size_t first = i * learnt / count, end = (i + 1) * learnt / count,
                     chosen = first + random_bits(random_key(0, RANDOM_PROBE), i) % (end - first);
        while (passed <= chosen)
            passed += is_learnt(sample, row++, fold);
        order[i] = (uint32_t)(row - 1);
    }
    sample->rows = count;
    return (struct batch){sample, order, 0, count};
}

static void lanczos_start(struct lanczos *lanczos, size_t size)
{
    for (size_t i = 0; i < size; i++)
        lanczos->current[i] = random_uniform(random_key(1, RANDOM_PROBE), i) - 0.5;
    cblas_dscal(size, 1 / cblas_dnrm2(size, lanczos->current, 1), lanczos->current, 1);
}

/* False once the basis spans all that the Hessian can reach from the start. */
static bool lanczos_step(struct lanczos *lanczos, struct hessian *hessian, size_t size)
{
    blasint step = lanczos->order++;
    double *next = lanczos->previous, before = step ? lanczos->off_diagonal[step - 1] : 0;
    cblas_dscal(size, -before, next, 1);
    hessian_multiply(hessian, lanczos->current, next);
    double along = lanczos->diagonal[step] = cblas_ddot(size, next, 1, lanczos->current, 1);
    cblas_daxpy(size, -along, lanczos->current, 1, next, 1);
    double length = lanczos->off_diagonal[step] = cblas_dnrm2(size, next, 1);
    if (!(length > 1e-6 * (fabs(along) + before) + 1e-30))
        return false;
    cblas_dscal(size, 1 / length, next, 1);
    lanczos->previous = lanczos->current;
    lanczos->current = next;
    return true;
}

static bool lanczos_extremes(struct lanczos *lanczos, struct curvature *curvature)
{
    blasint order = lanczos->order, info = 0;
    double values[MAX_ITERATIONS], off_diagonal[MAX_ITERATIONS], work[2 * MAX_ITERATIONS];
    cblas_dcopy(order, lanczos->diagonal, 1, values, 1);
    cblas_dcopy(order, lanczos->off_diagonal, 1, off_diagonal, 1);
    if (!isfinite(values[order - 1] + off_diagonal[order - 1]))
        return false;
    dstev_("V", &order, values, off_diagonal, lanczos->eigenvectors, &order, work, &info, 1);
    curvature->min_eigenvalue = values[0];
    curvature->max_eigenvalue = values[order - 1];
    curvature->iterations = order;
    /* An eigenvector's last component, times the next length, bounds its value's error. */
    double tail = fmax(fabs(lanczos->eigenvectors[order - 1]),
                       fabs(lanczos->eigenvectors[order * order - 1]));
    curvature->converged =
        tail * lanczos->off_diagonal[order - 1] <= TOLERANCE * fmax(-values[0], values[order - 1]);
    return info == 0;
}

static bool iterate(struct lanczos *lanczos, struct hessian *hessian, size_t size,
                    const atomic_bool *stop, struct curvature *curvature, struct error *error)
{
    size_t affordable = TOTAL_WORK / (curvature->rows * size);
    size_t limit = min_size(MAX_ITERATIONS, max_size(MIN_ITERATIONS, affordable));
    lanczos_start(lanczos, size);
    for (bool more = true; more && !curvature->converged;) {
        if (*stop)
            return error_set(error, ERROR_BUSY, "stopping",
                             "the measurement was interrupted; ask again");
        more = lanczos_step(lanczos, hessian, size) && (size_t)lanczos->order < limit;
        if ((!more || lanczos->order % CHECK_EVERY == 0) && !lanczos_extremes(lanczos, curvature))
            return error_set(error, ERROR_INVALID, "not_finite",
                             "the weights are too large for the curvature to be measured");
    }
    return true;
}

static enum point_kind judge(const struct curvature *point, double baseline, bool convex)
{
    double size = fmax(-point->min_eigenvalue, point->max_eigenvalue);
    bool solved = point->loss <= BASELINE_SOLVED_SHARE * baseline;
    if (size <= 1e-3 * baseline && point->grad_norm <= 1e-3 * baseline)
        return solved ? POINT_MINIMUM : POINT_FLAT;
    /* One step down the gradient would gain at least its square over twice the curvature. */
    if (point->grad_norm * point->grad_norm > 2 * size * 0.05 * fmax(point->loss, 0.1 * baseline))
        return POINT_SLOPE;
    if (point->min_eigenvalue < -0.01 * size && !solved)
        return POINT_SADDLE;
    bool level = point->min_eigenvalue < 1e-3 * size;
    return level && !convex && point->loss > BASELINE_UNLEARNT_SHARE * baseline ? POINT_FLAT
                                                                                : POINT_MINIMUM;
}

static bool measure_network(const struct network *network, const struct examples *examples,
                            size_t fold, enum kernel_choice choice, const atomic_bool *stop,
                            struct curvature *curvature, struct error *error)
{
    const struct architecture *architecture = &network->architecture;
    size_t size = architecture->parameter_count;
    if (size > CURVATURE_MAX_PARAMETERS)
        return error_set(error, ERROR_INVALID, "model_too_large",
                         "the network has %zu parameters; curvature takes up to %d", size,
                         CURVATURE_MAX_PARAMETERS);
    double baseline;
    if (!loss_baseline(&architecture->loss, examples, architecture_outputs(architecture), &baseline,
                       error))
        return false;
    *curvature =
        (struct curvature){.rows = sample_size(architecture, count_learnt(examples, fold))};
    if (!curvature->rows)
        return error_set(error, ERROR_CONFLICT, "no_rows", "the member learnt from no rows");
    struct lanczos *lanczos = calloc(1, sizeof *lanczos + 2 * size * sizeof(double));
    if (!lanczos)
        return error_no_memory(error);
    lanczos->current = lanczos->memory;
    lanczos->previous = lanczos->memory + size;
    struct examples sample = *examples;
    struct hessian *hessian = hessian_new(
        network, take_sample(&sample, fold, curvature->rows, lanczos->rows), choice, error);
    if (hessian)
        hessian_smooth_kinks(hessian);
    bool ok = hessian && iterate(lanczos, hessian, size, stop, curvature, error);
    if (ok) {
        curvature->grad_norm = hessian_gradient_norm(hessian);
        curvature->loss = hessian_loss(hessian);
        curvature->verdict = judge(curvature, baseline, architecture->layer_count == 1);
    }
    hessian_free(hessian);
    free(lanczos);
    return ok;
}

bool curvature_measure(const struct ensemble_member *member, const struct examples *examples,
                       size_t fold, enum kernel_choice choice, const atomic_bool *stop,
                       struct curvature *curvature, struct error *error)
{
    struct examples own = *examples;
    float *targets = nullptr;
    if (member->log_scale.knee) {
        if (!(targets = malloc(examples->rows * sizeof *targets)))
            return error_no_memory(error);
        log_scale_apply(member->log_scale, examples, targets);
        own.targets = targets;
    }
    const bool ok = measure_network(member->network, &own, fold, choice, stop, curvature, error);
    free(targets);
    return ok;
}
