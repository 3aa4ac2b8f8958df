/* On a worker: from a resolved spec, its blobs and its tables to a run_plan. Nothing here touches
 * the store, so a worker on another machine takes the same path. */
#pragma once

#include "core/train/run.h"
#include "server/jobs/prepare.h"

/* The encoded rows of running jobs, one copy for each features_key. The copy that was last in use
 * is kept for the next job, until one needs other features or feature_cache_trim is called. Any
 * thread may use it. */
struct feature_cache *feature_cache_new(void);
void feature_cache_free(struct feature_cache *cache);
/* Frees the features that no job is using. */
void feature_cache_trim(struct feature_cache *cache);

struct job_plan {
    struct run_plan run; /* the caller sets `kernel` and `max_threads` */
    struct network *start;
    struct shared_features *features;
};

/* Encodes the tables, unless another job has or is doing so. The plan borrows none of the
 * arguments. Close it after run_free, whatever the outcome. */
bool job_plan_open(struct feature_cache *cache, const struct job_spec *spec,
                   const struct job_data *data, const struct job_blobs *blobs,
                   struct job_plan *plan, struct error *error);
void job_plan_close(struct feature_cache *cache, struct job_plan *plan);
