/* Reading the public interface's settings through the field tables. */
#pragma once

#include "core/public/descent.h"
#include "core/train/training.h"

bool settings_apply(struct training *training, const struct descent_setting *setting,
                    struct error *error);
