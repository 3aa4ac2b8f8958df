#include "server/executors/remote/cache.h"

#include "server/executors/remote/wire.h"

#include <fcntl.h>
#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { KEPT_SECONDS = 7 * 24 * 3600 };

/* Every version's copies have the stem in their names. Only those with this suffix can be read. */
#define SUFFIX_STEM ".dataset"
#define SUFFIX SUFFIX_STEM "-v2"

/* Opening a copy touches it, so only unused ones grow old. */
static void drop_old_copies(const char *folder)
{
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        struct stat file;
        if (strstr(name, SUFFIX_STEM) && stat(path, &file) == 0 &&
            file.st_mtime < time(NULL) - KEPT_SECONDS)
            unlink(path);
    }
}

static bool cache_failed(const char *path, struct error *error)
{
    return error_set(error, ERROR_INTERNAL, "cache_failed",
                     "the node can't keep a data set at %s: %m; set --work-cache", path);
}

/* The copy gets its name only once it is whole. */
static bool fetch(const char *path, const struct client *client, const char *digest,
                  struct error *error)
{
    g_autofree char *partial = g_strconcat(path, ".XXXXXX", NULL),
                    *resource = g_strconcat("/v1/work/datasets/", digest, NULL);
    int descriptor = mkostemp(partial, O_CLOEXEC);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "w");
    if (!file)
        return cache_failed(path, error);
    bool ok = client_send(client, resource, NULL, file, error);
    if (ferror(file) ||
        (ok && (fflush(file) != 0 || fsync(descriptor) != 0 || rename(partial, path) != 0)))
        ok = cache_failed(path, error);
    fclose(file);
    unlink(partial);
    return ok;
}

struct cached_part {
    struct part_place place;
    struct cursor archive;
};

struct dataset_copy {
    char *path;
    GMappedFile *file;
    GArray *parts; /* in the order of their places */
};

static void copy_free(void *context)
{
    struct dataset_copy *copy = context;
    g_mapped_file_unref(copy->file);
    g_array_unref(copy->parts);
    g_free(copy->path);
    g_free(copy);
}

/* Removes the copy, so that the next attempt fetches it again. */
static bool refuse_damage(const char *path, struct error *error)
{
    unlink(path);
    return error_set(
        error, ERROR_INTERNAL, "cache_failed",
        "the node's copy of the data set was damaged; resume the job to fetch it again");
}

static bool append_part(const char *path, struct cursor archive, struct bytes *bytes,
                        struct error *error)
{
    struct cursor data = wire_open_part(archive);
    if (data.failed)
        return refuse_damage(path, error);
    bytes_put(bytes, data.next, data.left);
    return true;
}

static bool get_part(void *context, enum part_kind kind, size_t *position, struct bytes *part,
                     struct error *error)
{
    const struct dataset_copy *copy = context;
    const struct cached_part *parts = (const struct cached_part *)copy->parts->data;
    size_t low = 0, high = copy->parts->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        struct part_place place = parts[middle].place;
        if (place.kind < kind || (place.kind == kind && (size_t)place.position <= *position))
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0 || parts[low - 1].place.kind != kind)
        return error_set(error, ERROR_INTERNAL, "cache_failed",
                         "the node's copy of the data set lacks a part");
    *position = (size_t)parts[low - 1].place.position;
    return append_part(copy->path, parts[low - 1].archive, part, error);
}

static struct dataset *open_copy(const char *path, GMappedFile *file, struct error *error)
{
    struct dataset_copy *copy = g_new(struct dataset_copy, 1);
    *copy = (struct dataset_copy){g_strdup(path), file,
                                  g_array_new(false, false, sizeof(struct cached_part))};
    struct cursor in = {(const unsigned char *)g_mapped_file_get_contents(file),
                        g_mapped_file_get_length(file), false};
    struct bytes description = {0};
    bool ok = true;
    for (struct cached_part part; ok && wire_next_part(&in, &part.place, &part.archive);) {
        if (part.place.kind == PART_DESCRIPTION)
            ok = append_part(path, part.archive, &description, error);
        else
            g_array_append_val(copy->parts, part);
    }
    if (ok && (!in.failed || refuse_damage(path, error)))
        return dataset_new(&description, (struct part_source){get_part, copy_free, copy}, error);
    bytes_clear(&description);
    copy_free(copy);
    return NULL;
}

struct dataset *cache_open_dataset(const char *folder, const struct client *client,
                                   const char *digest, struct error *error)
{
    g_autofree char *path = g_strconcat(folder, "/", digest, SUFFIX, NULL);
    if (utimensat(AT_FDCWD, path, NULL, 0) != 0) {
        g_mkdir_with_parents(folder, S_IRWXU);
        drop_old_copies(folder);
        if (!fetch(path, client, digest, error))
            return NULL;
    }
    GMappedFile *file = g_mapped_file_new(path, false, NULL);
    if (!file)
        (void)cache_failed(path, error);
    return file ? open_copy(path, file, error) : NULL;
}
