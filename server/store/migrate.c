#include "server/store/migrate.h"

#include "core/base/numbers.h"
#include "server/base/log.h"
#include "server/store/db.h"
#include "server/store/legacy.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

enum { APPLICATION_ID = 0x44534344 /* "DSCD" */ };
enum { COMMIT_BYTES = 16 * DB_PAGE_BYTES }; /* more than a commit adds once the cache is flushed */

/* A file's user_version is how many of these it has run. */
static const char *const migrations[] = {
#include "migrations.inc"
};

static bool read_version(struct db *db, const char *path, int64_t *version, struct error *error)
{
    int64_t application = db_number(db, "PRAGMA application_id");
    *version = db_number(db, "PRAGMA user_version");
    bool blank = !application && !*version && !db_number(db, "SELECT count(*) FROM sqlite_schema");
    bool readable = db->status != SQLITE_NOTADB;
    if (readable && !db_settle(db, error))
        return false;
    if (!readable || *version < 0 || (application != APPLICATION_ID && !blank))
        return error_set(error, ERROR_CONFLICT, "foreign_database",
                         "%s is not a descentd database; move it away, or choose another "
                         "--data-dir",
                         path);
    if (*version > (int64_t)COUNT_OF(migrations))
        return error_set(error, ERROR_CONFLICT, "newer_database",
                         "%s was written by a newer descentd (schema %" PRId64
                         ", and this one knows %zu); upgrade, or choose another --data-dir",
                         path, *version, COUNT_OF(migrations));
    return true;
}

static void configure(struct db *db, bool blank)
{
    /* These two are ignored once the file is in WAL mode. */
    g_autofree char *layout =
        g_strdup_printf("PRAGMA page_size = %d; PRAGMA auto_vacuum = INCREMENTAL", DB_PAGE_BYTES);
    if (blank)
        db_script(db, layout);
    /* Debian's default of secure_delete would write everything that is deleted once more. */
    db_script(db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                  "PRAGMA foreign_keys = ON; PRAGMA secure_delete = OFF");
}

static int64_t database_bytes(struct db *db)
{
    return db_number(db, "PRAGMA page_count") * db_number(db, "PRAGMA page_size");
}

/* The WAL gives its room back only once it has been copied into the file, so a commit after which
 * the file can't grow would leave the disk full for good. */
static bool has_room_to_grow(struct db *db, const char *path)
{
    struct stat file;
    struct statvfs disk;
    int status = sqlite3_db_cacheflush(db->handle);
    if (status != SQLITE_OK && status != SQLITE_BUSY)
        return false;
    return stat(path, &file) != 0 || statvfs(path, &disk) != 0 || !disk.f_blocks ||
           database_bytes(db) - file.st_size + COMMIT_BYTES <=
               (int64_t)(disk.f_bavail * disk.f_frsize);
}

/* All or nothing, so that the version before still opens the file after any failure. */
static bool upgrade(struct db *db, const char *path, size_t version, struct error *error)
{
    g_autofree char *stamp =
        g_strdup_printf("PRAGMA application_id = %d; PRAGMA user_version = %zu", APPLICATION_ID,
                        COUNT_OF(migrations));
    db_script(db, "BEGIN IMMEDIATE");
    for (size_t next = version; next < COUNT_OF(migrations); next++)
        db_script(db, migrations[next]);
    if (version <= LEGACY_LAST_VERSION)
        legacy_convert(db);
    bool out_of_room = db_script(db, stamp) && version && !has_room_to_grow(db, path);
    if (!out_of_room)
        db_script(db, "COMMIT");
    bool ok = db_settle(db, error) &&
              (!out_of_room || error_set(error, ERROR_DISK_FULL, "disk_full", "the disk is full"));
    db_roll_back(db);
    return ok;
}

static void empty_wal(struct db *db)
{
    sqlite3_wal_checkpoint_v2(db->handle, nullptr, SQLITE_CHECKPOINT_TRUNCATE, nullptr, nullptr);
}

/* The writing thread later gives back the pages that this frees. */
static bool upgrade_in_use(struct db *db, const char *path, size_t version, struct error *error)
{
    /* The WAL may get a copy of every page, and what is converted may grow a little. What is added
     * lies in both the WAL and the file. */
    int64_t added = version <= LEGACY_LAST_VERSION ? legacy_added_bytes(db) : 0;
    int64_t room_mib = ((database_bytes(db) / 4 * 5 + 2 * added) >> 20) + 2;
    log_info("converting %s from schema %zu to %zu, which needs up to %" PRId64
             " MiB of free space for a while",
             path, version, COUNT_OF(migrations), room_mib);
    empty_wal(db);
    bool ok = upgrade(db, path, version, error);
    empty_wal(db);
    if (ok)
        log_info("converted %s", path);
    else if (error->kind == ERROR_DISK_FULL)
        return error_set(
            error, ERROR_DISK_FULL, "disk_full",
            "can't convert %s, as its disk is full or refused a write; nothing is lost: "
            "make sure that %" PRId64 " MiB are free, and start again",
            path, room_mib);
    return ok;
}

bool migrate(struct db *db, const char *path, struct error *error)
{
    if (!db_ok(db))
        return error_set(error, ERROR_INTERNAL, "database_failed", "can't open %s: %s", path,
                         db->message);
    /* Closing would otherwise copy a stranger's WAL into the file. */
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
    int64_t version;
    if (!read_version(db, path, &version, error))
        return false;
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);
    configure(db, version == 0);
    if (version == (int64_t)COUNT_OF(migrations))
        return db_settle(db, error);
    return (version ? upgrade_in_use : upgrade)(db, path, (size_t)version, error);
}
