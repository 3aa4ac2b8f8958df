/* One training step. */
#include "core/base/random.h"
#include "core/optim/average.h"
#include "core/optim/muon.h"
#include "core/run/cpu.h"

#include <string.h>

enum { SUM_BLOCK = 4096 }; /* floats of the whole gradient that one task adds up */

struct step {
    struct engine *engine;
    struct batch batch;
    uint64_t dropout_key;
    struct update weights, biases;
    size_t lanes;
    float clip;
    atomic_bool interrupted;
};

static float *tensor_at(const struct engine *engine, enum tensor tensor, size_t offset)
{
    return engine->tensors[tensor] ? engine->tensors[tensor] + offset : NULL;
}

static double apply_block(const struct engine *engine, const struct update *update,
                          const struct gradient_block *block)
{
    const struct update_span span = {
        .weights = tensor_at(engine, TENSOR_WEIGHTS, block->offset),
        .moments = {tensor_at(engine, TENSOR_FIRST_MOMENT, block->offset),
                    tensor_at(engine, TENSOR_SECOND_MOMENT, block->offset)},
        .average = tensor_at(engine, TENSOR_AVERAGE, block->offset),
        .factors = block->factors,
        .factor_count = block->factor_count,
        .gradient = block->values,
        .gradient_count = block->value_count,
    };
    return engine->layout.kernels->update(update, &span);
}

static double update_sink(const void *context, const struct gradient_block *block)
{
    const struct step *step = context;
    return apply_block(step->engine, block->biases ? &step->biases : &step->weights, block);
}

struct collector {
    const struct kernels *kernels;
    float *gradient;
    bool adds; /* to what earlier slabs left */
};

static double collect_sink(const void *context, const struct gradient_block *block)
{
    const struct collector *collector = context;
    float *to = collector->gradient + block->offset;
    size_t count = block->value_count;
    if (block->factor_count == 1 && block->factors[0] == 1) {
        if (collector->adds)
            collector->kernels->add(to, to, block->values, count);
        else
            memcpy(to, block->values, count * sizeof *to);
        return 0;
    }
    /* An outer product is a product of depth 1. */
    collector->kernels->multiply(&(struct product){
        .out = {to, block->factor_count, count, count},
        .right = {(float *)block->values, 1, count, count},
        .left = block->factors,
        .left_row_stride = 1,
        .left_depth_stride = 1,
        .start = collector->adds ? to : NULL,
        .start_stride = count,
    });
    return 0;
}

struct slab_result {
    double loss, sink_sum;
};

/* `first` counts from the start of the batch. A layer's gradient goes to the sink only once the
 * layer's weights have been read for the last time, as the sink may change them. */
static struct slab_result learn_slab(const struct step *step, struct pass *pass, size_t first,
                                     size_t count, gradient_sink *sink, const void *context)
{
    const float *weights = step->engine->tensors[TENSOR_WEIGHTS];
    const struct batch batch = step->batch;
    pass_load(pass, (struct batch){batch.examples, batch.order, batch.first + first, count},
              &(struct dropout){pass->plan.dropout, step->dropout_key, first, 0});
    pass_forward(pass, weights);
    struct slab_result result = {.loss = pass_loss(pass, 1 / (float)batch.count)};
    for (size_t layer = step->engine->layout.shape.layers; layer-- > 0;) {
        if (layer > 0)
            pass_backward(pass, weights, layer);
        result.sink_sum += pass_gradient(pass, layer, sink, context);
    }
    return result;
}

/* Collects one lane's gradient, and returns its loss. */
static double learn_lane(void *context, size_t lane, size_t thread)
{
    struct step *step = context;
    const struct engine *engine = step->engine;
    struct collector collector = {engine->layout.kernels,
                                  engine->gradients + lane * engine->layout.size, false};
    size_t end = step->batch.count * (lane + 1) / step->lanes;
    double loss = 0;
    for (size_t first = step->batch.count * lane / step->lanes; first < end;
         first += engine->slab_rows) {
        if (engine_is_stopped(engine)) {
            step->interrupted = true;
            break;
        }
        loss += learn_slab(step, &engine->passes[thread], first,
                           min_size(engine->slab_rows, end - first), collect_sink, &collector)
                    .loss;
        collector.adds = true;
    }
    return loss;
}

