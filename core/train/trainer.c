/* A batch goes through a pass in micro-batches. For a large network the threads share each layer of
 * one. A small network's layers are not worth sharing, so a large batch is cut into shards, each
 * with a gradient of its own, and a thread takes a whole shard. Shapes alone decide all such cuts.
 */
#include "core/train/trainer.h"

#include "core/base/random.h"
#include "core/optim/average.h"
#include "core/optim/muon.h"

#include <stdlib.h>
#include <string.h>

enum {
    MICRO_BATCH_ROWS = 512,
    MIN_PASS_ROWS = 96, /* validation should not crawl because the batches are small */
    SHARD_ROWS = 256,
    MIN_ROWS_TO_SHARD = 384,
    SMALL_NETWORK = 1 << 16,   /* parameters that stay in one core's cache with their gradient */
    MIN_SHARED_STEP = 1 << 22, /* multiply-adds; below this, threads only get in each other's way */
    REDUCE_BLOCK = 4096,       /* floats of the whole gradient that one task adds up */
};
/* Multiply-adds between looks at the stop flag. */
constexpr size_t MAX_MICRO_BATCH_WORK = (size_t)1 << 32;

struct step {
    struct trainer *trainer;
    struct batch batch;
    uint64_t dropout_key;
    struct update for_weights, for_biases;
    size_t shards;
    atomic_bool interrupted;
};

static bool is_stopped(const struct trainer *trainer)
{
    return trainer->stop && atomic_load_explicit(trainer->stop, memory_order_relaxed);
}

static float *tensor_at(const struct trainer *trainer, enum tensor tensor, size_t offset)
{
    return trainer->tensors[tensor] ? trainer->tensors[tensor] + offset : nullptr;
}

/* The sink that updates a block's parameters. Returns the sum of the gradient's squares. */
static double update_block(const void *context, const struct gradient_block *block)
{
    const struct step *step = context;
    const struct trainer *trainer = step->trainer;
    const struct update_span span = {
        .weights = tensor_at(trainer, TENSOR_WEIGHTS, block->offset),
        .first_moment = tensor_at(trainer, TENSOR_FIRST_MOMENT, block->offset),
        .second_moment = tensor_at(trainer, TENSOR_SECOND_MOMENT, block->offset),
        .average = tensor_at(trainer, TENSOR_AVERAGE, block->offset),
        .factors = block->factors,
        .factor_count = block->factor_count,
        .gradient = block->values,
        .gradient_count = block->value_count,
    };
    return trainer->update(block->is_bias ? &step->for_biases : &step->for_weights, &span);
}

struct step_sums {
    double loss, gradient_squares;
};

static struct step_sums forward_backward(const struct step *step, struct pass *pass,
                                         struct range rows, const struct gradient_sink *sink)
{
    const float *weights = step->trainer->tensors[TENSOR_WEIGHTS];
    const struct batch batch = step->batch;
    pass->work.training = true;
    pass->work.dropout_key = step->dropout_key;
    pass->work.first_row = rows.first;
    pass_forward(pass, weights,
                 (struct batch){batch.examples, batch.order, batch.first + rows.first, rows.count});
    double loss = pass_loss(pass, 1 / (float)batch.count);
    return (struct step_sums){loss, pass_backward(pass, weights, sink)};
}

/* Accumulates one shard's gradient, and returns its loss. */
static double accumulate_shard(void *context, size_t shard, size_t thread)
{
    struct step *step = context;
    const struct trainer *trainer = step->trainer;
    struct accumulator accumulator = {trainer->kernels,
                                      trainer->gradients + shard * trainer->packed_size, false};
    const size_t end = step->batch.count * (shard + 1) / step->shards;
    double loss = 0;
    for (size_t first = step->batch.count * shard / step->shards; first < end;
         first += trainer->micro_batch_rows) {
        if (is_stopped(trainer)) {
            step->interrupted = true;
            break;
        }
        const struct range rows = {first, min_size(trainer->micro_batch_rows, end - first)};
        const struct gradient_sink sink = {accumulate_gradient, &accumulator};
        loss += forward_backward(step, trainer->passes[thread], rows, &sink).loss;
        accumulator.adds = true;
    }
    return loss;
}

