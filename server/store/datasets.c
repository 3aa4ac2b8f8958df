#include "server/store/datasets.h"

#include "core/base/numbers.h"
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
    struct bytes description = {};
    struct stored_parts *parts = malloc(sizeof *parts);
    sqlite3_stmt *pieces = db_query(
        db, "SELECT data FROM dataset_parts WHERE dataset = ? AND kind = ? ORDER BY position",
        db_integer(key), db_integer(PART_DESCRIPTION));
    bool ok = db_require_memory(db, parts) && key && db_get_chunks(db, pieces, &description);
    if (!store_read_end(db, ok, error) || !parts) {
        free(description.data);
        free(parts);
        return nullptr;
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
static bool purge_some(struct db *db, void *context, [[maybe_unused]] struct error *error)
{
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

/* Removes a data set's parts, a few at a time. */
static bool purge_dataset(struct store *store, int64_t key, struct error *error)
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
        if (!store_read_end(db, true, error) || (key && !purge_dataset(store, key, error)))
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
    store_sweep_datasets(store, false, &(struct error){});
    return true;
}

/* Uploads */

enum { BATCH_BYTES = 1 << 20 };

struct staged_part {
    enum part_kind kind;
    size_t position;
    struct bytes bytes;
};

struct part_batch {
    struct bytes parts; /* a list of struct staged_part */
    size_t size;
};

struct staging {
    struct store *store;
    const atomic_bool *stopping;
    struct part_sink sink;
    struct dataset_digest digest;
    size_t size;
    struct part_batch filling, writing; /* one is read while the other is written */
    int64_t key;                        /* 0 until a batch has been committed */
    int64_t uncommitted_key;
    struct store_request request;
    bool in_flight;
};

static void batch_clear(struct part_batch *batch)
{
    for (size_t i = 0; i < batch->parts.size / sizeof(struct staged_part); i++)
        free(((struct staged_part *)batch->parts.data)[i].bytes.data);
    free(batch->parts.data);
    *batch = (struct part_batch){};
}

/* Gives the key of the data set's row, which the first batch makes. */
static int64_t insert_batch(struct db *db, int64_t key, const struct part_batch *batch)
{
    if (!key && db_run(db, "INSERT INTO datasets DEFAULT VALUES"))
        key = db_inserted(db);
    const struct staged_part *parts = (const struct staged_part *)batch->parts.data;
    for (size_t i = 0; i < batch->parts.size / sizeof *parts; i++)
        db_run(db, "INSERT INTO dataset_parts VALUES (?, ?, ?, ?)", db_integer(key),
               db_integer(parts[i].kind), db_integer(parts[i].position),
               db_blob(parts[i].bytes.data, parts[i].bytes.size));
    return key;
}

static bool write_batch(struct db *db, void *context, [[maybe_unused]] struct error *error)
{
    struct staging *staging = context;
    staging->uncommitted_key = insert_batch(db, staging->key, &staging->writing);
    return true;
}

static bool await_batch(struct staging *staging, struct error *error)
{
    if (!staging->in_flight)
        return true;
    staging->in_flight = false;
    bool ok = store_await(&staging->request, error);
    if (ok)
        staging->key = staging->uncommitted_key;
    batch_clear(&staging->writing);
    return ok;
}

static bool put_part(void *context, enum part_kind kind, size_t position, struct bytes *bytes,
                     struct error *error)
{
    struct staging *staging = context;
    if (*staging->stopping)
        return error_set(error, ERROR_BUSY, "stopping",
                         "the daemon is stopping; send the file again");
    struct staged_part *part =
        bytes->failed ? nullptr : bytes_extend(&staging->filling.parts, sizeof *part);
    if (!part)
        return error_no_memory(error);
    *part = (struct staged_part){kind, position, *bytes};
    if (kind != PART_DESCRIPTION)
        dataset_digest_add(&staging->digest, kind, position, cursor_of(bytes));
    staging->size += bytes->size;
    staging->filling.size += bytes->size;
    *bytes = (struct bytes){};
    if (staging->filling.size < BATCH_BYTES)
        return true;
    if (!await_batch(staging, error))
        return false;
    staging->writing = staging->filling;
    staging->filling = (struct part_batch){};
    staging->in_flight = true;
    staging->request =
        (struct store_request){.change = write_batch, .context = staging, .kind = WRITE_UNSYNCED};
    store_submit(staging->store, &staging->request);
    return true;
}

static bool discard(void *context, struct error *error)
{
    struct staging *staging = context;
    bool ok = await_batch(staging, error);
    ok &= !staging->key || *staging->stopping || purge_dataset(staging->store, staging->key, error);
    batch_clear(&staging->filling);
    staging->key = 0;
    staging->size = 0;
    staging->digest = (struct dataset_digest){};
    return ok;
}

struct staging *staging_new(struct store *store, const atomic_bool *stopping, struct error *error)
{
    struct staging *staging = malloc(sizeof *staging);
    if (!staging) {
        (void)error_no_memory(error);
        return nullptr;
    }
    *staging = (struct staging){
        .store = store, .stopping = stopping, .sink = {put_part, discard, staging}};
    return staging;
}

void staging_free(struct staging *staging)
{
    /* What this fails to remove goes at the next start. */
    discard(staging, &(struct error){});
    free(staging);
}

const struct part_sink *staging_sink(struct staging *staging)
{
    return &staging->sink;
}

struct publication {
    const struct staging *staging;
    const struct dataset_record *record;
    char *id;
    bool is_new;
};

static bool publish(struct db *db, void *context, struct error *error)
{
    struct publication *publication = context;
    const struct staging *staging = publication->staging;
    const struct dataset_record *record = publication->record;
    struct db_value digest = db_blob(staging->digest.bytes, sizeof staging->digest.bytes);
    if (db_number(db, "SELECT 1 FROM datasets WHERE name = ? AND digest != ?",
                  db_text(record->name), digest))
        return error_set(error, ERROR_CONFLICT, "name_taken",
                         "a data set with other content is called \"%.200s\"; delete it or choose "
                         "another name",
                         record->name);
    sqlite3_stmt *same =
        db_query(db,
                 "SELECT id FROM datasets WHERE digest = ?2 AND (?1 IS NULL OR "
                 "name IS NULL OR name = ?1) ORDER BY name IS ?1 DESC, key LIMIT 1",
                 db_text(record->name), digest);
    publication->is_new = !db_next(db, same);
    if (!publication->is_new) {
        db_column_string(same, 0, publication->id, ID_SIZE);
        return db_run(db, "UPDATE datasets SET name = ? WHERE id = ? AND name IS NULL",
                      db_text(record->name), db_text(publication->id));
    }
    stamp_id(publication->id, "ds");
    int64_t key = insert_batch(db, staging->key, &staging->filling);
    return db_run(db,
                  "UPDATE datasets SET (id, name, digest, created_ms, row_count, bytes, columns, "
                  "warnings) = (?, ?, ?, ?, ?, ?, ?, ?) WHERE key = ?",
                  db_text(publication->id), db_text(record->name), digest,
                  db_integer(stamp_now_ms()), db_integer(record->rows), db_integer(staging->size),
                  db_text(record->columns), db_text(record->warnings), db_integer(key));
}

bool staging_publish(struct staging *staging, const struct bytes *description,
                     const struct dataset_record *record, char id[ID_SIZE], struct error *error)
{
    for (size_t at = 0; at < description->size; at += DESCRIPTION_PIECE_BYTES) {
        struct bytes piece = {};
        bytes_put(&piece, description->data + at,
                  min_size(DESCRIPTION_PIECE_BYTES, description->size - at));
        bool put = put_part(staging, PART_DESCRIPTION, at, &piece, error);
        free(piece.data);
        if (!put)
            return false;
    }
    dataset_digest_add_description(&staging->digest, cursor_of(description));
    struct publication publication = {staging, record, id, false};
    if (!await_batch(staging, error) || !store_write(staging->store, publish, &publication, error))
        return false;
    if (publication.is_new)
        staging->key = 0;
    return true;
}
