#include "server/models/export/onnx_encoder.h"

#include "core/base/numbers.h"

/* The features of one curve, which are computed together. */
struct curve_group {
    size_t count;
    int64_t *sources;
    double *centers, *scales, *gains;
};

/* IsNaN takes no doubles in older runtimes. */
static const char *is_missing(struct graph *graph, const char *value)
{
    const char *present = GRAPH_NODE(graph, "Equal", value, value);
    return GRAPH_NODE(graph, "Not", present);
}

static bool read_numbers(struct graph *graph, const struct encoder *encoder,
                         struct number_inputs *numbers)
{
    if (numbers->filled)
        return true;
    const char **names = graph_room(graph, encoder->column_count, sizeof *names);
    double *fills = graph_room(graph, encoder->column_count, sizeof *fills);
    numbers->sources = graph_room(graph, encoder->dense_width, sizeof *numbers->sources);
    double *firsts = graph_room(graph, encoder->column_count, sizeof *firsts);
    double *seconds = graph_room(graph, encoder->column_count, sizeof *seconds);
    if (!names || !fills || !firsts || !seconds || !numbers->sources)
        return false;
    size_t count = 0;
    bool has_sentinels = false;
    for (size_t i = 0; i < encoder->column_count; i++) {
        const struct input_column *column = &encoder->columns[i];
        if (!input_holds_numbers(column))
            continue;
        for (size_t j = 0; j < column->feature_count; j++)
            numbers->sources[column->first_feature + j] = count;
        if (column->edge_count)
            numbers->sources[column->quantile_input] = count;
        names[count] = column->name;
        has_sentinels |= column->sentinels.first != 0;
        firsts[count] = column->sentinels.first ? column->sentinels.first : NAN;
        seconds[count] = column->sentinels.second ? column->sentinels.second : NAN;
        fills[count++] = column->fill;
    }
    const char *cells = graph_concat(graph, names, count);
    numbers->missing = is_missing(graph, cells);
    for (size_t i = 0; has_sentinels && i < 2; i++)
        numbers->missing =
            GRAPH_NODE(graph, "Or", numbers->missing,
                       graph_apply_vector(graph, "Equal", cells, i ? seconds : firsts, count));
    numbers->filled = GRAPH_NODE(graph, "Where", numbers->missing,
                                 graph_constant(graph, ELEMENT_DOUBLE, fills, SHAPE(count)), cells);
    return true;
}

static const char *apply_curve(struct graph *graph, enum feature_curve curve, const char *z)
{
    double limit = curve == CURVE_BIN ? 1 : FEATURE_MAX;
    z = GRAPH_NODE(graph, "Clip", z, graph_number(graph, -limit), graph_number(graph, limit));
    if (curve == CURVE_SINE)
        return GRAPH_NODE(graph, "Sin", z);
    if (curve != CURVE_SOFT_CLIP)
        return z;
    const char *value = GRAPH_NODE(graph, "Div", z, graph_number(graph, SOFT_CLIP_LIMIT));
    value = GRAPH_NODE(graph, "Mul", value, value);
    value = GRAPH_NODE(graph, "Add", value, graph_number(graph, 1));
    value = GRAPH_NODE(graph, "Sqrt", value);
    return GRAPH_NODE(graph, "Div", z, value);
}

static const char *apply_group(struct graph *graph, const struct number_inputs *numbers,
                               enum feature_curve curve, const struct curve_group *group)
{
    const char *sources =
        graph_constant(graph, ELEMENT_INTEGER, group->sources, SHAPE(group->count));
    const char *value;
    if (curve == CURVE_MISSING) {
        value =
            graph_cast(graph, graph_gather(graph, numbers->missing, sources, 1), ELEMENT_DOUBLE);
    } else {
        value = graph_gather(graph, numbers->filled, sources, 1);
        value = graph_apply_vector(graph, "Sub", value, group->centers, group->count);
        value = graph_apply_vector(graph, "Mul", value, group->scales, group->count);
        value = apply_curve(graph, curve, value);
    }
    value = graph_apply_vector(graph, "Mul", value, group->gains, group->count);
    return graph_cast(graph, value, ELEMENT_FLOAT);
}

