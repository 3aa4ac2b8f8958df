/* The part of the conversion that is about training. Each is false if the item is damaged. */
#pragma once

#include "server/store/db.h"

bool legacy_convert_encoder(struct db *db, int64_t key);
/* A job's starting weights, checkpoint and model. Its encoder must have been converted. */
bool legacy_convert_weights(struct db *db, int64_t job);