/* Adds a block of every shard's gradient to the first's, and returns the sum of its squares. */
static double reduce_shards(void *context, size_t task, [[maybe_unused]] size_t thread)
{
    const struct step *step = context;
    const struct trainer *trainer = step->trainer;
    float *sums = trainer->gradients + task * REDUCE_BLOCK;
    const size_t count = min_size(REDUCE_BLOCK, trainer->packed_size - task * REDUCE_BLOCK);
    for (size_t shard = 1; shard < step->shards; shard++)
        trainer->kernels->add(sums, sums, sums + shard * trainer->packed_size, count);
    return trainer->kernels->sum_squares(sums, count);
}

/* The update of one layer from its accumulated gradient. */
struct layer_update {
    struct step step;
    const struct op *op;
    float weight_scale, bias_scale;
};

static double update_span(void *context, size_t index, [[maybe_unused]] size_t thread)
{
    const struct layer_update *job = context;
    const struct parameter_span span = job->op->type->span(job->op, index);
    return update_block(&job->step, &(struct gradient_block){
                                        span.offset, span.is_bias,
                                        span.is_bias ? &job->bias_scale : &job->weight_scale,
                                        job->step.trainer->gradients + span.offset, 1, span.count});
}

/* A hidden layer's weights, as a matrix with a row for each output. No rows if Muon skips it. */
static struct matrix muon_matrix(const struct trainer *trainer, const struct op *op)
{
    const struct pass *pass = trainer->passes[0];
    if (trainer->plan->training.optimizer.kind != OPTIMIZER_MUON ||
        op->layer->kind != LAYER_DENSE || op == pass->ops[pass->op_count - 1])
        return (struct matrix){};
    const struct shape shape = op->type->parameter_shape(op->layer, 0);
    const size_t columns = shape_size(shape) / shape.dims[0];
    return (struct matrix){trainer->muon_scratch, shape.dims[0], columns, columns};
}

/* Replaces the weights' gradient with Muon's direction, along which they then take a plain step. */
static void orthogonalize_gradient(struct layer_update *job, struct matrix matrix)
{
    const struct trainer *trainer = job->step.trainer;
    const struct op *op = job->op;
    struct update *update = &job->step.for_weights;
    for (size_t i = 0; i < op->span_count; i++) {
        const struct parameter_span span = op->type->span(op, i);
        if (!span.is_bias)
            muon_momentum((float)trainer->plan->training.optimizer.muon_beta, job->weight_scale,
                          update->l2, tensor_at(trainer, TENSOR_WEIGHTS, span.offset),
                          tensor_at(trainer, TENSOR_FIRST_MOMENT, span.offset),
                          trainer->gradients + span.offset, span.count);
    }
    op->type->unpack(op, trainer->gradients, matrix.values);
    muon_direction(matrix.values, matrix.rows, matrix.columns, matrix.values + op->packed_size);
    op->type->pack(op, matrix.values, trainer->gradients);
    update->rule = RULE_PLAIN;
    update->l2 = 0;
    update->gain = job->weight_scale = 1;
}

static void update_layers(const struct step *step, float clip)
{
    const struct pass *pass = step->trainer->passes[0];
    for (size_t i = 0; i < pass->op_count; i++) {
        struct layer_update job = {*step, pass->ops[i], clip, clip};
        const struct matrix matrix = muon_matrix(step->trainer, job.op);
        if (matrix.rows)
            orthogonalize_gradient(&job, matrix);
        parallel_for(thread_pool_for(pass->work.pool, 16 * job.op->packed_size), job.op->span_count,
                     update_span, &job);
    }
}

