/* Data sets as they are stored. Wherever one is looked for, `reference` is its id or its name, and
 * one that is not there is ERROR_NOT_FOUND. */
#pragma once

#include "server/formats/dataset.h"
#include "server/store/stamp.h"
#include "server/store/store.h"

#include <stdatomic.h>

/* Finds the id, and gives the key or 0. In a write, this makes sure that it is still there. */
int64_t store_find_dataset(struct db *db, const char *reference, char id[ID_SIZE],
                           struct error *error);

/* Opens it as a table, for dataset_free, and gives its id unless `id` is NULL. It holds one group
 * of rows at a time, and no transaction between reads; so call this and table.read outside one. */
struct dataset *store_open_dataset(struct store *store, const char *reference, char *id,
                                   struct error *error);
/* The same for its columns and habits alone, which outlive a deletion while a job needs them. */
struct dataset *store_open_description(struct store *store, const char *id, struct error *error);

struct part_place {
    int64_t kind, position;
};

/* Moves `place` on to the data set's next part, which stays valid for the read. False after the
 * last. */
bool store_next_part(struct db *db, int64_t dataset, struct part_place *place, struct cursor *part);

/* What the API shows of a data set. */
struct dataset_record {
    int64_t key; /* grows with each upload */
    const char *id, *name;
    int64_t created_ms, rows, bytes;
    const char *columns, *warnings; /* as JSON */
};

/* The record is valid during the call. */
typedef void dataset_visitor(const struct dataset_record *record, void *context);

bool store_get_dataset(struct store *store, const char *reference, dataset_visitor *visit,
                       void *context, struct error *error);
/* Newest first, from below `before_key`. */
bool store_list_datasets(struct store *store, int64_t before_key, int64_t limit,
                         dataset_visitor *visit, void *context, struct error *error);
/* Refuses one that a job is using. */
bool store_delete_dataset(struct store *store, const char *reference, struct error *error);

/* Removes what deletions and, if asked, uploads left behind. Ask only while none is under way. */
bool store_sweep_datasets(struct store *store, bool uploads_too, struct error *error);

/* Stores a data set while it is being read. Parts go to the writer in small batches, where no one
 * sees them until the last write publishes them all. */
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
