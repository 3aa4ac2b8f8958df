/* What a job asks for. Once resolved, it holds every value in force. */
#pragma once

#include "core/data/encoder.h"
#include "core/train/training.h"

#include <jansson.h>

enum preset { PRESET_AUTO, PRESET_PLAIN };

struct validation {
    int64_t enabled;
    double fraction;
    int64_t seed;
    char *dataset;
};

/* The json_t values are borrowed from the document that the spec was read from. */
struct job_spec {
    char *name;
    const json_t *tags;        /* an object of texts */
    int64_t priority;          /* higher runs first */
    double time_limit_seconds; /* NaN for none */

    char *dataset;
    struct texts target, features, ignore, categorical;
    int64_t task, preset;
    struct encoding encoding;
    const json_t *class_weights;
    char *row_weights;
    struct validation validation;

    char *from_job;
    const json_t *weights;
    struct training training;
};

/* Describes struct job_spec. A posted job is read with it, without defaults. */
extern const struct field job_fields[];
/* The part of it that describes struct encoding. */
extern const struct field encoding_fields[];

/* Leaves unset what the document does not name. Clear the spec whatever the outcome. */
bool job_spec_read(struct job_spec *spec, const json_t *document, struct error *error);
void job_spec_clear(struct job_spec *spec);

/* The field table leaves the form of the tags open. */
bool job_spec_check_tags(const struct job_spec *spec, struct error *error);
