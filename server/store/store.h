/* The database: one SQLite file, one thread that writes it, and any number that read. Files under
 * server/store/ hold the SQL, written with db.h; the rest only passes `struct db` along. */
#pragma once

#include "core/base/error.h"

#include <semaphore.h>
#include <stdint.h>

struct db; /* a connection, inside a transaction */
struct store;

/* Locks `folder`, which must exist, and creates or upgrades descentd.db in it. A second daemon, a
 * newer schema and another program's file are refused, and the file is left as it was. */
struct store *store_open(const char *folder, struct error *error);
/* Finishes the writes that are waiting. No read may be open. Takes NULL. */
void store_close(struct store *store);

/* Opens a read-only snapshot for the calling thread. Keep it short, and never hold it while waiting
 * for a client: the WAL can't shrink meanwhile. A failure shows in store_read_end. */
struct db *store_read(struct store *store);
/* Ends the read and returns `ok`, unless SQLite failed, which then replaces `error`. */
bool store_read_end(struct db *db, bool ok, struct error *error);

/* Runs on the writing thread, all or nothing: it is undone if it returns false or SQLite fails.
 * Every other write waits for it, so prepare the data first and keep it to some megabytes. */
typedef bool store_change(struct db *db, void *context, struct error *error);

/* Returns once the change is synced to disk. Changes that arrive together share one sync. */
bool store_write(struct store *store, store_change *change, void *context, struct error *error);
/* The same without the sync: the change survives a crash of the daemon, and a power loss too once
 * any later store_write has returned. */
bool store_write_unsynced(struct store *store, store_change *change, void *context,
                          struct error *error);

/* store_write for a change that frees space or stops work. On a full disk, only these go through,
 * in room that is kept for them. */
bool store_write_freeing(struct store *store, store_change *change, void *context,
                         struct error *error);

enum write_kind { WRITE_SYNCED, WRITE_UNSYNCED, WRITE_FREEING };

/* A write that its caller does not wait for. Writes are applied in the order of submission. */
struct store_request {
    store_change *change;
    /* Called on the writing thread after the commit, with NULL, or with why it failed. It may free
     * the request, and must not wait for another write. */
    void (*done)(void *context, const struct error *failure);
    void *context;
    enum write_kind kind;
    struct store_request *next; /* the rest is the store's */
    struct error error;
    sem_t finished;
};

void store_submit(struct store *store, struct store_request *request);
/* Waits for a submitted request that has no `done`. Call it exactly once. */
bool store_await(struct store_request *request, struct error *error);

/* Whether the last write failed for lack of room, or from a fault of the disk. */
bool store_is_failing(const struct store *store);

/* Makes a consistent copy of the database and returns a descriptor of it, or -1. The copy has no
 * name, so closing the descriptor gives its space back. */
int store_backup(struct store *store, struct error *error);
