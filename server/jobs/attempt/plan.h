/* From an assignment to what a run needs: its settings, its encoded rows and its first weights. */
#pragma once

#include "core/data/encoder.h"
#include "core/model/decision.h"
#include "server/store/queue.h"

/* The encoded rows of running jobs, one copy for each features_key. The copy that was last in use
 * is kept for the next job, until one needs other features or feature_cache_trim is called. Any
 * thread may use it. */
struct feature_cache *feature_cache_new(void);
void feature_cache_free(struct feature_cache *cache);
/* Frees the features that no job is using. */
void feature_cache_trim(struct feature_cache *cache);

/* All zeros is empty. */
struct job_plan {
    struct run_plan run; /* the caller sets `max_threads` */
    struct encoder *encoder;
    const struct training_data *data; /* that the run's examples are part of */
    double time_limit_seconds;        /* NaN for none */
    struct decision decision;
    struct threshold_rule threshold_rule; /* by which the attempt sets its threshold */
    bool has_validation_dataset, is_plain;
    struct ensemble start;
    struct shared_features *features;
};

/* Encodes the assignment's open data sets, unless another job has or is doing so; it gives up if
 * `stop`, which may be NULL, is set meanwhile. The plan borrows none of the arguments. Close it
 * after run_free, whatever the outcome. */
bool job_plan_open(struct job_plan *plan, struct feature_cache *cache,
                   const struct assignment *assignment, const atomic_bool *stop,
                   struct error *error);
/* The same for a stored job that is not running, for the sake of its rows. */
bool job_plan_open_stored(struct job_plan *plan, struct feature_cache *cache, struct store *store,
                          const char *id, struct error *error);
void job_plan_close(struct job_plan *plan, struct feature_cache *cache);

/* Refuses a model other than one that this job could train: with its encoder, and of its shape.
 * Refuses validation rows that don't fit it, too. */
bool job_check_model(const struct assignment *definition, const struct report *report,
                     struct error *error);
