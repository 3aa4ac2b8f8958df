/* Holds a body: in memory while it is small, and then in an unlinked file in the data folder. */
#pragma once

#include "core/base/bytes.h"
#include "server/http/request.h"

struct spool {
    struct body body; /* complete after spool_finish */
    const char *folder;
    int file;             /* -1 until it is needed */
    struct bytes pending; /* not yet in the file */
    bool mapped;
};

struct spool spool_empty(const char *folder);
bool spool_add(struct spool *spool, const char *data, size_t size, struct error *error);
/* Makes the body readable, by mapping the file if there is one. */
bool spool_finish(struct spool *spool, struct error *error);
void spool_clear(struct spool *spool);