/* The features, sorted by curve. It fills in their part of `order`. */
static const char *sorted_features(struct graph_encoder *inputs)
{
    if (inputs->sorted_features)
        return inputs->sorted_features;
    struct graph *graph = inputs->graph;
    const struct encoder *encoder = inputs->encoder;
    size_t width = encoder->feature_count, placed = 0, part_count = 0;
    int64_t *sources = graph_room(graph, width, sizeof *sources);
    double *terms = graph_room(graph, 3 * width, sizeof *terms);
    if (!sources || !terms || !read_numbers(graph, encoder, &inputs->numbers))
        return nullptr;
    const char *parts[CURVE_COUNT];
    for (enum feature_curve curve = 0; curve < CURVE_COUNT; curve++) {
        struct curve_group group = {.sources = sources + placed,
                                    .centers = terms + placed,
                                    .scales = terms + width + placed,
                                    .gains = terms + 2 * width + placed};
        for (size_t i = 0; i < width; i++) {
            const struct feature *feature = &encoder->features[i];
            if (feature->curve != curve)
                continue;
            group.sources[group.count] = inputs->numbers.sources[i];
            group.centers[group.count] = feature->center;
            group.scales[group.count] = feature->scale;
            group.gains[group.count++] = feature->gain;
            inputs->order[placed++] = i;
        }
        if (group.count)
            parts[part_count++] = apply_group(graph, &inputs->numbers, curve, &group);
    }
    return inputs->sorted_features = graph_concat(graph, parts, part_count);
}

const char *encoded_features(struct graph_encoder *inputs)
{
    if (inputs->features)
        return inputs->features;
    struct graph *graph = inputs->graph;
    const size_t count = inputs->encoder->feature_count;
    const char *sorted = sorted_features(inputs);
    int64_t *places = graph_room(graph, count, sizeof *places);
    for (size_t i = 0; places && i < count; i++)
        places[inputs->order[i]] = (int64_t)i;
    return inputs->features = graph_gather(
               graph, sorted, graph_constant(graph, ELEMENT_INTEGER, places, SHAPE(count)), 1);
}

/* The place in `edges` of each cell's bin, by a binary search in all the columns at once. `bins`
 * has their counts, and is used up. */
static const char *find_bins(struct graph *graph, const char *cells, const char *edges,
                             const char *first_edges, size_t *bins, size_t count)
{
    for (const char *low = first_edges;;) {
        int64_t *steps = graph_room(graph, count, sizeof *steps);
        bool moves = false;
        for (size_t i = 0; steps && i < count; i++) {
            steps[i] = (int64_t)(bins[i] / 2);
            bins[i] -= bins[i] / 2;
            moves |= steps[i] > 0;
        }
        if (!moves)
            return low;
        const char *middle = GRAPH_NODE(
            graph, "Add", low, graph_constant(graph, ELEMENT_INTEGER, steps, SHAPE(count)));
        const char *reached =
            GRAPH_NODE(graph, "LessOrEqual", graph_gather(graph, edges, middle, 0), cells);
        low = GRAPH_NODE(graph, "Where", reached, middle, low);
    }
}

/* As quantile_apply. */
const char *encoded_quantiles(struct graph_encoder *inputs)
{
    if (inputs->quantiles)
        return inputs->quantiles;
    struct graph *graph = inputs->graph;
    const struct encoder *encoder = inputs->encoder;
    const size_t count = encoder->quantile_count;
    int64_t *firsts = graph_room(graph, count, sizeof *firsts);
    size_t *bins = graph_room(graph, count, sizeof *bins);
    double *divisors = graph_room(graph, count, sizeof *divisors);
    if (!firsts || !bins || !divisors || !read_numbers(graph, encoder, &inputs->numbers))
        return nullptr;
    for (size_t i = 0, place = 0; i < encoder->column_count; i++) {
        if (!encoder->columns[i].edge_count)
            continue;
        firsts[place] = (int64_t)encoder->columns[i].first_edge;
        bins[place] = encoder->columns[i].edge_count - 1;
        divisors[place] = (double)bins[place];
        place++;
    }
    const int64_t *sources = inputs->numbers.sources + encoder->feature_count;
    const char *cells =
        graph_gather(graph, inputs->numbers.filled,
                     graph_constant(graph, ELEMENT_INTEGER, sources, SHAPE(count)), 1);
    const char *edges =
        graph_constant(graph, ELEMENT_DOUBLE, encoder->edges, SHAPE(encoder->edge_count));
    const char *first = graph_constant(graph, ELEMENT_INTEGER, firsts, SHAPE(count));
    const char *place = find_bins(graph, cells, edges, first, bins, count);

    const char *one = graph_number(graph, 1), *two = graph_number(graph, 2);
    const char *low = graph_gather(graph, edges, place, 0);
    const char *high =
        graph_gather(graph, edges, GRAPH_NODE(graph, "Add", place, graph_integer(graph, 1)), 0);
    high = GRAPH_NODE(graph, "Div", high, two);
    const char *half = GRAPH_NODE(graph, "Sub", high, GRAPH_NODE(graph, "Div", low, two));
    const char *within = GRAPH_NODE(graph, "Sub", cells, GRAPH_NODE(graph, "Add", low, half));
    within = apply_curve(graph, CURVE_BIN, GRAPH_NODE(graph, "Div", within, half));

    const char *value = graph_cast(graph, GRAPH_NODE(graph, "Sub", place, first), ELEMENT_DOUBLE);
    value = GRAPH_NODE(graph, "Add", GRAPH_NODE(graph, "Mul", value, two), one);
    value =
        graph_apply_vector(graph, "Div", GRAPH_NODE(graph, "Add", value, within), divisors, count);
    return inputs->quantiles =
               graph_cast(graph, GRAPH_NODE(graph, "Sub", value, one), ELEMENT_FLOAT);
}

