/* A job's checkpoint: its run's, then the trend of its epochs, then what computed it. */
#pragma once

#include "core/train/diagnosis.h"

void checkpoint_save(const struct run *run, const struct trend *trend, struct bytes *bytes);
/* Warns if the rest of the run may round otherwise than an unbroken one would have. */
bool checkpoint_restore(struct run *run, struct trend *trend, const struct bytes *bytes,
                        struct texts *warnings, struct error *error);
