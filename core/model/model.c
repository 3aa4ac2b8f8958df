#include "core/model/model.h"

size_t model_row_work(const struct model *model)
{
    const struct encoder *encoder = model->encoder;
    const size_t used = encoder->dense_width + encoder->hot_count + (size_t)encoder->mean_terms;
    const size_t idle = encoder->inputs - min_size(encoder->inputs, used);
    size_t work = ensemble_parameters(&model->ensemble);
    for (size_t i = 0; i < model->ensemble.count; i++)
        work -= idle * (size_t)model->ensemble.members[i].network->architecture.layers->units;
    return work;
}

void model_save(const struct model *model, struct bytes *out)
{
    struct archive archive = archive_create(out);
    encoder_write(model->encoder, &archive);
    ensemble_write(&model->ensemble, &archive);
    decision_write(&model->decision, model->encoder->classes.names.count, &archive);
    conformal_write(&model->conformal, model->encoder->target_count, &archive);
    background_write(&model->background, &archive);
    archive_finish(&archive);
}

static bool fits(const struct architecture *architecture, const struct encoder *encoder)
{
    const struct layer *first = architecture->layers;
    return architecture_task(architecture) == encoder->task &&
           shape_size(architecture->input) == encoder->inputs &&
           architecture_outputs(architecture) == encoder_outputs(encoder) &&
           (first->kind != LAYER_EMBEDDING ||
            ((size_t)first->numbers == encoder->dense_width &&
             (size_t)first->quantiles == encoder->quantile_count &&
             (size_t)first->categories == encoder->hot_count &&
             (size_t)first->texts == encoder->bag_count &&
             (size_t)first->terms == encoder->term_count));
}

bool model_load(struct model *model, struct cursor bytes, struct error *error)
{
    struct archive archive = archive_open(bytes);
    *model = (struct model){};
    if (!archive_check(&archive, "damaged_model", "model", error) ||
        !(model->encoder = encoder_read(&archive, error)) ||
        !ensemble_read(&model->ensemble, &archive, error))
        return false;
    if (!decision_read(&model->decision, model->encoder->classes.names.count, &archive) ||
        !conformal_read(&model->conformal, model->encoder->target_count, &archive) ||
        !background_read(&model->background, model->encoder, &archive, error))
        return error_no_memory(error);
    for (size_t i = 0; i < model->ensemble.count; i++)
        archive_require(&archive,
                        fits(&model->ensemble.members[i].network->architecture, model->encoder));
    for (size_t i = 0; i < model->encoder->target_count; i++)
        archive_require(&archive, model->encoder->targets[i].log_link ==
                                      loss_has_log_link(model_loss(model)));
    return archive_check(&archive, "damaged_model", "model", error);
}

void model_clear(struct model *model)
{
    decision_clear(&model->decision);
    conformal_clear(&model->conformal);
    row_buffer_clear(&model->background);
    ensemble_clear(&model->ensemble);
    encoder_free(model->encoder);
    *model = (struct model){};
}
