#include "server/models/export/export.h"

#include "server/json/emit.h"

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

/* The format allows only texts here, so the encoder's JSON goes inside one. */
static void emit_metadata(struct bytes *out, const struct model *model)
{
    struct bytes description = {};
    describe_encoder(&description, model);
    char *text = emit_finish(&description);
    out->failed |= !text;
    emit_object(out, "__metadata__");
    emit_text(out, "format", "pt");
    emit_text(out, "task", task_names[model->encoder->task]);
    emit_text(out, "activation",
              activation_names[architecture_activation(&model->network->architecture)]);
    emit_text(out, "encoder", text);
    emit_object_end(out);
    free(text);
}

static void emit_tensor(struct bytes *out, const struct parameter *parameter)
{
    emit_object(out, parameter->name);
    emit_text(out, "dtype", "F32");
    emit_array(out, "shape");
    for (size_t axis = 0; axis < parameter->shape.rank; axis++)
        emit_integer(out, nullptr, parameter->shape.dims[axis]);
    emit_array_end(out);
    emit_array(out, "data_offsets");
    emit_integer(out, nullptr, parameter->offset * sizeof(float));
    emit_integer(out, nullptr, (parameter->offset + shape_size(parameter->shape)) * sizeof(float));
    emit_array_end(out);
    emit_object_end(out);
}

void export_safetensors(const struct model *model, struct bytes *out)
{
    const struct network *network = model->network;
    struct bytes header = {};
    emit_object(&header, nullptr);
    emit_metadata(&header, model);
    for (struct parameter each = {}; architecture_next_parameter(&network->architecture, &each);)
        emit_tensor(&header, &each);
    emit_object_end(&header);
    /* Aligned, so that readers can map the tensors in place. */
    bytes_put(&header, "       ", -header.size % sizeof(uint64_t));

    uint64_t header_size = header.size;
    out->failed |= header.failed;
    BYTES_PUT(out, header_size);
    bytes_put(out, header.data, header.size);
    bytes_put(out, network->parameters, network->architecture.parameter_count * sizeof(float));
    bytes_clear(&header);
}
