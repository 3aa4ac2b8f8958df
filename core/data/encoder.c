#include "core/data/encoder.h"

#include "core/base/vectorized.h"
#include "core/data/examples.h"

#include <math.h>
#include <stdlib.h>

void encoder_free(struct encoder *encoder)
{
    if (!encoder)
        return;
    for (size_t i = 0; i < encoder->column_count; i++) {
        free(encoder->columns[i].name);
        free(encoder->columns[i].key);
        vocabulary_clear(&encoder->columns[i].levels);
    }
    for (size_t i = 0; i < encoder->target_count; i++) {
        free(encoder->targets[i].name);
        free(encoder->targets[i].key);
    }
    vocabulary_clear(&encoder->classes);
    free(encoder->columns);
    free(encoder->features);
    free(encoder->targets);
    free(encoder);
}

void encoder_lay_out(struct encoder *encoder)
{
    encoder->dense_width = encoder->hot_count = 0;
    for (size_t i = 0; i < encoder->column_count; i++) {
        encoder->columns[i].first_feature = encoder->dense_width;
        encoder->dense_width += encoder->columns[i].feature_count;
    }
    size_t next = encoder->dense_width;
    for (size_t i = 0; i < encoder->column_count; i++) {
        struct input_column *column = &encoder->columns[i];
        if (column->type != COLUMN_CATEGORY)
            continue;
        column->hot_slot = encoder->hot_count++;
        column->first_input = (uint32_t)next;
        next += column->levels.names.count;
        if (column->other_input != NO_HOT_INPUT)
            column->other_input = (uint32_t)next++;
        if (column->missing_input != NO_HOT_INPUT)
            column->missing_input = (uint32_t)next++;
    }
    encoder->inputs = next;
}

bool encoder_makes_runs(const struct encoder *encoder)
{
    /* An unbounded value would swallow its neighbour when one is taken from the other. */
    for (size_t i = 0; i < encoder->dense_width; i++)
        if (encoder->features[i].curve == CURVE_LINEAR)
            return false;
    /* A column's value, and the ramp that it falls on, break the runs in about four places. */
    size_t numbers = encoder->column_count - encoder->hot_count;
    return numbers > 0 && encoder->dense_width >= 10 * numbers;
}

static inline double clip(double value, double limit)
{
    value = value < limit ? value : limit;
    return value > -limit ? value : -limit;
}

static inline float feature_of(enum curve curve, struct feature feature, double fill, double cell)
{
    bool missing = isnan(cell);
    double z = ((missing ? fill : cell) - feature.center) * feature.scale;
    z = clip(z, curve == CURVE_RAMP ? 1 : FEATURE_MAX);
    if (curve == CURVE_SOFT_CLIP)
        z /= sqrt(1 + z * z * (1 / (SOFT_CLIP_LIMIT * SOFT_CLIP_LIMIT)));
    else if (curve == CURVE_SINE)
        z = sin(z);
    else if (curve == CURVE_MISSING)
        z = missing;
    return (float)(feature.gain * z);
}

static inline __attribute__((always_inline)) void apply_in_vectors(enum curve curve,
                                                                   struct feature feature,
                                                                   double fill, const double *cells,
                                                                   size_t count, float *values)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        values[i] = feature_of(curve, feature, fill, cells[i]);
}

VECTORIZED void feature_apply(const struct feature *feature, double fill, const double *cells,
                              size_t count, float *values)
{
    /* The curves that most cells take get loops of their own. */
    if (feature->curve == CURVE_LINEAR)
        apply_in_vectors(CURVE_LINEAR, *feature, fill, cells, count, values);
    else if (feature->curve == CURVE_RAMP)
        apply_in_vectors(CURVE_RAMP, *feature, fill, cells, count, values);
    else if (feature->curve == CURVE_SOFT_CLIP)
        apply_in_vectors(CURVE_SOFT_CLIP, *feature, fill, cells, count, values);
    else
        for (size_t i = 0; i < count; i++)
            values[i] = feature_of(feature->curve, *feature, fill, cells[i]);
}
