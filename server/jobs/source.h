/* What a resolved spec says about turning its tables into examples. Submission and workers both go
 * through here, so they agree on it. */
#pragma once

#include "core/data/training_data.h"
#include "server/jobs/prepare.h"

struct holdout job_holdout(const struct job_spec *spec);

struct job_source {
    struct data_source data;
    char features_key[FINGERPRINT_SIZE]; /* equal for jobs whose examples are equal */
    struct encoder *encoder;
    char *weight_key;
    double *class_weights;
};

/* Loads the encoder and checks the weights. Close it afterwards, whatever the outcome. */
bool job_source_open(struct job_source *source, const struct job_spec *spec,
                     const struct job_data *data, const struct bytes *encoder, struct error *error);
void job_source_close(struct job_source *source);
