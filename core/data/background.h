/* The few training rows that a model keeps, so that it can say what sets a new row apart. */
#pragma once

#include "core/data/row_buffer.h"

enum { BACKGROUND_ROWS = 32 }; /* at most */

/* A sample from all through the rows, whose mean inputs are close to theirs. For this and the next,
 * clear the background whatever the outcome. */
bool background_choose(struct row_buffer *background, const struct encoder *encoder,
                       const struct examples *train, struct error *error);
/* For a model of 0.1.0, which kept none: one row with each number at its fill, and no level. */
bool background_make_up(struct row_buffer *background, const struct encoder *encoder,
                        struct error *error);

/* An empty one adds nothing to the archive, and is read back as empty. */
void background_write(const struct row_buffer *background, struct archive *archive);
/* Fails the archive if the rows don't fit the encoder. False if memory ran out. */
bool background_read(struct row_buffer *background, const struct encoder *encoder,
                     struct archive *archive, struct error *error);