static void set_updates(struct step *step, const struct training *training, int64_t number,
                        double rate)
{
    step->for_weights = optimizer_update(&training->optimizer, rate, number);
    if (training->averaging > 0) {
        /* This share keeps the stored average bias-corrected, and so ready to serve. */
        double share = average_share(training->averaging, number);
        step->for_weights.average_beta = (float)(1 - share);
        step->for_weights.average_share = (float)share;
    }
    step->for_biases = step->for_weights;
    step->for_biases.decay = 1;
    step->for_biases.l2 = 0;
}

bool trainer_step(struct trainer *trainer, struct batch batch, int64_t number, double rate,
                  struct step_record *record)
{
    const struct training *training = &trainer->plan->training;
    struct step step = {trainer, batch,
                        .dropout_key =
                            random_bits(random_key(training->seed, RANDOM_DROPOUT), number)};
    set_updates(&step, training, number, rate);

    struct step_sums sums;
    if (!trainer->gradients) {
        /* One micro-batch: each block of the gradient goes to the optimizer while in the cache. */
        sums = forward_backward(&step, trainer->passes[0], (struct range){0, batch.count},
                                &(struct gradient_sink){update_block, &step});
    } else {
        /* Several, or an update that needs the whole gradient: accumulate, reduce, clip, update. */
        step.shards = min_size(trainer->shards, divide_up(batch.count, trainer->micro_batch_rows));
        sums.loss = parallel_for(trainer->pool, step.shards, accumulate_shard, &step);
        if (step.interrupted)
            return false;
        sums.gradient_squares = parallel_for(
            trainer->pool, divide_up(trainer->packed_size, REDUCE_BLOCK), reduce_shards, &step);
        /* Without a clip_norm the quotient is NaN, which fmin passes over. */
        update_layers(&step,
                      (float)fmin(1, training->optimizer.clip_norm / sqrt(sums.gradient_squares)));
    }
    *record = (struct step_record){(float)(sums.loss / (double)batch.count), (float)rate,
                                   (float)sqrt(sums.gradient_squares)};
    return true;
}

const struct pass *trainer_predict(struct trainer *trainer, enum tensor tensor, struct batch *batch)
{
    struct pass *pass = trainer->passes[0];
    struct batch some = *batch;
    some.count = min_size(batch->count, pass->max_rows);
    pass->work.training = false;
    pass_forward(pass, trainer->tensors[tensor], some);
    batch->first += some.count;
    batch->count -= some.count;
    return pass;
}

static double count_errors(const struct pass *pass)
{
    const struct matrix outputs = pass_outputs(pass);
    double errors = 0;
    for (size_t i = 0; i < outputs.rows; i++) {
        const float *answers = matrix_row(outputs, i);
        if (pass->loss_type->task == TASK_CLASSIFICATION) {
            errors += argmax(answers, outputs.columns) != pass->examples->labels[pass->rows[i]];
            continue;
        }
        for (size_t column = 0; column < outputs.columns; column++) {
            const float answer =
                pass->loss_type->log_link ? expf(answers[column]) : answers[column];
            double residual =
                answer - pass->examples->targets[pass->rows[i] * outputs.columns + column];
            errors += residual * residual;
        }
    }
    return errors;
}

static void add_score(const struct pass *pass, size_t all_rows, struct validation_score *score)
{
    score->errors += count_errors(pass);
    score->loss += pass_loss(pass, 0) / (double)all_rows;
}

bool trainer_score(struct trainer *trainer, enum tensor tensor, struct batch batch,
                   struct validation_score *score)
{
    *score = (struct validation_score){};
    for (const size_t rows = batch.count; batch.count > 0;) {
        if (is_stopped(trainer))
            return false;
        add_score(trainer_predict(trainer, tensor, &batch), rows, score);
    }
    return true;
}

