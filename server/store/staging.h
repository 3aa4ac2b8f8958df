/* Stores a data set while it is being read. Parts go to the writer in small batches, where no one
 * sees them until the last write publishes them all. */
#pragma once

#include "server/store/datasets.h"

#include <stdatomic.h>

struct staging;

/* Once `*stopping` is set, the sink fails, and what was stored is left for the next start. */
struct staging *staging_new(struct store *store, const atomic_bool *stopping, struct error *error);
/* Removes whatever was not published. */
void staging_free(struct staging *staging);

const struct part_sink *staging_sink(struct staging *staging);

/* Takes the record's name, rows, columns and warnings. Gives the id of the new data set, or of one
 * that has the same content and no other name. Other content under the name is a conflict. */
bool staging_publish(struct staging *staging, const struct bytes *description,
                     const struct dataset_record *record, char id[ID_SIZE], struct error *error);
