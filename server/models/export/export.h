/* A trained model as a file for other programs. Running out of memory sticks in `out->failed`. */
#pragma once

#include "core/model/model.h"

/* Each member's weights, named as in a torch.nn.Sequential of Linear layers and activations. The
 * metadata describes the encoder and the members. */
void export_safetensors(const struct model *model, struct bytes *out);

/* A graph from raw columns to predictions. Fails if it is too large for the format. */
bool export_onnx(const struct model *model, struct bytes *out, struct error *error);
