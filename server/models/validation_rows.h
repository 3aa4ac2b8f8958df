/* A job's validation rows with their truth and the model's outputs: stored, and sent to users. */
#pragma once

#include "core/data/training_data.h"
#include "server/json/schema.h"
#include "server/models/inference.h"

/* Of more rows, an even sample is stored. A sweep may have thousands of trials. */
enum { JOB_VALIDATION_BYTES = 64 << 20, TRIAL_VALIDATION_BYTES = 512 << 10 };

size_t validation_row_bytes(const struct encoder *encoder);

/* Appends an archive of the even sample of `kept` rows, for which `outputs` are. */
void validation_rows_save(const struct encoder *encoder, const struct held_out *rows, size_t kept,
                          const float *outputs, struct bytes *out);
/* Refuses an archive that is damaged, or does not fit the encoder. */
bool validation_rows_check(const struct encoder *encoder, struct cursor archive,
                           struct error *error);

extern const struct schema validation_rows_schema;

/* The rows as JSON or CSV, piece by piece: all, or an even sample of `limit`, with intervals
 * unless `level` is NaN. Holds the model, and takes the archive even when it fails. */
struct validation_reply *validation_reply_new(struct served_model *model, struct bytes *archive,
                                              enum answer_format format, size_t limit, double level,
                                              struct error *error);
void validation_reply_free(struct validation_reply *reply);
/* How many rows validated, stored or not. */
size_t validation_reply_total(const struct validation_reply *reply);
/* Appends the next piece to an empty buffer, and sets `*ended` with the last. */
bool validation_reply_next(struct validation_reply *reply, struct bytes *piece, bool *ended,
                           struct error *error);
