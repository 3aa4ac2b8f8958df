#include "core/model/metrics.h"

#include "core/base/numbers.h"
#include "core/base/random.h"
#include "core/base/variance.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* What is known of one output: a class or a target. */
struct output_counts {
    size_t actual, predicted, right;
    struct running_variance truth;
    double squares, distance;
};

struct metrics {
    struct loss function;
    const struct loss_type *type;
    size_t outputs, rows;
    double loss;
    size_t *confusion;

    /* The AUC's sample: one row from each stretch of `stride`. */
    size_t stride, room, kept;
    size_t first_scored; /* two classes mirror each other, so only the second is scored */
    uint32_t *labels;
    float *scores;  /* class by class, `room` log probabilities each */
    uint32_t *keys; /* 2 x room, for sorting */

    struct output_counts counts[];
};

static bool make_room_for_classes(struct metrics *metrics, size_t max_rows)
{
    size_t classes = metrics->outputs;
    metrics->first_scored = classes == 2;
    metrics->stride = divide_up(max_rows, METRICS_MAX_SCORES / classes);
    metrics->room = divide_up(max_rows, metrics->stride);
    metrics->labels = calloc(metrics->room, sizeof *metrics->labels);
    metrics->keys = calloc(2 * metrics->room, sizeof *metrics->keys);
    metrics->scores = calloc((classes - metrics->first_scored) * metrics->room, sizeof(float));
    if (classes <= METRICS_MAX_CONFUSION &&
        !(metrics->confusion = calloc(classes * classes, sizeof *metrics->confusion)))
        return false;
    return metrics->labels && metrics->keys && metrics->scores;
}

struct metrics *metrics_new(const struct architecture *architecture, size_t max_rows,
                            struct error *error)
{
    size_t outputs = architecture_outputs(architecture);
    struct metrics *metrics = calloc(1, sizeof *metrics + outputs * sizeof *metrics->counts);
    if (metrics) {
        metrics->function = architecture->loss;
        metrics->type = loss_type(architecture->loss.kind);
        metrics->outputs = outputs;
        if (metrics->type->task == TASK_REGRESSION ||
            make_room_for_classes(metrics, max_size(max_rows, 1)))
            return metrics;
    }
    metrics_free(metrics);
    (void)error_no_memory(error);
    return NULL;
}

void metrics_free(struct metrics *metrics)
{
    if (!metrics)
        return;
    free(metrics->confusion);
    free(metrics->labels);
    free(metrics->scores);
    free(metrics->keys);
    free(metrics);
}

static bool is_sampled(const struct metrics *metrics)
{
    size_t row = metrics->rows, stride = metrics->stride;
    return stride == 1 ||
           row % stride == random_bits(random_key(0, RANDOM_PROBE), row / stride) % stride;
}

static void add_class(struct metrics *metrics, const float *logits, uint32_t label)
{
    size_t classes = metrics->outputs, best = argmax(logits, classes);
    double peak = logits[best], rest = 0;
    for (size_t i = 0; i < classes; i++)
        rest += i == best ? 0 : exp(logits[i] - peak);
    /* Unlike probabilities, logarithms still rank rows of which the model is very sure. */
    double log_rest = log1p(rest);
    metrics->loss += peak - logits[label] + log_rest;
    metrics->counts[label].actual++;
    metrics->counts[best].predicted++;
    metrics->counts[label].right += best == label;
    if (metrics->confusion)
        metrics->confusion[label * classes + best]++;
    if (is_sampled(metrics)) {
        for (size_t i = metrics->first_scored; i < classes; i++)
            metrics->scores[(i - metrics->first_scored) * metrics->room + metrics->kept] =
                (float)(logits[i] - peak - log_rest);
        metrics->labels[metrics->kept++] = label;
    }
    metrics->rows++;
}

