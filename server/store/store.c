#include "server/store/store.h"

#include "server/base/thread.h"
#include "server/store/db.h"
#include "server/store/migrate.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define BACKUP_NAME "backup.tmp"

struct store {
    int folder; /* locked for as long as it is open */
    char *path, *backup_path;
    pthread_mutex_t backup_lock, readers_lock;
    struct db *idle_readers;

    /* The one thread that writes and checkpoints. SQLite before 3.51.3 can corrupt a file when two
     * connections share that work. */
    pthread_t writer;
    struct db *db;
    bool syncing; /* how the connection is set */
    atomic_bool failing;
    int reserve; /* a descriptor, or -1 if the file could not be made */
    int64_t reserve_bytes, held_bytes;
    int wal_pages, checkpoint_at;
    bool shrinking; /* free pages are being given back */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t submitted;
    struct store_request *waiting, **end;
    bool stopping;
};

/* Disk space. The writing thread keeps the WAL short, gives free pages back, and holds a reserve,
 * because even deleting needs room. */

/* This outlives the daemon, as even opening the database needs room. Its blocks lie past its end,
 * so copies of the folder don't carry them. */
#define RESERVE_NAME "descentd.reserve"

enum {
    RESERVE_BYTES = 16 << 20, /* or an eighth of a small disk */
    FREE_PAGES_KEPT = 32,     /* too few to be worth a checkpoint */
    READER_WAIT_MS = 100,
};

/* The reserve has room for a full WAL to be copied into the file, and for some more. */
static int wal_limit(const struct store *store)
{
    return (int)(store->reserve_bytes / 2 / DB_PAGE_BYTES) + 1;
}

/* Also turns off SQLite's own checkpoints, which never wait for readers and so can starve. */
static int note_wal_pages(void *context, [[maybe_unused]] sqlite3 *handle,
                          [[maybe_unused]] const char *name, int pages)
{
    struct store *store = context;
    store->wal_pages = pages;
    return SQLITE_OK;
}

/* Keeps whatever it gets, or a program that is filling the disk would take that too. */
static bool hold_reserve(struct store *store)
{
    for (int64_t piece = store->reserve_bytes; store->held_bytes < store->reserve_bytes;) {
        piece = MIN(piece, store->reserve_bytes - store->held_bytes);
        if (fallocate(store->reserve, FALLOC_FL_KEEP_SIZE, store->held_bytes, piece) == 0)
            store->held_bytes += piece;
        else if (errno != ENOSPC && errno != EDQUOT)
            return true; /* this file system keeps no reserves */
        else if ((piece /= 2) < DB_PAGE_BYTES)
            return false;
    }
    return true;
}

/* Lets go of the reserve if the disk is short, for work that will give more back. */
static void make_room(struct store *store)
{
    struct statvfs disk;
    if (fstatvfs(store->reserve, &disk) == 0 &&
        disk.f_bavail * disk.f_frsize < (uint64_t)store->reserve_bytes &&
        ftruncate(store->reserve, 0) == 0)
        store->held_bytes = 0;
}

static void space_open(struct store *store)
{
    store->reserve_bytes = RESERVE_BYTES;
    struct statvfs disk;
    if (fstatvfs(store->folder, &disk) == 0 && disk.f_blocks)
        store->reserve_bytes = (int64_t)MIN(RESERVE_BYTES, disk.f_blocks * disk.f_frsize / 8);
    store->reserve = openat(store->folder, RESERVE_NAME, O_CREAT | O_RDWR | O_CLOEXEC, 0600);
    store->checkpoint_at = wal_limit(store);
    sqlite3_wal_hook(store->db->handle, note_wal_pages, store);
    g_autofree char *limit =
        g_strdup_printf("PRAGMA journal_size_limit = %d", (int)store->reserve_bytes);
    db_script(store->db, limit);
}

