/* Models as they are stored: each is one archive, as model_save writes it. */
#pragma once

#include "core/base/bytes.h"
#include "server/store/stamp.h"
#include "server/store/store.h"

/* Replaces the model of the job with this key. `summary` is JSON for the job's result. */
bool store_put_model(struct db *db, int64_t job, struct cursor archive, const char *summary);

/* Appends the model of a job that succeeded, or that was paused or cancelled after it had trained.
 * Any other job is a conflict that says why. The description of `dataset` reads new rows. */
bool store_get_model(struct db *db, const char *job_id, struct bytes *archive,
                     char dataset[ID_SIZE], struct error *error);