struct validation_score trainer_score_outputs(struct trainer *trainer,
                                              const struct examples *examples, const float *outputs)
{
    struct pass *pass = trainer->passes[0];
    struct matrix *room = &pass->buffers[pass->op_count].values;
    struct validation_score score = {};
    pass->examples = examples;
    for (size_t first = 0; first < examples->rows; first += room->rows) {
        room->rows = min_size(pass->max_rows, examples->rows - first);
        for (size_t i = 0; i < room->rows; i++) {
            pass->rows[i] = (uint32_t)(first + i);
            for (size_t column = 0; column < room->columns; column++)
                matrix_row(*room, i)[column] = *outputs++;
        }
        add_score(pass, examples->rows, &score);
    }
    return score;
}

/* How many of an op's outputs are ReLU's. */
static size_t relu_units(const struct op *op)
{
    return op->activation && op->activation->epilogue == EPILOGUE_RELU
               ? shape_size(op->layer->output)
               : 0;
}

static size_t all_relu_units(const struct pass *pass)
{
    size_t units = 0;
    for (size_t i = 0; i < pass->op_count; i++)
        units += relu_units(pass->ops[i]);
    return units;
}

double trainer_dead_units(struct trainer *trainer, struct batch batch)
{
    const size_t units = all_relu_units(trainer->passes[0]);
    if (units == 0)
        return NAN;
    memset(trainer->alive, 0, units * sizeof *trainer->alive);
    size_t dead = units;
    while (batch.count > 0 && dead > 0) {
        const struct pass *pass = trainer_predict(trainer, TENSOR_WEIGHTS, &batch);
        bool *alive = trainer->alive;
        for (size_t i = 0; i < pass->op_count; i++) {
            const struct matrix values = pass->buffers[i + 1].values;
            for (size_t unit = 0, count = relu_units(pass->ops[i]); unit < count; unit++, alive++) {
                for (size_t row = 0; row < values.rows && !*alive; row++) {
                    *alive = matrix_row(values, row)[unit] > 0;
                    dead -= *alive;
                }
            }
        }
    }
    return (double)dead / (double)units;
}

static void cut_work(struct trainer *trainer, size_t batch_rows)
{
    const size_t size = trainer->packed_size;
    size_t most_rows = min_size(
        MICRO_BATCH_ROWS, max_size(trainer->kernels->block_rows, MAX_MICRO_BATCH_WORK / size));
    trainer->shards = 1;
    if (size <= SMALL_NETWORK && batch_rows >= MIN_ROWS_TO_SHARD) {
        most_rows = SHARD_ROWS;
        trainer->shards = min_size(MAX_SHARDS, round_up(divide_up(batch_rows, SHARD_ROWS), 2));
    }
    const size_t shard_rows = divide_up(batch_rows, trainer->shards);
    trainer->micro_batch_rows = divide_up(shard_rows, divide_up(shard_rows, most_rows));
    trainer->threads =
        (batch_rows + 8) * size >= MIN_SHARED_STEP ? max_size(trainer->plan->max_threads, 1) : 1;
    if (trainer->shards > 1)
        trainer->threads = min_size(trainer->threads, trainer->shards);
    trainer->pass_count = trainer->shards > 1 ? trainer->threads : 1;
}

static bool needs_tensor(const struct training *training, enum tensor tensor)
{
    switch (tensor) {
    case TENSOR_FIRST_MOMENT:
        return rule_has_first_moment(optimizer_update(&training->optimizer, 1, 1).rule);
    case TENSOR_SECOND_MOMENT:
        return rule_has_second_moment(optimizer_update(&training->optimizer, 1, 1).rule);
    case TENSOR_AVERAGE:
        return training->averaging > 0;
    case TENSOR_BEST:
        return training->early_stopping.enabled;
    default:
        return true;
    }
}