/* Before a write: refuses it if it would take the reserve, or makes room if it frees space. */
static bool space_admit(struct store *store, bool frees_space, struct error *error)
{
    if (frees_space)
        make_room(store);
    if (frees_space || hold_reserve(store))
        return true;
    return error_set(error, ERROR_DISK_FULL, "disk_full",
                     "the data folder's disk is full; make room, or delete jobs or data sets, and "
                     "try again");
}

/* Waits briefly for readers, as ours are short. If one stays, tries again a WAL's length later. */
static void checkpoint(struct store *store, int mode)
{
    sqlite3 *handle = store->db->handle;
    sqlite3_busy_timeout(handle, READER_WAIT_MS);
    int status = sqlite3_wal_checkpoint_v2(handle, nullptr, mode, nullptr, nullptr);
    sqlite3_busy_timeout(handle, DB_BUSY_MS);
    if (status == SQLITE_OK)
        store->wal_pages = 0;
    store->checkpoint_at = store->wal_pages + wal_limit(store);
}

/* Between transactions: does a short piece of housekeeping, and tells whether more is due. */
static bool space_tidy(struct store *store)
{
    struct db *db = store->db;
    if (store->wal_pages >= store->checkpoint_at)
        checkpoint(store, SQLITE_CHECKPOINT_RESTART);
    int64_t free_pages = db_number(db, "PRAGMA freelist_count");
    if (free_pages > (store->shrinking ? 0 : FREE_PAGES_KEPT)) {
        g_autofree char *step =
            g_strdup_printf("PRAGMA incremental_vacuum(%d)", wal_limit(store) / 4 + 1);
        make_room(store);
        store->shrinking = db_script(db, step);
    } else if (store->shrinking) {
        store->shrinking = false;
        checkpoint(store, SQLITE_CHECKPOINT_TRUNCATE);
    }
    struct error ignored; /* the next write brings another try */
    if (!db_settle(db, &ignored)) {
        store->shrinking = false;
        checkpoint(store, SQLITE_CHECKPOINT_TRUNCATE);
    }
    if (!store->shrinking)
        hold_reserve(store);
    return store->shrinking;
}

/* Writes the WAL back, and leaves the reserve for the next start. */
static void space_close(struct store *store)
{
    make_room(store);
    checkpoint(store, SQLITE_CHECKPOINT_TRUNCATE);
    hold_reserve(store);
    if (store->reserve >= 0)
        close(store->reserve);
}

/* Writing and reading */

static bool has_failed(const struct store_request *request)
{
    return request->error.kind != ERROR_NONE;
}

/* Other writes take the reserve back, so one that may need its room never commits with them. */
static bool may_join(const struct store_request *request, const struct store_request *group)
{
    return request && (request->kind == WRITE_FREEING) == (group->kind == WRITE_FREEING);
}

