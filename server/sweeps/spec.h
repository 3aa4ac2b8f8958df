/* What a sweep asks for. */
#pragma once

#include "core/base/field.h"
#include "server/store/sweeps.h"

#include <jansson.h>

enum { SWEEP_MAX_TRIALS = 10000, SWEEP_MAX_FIELDS = 32, SWEEP_MAX_CONTENDERS = 32 };

struct halving {
    int64_t enabled;
    int64_t factor, rounds;
};

struct comparison {
    int64_t enabled;
    json_t *optimizers, *schedules; /* lists, or NULL for the job's own */
    int64_t rates, tuning_seeds;
    double target_loss;
};

struct range_test {
    int64_t enabled;
    double min_rate, max_rate;
    int64_t steps;
};

/* The json_t values are borrowed from the document that the spec was read from. */
struct sweep_spec {
    char *name;
    json_t *job, *grid, *random;
    int64_t samples, seed, seeds, rank_by;
    struct halving halving;
    struct comparison compare;
    struct range_test range_test;
};

extern const struct field sweep_fields[];

/* Reads a request, or a stored spec, and gives it its defaults; only `rank_by` waits for the
 * trials. Call sweep_spec_clear whatever the outcome. */
bool sweep_spec_read(struct sweep_spec *spec, json_t *document, struct error *error);
void sweep_spec_clear(struct sweep_spec *spec);

enum sweep_kind sweep_kind(const struct sweep_spec *spec);

/* Refuses a sweep of too many trials, with an error at `pointer`. */
bool sweep_check_size(double trials, const char *pointer, struct error *error);