static void allocate(struct trainer *trainer)
{
    const struct optimizer *optimizer = &trainer->plan->training.optimizer;
    const struct pass *first = trainer->passes[0];
    struct arena *arena = &trainer->arena;
    for (enum tensor tensor = 0; tensor < TENSOR_COUNT; tensor++)
        if (needs_tensor(&trainer->plan->training, tensor))
            trainer->tensors[tensor] = arena_take(arena, trainer->packed_size, sizeof(float));
    if (optimizer->kind == OPTIMIZER_MUON || !isnan(optimizer->clip_norm) ||
        trainer->micro_batch_rows < first->work.options.batch_rows)
        trainer->gradients =
            arena_take(arena, trainer->shards * trainer->packed_size, sizeof(float));

    size_t muon_size = 0; /* a layer's parameters, unpacked, and what Muon needs beside them */
    for (size_t i = 0; i < first->op_count; i++) {
        const struct matrix matrix = muon_matrix(trainer, first->ops[i]);
        if (matrix.rows)
            muon_size = max_size(muon_size, first->ops[i]->packed_size +
                                                muon_scratch_size(matrix.rows, matrix.columns));
    }
    trainer->muon_scratch = arena_take(arena, muon_size, sizeof(float));
    trainer->alive = arena_take(arena, all_relu_units(first), sizeof *trainer->alive);
    for (size_t i = 0; i < trainer->pass_count; i++)
        pass_allocate(trainer->passes[i], max_size(trainer->micro_batch_rows, MIN_PASS_ROWS),
                      trainer->threads / trainer->pass_count, arena);
}

/* A trainer whose arena has only counted. */
static struct trainer *plan_trainer(const struct run_plan *plan, struct error *error)
{
    const struct architecture *architecture = &plan->architecture;
    const size_t rows = training_batch_rows(&plan->training, plan->train.rows);
    const size_t gemms = architecture_hidden(architecture).count + 1;
    const struct kernels *kernels =
        kernels_choose(plan->kernel, rows, rows * architecture->parameter_count / gemms);
    const struct pass_options options = {PASS_TRAIN,
                                         kernels,
                                         plan->train.dense_width,
                                         plan->train.hot_count,
                                         plan->train.binned,
                                         rows,
                                         plan->training.precision == PRECISION_BF16 &&
                                             kernels_have_bf16(kernels)};

    struct trainer *trainer = calloc(1, sizeof *trainer);
    bool ok = (trainer || error_no_memory(error)) &&
              (trainer->passes[0] = pass_new(architecture, &options, error));
    if (ok) {
        trainer->plan = plan;
        trainer->kernels = kernels;
        trainer->update = optimizer_kernel(kernels->isa);
        trainer->packed_size = trainer->passes[0]->packed_size;
        cut_work(trainer, rows);
    }
    for (size_t i = 1; ok && i < trainer->pass_count; i++)
        ok = (trainer->passes[i] = pass_new(architecture, &options, error));
    if (!ok) {
        trainer_free(trainer);
        return nullptr;
    }
    allocate(trainer);
    return trainer;
}

size_t trainer_bytes(const struct run_plan *plan)
{
    struct trainer *trainer = plan_trainer(plan, &(struct error){});
    const size_t bytes = trainer ? trainer->arena.used : SIZE_MAX;
    trainer_free(trainer);
    return bytes;
}

struct trainer *trainer_new(const struct run_plan *plan, struct error *error)
{
    struct trainer *trainer = plan_trainer(plan, error);
    if (!trainer || !arena_allocate(&trainer->arena, error)) {
        trainer_free(trainer);
        return nullptr;
    }
    allocate(trainer);
    if (trainer->threads > 1)
        trainer->pool = thread_pool_new(trainer->threads);
    if (trainer->shards == 1)
        trainer->passes[0]->work.pool = trainer->pool;
    return trainer;
}

void trainer_free(struct trainer *trainer)
{
    if (!trainer)
        return;
    thread_pool_free(trainer->pool);
    for (size_t i = 0; i < COUNT_OF(trainer->passes); i++)
        pass_free(trainer->passes[i]);
    free(trainer->arena.allocation);
    free(trainer);
}
