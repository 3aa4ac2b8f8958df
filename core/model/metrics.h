/* How well a network's outputs match the truth, gathered block by block in bounded memory. */
#pragma once

#include "core/model/network.h"

enum {
    METRICS_MAX_CONFUSION = 1000, /* classes */
    METRICS_MAX_SCORES = 1 << 24, /* rows times classes kept for the AUC; more rows are sampled */
};

/* `max_rows` bounds how many will be added. */
struct metrics *metrics_new(const struct architecture *architecture, size_t max_rows,
                            struct error *error);
void metrics_free(struct metrics *metrics);

/* Takes the outputs for `truth`, whose weights play no part. Leaves out each row whose label is
 * not a class or that has a NaN target. */
void metrics_add(struct metrics *metrics, const float *outputs, const struct examples *truth);
size_t metrics_rows(const struct metrics *metrics);
/* The network's own loss, in double precision. */
double metrics_loss(const struct metrics *metrics);

/* With two classes, the AUC and F1 are the second's. With more, they are the plain mean over the
 * classes that occur, each against the rest. What is undefined is NaN. */
struct class_metrics {
    double accuracy, auc, f1;
    size_t auc_rows;
    const size_t *confusion; /* true x predicted, or NULL with too many classes; borrowed */
};

struct class_metrics metrics_of_classes(struct metrics *metrics);

struct target_metrics {
    double rmse, mae, r2;
};

/* `unit` is what 1 of the output stands for. */
struct target_metrics metrics_of_target(const struct metrics *metrics, size_t target, double unit);
