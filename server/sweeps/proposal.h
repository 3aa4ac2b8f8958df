/* The points that a sweep proposes to try. Each changes some fields of the sweep's job. */
#pragma once

#include "core/base/error.h"
#include "server/sweeps/spec.h"

#include <glib.h>

#define RATE_PATH "optimizer.learning_rate"

struct proposal {
    json_t *params;  /* values, by the path of their field */
    json_t *origins; /* by the same paths, where in the request a value came from */
    bool failed;     /* memory ran out */
    int64_t contender, stage;
    int64_t first_seed, seeds; /* the first counts from the job's own */
};

/* An empty list of struct proposal, which frees its items. */
GArray *proposals_new(void);
/* Appends a proposal with no params. It is valid until the next is added. */
struct proposal *proposals_add(GArray *proposals, int64_t seeds);

/* Takes the reference to `value`. `origin` is a JSON pointer, or NULL. */
void proposal_set(struct proposal *proposal, const char *path, json_t *value, const char *origin);

/* A new reference to `job` with the params in place, or NULL if memory ran out. */
json_t *proposal_job(const struct proposal *proposal, json_t *job);

/* Turns an error about the proposal's job into one about the sweep's request. */
void proposal_locate_error(const struct proposal *proposal, struct error *error);

/* The value that a decimal of so many digits gives, for a setting that people will read. */
double round_to_digits(double value, int digits);
/* The rate that an optimizer names, or else its default. `optimizer` may be NULL. An error points
 * into a job. */
bool starting_rate(json_t *optimizer, double *rate, struct error *error);

/* Checks the spec's `grid` and `random`, and appends each cell with each draw. The last field of
 * the grid changes fastest. A field's draws depend on the seed and its path, and on no other. */
bool search_propose(const struct sweep_spec *spec, GArray *proposals, struct error *error);