/* Adds a block of every lane's gradient to the first lane's, and returns the sum of its squares. */
static double merge_lanes(void *context, size_t task, size_t thread)
{
    (void)thread;
    const struct step *step = context;
    const struct layout *layout = &step->engine->layout;
    float *sums = step->engine->gradients + task * SUM_BLOCK;
    size_t count = min_size(SUM_BLOCK, layout->size - task * SUM_BLOCK);
    for (size_t lane = 1; lane < step->lanes; lane++)
        layout->kernels->add(sums, sums, sums + lane * layout->size, count);
    return layout->kernels->sum_squares(sums, count);
}

struct layer_update {
    const struct step *step;
    size_t layer;
    struct update weights;
    float clip; /* of the weights' gradient */
};

static double update_panel(void *context, size_t index, size_t thread)
{
    (void)thread;
    const struct layer_update *update = context;
    const struct engine *engine = update->step->engine;
    struct panel panel = layout_panel(&engine->layout, update->layer, index);
    apply_block(engine, &update->weights,
                &(struct gradient_block){panel.weights, false, &update->clip,
                                         engine->gradients + panel.weights, 1,
                                         panel.biases - panel.weights});
    apply_block(engine, &update->step->biases,
                &(struct gradient_block){panel.biases, true, &update->step->clip,
                                         engine->gradients + panel.biases, 1, panel.width});
    return 0;
}

static void update_layer(const struct step *step, size_t layer)
{
    const struct engine *engine = step->engine;
    const struct architecture *shape = &engine->layout.shape;
    struct layer_update update = {step, layer, step->weights, step->clip};
    if (engine->muon_scratch && layer + 1 < shape->layers) {
        muon_direction(&engine->layout, layer,
                       &(struct muon_step){
                           .weights = engine->tensors[TENSOR_WEIGHTS],
                           .velocity = engine->tensors[TENSOR_FIRST_MOMENT],
                           .gradient = engine->gradients,
                           .clip = step->clip,
                           .l2 = step->weights.l2,
                           .beta = (float)engine->plan->training.optimizer.muon_beta,
                           .scratch = engine->muon_scratch,
                       });
        update.weights.rule = RULE_PLAIN;
        update.weights.gain = 1;
        update.weights.l2 = 0;
        update.clip = 1;
    }
    struct team *team =
        pass_team(engine->passes, 16 * shape->width[layer] * shape->width[layer + 1]);
    team_run(team, engine->layout.panels[layer].parts, update_panel, &update);
}

/* For a batch of several slabs, or an update that needs the whole gradient first. */
static struct slab_result collect_then_update(struct step *step)
{
    const struct engine *engine = step->engine;
    step->lanes = min_size(engine->lanes, divide_up(step->batch.count, engine->slab_rows));
    struct slab_result result = {.loss = team_run(engine->team, step->lanes, learn_lane, step)};
    if (step->interrupted)
        return result;
    result.sink_sum =
        team_run(engine->team, divide_up(engine->layout.size, SUM_BLOCK), merge_lanes, step);
    /* Without a clip_norm the quotient is NaN, which fmin passes over. */
    step->clip = (float)fmin(1, engine->plan->training.optimizer.clip_norm / sqrt(result.sink_sum));
    for (size_t layer = 0; layer < engine->layout.shape.layers; layer++)
        update_layer(step, layer);
    return result;
}

bool engine_step(struct engine *engine, struct batch batch, int64_t number, double rate,
                 struct step_record *record)
{
    const struct training *training = &engine->plan->training;
    struct step step = {
        .engine = engine,
        .batch = batch,
        .dropout_key = random_bits(random_key(training->seed, RANDOM_DROPOUT), number),
        .weights = optimizer_update(&training->optimizer, rate, number),
    };
    if (training->averaging > 0) {
        /* This share keeps the stored average bias-corrected, and so ready to serve. */
        double share = average_share(training->averaging, number);
        step.weights.average_beta = (float)(1 - share);
        step.weights.average_share = (float)share;
    }
    step.biases = step.weights;
    step.biases.keep = 1;
    step.biases.l2 = 0;

    struct slab_result result =
        engine->gradients ? collect_then_update(&step)
                          : learn_slab(&step, engine->passes, 0, batch.count, update_sink, &step);
    *record = (struct step_record){(float)(result.loss / (double)batch.count), (float)rate,
                                   (float)sqrt(result.sink_sum)};
    return !step.interrupted;
}
