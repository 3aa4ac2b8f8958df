/* What is wrong with a run, judged from its epochs in constant time and space. */
#pragma once

#include "core/train/history.h"
#include "core/train/training.h"

enum fault { FAULT_RATE_TOO_HIGH, FAULT_DEAD_UNITS, FAULT_PLATEAU, FAULT_OVERFITTING, FAULT_COUNT };

/* The names in the order of the enum, ending with NULL. */
extern const char *const fault_names[];

struct finding {
    enum fault fault;
    int64_t since_epoch;
    char evidence[256], advice[192];
};

enum { TREND_SPANS = 32 };

/* Sums over consecutive epochs. */
struct epoch_span {
    int64_t epochs;
    double loss, validation_loss, learning_rate, grad_norm;
    double rise; /* of the loss, over the epochs in which it rose */
};

/* A run so far, in spans that double in length as it grows. */
struct trend {
    double baseline_loss; /* of the best answer that ignores the inputs */
    const struct training *training;
    bool starts_symmetric; /* the first layer's units all start alike */
    int64_t span_epochs, span_count;
    struct epoch_span spans[TREND_SPANS];
    struct epoch_record first, last;
    double peak_rate;
    int64_t dead_since; /* the epoch from which too many units have been dead, or 0 */
    double dead_units;  /* as last measured */
};

/* Borrows the plan, and reads each training target once. `start` is the first weights, or NULL for
 * fresh ones. False if memory ran out. */
bool trend_start(struct trend *trend, const struct run_plan *plan, const struct network *start,
                 struct error *error);
/* Takes every epoch, in order. */
void trend_add(struct trend *trend, const struct epoch_record *epoch);

/* Writes what the run shows now, likeliest cause first, and returns how many. */
size_t trend_diagnose(const struct trend *trend, enum run_status status,
                      struct finding findings[FAULT_COUNT]);