static void begin(struct store *store, const struct store_request *group)
{
    bool syncing = false;
    for (const struct store_request *each = group; may_join(each, group); each = each->next)
        syncing |= each->kind != WRITE_UNSYNCED;
    if (syncing != store->syncing &&
        db_script(store->db, syncing ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL"))
        store->syncing = syncing;
    db_run(store->db, "BEGIN IMMEDIATE");
}

static bool run_change(struct db *db, struct store_request *request)
{
    bool ok = db_ok(db) && request->change(db, request->context, &request->error);
    ok = db_settle(db, &request->error) && ok;
    if (ok)
        request->error.kind = ERROR_NONE;
    else if (!has_failed(request))
        return error_set(&request->error, ERROR_INTERNAL, "internal", "a write failed");
    return ok;
}

/* Adds a change to the open transaction. False if that has been lost, with all that it held. A
 * savepoint copies every page that is overwritten, so the first change goes without. */
static bool apply(struct db *db, struct store_request *request, bool first)
{
    if (first)
        return run_change(db, request);
    db_run(db, "SAVEPOINT change");
    if (!run_change(db, request)) {
        if (sqlite3_get_autocommit(db->handle))
            return false;
        db_run(db, "ROLLBACK TO change");
    }
    db_run(db, "RELEASE change");
    return db_settle(db, &request->error);
}

/* Commits as many requests as share one transaction, and returns the rest. */
static struct store_request *commit_group(struct store *store, struct store_request *group)
{
    struct db *db = store->db;
    struct error failure = {};
    struct store_request *rest = group;
    begin(store, group);
    for (bool first = true; may_join(rest, group) && !failure.kind; rest = rest->next) {
        if (!space_admit(store, rest->kind == WRITE_FREEING, &rest->error))
            continue;
        if (!apply(db, rest, first))
            failure = rest->error;
        first = false;
    }
    if (!failure.kind) {
        db_run(db, "COMMIT");
        db_settle(db, &failure);
    }
    if (failure.kind)
        db_roll_back(db);
    if (failure.kind == ERROR_DISK_FULL)
        checkpoint(store, SQLITE_CHECKPOINT_TRUNCATE); /* gives back what it took */

    while (group != rest) {
        struct store_request *request = group;
        group = request->next;
        if (!has_failed(request) && failure.kind)
            request->error = failure;
        if (!has_failed(request) || request->error.kind == ERROR_DISK_FULL)
            store->failing = has_failed(request);
        if (request->done)
            request->done(request->context, has_failed(request) ? &request->error : nullptr);
        else
            sem_post(&request->finished);
    }
    return rest;
}

/* Takes all the requests that are waiting. False when it is time to stop. */
static bool take(struct store *store, bool wait, struct store_request **requests)
{
    pthread_mutex_lock(&store->lock);
    while (wait && !store->waiting && !store->stopping)
        pthread_cond_wait(&store->submitted, &store->lock);
    *requests = store->waiting;
    store->waiting = nullptr;
    store->end = &store->waiting;
    bool going = *requests || !store->stopping;
    pthread_mutex_unlock(&store->lock);
    return going;
}

static void *write_forever(void *context)
{
    struct store *store = context;
    struct store_request *requests;
    for (bool untidy = true; take(store, !untidy, &requests);) {
        while (requests)
            requests = commit_group(store, requests);
        untidy = space_tidy(store);
    }
    return nullptr;
}

void store_submit(struct store *store, struct store_request *request)
{
    if (!request->done)
        sem_init(&request->finished, 0, 0);
    request->next = nullptr;
    request->error.kind = ERROR_NONE;
    pthread_mutex_lock(&store->lock);
    *store->end = request;
    store->end = &request->next;
    pthread_cond_signal(&store->submitted);
    pthread_mutex_unlock(&store->lock);
}

bool store_is_failing(const struct store *store)
{
    return store->failing;
}

/* The folder is locked and not the file: closing any descriptor of that drops SQLite's locks. */
static bool lock_folder(struct store *store, const char *folder, struct error *error)
{
    store->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->folder >= 0 && flock(store->folder, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        return error_set(error, ERROR_CONFLICT, "folder_in_use",
                         "another descentd is using %s; stop it, or choose another --data-dir",
                         folder);
    return error_set(error, ERROR_INTERNAL, "database_failed", "can't lock %s: %s", folder,
                     g_strerror(errno));
}

static void remove_backup(const struct store *store)
{
    unlinkat(store->folder, BACKUP_NAME, 0);
    unlinkat(store->folder, BACKUP_NAME "-journal", 0);
}

static void store_free(struct store *store)
{
    for (struct db *reader; (reader = store->idle_readers);) {
        store->idle_readers = reader->next;
        db_close(reader);
    }
    /* The last connection to close moves the WAL into the file, if it can write. */
    if (store->db)
        db_close(store->db);
    if (store->folder >= 0)
        close(store->folder);
    pthread_mutex_destroy(&store->backup_lock);
    pthread_mutex_destroy(&store->readers_lock);
    pthread_mutex_destroy(&store->lock);
    pthread_cond_destroy(&store->submitted);
    g_free(store->path);
    g_free(store->backup_path);
    g_free(store);
}

struct store *store_open(const char *folder, struct error *error)
{
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0); /* or every allocation takes a global lock */
    struct store *store = g_new(struct store, 1);
    *store = (struct store){.backup_lock = PTHREAD_MUTEX_INITIALIZER,
                            .readers_lock = PTHREAD_MUTEX_INITIALIZER,
                            .syncing = true,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .submitted = PTHREAD_COND_INITIALIZER,
                            .end = &store->waiting};
    /* An absolute path can't be mistaken for a file: URI. */
    g_autofree char *here = g_get_current_dir();
    const char *base = g_path_is_absolute(folder) ? "/" : here;
    store->path = g_build_filename(base, folder, "descentd.db", nullptr);
    store->backup_path = g_build_filename(base, folder, BACKUP_NAME, nullptr);
    if (!lock_folder(store, folder, error))
        goto failed;
    unlinkat(store->folder, RESERVE_NAME, 0); /* the room that the last daemon kept for this */
    store->db = db_open(store->path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
    if (!migrate(store->db, store->path, error))
        goto failed;
    remove_backup(store);
    space_open(store);
    if (thread_start(&store->writer, write_forever, store, "the writer", error))
        return store;
    space_close(store);
failed:
    store_free(store);
    return nullptr;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    pthread_mutex_lock(&store->lock);
    store->stopping = true;
    pthread_cond_signal(&store->submitted);
    pthread_mutex_unlock(&store->lock);
    pthread_join(store->writer, nullptr);
    space_close(store);
    store_free(store);
}

struct db *store_read(struct store *store)
{
    pthread_mutex_lock(&store->readers_lock);
    struct db *db = store->idle_readers;
    if (db)
        store->idle_readers = db->next;
    pthread_mutex_unlock(&store->readers_lock);
    if (!db) {
        db = db_open(store->path, SQLITE_OPEN_READONLY);
        db->store = store;
        db_script(db, "PRAGMA cache_size = -1024"); /* KiB; every commit empties it anyway */
    }
    db_run(db, "BEGIN");
    return db;
}

bool store_read_end(struct db *db, bool ok, struct error *error)
{
    db_run(db, "COMMIT");
    if (!db_settle(db, error)) {
        db_close(db);
        return false;
    }
    struct store *store = db->store;
    pthread_mutex_lock(&store->readers_lock);
    db->next = store->idle_readers;
    store->idle_readers = db;
    pthread_mutex_unlock(&store->readers_lock);
    return ok;
}

bool store_await(struct store_request *request, struct error *error)
{
    while (sem_wait(&request->finished) != 0)
        continue;
    sem_destroy(&request->finished);
    if (has_failed(request))
        *error = request->error;
    return !has_failed(request);
}

static bool write_and_wait(struct store *store, enum write_kind kind, store_change *change,
                           void *context, struct error *error)
{
    struct store_request request = {.change = change, .context = context, .kind = kind};
    store_submit(store, &request);
    return store_await(&request, error);
}

bool store_write(struct store *store, store_change *change, void *context, struct error *error)
{
    return write_and_wait(store, WRITE_SYNCED, change, context, error);
}

bool store_write_unsynced(struct store *store, store_change *change, void *context,
                          struct error *error)
{
    return write_and_wait(store, WRITE_UNSYNCED, change, context, error);
}

bool store_write_freeing(struct store *store, store_change *change, void *context,
                         struct error *error)
{
    return write_and_wait(store, WRITE_FREEING, change, context, error);
}

int store_backup(struct store *store, struct error *error)
{
    int copy = -1;
    pthread_mutex_lock(&store->backup_lock);
    struct db *db = db_open(store->path, SQLITE_OPEN_READONLY);
    db_run(db, "VACUUM INTO ?", db_text(store->backup_path));
    if (db_settle(db, error)) {
        copy = openat(store->folder, BACKUP_NAME, O_RDONLY | O_CLOEXEC);
        if (copy < 0)
            error_record(error, ERROR_INTERNAL, "backup_failed", "", "can't open the copy: %s",
                         g_strerror(errno));
    }
    db_close(db);
    remove_backup(store);
    pthread_mutex_unlock(&store->backup_lock);
    return copy;
}
