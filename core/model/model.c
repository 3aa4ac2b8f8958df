#include "core/model/model.h"

#include "core/base/cpu.h"
#include "core/model/pass.h"

#include <stdlib.h>
#include <string.h>

enum { PREDICT_ROWS = 192 }; /* at a time */

void model_save(const struct model *model, struct bytes *out)
{
    struct archive archive = archive_create(out);
    encoder_write(model->encoder, &archive);
    network_write(model->network, &archive);
    decision_write(&model->decision, model->encoder->classes.names.count, &archive);
    archive_finish(&archive);
}

bool model_load(struct model *model, struct cursor bytes, struct error *error)
{
    struct archive archive = archive_open(bytes);
    *model = (struct model){};
    if (!archive_check(&archive, "damaged_model", "model", error) ||
        !(model->encoder = encoder_read(&archive, error)) ||
        !(model->network = network_read(&archive, error)))
        return false;
    if (!decision_read(&model->decision, model->encoder->classes.names.count, &archive))
        return error_no_memory(error);
    const struct architecture *architecture = &model->network->architecture;
    archive_require(&archive,
                    architecture_task(architecture) == model->encoder->task &&
                        shape_size(architecture->input) == model->encoder->inputs &&
                        architecture_outputs(architecture) == encoder_outputs(model->encoder));
    return archive_check(&archive, "damaged_model", "model", error);
}

void model_clear(struct model *model)
{
    decision_clear(&model->decision);
    network_free(model->network);
    encoder_free(model->encoder);
    *model = (struct model){};
}

struct predictor {
    struct pass *plan; /* without buffers: each call has a pass of its own */
    struct arena arena;
    float *packed;
};

struct predictor *predictor_new(const struct network *network, const struct examples *like,
                                enum kernel_choice choice, struct error *error)
{
    const struct pass_options options = {PASS_PREDICT, kernels_to_predict(choice),
                                         like->dense_width, like->hot_count,
                                         .binned = like->binned};
    struct predictor *predictor = calloc(1, sizeof *predictor);
    if (!(predictor || error_no_memory(error)) ||
        !(predictor->plan = pass_new(&network->architecture, &options, error)))
        goto failed;
    arena_take(&predictor->arena, predictor->plan->packed_size, sizeof(float));
    if (!arena_allocate(&predictor->arena, error))
        goto failed;
    predictor->packed = arena_take(&predictor->arena, predictor->plan->packed_size, sizeof(float));
    pass_pack(predictor->plan, network->parameters, predictor->packed);
    return predictor;
failed:
    predictor_free(predictor);
    return nullptr;
}

void predictor_free(struct predictor *predictor)
{
    if (!predictor)
        return;
    pass_free(predictor->plan);
    free(predictor->arena.allocation);
    free(predictor);
}

bool predictor_run(const struct predictor *predictor, const struct examples *examples,
                   float *outputs, struct error *error)
{
    struct pass *pass =
        pass_new(predictor->plan->architecture, &predictor->plan->work.options, error);
    if (!pass)
        return false;
    const size_t rows = min_size(PREDICT_ROWS, examples->rows);
    struct arena arena = {};
    pass_allocate(pass, rows, 1, &arena);
    bool ok = arena_allocate(&arena, error);
    if (ok)
        pass_allocate(pass, rows, 1, &arena);

    uint64_t mode = flush_to_zero_begin();
    for (size_t first = 0; ok && first < examples->rows; first += rows) {
        const struct batch batch = {examples, nullptr, first,
                                    min_size(rows, examples->rows - first)};
        pass_forward(pass, predictor->packed, batch);
        const struct matrix answers = pass_outputs(pass);
        for (size_t row = 0; row < answers.rows; row++)
            memcpy(outputs + (first + row) * answers.columns, matrix_row(answers, row),
                   answers.columns * sizeof *outputs);
    }
    flush_to_zero_end(mode);
    free(arena.allocation);
    pass_free(pass);
    return ok;
}
