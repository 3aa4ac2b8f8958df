#include "core/data/held_sample.h"

#include "core/base/arena.h"
#include "core/base/random.h"
#include "core/data/encode.h"
#include "core/data/sample.h"

struct sample_filler {
    const struct encoder *encoder;
    const struct table *table;
    struct split split;
    struct sampler sampler;
    struct binding *binding;

    size_t count, filled;
    struct encoded_rows rows;
    uint8_t *folds, *buckets;
    uint32_t *places; /* for each row of the group at hand */
};

static void take_arrays(struct sample_filler *filler, struct arena *arena)
{
    const struct encoder *encoder = filler->encoder;
    const size_t count = filler->count, group_rows = group_at(filler->table, 0).count;
    const size_t targets = encoder->task == TASK_REGRESSION ? encoder->target_count : 0;
    filler->rows.dense = arena_take(arena, count, encoder->dense_width * sizeof(float));
    filler->rows.hot = arena_take(arena, count, encoder->hot_count * sizeof(uint32_t));
    filler->rows.bags = arena_take(arena, count, encoder->bag_count * sizeof(struct bag));
    filler->rows.labels = arena_take(arena, targets ? 0 : count, sizeof(uint32_t));
    filler->rows.targets = arena_take(arena, count, targets * sizeof(float));
    filler->folds = arena_take(arena, count, sizeof *filler->folds);
    filler->buckets = arena_take(arena, count, sizeof *filler->buckets);
    filler->rows.places = filler->places = arena_take(arena, group_rows, sizeof *filler->places);
}

static bool fill_group(struct sample_filler *filler, struct range group, struct error *error)
{
    for (size_t i = 0, row = group.first; i < group.count; i++, row++) {
        filler->places[i] = NOT_LISTED;
        if (filler->split.folds[row] < NO_FOLD &&
            sampler_takes(&filler->sampler, random_key(0, RANDOM_IMPORTANCE), row)) {
            filler->buckets[filler->filled] = filler->split.buckets[row];
            filler->places[i] = (uint32_t)filler->filled++;
        }
    }
    return binding_encode(filler->binding, group.first, group.count, &filler->rows, error);
}

bool held_sample_take(struct held_sample *sample, const struct encoder *encoder,
                      const struct table *table, struct holdout holdout, size_t most_rows,
                      struct error *error)
{
    struct sample_filler filler = {encoder, table,
                                   .binding = binding_new(encoder, table, true, error)};
    struct arena arena = {};
    struct bag_store words = {};
    filler.rows.store = &words;
    bool ok = filler.binding && split_table(&filler.split, encoder, table, holdout, error);
    filler.count = min_size(most_rows, filler.split.validation_rows);
    filler.sampler = (struct sampler){filler.count, filler.split.validation_rows};
    take_arrays(&filler, &arena);
    if ((ok = ok && arena_allocate(&arena, error)))
        take_arrays(&filler, &arena);
    for (struct range g = group_at(table, 0); ok && filler.filled < filler.count;
         g = group_after(table, g))
        ok = fill_group(&filler, g, error);

    struct examples examples = encoder_examples(encoder, filler.count);
    examples.dense = filler.rows.dense;
    examples.hot = filler.rows.hot;
    examples.bags = filler.rows.bags;
    examples.labels = filler.rows.labels;
    examples.targets = filler.rows.targets;
    examples.folds = filler.folds;
    *sample = (struct held_sample){{examples, .buckets = filler.buckets}, arena.allocation, words};
    split_clear(&filler.split);
    binding_free(filler.binding);
    return ok;
}
