#include "server/store/datasets.h"

#include "server/store/db.h"
#include "server/store/jobs.h"

#include <stdlib.h>

/* An id wins over a name that looks like one. */
#define BY_REFERENCE                                                                               \
    " FROM datasets WHERE (id = ?1 OR name = ?1) AND digest NOT NULL ORDER BY id = ?1 DESC LIMIT " \
    "1"
#define RECORD "SELECT key, id, name, created_ms, row_count, bytes, columns, warnings"

enum { PURGED_AT_ONCE = 16 };

static bool not_found(const char *reference, struct error *error)
{
    return error_set(error, ERROR_NOT_FOUND, "dataset_not_found",
                     "there is no data set with the id or name \"%.200s\"; GET /v1/datasets lists "
                     "them",
                     reference);
}

int64_t store_find_dataset(struct db *db, const char *reference, char id[ID_SIZE],
                           struct error *error)
{
    sqlite3_stmt *row = db_query(db, "SELECT key, id" BY_REFERENCE, db_text(reference));
    if (!db_next(db, row))
        return not_found(reference, error);
    db_column_string(row, 1, id, ID_SIZE);
    return sqlite3_column_int64(row, 0);
}

struct stored_parts {
    struct store *store;
    int64_t key;
};

static bool get_part(void *context, enum part_kind kind, size_t position, struct bytes *part,
                     struct error *error)
{
    const struct stored_parts *parts = context;
    struct db *db = store_read(parts->store);
    sqlite3_stmt *row = db_query(
        db,
        "SELECT data FROM dataset_parts WHERE dataset = ?1 AND kind = ?2 AND position <= "
        "?3 AND (SELECT digest NOT NULL FROM datasets WHERE key = ?1) ORDER BY position DESC LIMIT "
        "1",
        db_integer(parts->key), db_integer(kind), db_integer(position));
    bool found = db_next(db, row) || error_set(error, ERROR_NOT_FOUND, "dataset_not_found",
                                               "the data set has been deleted");
    if (found) {
        struct cursor data = db_column_blob(row, 0);
        bytes_put(part, data.next, data.left);
    }
    return store_read_end(db, found, error);
}

bool store_next_part(struct db *db, int64_t dataset, struct part_place *place, struct cursor *part)
{
    sqlite3_stmt *row =
        db_query(db,
                 "SELECT kind, position, data FROM dataset_parts WHERE dataset = ? AND (kind, "
                 "position) > (?, ?) ORDER BY kind, position LIMIT 1",
                 db_integer(dataset), db_integer(place->kind), db_integer(place->position));
    if (!db_next(db, row))
        return false;
    *place = (struct part_place){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)};
    *part = db_column_blob(row, 2);
    return true;
}

/* Ends the read. A key of 0 has its error already. */
static struct dataset *open_key(struct store *store, struct db *db, int64_t key,
                                struct error *error)
{
    struct bytes description = {0};
    struct stored_parts *parts = malloc(sizeof *parts);
    sqlite3_stmt *pieces = db_query(
        db, "SELECT data FROM dataset_parts WHERE dataset = ? AND kind = ? ORDER BY position",
        db_integer(key), db_integer(PART_DESCRIPTION));
    bool ok = db_require_memory(db, parts) && key && db_get_chunks(db, pieces, &description);
    if (!store_read_end(db, ok, error) || !parts) {
        free(description.data);
        free(parts);
        return NULL;
    }
    *parts = (struct stored_parts){store, key};
    return dataset_new(&description, (struct part_source){get_part, free, parts}, error);
}

struct dataset *store_open_dataset(struct store *store, const char *reference, char *id,
                                   struct error *error)
{
    char unwanted[ID_SIZE];
    struct db *db = store_read(store);
    return open_key(store, db, store_find_dataset(db, reference, id ? id : unwanted, error), error);
}

struct dataset *store_open_description(struct store *store, const char *id, struct error *error)
{
    struct db *db = store_read(store);
    int64_t key = db_number(db, "SELECT key FROM datasets WHERE id = ?", db_text(id));
    return open_key(store, db, key ? key : not_found(id, error), error);
}

