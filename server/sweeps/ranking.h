/* The leaderboard: a pure function of the stored trials. */
#pragma once

#include "server/json/schema.h"
#include "server/store/sweeps.h"
#include "server/sweeps/statistics.h"

struct standing {
    const struct sweep_point *point;
    struct estimate score;
    struct estimate over_rows;      /* the mean of the trials' own intervals */
    double loss, metric, last_loss; /* means over the seeds */
    int64_t epochs, pending, diverged, lost;
    double sort_key; /* the mean score, turned so that lower is better; infinite without one */
    double tie_key;  /* likewise, for equal scores */
};

/* One standing for each point, best first, for g_free. */
struct standing *ranking_new(const struct sweep *sweep);

/* The best trial of the best point that is not deleted, or NULL; and its id. */
const struct trial *ranking_best_trial(const struct sweep *sweep, const struct standing *ranking);
const char *ranking_best_job(const struct sweep *sweep, const struct standing *ranking);

/* Writes the estimate's ends as a list, or null. */
void emit_bounds(struct bytes *out, const char *key, struct estimate estimate);
/* Writes `mean` and `interval` into the open object. */
void emit_estimate(struct bytes *out, struct estimate estimate);
/* Writes what the leaderboard says of a point's results into the open object. */
void emit_standing(struct bytes *out, const struct standing *standing);

extern const struct schema estimate_schema, standing_schema;
