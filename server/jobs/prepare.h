/* At submission: resolving and checking a job against its data. Nothing here touches the store. */
#pragma once

#include "server/jobs/fit_cache.h"
#include "server/jobs/spec.h"

/* The tables that a spec names. Before any call here, the caller puts the data sets' ids in place
 * of their names in the spec: fits and features are remembered by id. */
struct job_data {
    const struct table *table;
    const struct table *validation; /* NULL unless spec.validation.dataset is named */
};

/* What a job carries beside its spec, as stored. A job without starting weights has size 0. */
struct job_blobs {
    struct bytes encoder; /* encoder_save's */
    struct bytes network; /* network_save's */
};

struct job_limits {
    size_t parameters;
    int64_t steps;
    size_t threads; /* that the run may use, which decides its buffers */
};

struct prepared_job {
    struct job_blobs blobs;
    struct texts warnings;
    struct architecture shape;
    size_t training_rows, validation_rows;
    struct run_length length; /* its steps are epochs x steps_per_epoch */
    /* The job needs run_bytes of its own, and feature_bytes that it shares with every running job
     * of the same features_key. */
    size_t run_bytes, feature_bytes;
    char features_key[FINGERPRINT_SIZE];
};

/* Resolves `spec` in place. `parent` is the encoder and served network of the job that
 * spec.from_job names, or NULL. Clear `job` afterwards, whatever the outcome. */
bool job_prepare(struct fit_cache *cache, struct job_spec *spec, const struct job_data *data,
                 const struct job_blobs *parent, const struct job_limits *limits,
                 struct prepared_job *job, struct error *error);
void prepared_job_clear(struct prepared_job *job);
