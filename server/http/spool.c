#include "server/http/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Bounds what a connection can hold in memory. */
enum { MAX_PENDING = 128 << 10 };

struct spool spool_empty(const char *folder)
{
    return (struct spool){.file = -1, .folder = folder};
}

static bool fail_from_errno(struct error *error)
{
    if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)
        return error_set(error, ERROR_DISK_FULL, "disk_full",
                         "the data folder's disk has no room for this body; free some space");
    return error_set(error, ERROR_INTERNAL, "internal", "can't hold the body in a file: %m");
}

static int open_unlinked(const char *folder)
{
    g_autofree char *path = g_build_filename(folder, "upload-XXXXXX", NULL);
    int file = mkostemp(path, O_CLOEXEC);
    if (file >= 0)
        unlink(path);
    return file;
}

static bool flush(struct spool *spool, struct error *error)
{
    if (spool->file < 0 && (spool->file = open_unlinked(spool->folder)) < 0)
        return fail_from_errno(error);
    for (size_t done = 0; done < spool->pending.size;) {
        ssize_t written =
            write(spool->file, spool->pending.data + done, spool->pending.size - done);
        if (written < 0)
            return fail_from_errno(error);
        done += written;
    }
    spool->pending.size = 0;
    return true;
}

bool spool_add(struct spool *spool, const char *data, size_t size, struct error *error)
{
    if (spool->pending.size + size > MAX_PENDING && !flush(spool, error))
        return false;
    bytes_put(&spool->pending, data, size);
    spool->body.size += size;
    return !spool->pending.failed || error_no_memory(error);
}

bool spool_finish(struct spool *spool, struct error *error)
{
    struct body *body = &spool->body;
    if (spool->file < 0) {
        body->data = body->size ? (const char *)spool->pending.data : "";
        return true;
    }
    if (!flush(spool, error))
        return false;
    void *data = mmap(NULL, body->size, PROT_READ, MAP_SHARED, spool->file, 0);
    if (data == MAP_FAILED)
        return error_no_memory(error);
    body->data = data;
    spool->mapped = true;
    return true;
}

void spool_clear(struct spool *spool)
{
    if (spool->mapped)
        munmap((void *)spool->body.data, spool->body.size);
    if (spool->file >= 0)
        close(spool->file);
    free(spool->pending.data);
    *spool = spool_empty(spool->folder);
}
