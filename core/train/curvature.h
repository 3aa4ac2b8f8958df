/* What kind of point a network's weights are, from the extreme eigenvalues of the Hessian. */
#pragma once

#include "core/kernels/dispatch.h"
#include "core/model/ensemble.h"

#include <stdatomic.h>

enum { CURVATURE_MAX_PARAMETERS = 1 << 22, CURVATURE_MAX_ROWS = 8192 };

enum point_kind { POINT_MINIMUM, POINT_SADDLE, POINT_FLAT, POINT_SLOPE };

/* In the order of the enum. The names end with NULL. */
extern const char *const point_names[], *const point_explanations[];

struct curvature {
    double min_eigenvalue, max_eigenvalue, grad_norm, loss;
    enum point_kind verdict;
    size_t rows, iterations;
    bool converged; /* else the true extremes may lie further out */
};

/* Of the loss that the member minimized: on its own scale, and without the fold that it left out,
 * unless that is NO_FOLD. Works on a sample whose size, like the number of iterations, follows from
 * the network's shape alone, so that the work is bounded and the answer repeats. Fails soon after
 * `stop` is set. */
bool curvature_measure(const struct ensemble_member *member, const struct examples *examples,
                       size_t fold, enum kernel_choice choice, const atomic_bool *stop,
                       struct curvature *curvature, struct error *error);
