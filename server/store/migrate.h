/* Bringing a database to this build's schema. */
#pragma once

#include "server/store/db.h"

/* Takes a new writing connection, sets it up, and runs the migrations that the file lacks and the
 * conversion of its blobs in one transaction. Changes nothing in a file that is newer than this
 * build, or not ours. */
bool migrate(struct db *db, const char *path, struct error *error);
