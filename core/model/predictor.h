/* A network laid out for the kernels, to answer with. Any number of threads may share one. */
#pragma once

#include "core/data/examples.h"
#include "core/kernels/dispatch.h"
#include "core/model/network.h"

/* Copies what it needs from the network. `run_inputs` is the dense width of rows that will be
 * `in_runs`, and otherwise 0. */
struct predictor *predictor_new(const struct network *network, size_t run_inputs,
                                enum kernel_choice choice, struct error *error);
void predictor_free(struct predictor *predictor);

/* Writes rows x outputs values: logits, or targets in scaled units. Reads only the inputs. A row
 * gets the same bits whatever rows come with it. */
bool predictor_run(const struct predictor *predictor, const struct examples *examples,
                   float *outputs, struct error *error);
