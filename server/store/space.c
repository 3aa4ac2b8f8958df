#include "server/store/space.h"

#include "server/store/db.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* It outlives the daemon, as even opening the database needs room. Its blocks lie past its end, so
 * copies of the folder don't carry them. */
#define RESERVE_NAME "descentd.reserve"

enum {
    RESERVE_BYTES = 16 << 20, /* or an eighth of a small disk */
    FREE_PAGES_KEPT = 32,     /* too few to be worth a checkpoint */
    READER_WAIT_MS = 100,
};

/* The reserve has room for a full WAL to be copied into the file, and for some more. */
static int wal_limit(const struct disk_space *space)
{
    return (int)(space->reserve_bytes / 2 / DB_PAGE_BYTES) + 1;
}

/* Also turns off SQLite's own checkpoints, which never wait for readers and so can starve. */
static int note_wal_pages(void *context, sqlite3 *handle, const char *name, int pages)
{
    (void)handle, (void)name;
    struct disk_space *space = context;
    space->wal_pages = pages;
    return SQLITE_OK;
}

/* Keeps whatever it gets, or a program that is filling the disk would take that too. */
static bool hold_reserve(struct disk_space *space)
{
    for (int64_t piece = space->reserve_bytes; space->held_bytes < space->reserve_bytes;) {
        piece = MIN(piece, space->reserve_bytes - space->held_bytes);
        if (fallocate(space->reserve, FALLOC_FL_KEEP_SIZE, space->held_bytes, piece) == 0)
            space->held_bytes += piece;
        else if (errno != ENOSPC && errno != EDQUOT)
            return true; /* this file system keeps no reserves */
        else if ((piece /= 2) < DB_PAGE_BYTES)
            return false;
    }
    return true;
}

/* Lets go of the reserve if the disk is short, for work that will give more back. */
static void make_room(struct disk_space *space)
{
    struct statvfs disk;
    if (fstatvfs(space->reserve, &disk) == 0 &&
        disk.f_bavail * disk.f_frsize < (uint64_t)space->reserve_bytes &&
        ftruncate(space->reserve, 0) == 0)
        space->held_bytes = 0;
}

void space_release_reserve(int folder)
{
    unlinkat(folder, RESERVE_NAME, 0);
}

void space_open(struct disk_space *space, struct db *db, int folder)
{
    *space = (struct disk_space){.db = db, .reserve_bytes = RESERVE_BYTES};
    struct statvfs disk;
    if (fstatvfs(folder, &disk) == 0 && disk.f_blocks)
        space->reserve_bytes = (int64_t)MIN(RESERVE_BYTES, disk.f_blocks * disk.f_frsize / 8);
    space->reserve = openat(folder, RESERVE_NAME, O_CREAT | O_RDWR | O_CLOEXEC, 0600);
    space->checkpoint_at = wal_limit(space);
    sqlite3_wal_hook(db->handle, note_wal_pages, space);
    g_autofree char *limit =
        g_strdup_printf("PRAGMA journal_size_limit = %d", (int)space->reserve_bytes);
    db_script(db, limit);
}

bool space_admit(struct disk_space *space, bool frees_space, struct error *error)
{
    if (frees_space)
        make_room(space);
    if (frees_space || hold_reserve(space))
        return true;
    return error_set(error, ERROR_DISK_FULL, "disk_full",
                     "the data folder's disk is full; make room, or delete jobs or data sets, and "
                     "try again");
}

/* Waits briefly for readers, as ours are short. If one stays, tries again a WAL's length later. */
static void checkpoint(struct disk_space *space, int mode)
{
    sqlite3 *handle = space->db->handle;
    sqlite3_busy_timeout(handle, READER_WAIT_MS);
    int status = sqlite3_wal_checkpoint_v2(handle, NULL, mode, NULL, NULL);
    sqlite3_busy_timeout(handle, DB_BUSY_MS);
    if (status == SQLITE_OK)
        space->wal_pages = 0;
    space->checkpoint_at = space->wal_pages + wal_limit(space);
}

void space_recover(struct disk_space *space)
{
    checkpoint(space, SQLITE_CHECKPOINT_TRUNCATE);
}

bool space_tidy(struct disk_space *space)
{
    struct db *db = space->db;
    if (space->wal_pages >= space->checkpoint_at)
        checkpoint(space, SQLITE_CHECKPOINT_RESTART);
    int64_t free_pages = db_number(db, "PRAGMA freelist_count");
    if (free_pages > (space->shrinking ? 0 : FREE_PAGES_KEPT)) {
        g_autofree char *step =
            g_strdup_printf("PRAGMA incremental_vacuum(%d)", wal_limit(space) / 4 + 1);
        make_room(space);
        space->shrinking = db_script(db, step);
    } else if (space->shrinking) {
        space->shrinking = false;
        checkpoint(space, SQLITE_CHECKPOINT_TRUNCATE);
    }
    struct error ignored; /* the next write brings another try */
    if (!db_settle(db, &ignored)) {
        space->shrinking = false;
        space_recover(space);
    }
    if (!space->shrinking)
        hold_reserve(space);
    return space->shrinking;
}

void space_close(struct disk_space *space)
{
    make_room(space);
    checkpoint(space, SQLITE_CHECKPOINT_TRUNCATE);
    hold_reserve(space);
    if (space->reserve >= 0)
        close(space->reserve);
}
