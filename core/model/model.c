#include "core/model/model.h"

void model_save(const struct model *model, struct bytes *out)
{
    encoder_save(model->encoder, out);
    network_save(model->network, out);
}

bool model_load(struct model *model, struct cursor bytes, struct error *error)
{
    *model = (struct model){.encoder = encoder_load(&bytes, error)};
    return model->encoder && (model->network = network_load(&bytes, error));
}

void model_clear(struct model *model)
{
    network_free(model->network);
    encoder_free(model->encoder);
    *model = (struct model){0};
}
