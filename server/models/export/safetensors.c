#include "server/models/export/export.h"

#include "core/layers/embedding_tables.h"
#include "server/json/emit.h"

#include <glib.h>

static const char *const curve_names[CURVE_COUNT] = {[CURVE_LINEAR] = "linear",
                                                     [CURVE_SOFT_CLIP] = "soft_clip",
                                                     [CURVE_BIN] = "ramp",
                                                     [CURVE_SINE] = "sine",
                                                     [CURVE_MISSING] = "missing"};

static void describe_input(struct bytes *out, const char *key, uint32_t input)
{
    emit_integer(out, key, input == NO_HOT_INPUT ? UNSET : input);
}

static void describe_category(struct bytes *out, const struct input_column *column)
{
    emit_text(out, "type", "category");
    emit_texts(out, "levels", &column->levels.names);
    if (column->levels.values) {
        emit_array(out, "values");
        for (size_t i = 0; i < column->levels.names.count; i++)
            emit_number(out, nullptr, column->levels.values[i]);
        emit_array_end(out);
    }
    describe_input(out, "first_input", column->first_input);
    describe_input(out, "other_input", column->other_input);
    describe_input(out, "missing_input", column->missing_input);
}

static void describe_text(struct bytes *out, const struct input_column *column)
{
    const struct lexicon *lexicon = &column->lexicon;
    emit_text(out, "type", "text");
    describe_input(out, "first_input", column->first_input);
    emit_array(out, "hashes");
    for (size_t i = 0; i < lexicon->count; i++)
        emit_integer(out, nullptr, lexicon->terms[i].hash);
    emit_array_end(out);
    emit_array(out, "weights");
    for (size_t i = 0; i < lexicon->count; i++)
        emit_float(out, nullptr, lexicon->terms[i].weight);
    emit_array_end(out);
}

static void describe_number(struct bytes *out, const struct encoder *encoder,
                            const struct input_column *column)
{
    emit_text(out, "type", column->type == COLUMN_DATE ? "date" : "number");
    emit_number(out, "fill", column->fill);
    if (column->sentinels.first) {
        emit_array(out, "sentinels");
        emit_number(out, nullptr, column->sentinels.first);
        if (column->sentinels.second)
            emit_number(out, nullptr, column->sentinels.second);
        emit_array_end(out);
    }
    describe_input(out, "first_input", column->first_feature);
    emit_array(out, "features");
    for (size_t i = 0; i < column->feature_count; i++) {
        const struct feature *feature = &encoder->features[column->first_feature + i];
        emit_object(out, nullptr);
        emit_text(out, "curve", curve_names[feature->curve]);
        emit_number(out, "center", feature->center);
        emit_number(out, "scale", feature->scale);
        emit_number(out, "gain", feature->gain);
        emit_object_end(out);
    }
    emit_array_end(out);
    if (!column->edge_count)
        return;
    describe_input(out, "quantile_input", column->quantile_input);
    emit_array(out, "edges");
    for (size_t i = 0; i < column->edge_count; i++)
        emit_number(out, nullptr, encoder->edges[column->first_edge + i]);
    emit_array_end(out);
}

static void describe_classes(struct bytes *out, const struct texts *classes,
                             const struct decision *decision)
{
    emit_texts(out, "classes", classes);
    if (!decision->log_weights)
        return;
    if (classes->count == 2) {
        emit_text(out, "positive_class", classes->items[decision->positive_class]);
        emit_number(out, "threshold", decision->threshold);
    }
    emit_array(out, "class_weights");
    for (size_t i = 0; i < classes->count; i++)
        emit_number(out, nullptr, expf(decision->log_weights[i]));
    emit_array_end(out);
}

static void describe_encoder(struct bytes *out, const struct model *model)
{
    const struct encoder *encoder = model->encoder;
    emit_object(out, nullptr);
    emit_array(out, "columns");
    for (size_t i = 0; i < encoder->column_count; i++) {
        const struct input_column *column = &encoder->columns[i];
        emit_object(out, nullptr);
        emit_text(out, "name", column->name);
        if (column->type == COLUMN_CATEGORY)
            describe_category(out, column);
        else if (column->type == COLUMN_TEXT)
            describe_text(out, column);
        else
            describe_number(out, encoder, column);
        emit_object_end(out);
    }
    emit_array_end(out);
    emit_array(out, "targets");
    for (size_t i = 0; i < encoder->target_count; i++) {
        emit_object(out, nullptr);
        emit_text(out, "name", encoder->targets[i].name);
        if (encoder->task == TASK_REGRESSION) {
            emit_number(out, "center", encoder->targets[i].center);
            emit_number(out, "spread", encoder->targets[i].stddev);
            if (encoder->targets[i].log_link)
                emit_text(out, "link", "log");
            if (encoder->targets[i].never_negative)
                emit_number(out, "min", 0);
        } else {
            describe_classes(out, &encoder->classes.names, &model->decision);
        }
        emit_object_end(out);
    }
    emit_array_end(out);
    emit_object_end(out);
}

/* Such a file has the names and metadata that 0.1.0 wrote. Any other must not: code that was
 * written for those would run it, and answer wrongly. */
static bool is_plain(const struct model *model)
{
    const struct ensemble_member *first = model->ensemble.members;
    return model->ensemble.count == 1 && !first->log_scale.knee &&
           !model->encoder->quantile_count &&
           first->network->architecture.layers->kind == LAYER_DENSE;
}

