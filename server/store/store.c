#include "server/store/connection.h"
#include "server/store/migrate.h"
#include "server/store/space.h"
#include "server/store/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/file.h>
#include <unistd.h>

#define BACKUP_NAME "backup.tmp"

struct store {
    int folder; /* locked for as long as it is open */
    char *path, *backup_path;
    struct db *writing;
    struct writer *writer;
    pthread_mutex_t backup_lock, readers_lock;
    struct db *idle_readers;
};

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

struct store *store_open(const char *folder, struct error *error)
{
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0); /* or every allocation takes a global lock */
    struct store *store = g_new(struct store, 1);
    *store = (struct store){.backup_lock = PTHREAD_MUTEX_INITIALIZER,
                            .readers_lock = PTHREAD_MUTEX_INITIALIZER};
    /* An absolute path can't be mistaken for a file: URI. */
    g_autofree char *here = g_get_current_dir();
    const char *base = g_path_is_absolute(folder) ? "/" : here;
    store->path = g_build_filename(base, folder, "descentd.db", NULL);
    store->backup_path = g_build_filename(base, folder, BACKUP_NAME, NULL);
    if (!lock_folder(store, folder, error))
        goto failed;
    space_release_reserve(store->folder);
    store->writing = db_open(store->path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
    if (!migrate(store->writing, store->path, error))
        goto failed;
    remove_backup(store);
    store->writer = writer_start(store->writing, store->folder, error);
    if (store->writer)
        return store;
failed:
    store_close(store);
    return NULL;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    if (store->writer)
        writer_stop(store->writer);
    for (struct db *reader; (reader = store->idle_readers);) {
        store->idle_readers = reader->next;
        db_close(reader);
    }
    /* The last connection to close moves the WAL into the file, if it can write. */
    if (store->writing)
        db_close(store->writing);
    if (store->folder >= 0)
        close(store->folder);
    pthread_mutex_destroy(&store->backup_lock);
    pthread_mutex_destroy(&store->readers_lock);
    g_free(store->path);
    g_free(store->backup_path);
    g_free(store);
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

void store_submit(struct store *store, struct store_request *request)
{
    writer_submit(store->writer, request);
}

bool store_is_failing(const struct store *store)
{
    return writer_is_failing(store->writer);
}

struct awaited {
    store_change *change;
    void *context;
    sem_t done;
};

static bool change_awaited(struct db *db, void *context, struct error *error)
{
    const struct awaited *awaited = context;
    return awaited->change(db, awaited->context, error);
}

static void wake_awaited(void *context, const struct error *failure)
{
    (void)failure;
    struct awaited *awaited = context;
    sem_post(&awaited->done);
}

static bool write_and_wait(struct store *store, enum write_kind kind, store_change *change,
                           void *context, struct error *error)
{
    struct awaited awaited = {.change = change, .context = context};
    struct store_request request = {
        .change = change_awaited, .done = wake_awaited, .context = &awaited, .kind = kind};
    sem_init(&awaited.done, 0, 0);
    store_submit(store, &request);
    while (sem_wait(&awaited.done) != 0)
        continue;
    sem_destroy(&awaited.done);
    if (request.error.kind != ERROR_NONE)
        *error = request.error;
    return request.error.kind == ERROR_NONE;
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
