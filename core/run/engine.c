/* Sizing an engine and keeping its tensors. */
#include "core/net/differences.h"
#include "core/optim/muon.h"
#include "core/run/cpu.h"

#include <stdlib.h>
#include <string.h>

enum {
    SLAB_ROWS = 512,
    MIN_PASS_ROWS = 96, /* validation should not crawl because the batches are small */
    LANE_ROWS = 256,
    MIN_ROWS_FOR_LANES = 384,
    MAX_LANES = 64,
    MIN_ROWS_FOR_DIFFERENCES = 8, /* fewer don't repay summing the weights */
    SMALL_NETWORK = 1 << 16,      /* parameters that stay in one core's cache with their gradient */
    MIN_SHARED_STEP = 1 << 22, /* multiply-adds; below this, threads only get in each other's way */
};
/* Multiply-adds between looks at the stop flag. */
static const size_t MAX_SLAB_WORK = (size_t)1 << 32;

static void cut_work(struct engine *engine, const struct run_plan *plan)
{
    size_t batch = training_batch_rows(&plan->training, plan->train.rows);
    const struct kernels *kernels = kernels_choose(plan->kernel, &plan->shape, batch);
    *engine = (struct engine){.plan = plan, .lanes = 1};
    layout_init(&engine->layout, kernels, &plan->shape);
    engine->bf16 = plan->training.precision == PRECISION_BF16 && kernels_have_bf16(kernels);

    size_t size = engine->layout.size;
    size_t most_rows = min_size(SLAB_ROWS, max_size(kernels->block_rows, MAX_SLAB_WORK / size));
    if (size <= SMALL_NETWORK && batch >= MIN_ROWS_FOR_LANES) {
        most_rows = LANE_ROWS;
        engine->lanes = min_size(MAX_LANES, round_up(divide_up(batch, LANE_ROWS), 2));
    }
    size_t lane_rows = divide_up(batch, engine->lanes);
    engine->slab_rows = divide_up(lane_rows, divide_up(lane_rows, most_rows));
    engine->threads = (batch + 8) * size >= MIN_SHARED_STEP ? max_size(plan->max_threads, 1) : 1;
    if (engine->lanes > 1)
        engine->threads = min_size(engine->threads, engine->lanes);
}

bool engine_has(const struct engine *engine, enum tensor tensor)
{
    const struct training *training = &engine->plan->training;
    switch (tensor) {
    case TENSOR_AVERAGE:
        return training->averaging > 0;
    case TENSOR_BEST:
        return training->early_stopping.enabled;
    default: /* the weights, and after them the moments */
        return tensor <= optimizer_moments(&training->optimizer);
    }
}

static void carve(struct engine *engine)
{
    const struct run_plan *plan = engine->plan;
    const struct optimizer *optimizer = &plan->training.optimizer;
    struct arena *arena = &engine->arena;
    size_t size = engine->layout.size;

    for (enum tensor tensor = 0; tensor < TENSOR_COUNT; tensor++) {
        if (engine_has(engine, tensor))
            engine->tensors[tensor] = arena_take(arena, size, sizeof(float));
    }
    bool muon = optimizer->kind == OPTIMIZER_MUON;
    if (muon || !isnan(optimizer->clip_norm) ||
        engine->slab_rows < training_batch_rows(&plan->training, plan->train.rows))
        engine->gradients = arena_take(arena, engine->lanes * size, sizeof(float));
    if (muon)
        engine->muon_scratch = arena_take(arena, muon_scratch_size(&plan->shape), sizeof(float));
    engine->alive = arena_take(arena, shape_hidden_units(&plan->shape), sizeof *engine->alive);

    size_t passes = engine->lanes > 1 ? engine->threads : 1;
    const struct pass_plan pass_plan = {
        .layout = &engine->layout,
        .capacity = max_size(engine->slab_rows, MIN_PASS_ROWS),
        .dense_width = plan->train.dense_width,
        .hot_count = plan->train.hot_count,
        .threads = engine->threads / passes,
        .learns = true,
        .bf16 = engine->bf16,
        .by_differences = plan->train.in_runs && differences_suit(&engine->layout) &&
                          engine->slab_rows >= MIN_ROWS_FOR_DIFFERENCES,
        /* Rounding must not take it to 1. */
        .dropout = fminf((float)plan->training.model.dropout, nextafterf(1, 0)),
    };
    engine->passes = arena_take(arena, passes, sizeof *engine->passes);
    for (size_t i = 0; i < passes; i++)
        pass_carve(engine->passes ? &engine->passes[i] : &(struct pass){0}, &pass_plan, arena);
}

size_t engine_bytes(const struct run_plan *plan)
{
    struct engine engine;
    cut_work(&engine, plan);
    carve(&engine);
    return engine.arena.used;
}

struct engine *engine_new(const struct run_plan *plan, struct error *error)
{
    struct engine *engine = malloc(sizeof *engine);
    if (!engine) {
        (void)error_no_memory(error);
        return NULL;
    }
    cut_work(engine, plan);
    carve(engine);
    if (!arena_allocate(&engine->arena, error)) {
        free(engine);
        return NULL;
    }
    carve(engine);
    if (engine->threads > 1)
        engine->team = team_new(engine->threads);
    if (engine->lanes == 1)
        engine->passes[0].team = engine->team;
    return engine;
}

void engine_free(struct engine *engine)
{
    if (!engine)
        return;
    team_free(engine->team);
    free(engine->arena.allocation);
    free(engine);
}

const char *engine_kernel(const struct engine *engine)
{
    return engine->layout.kernels->name;
}

enum precision engine_precision(const struct engine *engine)
{
    return engine->bf16 ? PRECISION_BF16 : PRECISION_FP32;
}

void engine_allow(struct engine *engine, size_t threads, const atomic_bool *stop)
{
    engine->stop = stop;
    if (engine->team)
        team_use(engine->team, threads);
}

void engine_copy(struct engine *engine, enum tensor from, enum tensor to)
{
    memcpy(engine->tensors[to], engine->tensors[from], engine->layout.size * sizeof(float));
}

void engine_import(struct engine *engine, const struct network *from, enum tensor to)
{
    layout_import(&engine->layout, from, engine->tensors[to]);
}

void engine_export(const struct engine *engine, enum tensor from, struct network *to)
{
    layout_export(&engine->layout, engine->tensors[from], to);
}
