#include "server/store/db.h"

#include "core/base/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 1 << 20 };

/* Keeps the first failure, and tells whether there has been none. */
static bool check(struct db *db, int status)
{
    if (status != SQLITE_OK && db->status == SQLITE_OK) {
        db->status = status & 0xff;
        g_strlcpy(db->message, sqlite3_errmsg(db->handle), sizeof db->message);
    }
    return db_ok(db);
}

bool db_ok(const struct db *db)
{
    return db->status == SQLITE_OK;
}

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

struct db *db_open(const char *path, int flags)
{
    struct db *db = g_new0(struct db, 1);
    db->statements = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, finalize);
    if (check(db, sqlite3_open_v2(path, &db->handle, flags | SQLITE_OPEN_NOMUTEX, nullptr)))
        sqlite3_busy_timeout(db->handle, DB_BUSY_MS);
    /* Only the data folder is sure to be writable. */
    db_script(db, "PRAGMA temp_store = MEMORY");
    return db;
}

void db_close(struct db *db)
{
    g_hash_table_destroy(db->statements);
    sqlite3_close(db->handle);
    g_free(db);
}

bool db_script(struct db *db, const char *sql)
{
    return db_ok(db) && check(db, sqlite3_exec(db->handle, sql, nullptr, nullptr, nullptr));
}

static bool explain(const struct db *db, struct error *error)
{
    bool writes = sqlite3_db_readonly(db->handle, "main") == 0;
    if (db->status == SQLITE_FULL || (db->status == SQLITE_IOERR && writes))
        return error_set(error, ERROR_DISK_FULL, "disk_full",
                         "the data folder's disk is full or refused a write (%s); make room, or "
                         "delete jobs or data sets, and try again",
                         db->message);
    if (db->status == SQLITE_BUSY)
        return error_set(error, ERROR_BUSY, "database_locked",
                         "another program has locked the database; open it only with -readonly");
    if (db->status == SQLITE_NOMEM)
        return error_no_memory(error);
    return error_set(error, ERROR_INTERNAL, "database_failed", "the database failed: %s",
                     db->message);
}

void db_reset_statements(struct db *db)
{
    for (sqlite3_stmt *each = nullptr; db->handle && (each = sqlite3_next_stmt(db->handle, each));)
        if (sqlite3_stmt_busy(each))
            sqlite3_reset(each);
}

bool db_settle(struct db *db, struct error *error)
{
    db_reset_statements(db);
    bool ok = db_ok(db) || (db->handle ? explain(db, error) : error_no_memory(error));
    db->status = SQLITE_OK;
    return ok;
}

void db_roll_back(struct db *db)
{
    if (!sqlite3_get_autocommit(db->handle))
        sqlite3_exec(db->handle, "ROLLBACK", nullptr, nullptr, nullptr);
}

static sqlite3_stmt *prepare(struct db *db, const char *sql)
{
    sqlite3_stmt *statement = g_hash_table_lookup(db->statements, sql);
    if (statement)
        sqlite3_reset(statement);
    else if (check(db, sqlite3_prepare_v3(db->handle, sql, -1, SQLITE_PREPARE_PERSISTENT,
                                          &statement, nullptr)))
        g_hash_table_insert(db->statements, g_strdup(sql), statement);
    return statement;
}

static int bind_value(sqlite3_stmt *statement, int index, const struct db_value *value)
{
    switch (value->type) {
    case SQLITE_INTEGER:
        return sqlite3_bind_int64(statement, index, value->integer);
    case SQLITE_FLOAT:
        return sqlite3_bind_double(statement, index, value->real);
    case SQLITE_TEXT:
        return sqlite3_bind_text(statement, index, value->data, -1, SQLITE_STATIC);
    case SQLITE_BLOB: /* a null pointer would bind NULL instead of no bytes */
        return sqlite3_bind_blob64(statement, index, value->size ? value->data : "", value->size,
                                   SQLITE_STATIC);
    default:
        return sqlite3_bind_null(statement, index);
    }
}

sqlite3_stmt *db_bind(struct db *db, const char *sql, const struct db_value *values)
{
    sqlite3_stmt *statement = db_ok(db) ? prepare(db, sql) : nullptr;
    for (int i = 0; db_ok(db) && values[i].type; i++)
        check(db, bind_value(statement, i + 1, &values[i]));
    return statement;
}

bool db_next(struct db *db, sqlite3_stmt *statement)
{
    if (!db_ok(db))
        return false;
    int status = sqlite3_step(statement);
    if (status != SQLITE_ROW && status != SQLITE_DONE)
        check(db, status);
    return status == SQLITE_ROW;
}

bool db_finish(struct db *db, sqlite3_stmt *statement)
{
    while (db_next(db, statement))
        continue;
    return db_ok(db);
}

int64_t db_first_integer(struct db *db, sqlite3_stmt *statement)
{
    if (!db_next(db, statement))
        return 0;
    int64_t number = sqlite3_column_int64(statement, 0);
    check(db, sqlite3_reset(statement));
    return number;
}

int64_t db_changes(const struct db *db)
{
    return sqlite3_changes64(db->handle);
}

int64_t db_inserted(const struct db *db)
{
    return sqlite3_last_insert_rowid(db->handle);
}

double db_column_real(sqlite3_stmt *row, int column)
{
    if (sqlite3_column_type(row, column) == SQLITE_NULL)
        return NAN;
    return sqlite3_column_double(row, column);
}

char *db_column_copy(struct db *db, sqlite3_stmt *row, int column)
{
    if (sqlite3_column_type(row, column) == SQLITE_NULL)
        return nullptr;
    const char *text = (const char *)sqlite3_column_text(row, column);
    char *copy = text ? strdup(text) : nullptr;
    db_require_memory(db, copy != nullptr);
    return copy;
}

void db_column_string(sqlite3_stmt *row, int column, char *text, size_t size)
{
    const char *stored = (const char *)sqlite3_column_text(row, column);
    g_strlcpy(text, stored ? stored : "", size);
}

struct cursor db_column_blob(sqlite3_stmt *row, int column)
{
    const void *data = sqlite3_column_blob(row, column);
    return (struct cursor){.next = data,
                           .left = data ? (size_t)sqlite3_column_bytes(row, column) : 0};
}

bool db_require_memory(struct db *db, bool allocated)
{
    return check(db, allocated ? SQLITE_OK : SQLITE_NOMEM);
}

int db_column_choice(sqlite3_stmt *row, int column, const char *const *names)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    int index = 0;
    while (names[index + 1] && g_strcmp0(names[index], text) != 0)
        index++;
    return index;
}

bool db_put_chunks(struct db *db, const char *insert, int64_t owner, const void *data, size_t size)
{
    for (size_t at = 0; at < size; at += CHUNK_BYTES)
        db_run(db, insert, db_integer(owner), db_integer(at / CHUNK_BYTES),
               db_blob((const char *)data + at, min_size(CHUNK_BYTES, size - at)));
    return db_ok(db);
}

bool db_get_chunks(struct db *db, sqlite3_stmt *statement, struct bytes *bytes)
{
    while (db_next(db, statement)) {
        struct cursor chunk = db_column_blob(statement, 0);
        bytes_put(bytes, chunk.next, chunk.left);
    }
    return db_require_memory(db, !bytes->failed);
}
