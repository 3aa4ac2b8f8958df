/* The loss's exact second derivatives at a network's weights, in double precision and without
 * dropout or penalty. Vectors are laid out as the network's parameters are. */
#pragma once

#include "core/data/examples.h"
#include "core/model/network.h"

/* Takes `rows` of the examples, spread over all of them by a fixed draw. Borrows nothing. */
struct hessian *hessian_new(const struct network *network, const struct examples *examples,
                            size_t rows, struct error *error);
void hessian_free(struct hessian *hessian);

double hessian_loss(const struct hessian *hessian);
void hessian_gradient(const struct hessian *hessian, double *gradient);
/* Adds the Hessian times `direction` to `sum`. */
void hessian_multiply(struct hessian *hessian, const double *direction, double *sum);