/* Returns how many there were. */
static size_t visit_rows(struct db *db, sqlite3_stmt *row, dataset_visitor *visit, void *context)
{
    size_t count = 0;
    for (; db_next(db, row); count++) {
        struct dataset_record record = {
            .key = sqlite3_column_int64(row, 0),
            .id = (const char *)sqlite3_column_text(row, 1),
            .name = (const char *)sqlite3_column_text(row, 2),
            .created_ms = sqlite3_column_int64(row, 3),
            .rows = sqlite3_column_int64(row, 4),
            .bytes = sqlite3_column_int64(row, 5),
            .columns = (const char *)sqlite3_column_text(row, 6),
            .warnings = (const char *)sqlite3_column_text(row, 7),
        };
        visit(&record, context);
    }
    return count;
}

bool store_get_dataset(struct store *store, const char *reference, dataset_visitor *visit,
                       void *context, struct error *error)
{
    struct db *db = store_read(store);
    sqlite3_stmt *row = db_query(db, RECORD BY_REFERENCE, db_text(reference));
    return store_read_end(db, visit_rows(db, row, visit, context) || not_found(reference, error),
                          error);
}

bool store_list_datasets(struct store *store, int64_t before_key, int64_t limit,
                         dataset_visitor *visit, void *context, struct error *error)
{
    struct db *db = store_read(store);
    sqlite3_stmt *rows = db_query(
        db, RECORD " FROM datasets WHERE key < ? AND +digest NOT NULL ORDER BY key DESC LIMIT ?",
        db_integer(before_key), db_integer(limit));
    visit_rows(db, rows, visit, context);
    return store_read_end(db, true, error);
}

struct purge {
    int64_t key;
    bool done;
};

/* The description goes last, and with the row, so that a row with an id always has one. */
static bool purge_some(struct db *db, void *context, struct error *error)
{
    (void)error;
    struct purge *purge = context;
    db_run(db,
           "DELETE FROM dataset_parts WHERE rowid IN (SELECT rowid FROM dataset_parts WHERE "
           "dataset = ? AND kind < ? LIMIT ?)",
           db_integer(purge->key), db_integer(PART_DESCRIPTION), db_integer(PURGED_AT_ONCE));
    purge->done = db_changes(db) < PURGED_AT_ONCE;
    if (purge->done &&
        !db_number(db, "SELECT 1 FROM jobs WHERE dataset = (SELECT id FROM datasets WHERE key = ?)",
                   db_integer(purge->key))) {
        db_run(db, "DELETE FROM dataset_parts WHERE dataset = ?", db_integer(purge->key));
        db_run(db, "DELETE FROM datasets WHERE key = ?", db_integer(purge->key));
    }
    return true;
}

bool store_purge_dataset(struct store *store, int64_t key, struct error *error)
{
    for (struct purge purge = {.key = key}; !purge.done;)
        if (!store_write_freeing(store, purge_some, &purge, error))
            return false;
    return true;
}

bool store_sweep_datasets(struct store *store, bool uploads_too, struct error *error)
{
    for (int64_t key = 0;;) {
        struct db *db = store_read(store);
        key = db_number(db,
                        "SELECT min(key) FROM datasets WHERE digest IS NULL AND key > ?1 AND "
                        "(?2 OR id NOT NULL) AND (NOT EXISTS (SELECT 1 FROM jobs WHERE dataset = "
                        "datasets.id) OR EXISTS (SELECT 1 FROM dataset_parts WHERE dataset = "
                        "datasets.key AND kind < ?3))",
                        db_integer(key), db_integer(uploads_too), db_integer(PART_DESCRIPTION));
        if (!store_read_end(db, true, error) || (key && !store_purge_dataset(store, key, error)))
            return false;
        if (!key)
            return true;
    }
}

static bool hide(struct db *db, void *reference, struct error *error)
{
    char id[ID_SIZE];
    return store_find_dataset(db, reference, id, error) &&
           store_require_dataset_unused(db, id, error) &&
           db_run(db,
                  "UPDATE datasets SET name = NULL, digest = NULL, columns = NULL, warnings = NULL "
                  "WHERE id = ?",
                  db_text(id));
}

bool store_delete_dataset(struct store *store, const char *reference, struct error *error)
{
    if (!store_write_freeing(store, hide, (void *)reference, error))
        return false;
    /* It is deleted either way, and the next sweep takes what this one leaves. */
    store_sweep_datasets(store, false, &(struct error){0});
    return true;
}
