/* What a resolved spec says about turning its tables into examples. Resolving and training both go
 * through here, so they agree on it. */
#pragma once

#include "core/base/archive.h"
#include "core/data/training_data.h"
#include "server/jobs/resolve/spec.h"
#include "server/store/stamp.h"

/* Set `source.table`, and `source.validation` if the spec names a data set for it. Zero the rest.
 */
struct job_data {
    struct data_source source;
    char features_key[FINGERPRINT_SIZE]; /* equal for jobs whose examples are equal */
    /* What the source borrows. */
    struct encoder *encoder;
    char *weight_key;
    double *class_weights;
};

/* Loads the encoder and checks the weights. Close it afterwards, whatever the outcome. */
bool job_data_open(struct job_data *data, const struct job_spec *spec, const struct bytes *encoder,
                   struct error *error);
void job_data_close(struct job_data *data);

struct holdout job_holdout(const struct job_spec *spec);
struct architecture job_architecture(const struct job_spec *spec, const struct encoder *encoder);

/* Makes a cache's key from the values in `archive` and from the spec's data sets, which must be
 * named by id, and their split. Frees the archive's bytes. */
bool job_data_key(struct archive *archive, const struct job_spec *spec, char key[FINGERPRINT_SIZE],
                  struct error *error);
