#include "core/data/split.h"

#include "core/base/random.h"
#include "core/data/encode.h"

#include <math.h>

/* Reads each row's stratum: its class, 0 for regression, or NOT_LISTED without a target. */
struct strata {
    const struct encoder *encoder;
    const struct table *table;
    struct binding *binding;
    struct encoded_rows rows;
};

bool sampler_takes(struct sampler *sampler, uint64_t key, size_t row)
{
    bool taken = random_uniform(key, row) * (double)sampler->left < (double)sampler->wanted;
    sampler->left--;
    sampler->wanted -= taken;
    return taken;
}

static bool read_strata(struct strata *strata, struct range group, struct error *error)
{
    if (!binding_encode_targets(strata->binding, group.first, group.count, &strata->rows, error))
        return false;
    size_t width = strata->encoder->target_count;
    for (size_t i = 0; strata->encoder->task == TASK_REGRESSION && i < group.count; i++) {
        strata->rows.labels[i] = 0;
        for (size_t t = 0; t < width; t++)
            if (isnan(strata->rows.targets[i * width + t]))
                strata->rows.labels[i] = NOT_LISTED;
    }
    return true;
}

static bool count_strata(struct split *split, struct strata *strata, struct error *error)
{
    const struct table *table = strata->table;
    for (struct range g = group_at(table, 0); g.count; g = group_after(table, g)) {
        if (!read_strata(strata, g, error))
            return false;
        for (size_t i = 0; i < g.count; i++)
            if (strata->rows.labels[i] != NOT_LISTED)
                split->class_rows[strata->rows.labels[i]]++;
    }
    return true;
}

/* Rounds up, but not for the error in a product such as 100 x 0.07. */
static size_t share_of(size_t rows, double fraction)
{
    return (size_t)ceil((double)rows * fraction * (1 - 1e-12));
}

/* Rounding is carried from class to class, so that many small classes still add up to the share. */
static void set_quotas(struct split *split, struct sampler *samplers, size_t count, double fraction)
{
    size_t seen = 0;
    for (size_t i = 0; i < count; i++) {
        size_t rows = split->class_rows[i];
        seen += rows;
        size_t due = share_of(seen, fraction) - split->validation_rows;
        size_t spare = fraction < 1 && rows ? rows - 1 : rows;
        samplers[i] =
            (struct sampler){min_size(due, min_size(spare, share_of(rows, fraction))), rows};
        split->validation_rows += samplers[i].wanted;
    }
    split->training_rows = seen - split->validation_rows;
}

static bool assign_subsets(struct split *split, struct strata *strata, struct sampler *samplers,
                           uint64_t key, struct error *error)
{
    const struct table *table = strata->table;
    for (struct range g = group_at(table, 0); g.count; g = group_after(table, g)) {
        if (!read_strata(strata, g, error))
            return false;
        for (size_t i = 0, row = g.first; i < g.count; i++, row++) {
            uint32_t stratum = strata->rows.labels[i];
            if (stratum == NOT_LISTED)
                split->unused_rows++;
            else if (sampler_takes(&samplers[stratum], key, row))
                split->subsets[row] = SUBSET_VALIDATION;
            else
                split->subsets[row] = SUBSET_TRAINING;
        }
    }
    return true;
}

bool split_table(struct split *split, const struct encoder *encoder, const struct table *table,
                 struct holdout holdout, struct error *error)
{
    size_t count = encoder->task == TASK_REGRESSION ? 1 : encoder->classes.names.count;
    *split = (struct split){.subsets = calloc(table->rows + 1, sizeof *split->subsets),
                            .class_rows = calloc(count, sizeof *split->class_rows)};
    struct sampler *samplers = calloc(count, sizeof *samplers);
    struct strata strata = {
        .encoder = encoder,
        .table = table,
        .binding = binding_new(encoder, table, true, error),
        .rows.labels = group_buffer(table, sizeof(uint32_t)),
        .rows.targets = group_buffer(table, encoder->target_count * sizeof(float)),
    };
    bool allocated = split->subsets && split->class_rows && samplers && strata.rows.labels &&
                     strata.rows.targets;
    bool ok = strata.binding && (allocated || error_no_memory(error)) &&
              count_strata(split, &strata, error);
    if (ok) {
        set_quotas(split, samplers, count, holdout.fraction);
        ok =
            assign_subsets(split, &strata, samplers, random_key(holdout.seed, RANDOM_SPLIT), error);
    }
    binding_free(strata.binding);
    free(strata.rows.labels);
    free(strata.rows.targets);
    free(samplers);
    return ok;
}

void split_clear(struct split *split)
{
    free(split->subsets);
    free(split->class_rows);
    *split = (struct split){0};
}

bool split_require_training(const struct split *split, struct error *error)
{
    return split->training_rows ||
           error_at(error, "/target", "no row has a target that the model can train on");
}
