#include "server/store/staging.h"

#include "core/base/numbers.h"
#include "server/store/db.h"

#include <stdlib.h>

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
    *batch = (struct part_batch){0};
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

static bool write_batch(struct db *db, void *context, struct error *error)
{
    (void)error;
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
        bytes->failed ? NULL : bytes_extend(&staging->filling.parts, sizeof *part);
    if (!part)
        return error_no_memory(error);
    *part = (struct staged_part){kind, position, *bytes};
    dataset_digest_add(&staging->digest, kind, position, cursor_of(bytes));
    staging->size += bytes->size;
    staging->filling.size += bytes->size;
    *bytes = (struct bytes){0};
    if (staging->filling.size < BATCH_BYTES)
        return true;
    if (!await_batch(staging, error))
        return false;
    staging->writing = staging->filling;
    staging->filling = (struct part_batch){0};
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
    ok &= !staging->key || *staging->stopping ||
          store_purge_dataset(staging->store, staging->key, error);
    batch_clear(&staging->filling);
    staging->key = 0;
    staging->size = 0;
    staging->digest = (struct dataset_digest){0};
    return ok;
}

struct staging *staging_new(struct store *store, const atomic_bool *stopping, struct error *error)
{
    struct staging *staging = malloc(sizeof *staging);
    if (!staging) {
        (void)error_no_memory(error);
        return NULL;
    }
    *staging = (struct staging){
        .store = store, .stopping = stopping, .sink = {put_part, discard, staging}};
    return staging;
}

void staging_free(struct staging *staging)
{
    if (!staging)
        return;
    /* What this fails to remove goes at the next start. */
    discard(staging, &(struct error){0});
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
        struct bytes piece = {0};
        bytes_put(&piece, description->data + at,
                  min_size(DESCRIPTION_PIECE_BYTES, description->size - at));
        bool put = put_part(staging, PART_DESCRIPTION, at, &piece, error);
        free(piece.data);
        if (!put)
            return false;
    }
    struct publication publication = {staging, record, id, false};
    if (!await_batch(staging, error) || !store_write(staging->store, publish, &publication, error))
        return false;
    if (publication.is_new)
        staging->key = 0;
    return true;
}
