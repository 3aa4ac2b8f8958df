/* Converts the blobs of descentd 0.1.0, which were C structs as they lay in memory, to archives.
 * Nothing else knows those layouts. It runs while the store opens, so it has its own SQL. */
#pragma once

#include "server/store/db.h"

/* The last schema version that had them. */
enum { LEGACY_LAST_VERSION = 5 };

/* Call once, in the transaction of the SQL migrations and after them. It holds one part of one item
 * in memory at a time. An item that is damaged is logged, and reads as damaged afterwards; any
 * other failure sticks to the connection. */
void legacy_convert(struct db *db);

/* Before the schema changes: at most how many bytes the new models add to the database. */
int64_t legacy_added_bytes(struct db *db);
