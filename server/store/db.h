/* Running SQL, for the files of server/store/ alone. A failure sticks to the connection, makes the
 * later calls do nothing, and is reported when the read or write ends; so nothing needs checking:
 *
 *     sqlite3_stmt *row = db_query(db, "SELECT size FROM things WHERE name = ?", db_text(name));
 *     while (db_next(db, row))
 *         total += sqlite3_column_int64(row, 0);
 *
 * Statements are cached by their text, which must come from a bounded set, and are reset when the
 * transaction ends or the same text runs again. Foreign keys are enforced. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"

#include <glib.h>
#include <sqlite3.h>
#include <stdint.h>

enum { DB_PAGE_BYTES = 8192, DB_BUSY_MS = 1000 };

struct db {
    sqlite3 *handle;
    GHashTable *statements; /* by their text */
    int status;             /* SQLITE_OK, or the primary code of the first failure */
    char message[200];
    struct store *store; /* a reader's, and the next reader that is idle there */
    struct db *next;
};

/* Always gives a connection to close; if it could not be opened, it has failed. */
struct db *db_open(const char *path, int flags);
void db_close(struct db *db);

/* Runs any number of statements, without caching them. */
bool db_script(struct db *db, const char *sql);

/* Ends every statement that is under way. */
void db_reset_statements(struct db *db);
/* Does that, and forgets the failure, if any, after putting it in `error`. */
bool db_settle(struct db *db, struct error *error);
/* Ends the transaction without its changes, if it is still open. */
void db_roll_back(struct db *db);

/* A parameter. Texts and blobs are borrowed until the statement's last step. */
struct db_value {
    int type; /* SQLite's; 0 ends a list */
    int64_t integer;
    double real;
    const void *data;
    size_t size;
};

/* NaN and a null text are stored as NULL. */
#define db_null() ((struct db_value){.type = SQLITE_NULL})
#define db_integer(value) ((struct db_value){.type = SQLITE_INTEGER, .integer = (int64_t)(value)})
#define db_real(value) ((struct db_value){.type = SQLITE_FLOAT, .real = (value)})
#define db_text(text) ((struct db_value){.type = SQLITE_TEXT, .data = (text)})
#define db_blob(start, length)                                                                     \
    ((struct db_value){.type = SQLITE_BLOB, .data = (start), .size = (length)})

/* db_query(db, sql, parameters...) gives a statement for db_next. */
#define db_query(db, ...) DB_QUERY(db, __VA_ARGS__, {})
#define DB_QUERY(db, sql, ...) db_bind(db, sql, (const struct db_value[]){__VA_ARGS__})
sqlite3_stmt *db_bind(struct db *db, const char *sql, const struct db_value *values);

/* Steps to the next row. False after the last, or on failure. */
bool db_next(struct db *db, sqlite3_stmt *statement);

/* db_run(db, sql, parameters...) runs a statement to its end. False on failure. */
#define db_run(db, ...) db_finish(db, db_query(db, __VA_ARGS__))
bool db_finish(struct db *db, sqlite3_stmt *statement);

/* db_number(db, sql, parameters...) gives the first column of the first row, or 0 if none. */
#define db_number(db, ...) db_first_integer(db, db_query(db, __VA_ARGS__))
int64_t db_first_integer(struct db *db, sqlite3_stmt *statement);

/* Whether nothing has failed in this transaction. */
bool db_ok(const struct db *db);
/* Fails the transaction unless an allocation succeeded. Returns db_ok. */
bool db_require_memory(struct db *db, bool allocated);
/* The rows that the last statement changed, and the rowid that the last INSERT gave. */
int64_t db_changes(const struct db *db);
int64_t db_inserted(const struct db *db);

/* A column of the current row. NULL reads as NaN, as NULL, as "" and as no bytes, in this order. */
double db_column_real(sqlite3_stmt *row, int column);
char *db_column_copy(struct db *db, sqlite3_stmt *row, int column); /* the caller frees it */
void db_column_string(sqlite3_stmt *row, int column, char *text, size_t size);
struct cursor db_column_blob(sqlite3_stmt *row, int column); /* valid until the next step */
/* The text's place among `names`, which end with NULL. One that is not there reads as the last. */
int db_column_choice(sqlite3_stmt *row, int column, const char *const *names);

/* Stores a blob of any size as rows of a megabyte. `insert` takes the owner, the part's number
 * from 0, and its bytes. */
bool db_put_chunks(struct db *db, const char *insert, int64_t owner, const void *data, size_t size);
/* Appends the first column of every row of `statement` to `bytes`. */
bool db_get_chunks(struct db *db, sqlite3_stmt *statement, struct bytes *bytes);
