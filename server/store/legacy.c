#include "server/store/legacy.h"

#include "core/base/numbers.h"
#include "server/base/log.h"
#include "server/formats/dataset.h"
#include "server/store/legacy_jobs.h"
#include "server/store/series.h"
#include "server/store/stamp.h"

#include <stdlib.h>
#include <string.h>

/* All numbers were little-endian. Past the end, these give 0 and fail the cursor. */
static uint64_t take_integer(struct cursor *in, size_t size)
{
    uint64_t value = 0;
    cursor_get(in, &value, size);
    return value;
}

static double take_f64(struct cursor *in)
{
    double value;
    cursor_get(in, &value, 8);
    return value;
}

static float take_f32(struct cursor *in)
{
    float value;
    cursor_get(in, &value, 4);
    return value;
}

/* Data sets */

enum { OLD_COLUMN_BYTES = 72, OLD_UNIT_BYTES = 14 };

/* u64 chunk, type, missing, levels; f64 min, max; u8 decimal, date order; 14 bytes of unit;
 * u32 whole, all listed. Then the name, the key and the levels, each ended by a NUL, and for a
 * number column an f64 for each level. */
static void take_column(struct cursor *in, struct column_description *column,
                        struct bytes *level_texts, struct bytes *level_values)
{
    column->chunk = take_integer(in, 8);
    uint64_t type = take_integer(in, 8);
    column->type = (uint8_t)type;
    column->zone = type == COLUMN_DATE ? ZONE_UNKNOWN : ZONE_NONE;
    column->missing = take_integer(in, 8);
    column->level_count = take_integer(in, 8);
    column->min = take_f64(in);
    column->max = take_f64(in);
    column->decimal = (char)take_integer(in, 1);
    column->date_order = (char)take_integer(in, 1);
    column->unit = (char *)cursor_take(in, OLD_UNIT_BYTES, 1);
    column->whole = take_integer(in, 4) != 0;
    column->all_listed = take_integer(in, 4) != 0;
    column->name = (char *)cursor_text(in);
    column->key = (char *)cursor_text(in);
    in->failed = in->failed || type > COLUMN_TEXT || !memchr(column->unit, 0, OLD_UNIT_BYTES);

    const unsigned char *texts = in->next;
    for (uint64_t i = 0; i < column->level_count && !in->failed; i++)
        cursor_text(in);
    bytes_put(level_texts, texts, (size_t)(in->next - texts));
    size_t value_count = type == COLUMN_NUMBER ? column->level_count : 0;
    const void *values = cursor_take(in, value_count, 8);
    if (values)
        bytes_put(level_values, values, value_count * 8);
}

struct converted_dataset {
    int64_t key;
    uint64_t rows, group_rows;
    struct bytes description;
    struct dataset_digest digest;
};

/* u64 rows, rows in a group, columns, missing texts; u32 missing words; u16 decimal, date order.
 * Then the date format and the missing texts, each ended by a NUL, and the columns. */
static bool convert_description(struct cursor in, struct converted_dataset *dataset)
{
    struct dataset_description description = {};
    struct file_format *format = &description.file_format;
    dataset->rows = description.rows = take_integer(&in, 8);
    dataset->group_rows = description.group_rows = take_integer(&in, 8);
    size_t columns = description.column_count = take_integer(&in, 8);
    size_t missing = format->missing.count = take_integer(&in, 8);
    format->missing_words = (uint32_t)take_integer(&in, 4);
    format->decimal = (char)take_integer(&in, 2);
    format->date_order = (char)take_integer(&in, 2);
    format->date_format = cursor_text(&in);
    if (in.failed || !dataset->group_rows || columns > in.left / OLD_COLUMN_BYTES ||
        missing > in.left)
        return false;

    struct bytes level_texts = {}, level_values = {};
    format->missing.items = g_new0(char *, missing + 1);
    description.columns = g_new0(struct column_description, columns + 1);
    for (size_t i = 0; i < missing; i++)
        format->missing.items[i] = (char *)cursor_text(&in);
    for (size_t i = 0; i < columns; i++)
        take_column(&in, &description.columns[i], &level_texts, &level_values);
    description.level_texts = cursor_of(&level_texts);
    description.level_values = cursor_of(&level_values);
    dataset->description.failed = level_texts.failed || level_values.failed;
    if (!in.failed)
        description_save(&description, &dataset->description);
    bytes_clear(&level_texts);
    bytes_clear(&level_values);
    g_free(format->missing.items);
    g_free(description.columns);
    return !in.failed;
}

/* A u32 for each chunk, which is where it starts. Then the chunks: f64 base; u8 width, places,
 * whether any cell is missing; and a code of that width for each row. */
