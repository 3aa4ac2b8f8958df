#include "core/model/fine_tune.h"

#include "core/data/profile.h"

#include <string.h>

struct numbered_level {
    double value;
    char *name;
};

static bool sort_by_value(struct vocabulary *levels)
{
    const size_t count = levels->names.count;
    struct numbered_level *sorted = calloc(count + 1, sizeof *sorted);
    for (size_t i = 0; sorted && i < count; i++)
        sorted[i] = (struct numbered_level){levels->values[i], levels->names.items[i]};
    if (sorted)
        qsort(sorted, count, sizeof *sorted, compare_numbers);
    for (size_t i = 0; sorted && i < count; i++) {
        levels->values[i] = sorted[i].value;
        levels->names.items[i] = sorted[i].name;
    }
    free(sorted);
    return sorted != nullptr;
}

/* Levels that are numbers take only more numbers. */
static bool merge_levels(struct vocabulary *levels, const struct vocabulary *met,
                         const struct table *table)
{
    const size_t most = levels->names.count + met->names.count;
    struct matcher matcher;
    bool ok = matcher_open(&matcher, levels, table,
                           &(struct column){.type = COLUMN_CATEGORY, .levels = met->names});
    if (ok && levels->values) {
        double *values = realloc(levels->values, (most + 1) * sizeof *values);
        if ((ok = values))
            levels->values = values;
    }
    for (size_t i = 0; ok && i < met->names.count; i++) {
        const double value = number_spelled(met->names.items[i]);
        if (matcher.entries[i] != NOT_LISTED || (levels->values && isnan(value)))
            continue;
        if (levels->values)
            levels->values[levels->names.count] = value;
        ok = texts_add(&levels->names, "%s", met->names.items[i]);
    }
    matcher_close(&matcher);
    if (ok && !levels->values)
        vocabulary_sort_names(levels);
    return ok && (!levels->values || sort_by_value(levels));
}

bool encoder_add_levels(struct encoder *encoder, const struct table *table, struct mention *grown,
                        struct error *error)
{
    struct profile *profiles = calloc(encoder->column_count + 1, sizeof *profiles);
    struct column_index index = {};
    bool ok = (profiles || error_no_memory(error)) && column_index_open(&index, table, error);
    for (size_t i = 0; ok && i < encoder->column_count; i++) {
        const size_t place = column_index_find(&index, encoder->columns[i].key);
        const bool listed = encoder->columns[i].type == COLUMN_CATEGORY && place != NO_COLUMN &&
                            column_is_readable(&table->columns[place]);
        profiles[i] = listed ? (struct profile){place, .as_levels = true}
                             : (struct profile){.dropped = DROP_TEXT};
    }
    ok = ok && profiles_take(profiles, encoder->column_count, table, nullptr, error);
    for (size_t i = 0; profiles && i < encoder->column_count; i++) {
        struct input_column *column = &encoder->columns[i];
        const size_t before = column->levels.names.count;
        struct vocabulary met = {};
        if (ok && !profiles[i].dropped)
            ok = (profile_vocabulary(&profiles[i], table, (size_t)encoder->encoding.min_level_rows,
                                     &met) &&
                  merge_levels(&column->levels, &met, table)) ||
                 error_no_memory(error);
        if (column->levels.names.count > before)
            mention_add(grown, column->name);
        vocabulary_clear(&met);
        profile_clear(&profiles[i]);
    }
    encoder_lay_out(encoder);
    column_index_close(&index);
    free(profiles);
    return ok;
}

/* For each input of `to`, the input of `from` that did its work, or NO_HOT_INPUT. */
static void map_inputs(const struct encoder *from, const struct encoder *to, uint32_t *sources)
{
    for (uint32_t i = 0; i < to->dense_width; i++)
        sources[i] = i;
    for (size_t c = 0; c < to->column_count; c++) {
        const struct input_column *old = &from->columns[c], *column = &to->columns[c];
        if (column->type != COLUMN_CATEGORY)
            continue;
        for (size_t i = 0; i < column->levels.names.count; i++)
            sources[column->first_input + i] = encoder_level_input(
                old, vocabulary_find(&old->levels, column->levels.names.items[i]));
        if (column->other_input != NO_HOT_INPUT)
            sources[column->other_input] = old->other_input;
        if (column->missing_input != NO_HOT_INPUT)
            sources[column->missing_input] = old->missing_input;
    }
}

struct network *network_for_added_levels(const struct model *model, const struct encoder *encoder,
                                         struct error *error)
{
    const struct architecture *old = &model->network->architecture;
    struct architecture architecture = {.input = SHAPE(encoder->inputs), .loss = old->loss};
    for (size_t i = 0; i < old->layer_count; i++)
        architecture_add(&architecture, old->layers[i]);
    uint32_t *sources = calloc(encoder->inputs, sizeof *sources);
    struct network *network =
        sources || error_no_memory(error) ? network_new(&architecture, error) : nullptr;
    if (network) {
        /* The first layer's weights, units x inputs, come before all other parameters. */
        const size_t units = old->layers[0].units, inputs = model->encoder->inputs;
        const float *from = model->network->parameters;
        float *to = network->parameters;
        map_inputs(model->encoder, encoder, sources);
        for (size_t unit = 0; unit < units; unit++, from += inputs)
            for (size_t i = 0; i < encoder->inputs; i++)
                *to++ = sources[i] == NO_HOT_INPUT ? 0 : from[sources[i]];
        memcpy(to, from, (old->parameter_count - units * inputs) * sizeof *to);
    }
    free(sources);
    return network;
}