static void add_targets(struct metrics *metrics, const float *outputs, const float *targets)
{
    for (size_t i = 0; i < metrics->outputs; i++)
        if (isnan(targets[i]))
            return;
    for (size_t i = 0; i < metrics->outputs; i++) {
        struct output_counts *counts = &metrics->counts[i];
        double residual = (double)outputs[i] - targets[i];
        variance_add(&counts->truth, targets[i], 1);
        counts->squares += residual * residual;
        counts->distance += fabs(residual);
        metrics->loss += metrics->type->of_residual(&metrics->function, residual).value /
                         (double)metrics->outputs;
    }
    metrics->rows++;
}

void metrics_add(struct metrics *metrics, const float *outputs, const struct examples *truth)
{
    size_t width = metrics->outputs;
    for (size_t row = 0; row < truth->rows; row++) {
        if (metrics->type->task == TASK_REGRESSION)
            add_targets(metrics, outputs + row * width, truth->targets + row * width);
        else if (truth->labels[row] < width)
            add_class(metrics, outputs + row * width, truth->labels[row]);
    }
}

size_t metrics_rows(const struct metrics *metrics)
{
    return metrics->rows;
}

double metrics_loss(const struct metrics *metrics)
{
    return metrics->loss / (double)metrics->rows;
}

/* By radix, as qsort would take most of an evaluation's time. */
static void sort_keys(uint32_t *keys, uint32_t *spare, size_t count)
{
    for (unsigned shift = 0; shift < 32; shift += 8) {
        size_t starts[257] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(keys[i] >> shift & 255) + 1]++;
        for (size_t i = 1; i < 256; i++)
            starts[i] += starts[i - 1];
        for (size_t i = 0; i < count; i++)
            spare[starts[keys[i] >> shift & 255]++] = keys[i];
        uint32_t *sorted = spare;
        spare = keys;
        keys = sorted;
    }
}

/* The chance that a row of the class scores above one of another, counting ties as half. */
static double auc_of_class(struct metrics *metrics, size_t class)
{
    const float *scores = metrics->scores + (class - metrics->first_scored) * metrics->room;
    uint32_t *keys = metrics->keys;
    size_t count = metrics->kept, members = 0, others = count;
    for (size_t row = 0; row < count; row++) {
        /* No score is positive, so the bits of its size grow as it falls. */
        float size = fabsf(scores[row]);
        memcpy(&keys[metrics->labels[row] == class ? members++ : --others], &size, sizeof size);
    }
    sort_keys(keys, keys + count, members);
    sort_keys(keys + members, keys + count, count - members);
    double wins = 0;
    for (size_t i = members, above = 0, level = 0; i < count; i++) {
        while (above < members && keys[above] < keys[i])
            above++;
        while (level < members && keys[level] <= keys[i])
            level++;
        wins += (double)(above + level) / 2;
    }
    return members && members < count ? wins / ((double)members * (double)(count - members)) : NAN;
}

struct class_metrics metrics_of_classes(struct metrics *metrics)
{
    struct running_variance auc = {0}, f1 = {0};
    size_t right = 0;
    for (size_t i = 0; i < metrics->outputs; i++) {
        const struct output_counts *counts = &metrics->counts[i];
        right += counts->right;
        if (i < metrics->first_scored || !(counts->actual + counts->predicted))
            continue;
        variance_add(&f1, 2 * (double)counts->right / (double)(counts->actual + counts->predicted),
                     1);
        double area = auc_of_class(metrics, i);
        variance_add(&auc, area, !isnan(area));
    }
    return (struct class_metrics){.accuracy = (double)right / (double)metrics->rows,
                                  .auc = auc.weight ? auc.mean : NAN,
                                  .f1 = f1.weight ? f1.mean : NAN,
                                  .auc_rows = metrics->kept,
                                  .confusion = metrics->confusion};
}

struct target_metrics metrics_of_target(const struct metrics *metrics, size_t target, double unit)
{
    const struct output_counts *counts = &metrics->counts[target];
    return (struct target_metrics){
        .rmse = unit * sqrt(counts->squares / (double)metrics->rows),
        .mae = unit * counts->distance / (double)metrics->rows,
        .r2 = counts->truth.squares > 0 ? 1 - counts->squares / counts->truth.squares : NAN};
}