static bool convert_group(struct cursor in, size_t first_row,
                          const struct converted_dataset *dataset, struct bytes *out)
{
    const size_t size = in.left;
    struct cursor starts = in;
    size_t columns = take_integer(&(struct cursor){in.next, in.left, false}, 4) / 4;
    if (!columns || !cursor_take(&in, columns, 4) || first_row >= dataset->rows)
        return false;
    struct row_group group = {first_row, min_size(dataset->group_rows, dataset->rows - first_row),
                              columns, .chunks = g_new(struct chunk, columns)};
    for (size_t i = 0; i < columns && !in.failed; i++) {
        struct chunk *chunk = &group.chunks[i];
        in.failed = take_integer(&starts, 4) != size - in.left;
        chunk->base = take_f64(&in);
        chunk->width = (uint8_t)take_integer(&in, 1);
        chunk->places = (uint8_t)take_integer(&in, 1);
        chunk->has_missing = (uint8_t)take_integer(&in, 1);
        const void *codes = cursor_take(&in, group.rows, chunk->width);
        if (codes)
            bytes_put(&group.bytes, codes, group.rows * chunk->width);
    }
    bool sound = !in.failed && !in.left;
    out->failed = group.bytes.failed;
    if (sound)
        row_group_save(&group, out);
    g_free(group.chunks);
    bytes_clear(&group.bytes);
    return sound;
}

/* Texts, each ended by a NUL. */
static bool convert_page(struct cursor in, size_t first, struct bytes *out)
{
    struct text_page page = {first, .bytes = {(unsigned char *)in.next, .size = in.left}};
    while (in.left && cursor_text(&in))
        page.count++;
    if (in.failed || !page.count)
        return false;
    text_page_save(&page, out);
    return true;
}

static void put_part(struct db *db, struct converted_dataset *dataset, enum part_kind kind,
                     size_t position, struct cursor part)
{
    if (kind != PART_DESCRIPTION)
        dataset_digest_add(&dataset->digest, kind, position, part);
    db_run(db,
           "INSERT INTO dataset_parts VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET data = "
           "excluded.data",
           db_integer(dataset->key), db_integer(kind), db_integer(position),
           db_blob(part.next, part.left));
}

/* False if any part is damaged. Those are left as they are, and so fail the archive's checks. */
static bool convert_parts(struct db *db, struct converted_dataset *dataset, enum part_kind kind)
{
    bool all_sound = true;
    struct bytes part = {};
    for (int64_t position = -1;;) {
        sqlite3_stmt *row =
            db_query(db,
                     "SELECT position, data FROM dataset_parts WHERE dataset = ? AND kind = ? AND "
                     "position > ? ORDER BY position LIMIT 1",
                     db_integer(dataset->key), db_integer(kind), db_integer(position));
        if (!db_next(db, row))
            break;
        position = sqlite3_column_int64(row, 0);
        struct cursor old = db_column_blob(row, 1);
        part.size = 0;
        bool sound = kind == PART_GROUP ? convert_group(old, (size_t)position, dataset, &part)
                                        : convert_page(old, (size_t)position, &part);
        db_reset_statements(db);
        if (db_require_memory(db, !part.failed) && sound)
            put_part(db, dataset, kind, (size_t)position, cursor_of(&part));
        all_sound &= sound;
    }
    bytes_clear(&part);
    return all_sound;
}

static void put_description(struct db *db, struct converted_dataset *dataset)
{
    const struct bytes *description = &dataset->description;
    dataset_digest_add_description(&dataset->digest, cursor_of(description));
    db_run(db, "DELETE FROM dataset_parts WHERE dataset = ? AND kind = ?", db_integer(dataset->key),
           db_integer(PART_DESCRIPTION));
    for (size_t at = 0; at < description->size; at += DESCRIPTION_PIECE_BYTES)
        put_part(db, dataset, PART_DESCRIPTION, at,
                 (struct cursor){description->data + at,
                                 min_size(DESCRIPTION_PIECE_BYTES, description->size - at), false});
}

/* Gives the very rows and digest that uploading its file would. A damaged one keeps its old
 * digest, so that such an upload is not taken for it. False if it is damaged. */
static bool convert_dataset(struct db *db, int64_t key)
{
    struct converted_dataset dataset = {.key = key};
    struct bytes old = {};
    sqlite3_stmt *pieces = db_query(
        db, "SELECT data FROM dataset_parts WHERE dataset = ? AND kind = ? ORDER BY position",
        db_integer(key), db_integer(PART_DESCRIPTION));
    bool sound = db_get_chunks(db, pieces, &old) && convert_description(cursor_of(&old), &dataset);
    bytes_clear(&old);
    if (sound && db_require_memory(db, !dataset.description.failed))
        put_description(db, &dataset);
    bytes_clear(&dataset.description);
    /* A deleted one needs only its description. The start clears away any cells that it has. */
    if (!sound ||
        db_number(db, "SELECT digest IS NULL FROM datasets WHERE key = ?", db_integer(key)))
        return sound;
    sound = convert_parts(db, &dataset, PART_GROUP);
    sound &= convert_parts(db, &dataset, PART_TEXTS);
    return sound &&
           db_run(db, "UPDATE datasets SET digest = ? WHERE key = ?",
                  db_blob(dataset.digest.bytes, sizeof dataset.digest.bytes), db_integer(key));
}

