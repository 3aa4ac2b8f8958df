/* What a job asks for, and what that says about turning its tables into examples. Once resolved, it
 * holds every value in force. Resolving and training both go through here, so they agree. */
#pragma once

#include "core/data/training_data.h"
#include "core/train/training.h"
#include "server/jobs/resolve/classes.h"
#include "server/store/stamp.h"

#include <jansson.h>

enum preset { PRESET_AUTO, PRESET_PLAIN };

struct validation {
    int64_t enabled;
    int64_t split; /* enum split_kind */
    char *column;
    double fraction, copies_within;
    int64_t folds, seed;
    int64_t copies_together, known_groups;
    char *dataset;
};

/* The json_t values are borrowed from the document that the spec was read from. */
struct job_spec {
    char *name;
    const json_t *tags;        /* an object of texts */
    int64_t priority;          /* higher runs first */
    double time_limit_seconds; /* NaN for none */

    char *dataset;
    struct texts target, features, ignore, categorical, text;
    int64_t task, preset;
    struct encoding encoding;
    struct class_spec classes;
    json_t *own_positive_class; /* what resolving put in `classes` */
    char *row_weights;
    struct validation validation;

    char *from_job;
    const json_t *weights;
    struct training training;
};

/* Describes struct job_spec. A posted job is read with it, without defaults. */
extern const struct field job_fields[];
/* The parts of it that describe struct encoding and struct validation. */
extern const struct field encoding_fields[], validation_fields[];

/* Leaves unset what the document does not name. Clear the spec whatever the outcome. */
bool job_spec_read(struct job_spec *spec, const json_t *document, struct error *error);
/* The same from a stored spec. Returns the document that it borrows from, or NULL. */
json_t *job_spec_parse(struct job_spec *spec, const struct bytes *text, struct error *error);
void job_spec_clear(struct job_spec *spec);

/* The field table leaves the form of the tags open. */
bool job_spec_check_tags(const struct job_spec *spec, struct error *error);

/* Set `source.table`, and `source.validation` if the spec names that data set; zero the rest. */
struct job_data {
    struct data_source source;
    /* Set by the caller for a job that 0.1.0 stored, which must end as it began. */
    bool weighs_classes_in_loss;
    char features_key[FINGERPRINT_SIZE]; /* equal for jobs whose examples are equal */
    /* What the source borrows. */
    struct encoder *encoder;
    char *weight_key, *split_key;
    uint64_t *learnt_rows;
    struct class_settings classes;
};

/* Loads the encoder and checks the weights. Close it afterwards, whatever the outcome. */
bool job_data_open(struct job_data *data, const struct job_spec *spec, const struct bytes *encoder,
                   struct error *error);
void job_data_close(struct job_data *data);

/* `key` is that of validation.column, and is borrowed. */
struct holdout job_holdout(const struct job_spec *spec, const char *key);
struct architecture job_architecture(const struct job_spec *spec, const struct encoder *encoder);

/* Makes a cache's key from the values in `archive` and from the spec's data sets, which must be
 * named by id, and their split. Frees the archive's bytes. */
bool job_data_key(struct archive *archive, const struct job_spec *spec, char key[FINGERPRINT_SIZE],
                  struct error *error);
