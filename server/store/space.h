/* Looking after disk space, on the writing thread: it keeps the WAL short, gives free pages back,
 * and holds a reserve, because even deleting needs room. */
#pragma once

#include "server/store/db.h"

struct disk_space {
    struct db *db;
    int reserve; /* a descriptor, or -1 if the file could not be made */
    int64_t reserve_bytes, held_bytes;
    int wal_pages, checkpoint_at;
    bool shrinking; /* free pages are being given back */
};

/* Before the database is opened: gives it the room that the last daemon kept. */
void space_release_reserve(int folder);
void space_open(struct disk_space *space, struct db *db, int folder);
/* Writes the WAL back, and leaves the reserve for the next start. */
void space_close(struct disk_space *space);

/* Before a write: refuses it if it would take the reserve, or makes room if it frees space. */
bool space_admit(struct disk_space *space, bool frees_space, struct error *error);
/* After a write that the disk refused: gives back what it took. */
void space_recover(struct disk_space *space);
/* Between transactions: does a short piece of housekeeping, and tells whether more is due. */
bool space_tidy(struct disk_space *space);
