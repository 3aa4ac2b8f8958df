/* Any archive is refused, or is a model that is safe to use and that saves and loads again. The
 * input is laid over a real one, and the checksum is then made right. */
#include "core/model/legacy.h"
#include "core/model/model.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void write_model(struct archive *archive)
{
    struct input_column columns[] = {
        {"size", "size", COLUMN_NUMBER, .feature_count = 1},
        {"zone", "zone", COLUMN_CATEGORY, .levels = {{(char *[]){"1", "2"}, 2}, (double[]){1, 2}}},
    };
    struct encoder encoder = {
        TASK_REGRESSION,    .column_count = 2,
        .columns = columns, .features = &(struct feature){CURVE_BIN, 0, 1, 1},
        .target_count = 1,  .targets = &(struct target_column){"y", "y", .stddev = 1}};
    encoder_lay_out(&encoder);
    struct architecture architecture = {.input = SHAPE(encoder.inputs), .loss.kind = LOSS_SQUARED};
    architecture_add(&architecture, (struct layer){LAYER_DENSE, .units = 3});
    architecture_add(&architecture, (struct layer){.kind = LAYER_TANH});
    architecture_add(&architecture, (struct layer){LAYER_DENSE, .units = 1});
    struct network *network = network_new(&architecture, &(struct error){});
    encoder_write(&encoder, archive);
    network_write(network, archive);
    network_free(network);
}

static void predict(const struct model *model)
{
    const struct encoder *encoder = model->encoder;
    struct examples row = encoder_examples(encoder, 1);
    float *dense = calloc(encoder->dense_width + encoder_outputs(encoder), sizeof *dense);
    uint32_t *hot = calloc(encoder->hot_count + 1, sizeof *hot);
    for (size_t i = 0; i < encoder->column_count; i++) {
        const struct input_column *column = &encoder->columns[i];
        for (size_t j = 0, at = column->first_feature; j < column->feature_count; j++, at++)
            feature_apply(&encoder->features[at], column->fill, &(double){1.5}, 1, &dense[at]);
        if (column->type == COLUMN_CATEGORY) {
            uint32_t input = encoder_level_input(column, vocabulary_find(&column->levels, "1"));
            assert(input == NO_HOT_INPUT || input < encoder->inputs);
            hot[column->hot_slot] = input;
        }
    }
    row.dense = dense;
    row.hot = hot;
    struct error error;
    struct predictor *predictor = predictor_new(model->network, &row, KERNEL_AUTO, &error);
    assert(predictor && predictor_run(predictor, &row, dense + encoder->dense_width, &error));
    predictor_free(predictor);
    free(dense);
    free(hot);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error;
    network_free(legacy_network_read(&(struct cursor){data, size, false}, &error));

    struct bytes bytes = {}, again = {};
    struct archive archive = archive_create(&bytes);
    write_model(&archive);
    for (size_t i = 0; i < min_size(size, bytes.size); i++)
        bytes.data[i] ^= data[i];
    archive_finish(&archive);

    struct model model;
    if (model_load(&model, cursor_of(&bytes), &error)) {
        predict(&model);
        model_save(&model, &again);
        model_clear(&model);
        assert(model_load(&model, cursor_of(&again), &error));
    }
    model_clear(&model);
    bytes_clear(&bytes);
    bytes_clear(&again);
    return 0;
}
