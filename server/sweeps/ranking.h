/* The leaderboard: a pure function of the stored trials. */
#pragma once

#include "server/json/schema.h"
#include "server/store/sweeps.h"
#include "server/sweeps/statistics.h"

struct standing {
    const struct sweep_point *point;
    struct estimate score;
    double loss, metric, last_loss; /* means over the seeds */
    int64_t epochs, pending, diverged, lost;
    double sort_key; /* the mean score, turned so that lower is better; infinite without one */
};

/* What ranks the trial, or NaN. */
double trial_score(const struct sweep *sweep, const struct trial *trial);

/* One standing for each point, best first, for g_free. */
struct standing *ranking_new(const struct sweep *sweep);

/* The id of the best trial of the best point, or NULL. */
const char *ranking_best_job(const struct sweep *sweep, const struct standing *ranking);

/* Writes `mean` and `interval` into the open object. */
void emit_estimate(struct bytes *out, struct estimate estimate);
/* Writes what the leaderboard says of a point's results into the open object. */
void emit_standing(struct bytes *out, const struct sweep *sweep, const struct standing *standing);

extern const struct schema estimate_schema, standing_schema;
