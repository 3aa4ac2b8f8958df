/* Fitting an encoder to a table's training rows. */
#pragma once

#include "core/data/features.h"
#include "core/data/fit_request.h"

enum { MAX_CLASSES = 10000 };

/* Classes, and what each column stands for, come from all rows; everything else from the training
 * rows alone. Each guess is stated in a warning. */
struct encoder *encoder_fit(const struct table *table, const struct fit_request *request,
                            struct texts *warnings, struct error *error);