const char *encoded_numbers(struct graph_encoder *inputs)
{
    if (inputs->dense)
        return inputs->dense;
    const char *parts[2] = {};
    size_t count = 0;
    if (inputs->encoder->feature_count)
        parts[count++] = sorted_features(inputs);
    if (inputs->encoder->quantile_count)
        parts[count++] = encoded_quantiles(inputs);
    return inputs->dense = count == 1 ? *parts : graph_concat(inputs->graph, parts, count);
}

static const char *find_name(struct graph *graph, const struct input_column *column)
{
    size_t count = column->levels.names.count;
    char **keys = graph_room(graph, count + 1, sizeof *keys);
    for (size_t i = 0; keys && i <= count; i++)
        keys[i] = i < count ? column->levels.names.items[i] : "";
    if (!keys)
        return nullptr;
    static const int64_t first = 0;
    const char *levels = graph_find(graph, column->name, keys, count + 1);
    return graph_gather(graph, levels,
                        graph_constant(graph, ELEMENT_INTEGER, &first, (struct shape){}), 1);
}

static const char *find_value(struct graph *graph, const struct input_column *column)
{
    const char *tests[3];
    tests[0] = graph_apply_vector(graph, "Equal", column->name, column->levels.values,
                                  column->levels.names.count);
    tests[1] = is_missing(graph, column->name);
    tests[2] = GRAPH_NODE(graph, "Not", tests[1]);
    return graph_arg_max(graph, graph_cast(graph, graph_concat(graph, tests, 3), ELEMENT_FLOAT));
}

const char *encoded_level(struct graph_encoder *inputs, size_t column)
{
    const struct input_column *input = &inputs->encoder->columns[column];
    if (!inputs->levels[column])
        inputs->levels[column] =
            (input->levels.values ? find_value : find_name)(inputs->graph, input);
    return inputs->levels[column];
}

uint32_t input_of_level(const struct input_column *column, size_t level)
{
    const size_t listed = column->levels.names.count;
    return level == listed ? column->missing_input
                           : encoder_level_input(column, level < listed ? level : NOT_LISTED);
}

const char *encoded_hot_inputs(struct graph_encoder *inputs)
{
    if (inputs->hot)
        return inputs->hot;
    struct graph *graph = inputs->graph;
    const struct encoder *encoder = inputs->encoder;
    const size_t none = encoder->inputs - encoder->term_count;
    const char **slots = graph_room(graph, encoder->hot_count, sizeof *slots);
    for (size_t i = 0; slots && i < encoder->column_count; i++) {
        const struct input_column *column = &encoder->columns[i];
        if (column->type != COLUMN_CATEGORY)
            continue;
        const size_t levels = column->levels.names.count + SPECIAL_LEVELS;
        int64_t *table = graph_room(graph, levels, sizeof *table);
        for (size_t level = 0; table && level < levels; level++)
            table[level] =
                (int64_t)(min_size(input_of_level(column, level), none) - encoder->dense_width);
        const char *found = encoded_level(inputs, i);
        slots[column->hot_slot] = graph_gather(
            graph, graph_constant(graph, ELEMENT_INTEGER, table, SHAPE(levels, 1)), found, 0);
    }
    return inputs->hot = slots ? graph_concat(graph, slots, encoder->hot_count) : nullptr;
}

struct graph_bag encoded_bag(struct graph_encoder *inputs, size_t column)
{
    if (!inputs->bags[column].indices)
        inputs->bags[column] = read_bag(inputs->graph, &inputs->encoder->columns[column]);
    return inputs->bags[column];
}

bool graph_encoder_open(struct graph_encoder *inputs, struct graph *graph,
                        const struct encoder *encoder)
{
    for (size_t i = 0; i < encoder->column_count; i++) {
        const struct input_column *column = &encoder->columns[i];
        bool text = column->type == COLUMN_CATEGORY && !column->levels.values;
        if (column->type == COLUMN_TEXT)
            graph_input(graph, column->name, ELEMENT_INTEGER, ANY_WIDTH);
        else
            graph_input(graph, column->name, text ? ELEMENT_TEXT : ELEMENT_DOUBLE, 1);
    }
    *inputs = (struct graph_encoder){
        graph, encoder, graph_room(graph, encoder->dense_width, sizeof *inputs->order),
        .levels = graph_room(graph, encoder->column_count, sizeof *inputs->levels),
        .bags = graph_room(graph, encoder->column_count, sizeof *inputs->bags)};
    for (size_t i = encoder->feature_count; inputs->order && i < encoder->dense_width; i++)
        inputs->order[i] = i;
    return inputs->order && inputs->levels && inputs->bags;
}
