/* Looking at a network between steps. */
#include "core/model/metrics.h"
#include "core/run/cpu.h"

#include <string.h>

static double count_misses(const struct pass *pass)
{
    const struct architecture *shape = &pass->plan.layout->shape;
    const struct matrix outputs = pass->values[shape->layers];
    double misses = 0;
    for (size_t i = 0; i < pass->count; i++) {
        const float *answers = matrix_row(outputs, i);
        if (shape->task == TASK_CLASSIFICATION) {
            misses += argmax(answers, outputs.columns) != pass->examples->labels[pass->rows[i]];
            continue;
        }
        for (size_t column = 0; column < outputs.columns; column++) {
            double miss =
                answers[column] - pass->examples->targets[pass->rows[i] * outputs.columns + column];
            misses += miss * miss;
        }
    }
    return misses;
}

/* Answers as many of the batch's rows as the pass holds, and takes them off the batch. */
static const struct pass *answer_some(struct engine *engine, enum tensor tensor,
                                      struct batch *batch)
{
    struct batch some = *batch;
    some.count = min_size(batch->count, engine->passes->plan.capacity);
    pass_load(engine->passes, some, NULL);
    pass_forward(engine->passes, engine->tensors[tensor]);
    batch->first += some.count;
    batch->count -= some.count;
    return engine->passes;
}

bool engine_assess(struct engine *engine, enum tensor tensor, struct batch batch,
                   struct assessment *assessment)
{
    *assessment = (struct assessment){0};
    for (const double rows = (double)batch.count; batch.count > 0;) {
        if (engine_is_stopped(engine))
            return false;
        assessment->misses += count_misses(answer_some(engine, tensor, &batch));
        assessment->loss += pass_loss(engine->passes, 0) / rows;
    }
    return true;
}

double engine_dead_units(struct engine *engine, struct batch batch)
{
    const struct architecture *shape = &engine->layout.shape;
    const size_t units = shape_hidden_units(shape);
    memset(engine->alive, 0, units * sizeof *engine->alive);

    size_t dead = units;
    while (batch.count > 0 && dead > 0) {
        const struct pass *pass = answer_some(engine, TENSOR_WEIGHTS, &batch);
        bool *alive = engine->alive;
        for (size_t l = 1; l < shape->layers; l++) {
            for (size_t unit = 0; unit < shape->width[l]; unit++, alive++) {
                for (size_t row = 0; row < pass->count && !*alive; row++) {
                    *alive = matrix_row(pass->values[l], row)[unit] > 0;
                    dead -= *alive;
                }
            }
        }
    }
    return (double)dead / (double)units;
}

bool engine_is_finite(const struct engine *engine, enum tensor tensor)
{
    return isfinite(
        engine->layout.kernels->sum_squares(engine->tensors[tensor], engine->layout.size));
}
