/* The learning-rate range test (Smith 2017): one short run whose rate rises until it does harm. */
#pragma once

#include "server/json/schema.h"
#include "server/sweeps/proposal.h"

extern const struct schema range_test_schema;

/* Gives the spec its range of rates, and appends the one point. */
bool range_test_propose(struct sweep_spec *spec, int64_t steps_per_epoch, GArray *proposals,
                        struct error *error);

/* Writes the report of a test whose trial has ended. `db` gives its history. */
void range_test_emit(struct bytes *out, struct db *db, const struct sweep *sweep);
