/* From raw cells to the network's inputs, and from its outputs back to the data's own terms.
 * An encoder never changes once fitted, so threads may share it.
 *
 * The network's inputs are the `features`, the quantile of each column that has edges, the one-hot
 * inputs of each category column, and the terms of each text column, all in order. */
#pragma once

#include "core/base/archive.h"
#include "core/data/examples.h"
#include "core/data/vocabulary.h"
#include "core/data/words.h"

#include <math.h>

constexpr double SOFT_CLIP_LIMIT = 3.0;
/* Every z is clipped to this, so that an absurd cell gives no infinite or undefined input. */
constexpr double FEATURE_MAX = 1e38;

/* The values are stored: append only. */
enum feature_curve {
    CURVE_LINEAR,    /* z */
    CURVE_SOFT_CLIP, /* z / sqrt(1 + (z / SOFT_CLIP_LIMIT)^2) */
    CURVE_BIN,       /* z clipped to [-1, 1]: one piecewise-linear bin */
    CURVE_SINE,      /* sin(z) */
    CURVE_MISSING,   /* 1 if the cell is missing and else 0, whatever z is */
    CURVE_COUNT,
};

/* One input: gain * curve(z), where z = (cell - center) * scale and a missing cell counts as its
 * column's `fill`. It is computed in double precision, and rounded to float32 at the end. */
struct feature {
    enum feature_curve curve;
    double center, scale, gain;
};

/* Numbers that stand for a missing cell, such as -9999. 0 is none, and the first is set first. */
struct sentinels {
    double first, second;
};

/* Makes those cells NaN. */
void sentinels_blank(struct sentinels sentinels, double *cells, size_t count);

/* What training saw of a column, to warn of rows unlike it. All zeros knows nothing. */
struct column_extent {
    double present_share;
    double min, max;
    double far_below, far_above; /* equal if there is no such bound */
};

struct input_column {
    char *name, *key;
    enum column_type type; /* a date is seconds since 1970, and text is read as words */
    struct column_extent extent;
    struct notation notation; /* not stored: see encoder_borrow_notations */

    /* A number or a date gives a run of features. */
    struct sentinels sentinels;
    double fill;
    size_t first_feature, feature_count;
    /* With edges it also gives its quantile, which runs linearly between them from -1 to 1. */
    size_t first_edge, edge_count, quantile_input;

    /* A category turns on at most one input: first_input + the index of its level. */
    struct vocabulary levels;
    uint32_t first_input;
    uint32_t other_input;   /* for a level that is not listed; may be NO_HOT_INPUT */
    uint32_t missing_input; /* for a missing cell; may be NO_HOT_INPUT */
    size_t hot_slot;        /* its place in a row of `examples.hot` */

    /* Text turns on first_input + the index of each of its terms. */
    struct lexicon lexicon;
    size_t bag_slot; /* its place in a row of `examples.bags` */
};

static inline bool input_holds_numbers(const struct input_column *input)
{
    return input->type == COLUMN_NUMBER || input->type == COLUMN_DATE;
}

/* Whether true and false may stand for its 1 and 0. */
static inline bool input_may_be_boolean(const struct input_column *input)
{
    return input->type == COLUMN_NUMBER
               ? input->notation.is_binary || (input->extent.min == 0 && input->extent.max == 1)
               : are_booleans(&input->levels.names);
}

struct target_column {
    char *name, *key;
    double center, stddev;
    struct sentinels sentinels;
    uint8_t never_negative;
    uint8_t log_link; /* as its loss has; then `center` is 0, and `stddev` is any scale */
};

/* What an output of the network predicts, in the data's units. Answers and scores both use this. An
 * overflow stays one. */
static inline double target_value(const struct target_column *target, float output)
{
    const double value =
        (target->log_link ? exp((double)output) : output) * target->stddev + target->center;
    return target->never_negative && value < 0 && isfinite(value) ? 0 : value;
}

enum scaling { SCALING_AUTO, SCALING_STANDARD, SCALING_MINMAX, SCALING_NONE };

/* How cells become inputs. The integers are as in core/base/field.h. */
struct encoding {
    int64_t scaling;
    int64_t scale_targets;
    int64_t bins;           /* the most piecewise-linear bins that a number gets */
    int64_t quantiles;      /* it gets one input that rises across those, not one for each */
    int64_t min_level_rows; /* rarer levels share one input */
};

struct encoder {
    enum task task;
    struct encoding encoding; /* what it was fitted with */

    size_t column_count;
    struct input_column *columns;
    size_t feature_count, quantile_count, dense_width; /* the last is the sum of the others */
    struct feature *features;
    size_t edge_count;
    double *edges;     /* each column's rise strictly */
    size_t hot_count;  /* the category columns */
    size_t bag_count;  /* the text columns */
    size_t inputs;     /* of the network */
    size_t term_count; /* the last of those */
    double mean_terms; /* that a training row turns on */

    size_t target_count; /* 1 for classification */
    struct target_column *targets;
    struct vocabulary classes;
};

void encoder_free(struct encoder *encoder);

/* Numbers the features and inputs, given each column's feature_count, edge_count and levels, and
 * whether its other_input and missing_input are NO_HOT_INPUT. */
void encoder_lay_out(struct encoder *encoder);

static inline size_t encoder_outputs(const struct encoder *encoder)
{
    return encoder->task == TASK_REGRESSION ? encoder->target_count : encoder->classes.names.count;
}

/* The form of its rows: examples with this count, and no arrays. */
struct examples encoder_examples(const struct encoder *encoder, size_t rows);

/* One feature of `count` cells, in which NaN is a missing one. */
void feature_apply(const struct feature *feature, double fill, const double *cells, size_t count,
                   float *values);

/* The same for a column's quantile. */
void quantile_apply(const struct encoder *encoder, const struct input_column *column,
                    const double *cells, size_t count, float *values);

/* The input that a level turns on, given its index in the column's vocabulary or NOT_LISTED. */
static inline uint32_t encoder_level_input(const struct input_column *column, uint32_t level)
{
    return level == NOT_LISTED ? column->other_input : column->first_input + level;
}

/* Before the encoder is shared, tells it how the table that it trained on was written, for
 * binding_warn. The table must outlive it. */
bool encoder_borrow_notations(struct encoder *encoder, const struct table *table,
                              struct error *error);

/* Adds its tensors to an archive. What encoder_lay_out can work out is left out. */
void encoder_write(const struct encoder *encoder, struct archive *archive);
/* Reads those, and refuses any that make no sense. */
struct encoder *encoder_read(struct archive *archive, struct error *error);
/* The same as an archive of its own. A model's archive will do too. */
void encoder_save(const struct encoder *encoder, struct bytes *out);
struct encoder *encoder_load(struct cursor bytes, struct error *error);