/* Histories */

enum { OLD_BLOCK_RECORDS = 676, BLOCKS_AT_ONCE = 64 };

/* Takes at most `count` of a block's records: f32 loss, learning rate and gradient norm. */
static size_t take_records(struct cursor in, size_t count, struct step_record *records)
{
    count = min_size(count, in.left / 12);
    for (size_t i = 0; i < count; i++) {
        records[i].loss = take_f32(&in);
        records[i].learning_rate = take_f32(&in);
        records[i].grad_norm = take_f32(&in);
    }
    return count;
}

/* Records the series again, which also gives the same summaries. Each old block is deleted first,
 * for a new one to take its page. False if the blocks end early. */
static bool convert_series(struct db *db, int64_t job, enum series_unit unit, size_t length)
{
    struct series series = {.db = db, .job = job, .unit = unit};
    struct step_record *records =
        g_new(struct step_record, (size_t)BLOCKS_AT_ONCE * OLD_BLOCK_RECORDS);
    bool sound = true;
    for (size_t done = 0, count; sound && done < length; done += count) {
        count = 0;
        for (int i = 0; sound && i < BLOCKS_AT_ONCE && done + count < length; i++) {
            sqlite3_stmt *row = db_query(db,
                                         "DELETE FROM legacy_history_blocks WHERE job = ? AND "
                                         "series = ? AND span = 1 AND block = ? RETURNING entries",
                                         db_integer(job), db_integer(unit),
                                         db_integer((done + count) / OLD_BLOCK_RECORDS));
            size_t wanted = min_size(OLD_BLOCK_RECORDS, length - done - count);
            size_t found = db_next(db, row)
                               ? take_records(db_column_blob(row, 0), wanted, records + count)
                               : 0;
            db_reset_statements(db);
            count += found;
            sound = found == wanted;
        }
        series_append(&series, (int64_t)done, records, count);
    }
    g_free(records);
    return sound;
}

static bool convert_history(struct db *db, int64_t job)
{
    int64_t steps = db_number(db, "SELECT steps FROM histories WHERE job = ?", db_integer(job));
    int64_t epochs = db_number(db, "SELECT epochs FROM histories WHERE job = ?", db_integer(job));
    bool sound = convert_series(db, job, SERIES_STEPS, (size_t)steps);
    sound &= convert_series(db, job, SERIES_EPOCHS, (size_t)epochs);
    db_run(db, "DELETE FROM legacy_history_blocks WHERE job = ?", db_integer(job));
    return sound;
}

/* The whole folder */

/* Converts each item in turn. `next` selects the key and id of the first after the key that it is
 * given, and `convert` is false for one that is damaged. */
static void convert_each(struct db *db, const char *what, const char *next,
                         bool (*convert)(struct db *db, int64_t key))
{
    int64_t key = 0;
    for (sqlite3_stmt *row; db_next(db, row = db_query(db, next, db_integer(key)));) {
        char id[ID_SIZE];
        key = sqlite3_column_int64(row, 0);
        db_column_string(row, 1, id, sizeof id);
        db_reset_statements(db);
        if (!convert(db, key) && db_ok(db))
            log_warning("the %s of %s was damaged before the conversion, and still is", what, id);
    }
    db_reset_statements(db); /* one that is still on a row would keep tables from being dropped */
}

void legacy_convert(struct db *db)
{
    /* One without an id is an unfinished upload, which the start clears away. */
    convert_each(db, "table",
                 "SELECT key, id FROM datasets WHERE key > ? AND +id NOT NULL ORDER BY key LIMIT 1",
                 convert_dataset);
    convert_each(db, "history", "SELECT key, id FROM jobs WHERE key > ? ORDER BY key LIMIT 1",
                 convert_history);
    db_script(db, "DROP TABLE legacy_history_blocks");
    convert_each(db, "encoder",
                 "SELECT encoder, id FROM jobs WHERE encoder > ? ORDER BY encoder LIMIT 1",
                 legacy_convert_encoder);
    convert_each(db, "network", "SELECT key, id FROM jobs WHERE key > ? ORDER BY key LIMIT 1",
                 legacy_convert_weights);
}

/* A job with a checkpoint gets a copy of one of its networks. Every model gets a copy of the
 * encoder, which a sweep's trials shared, and may leave most of a page empty. */
int64_t legacy_added_bytes(struct db *db)
{
    if (!db_number(db, "SELECT 1 FROM sqlite_schema WHERE name = 'job_blobs'"))
        return 0;
    return db_number(db, "SELECT sum(length(data)) FROM job_blobs WHERE kind = 1") +
           db_number(db,
                     "SELECT sum(2 * length(data) + ?) FROM jobs JOIN encoders ON encoders.key = "
                     "encoder WHERE jobs.key IN (SELECT job FROM job_blobs WHERE kind > 0)",
                     db_integer(DB_PAGE_BYTES));
}
