/* How a classifier's logits become a label. It never changes the probabilities, so they stay
 * calibrated whatever a mistake costs. */
#pragma once

#include "core/base/archive.h"

struct decision {
    /* These two matter only with two classes. */
    uint32_t positive_class;
    double threshold; /* the probability above which the positive class is answered */
    /* Added to the logits before the largest is taken. Owned; NULL adds nothing. */
    float *log_weights;
};

/* The likeliest class wins. Models stored by 0.1.0 have this, and so do regressions. */
#define DEFAULT_DECISION ((struct decision){.positive_class = 1, .threshold = 0.5})

/* Answers the class with the largest product of probability and weight. NULL weights are equal.
 * Clear the decision whatever the outcome. */
bool decision_open(struct decision *decision, size_t classes, uint32_t positive_class,
                   const double *class_weights, struct error *error);
void decision_clear(struct decision *decision);

size_t decision_label(const struct decision *decision, const float *logits, size_t classes);

/* The next two take a decision of two classes, from decision_open. */
void decision_set_threshold(struct decision *decision, double probability);

enum threshold_goal { THRESHOLD_FIXED, THRESHOLD_F1, THRESHOLD_RECALL, THRESHOLD_PRECISION };

struct threshold_rule {
    enum threshold_goal goal;
    double least; /* recall or precision */
};

/* Sets the threshold with the best F1 on these rows, the highest that gives the recall, or the one
 * with most recall that gives the precision. A goal that the rows can't meet adds a warning. */
bool decision_choose_threshold(struct decision *decision, struct threshold_rule rule,
                               const float *logits, const uint32_t *labels, size_t rows,
                               struct texts *warnings, struct error *error);

void decision_write(const struct decision *decision, size_t classes, struct archive *archive);
/* Fails the archive if what it holds makes no sense. False if memory ran out. */
bool decision_read(struct decision *decision, size_t classes, struct archive *archive);
