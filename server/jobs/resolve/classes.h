/* What a job says about its classes: which is the positive one, and how a label is chosen. */
#pragma once

#include "core/data/encoder.h"
#include "core/model/decision.h"

#include <jansson.h>

/* As posted; each is borrowed, and may be NULL. */
struct class_spec {
    const json_t *positive_class, *threshold, *weights;
};

extern const struct field class_fields[];

/* The same, checked against the encoder's classes. */
struct class_settings {
    uint32_t positive_class;
    double threshold; /* NaN unless it is a number */
    struct threshold_rule rule;
    double *weights; /* owned; NULL unless they are listed */
    bool balanced;
};

/* Free the weights whatever the outcome. */
bool class_settings_read(struct class_settings *settings, const struct class_spec *spec,
                         const struct encoder *encoder, struct error *error);

/* The decision before any threshold is chosen by the rule. Clear it whatever the outcome. */
bool class_settings_decide(const struct class_settings *settings, const struct encoder *encoder,
                           const struct examples *train, struct decision *decision,
                           struct error *error);
