/* The exact second derivatives of a network's mean loss, without dropout or penalty. Vectors are
 * laid out as the network's parameters are. */
#pragma once

#include "core/kernels/dispatch.h"
#include "core/model/pass.h"

/* At the network's weights, on the rows of the batch. Borrows the network and the examples. */
struct hessian *hessian_new(const struct network *network, struct batch batch,
                            enum kernel_choice choice, struct error *error);
void hessian_free(struct hessian *hessian);

double hessian_loss(const struct hessian *hessian);
double hessian_gradient_norm(const struct hessian *hessian);
/* A loss with a kink has all its curvature there, where no row lies. This spreads that over errors
 * up to the size of the mean loss, as Powell's estimator does, and changes no other loss. */
void hessian_smooth_kinks(struct hessian *hessian);
/* Adds the Hessian times `direction` to `sum`. */
void hessian_multiply(struct hessian *hessian, const double *direction, double *sum);