static const char *activation_of(const struct ensemble_member *member)
{
    return activation_names[architecture_activation(&member->network->architecture)];
}

static char *prefix_of(const struct model *model, size_t member)
{
    return is_plain(model) ? g_strdup("") : g_strdup_printf("members.%zu.", member);
}

static void describe_members(struct bytes *out, const struct model *model)
{
    emit_array(out, nullptr);
    for (size_t i = 0; i < model->ensemble.count; i++) {
        const struct ensemble_member *member = &model->ensemble.members[i];
        g_autofree char *prefix = prefix_of(model, i);
        emit_object(out, nullptr);
        emit_text(out, "prefix", prefix);
        emit_integer(out, "recipe", member->recipe);
        emit_number(out, "weight", member->weight);
        emit_text(out, "activation", activation_of(member));
        if (member->log_scale.knee) {
            emit_number(out, "knee", member->log_scale.knee);
            emit_number(out, "highest", member->log_scale.highest);
        }
        emit_object_end(out);
    }
    emit_array_end(out);
}

/* The format's metadata has only texts, so JSON goes inside one. */
static void emit_description(struct bytes *out, const char *key, const struct model *model,
                             void (*describe)(struct bytes *, const struct model *))
{
    struct bytes description = {};
    describe(&description, model);
    char *text = emit_finish(&description);
    out->failed |= !text;
    emit_text(out, key, text);
    free(text);
}

static void emit_metadata(struct bytes *out, const struct model *model)
{
    emit_object(out, "__metadata__");
    emit_text(out, "format", "pt");
    emit_text(out, "task", task_names[model->encoder->task]);
    if (is_plain(model)) {
        emit_text(out, "activation", activation_of(model->ensemble.members));
    } else {
        g_autofree char *inputs = g_strdup_printf("%zu", model->encoder->inputs);
        emit_text(out, "inputs", inputs);
        emit_description(out, "members", model, describe_members);
    }
    emit_description(out, "encoder", model, describe_encoder);
    emit_object_end(out);
}

/* Lists the next tensor of the data, which has `*size` bytes so far. */
static void emit_tensor(struct bytes *out, const char *prefix, const char *name, struct shape shape,
                        size_t *size)
{
    g_autofree char *key = g_strconcat(prefix, name, nullptr);
    emit_object(out, key);
    emit_text(out, "dtype", "F32");
    emit_array(out, "shape");
    for (size_t axis = 0; axis < shape.rank; axis++)
        emit_integer(out, nullptr, shape.dims[axis]);
    emit_array_end(out);
    emit_array(out, "data_offsets");
    emit_integer(out, nullptr, *size);
    emit_integer(out, nullptr, *size += shape_size(shape) * sizeof(float));
    emit_array_end(out);
    emit_object_end(out);
}

/* An embedding goes as its tables, and the Sequential starts after it. */
static void emit_tensors(struct bytes *out, const char *prefix,
                         const struct architecture *architecture, size_t *size)
{
    const bool embeds = architecture->layers->kind == LAYER_EMBEDDING;
    if (embeds) {
        const struct embedding_tables tables = embedding_tables_of(architecture->layers);
        emit_tensor(out, prefix, "knots", tables.knots.shape, size);
        emit_tensor(out, prefix, "levels", tables.levels.shape, size);
        emit_tensor(out, prefix, "scales", tables.scales.shape, size);
    }
    for (struct parameter each = {}; architecture_next_parameter(architecture, &each);) {
        if (embeds && each.layer == 0)
            continue;
        g_autofree char *name =
            g_strdup_printf("%zu%s", each.module - embeds, strchr(each.name, '.'));
        emit_tensor(out, prefix, name, each.shape, size);
    }
}

static void put_tensors(struct bytes *out, const struct network *network)
{
    const struct layer *first = network->architecture.layers;
    const bool embeds = first->kind == LAYER_EMBEDDING;
    float *room = embeds ? bytes_extend(out, embedding_tables_size(first) * sizeof *room) : nullptr;
    if (room)
        embedding_tabulate(first, network->parameters, room);
    for (struct parameter each = {}; architecture_next_parameter(&network->architecture, &each);)
        if (!embeds || each.layer > 0)
            bytes_put(out, network->parameters + each.offset,
                      shape_size(each.shape) * sizeof(float));
}

void export_safetensors(const struct model *model, struct bytes *out)
{
    const struct ensemble *ensemble = &model->ensemble;
    struct bytes header = {};
    emit_object(&header, nullptr);
    emit_metadata(&header, model);
    for (size_t i = 0, size = 0; i < ensemble->count; i++) {
        g_autofree char *prefix = prefix_of(model, i);
        emit_tensors(&header, prefix, &ensemble->members[i].network->architecture, &size);
    }
    emit_object_end(&header);
    /* Aligned, so that readers can map the tensors in place. */
    bytes_put(&header, "       ", -header.size % sizeof(uint64_t));

    uint64_t header_size = header.size;
    out->failed |= header.failed;
    BYTES_PUT(out, header_size);
    bytes_put(out, header.data, header.size);
    for (size_t i = 0; i < ensemble->count; i++)
        put_tensors(out, ensemble->members[i].network);
    bytes_clear(&header);
}
