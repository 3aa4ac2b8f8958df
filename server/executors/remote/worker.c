#include "server/executors/remote/worker.h"

#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/executors/remote/client.h"
#include "server/executors/remote/wire.h"
#include "server/jobs/attempt/attempt.h"

#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr double REPORT_SECONDS = 1;
/* How long the daemon may be away: enough for a reboot, or until the scheduler would kill us. */
enum { PATIENCE_SECONDS = 1800, TERMINATED_PATIENCE_SECONDS = 20, RETRY_MS = 500 };

/* A node keeps copies of data sets, named by their content, in a folder that workers may share. */
enum { KEPT_SECONDS = 7 * 24 * 3600 };

/* Every version's copies have the stem in their names. Only those with this suffix can be read. */
#define SUFFIX_STEM ".dataset"
#define SUFFIX SUFFIX_STEM "-v2"

/* Opening a copy touches it, so only unused ones grow old. */
static void drop_old_copies(const char *folder)
{
    g_autoptr(GDir) listing = g_dir_open(folder, 0, nullptr);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, name, nullptr);
        struct stat file;
        if (strstr(name, SUFFIX_STEM) && stat(path, &file) == 0 &&
            file.st_mtime < time(nullptr) - KEPT_SECONDS)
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
    g_autofree char *partial = g_strconcat(path, ".XXXXXX", nullptr),
                    *resource = g_strconcat("/v1/work/datasets/", digest, nullptr);
    int descriptor = mkostemp(partial, O_CLOEXEC);
    FILE *file = descriptor < 0 ? nullptr : fdopen(descriptor, "w");
    if (!file)
        return cache_failed(path, error);
    struct bytes refusal = {};
    bool ok = client_send(client, resource, nullptr, &refusal, file, error);
    bytes_clear(&refusal);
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

static bool get_part(void *context, enum part_kind kind, size_t position, struct bytes *part,
                     struct error *error)
{
    const struct dataset_copy *copy = context;
    const struct cached_part *parts = (const struct cached_part *)copy->parts->data;
    size_t low = 0, high = copy->parts->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        struct part_place place = parts[middle].place;
        if (place.kind < kind || (place.kind == kind && (size_t)place.position <= position))
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0 || parts[low - 1].place.kind != kind)
        return error_set(error, ERROR_INTERNAL, "cache_failed",
                         "the node's copy of the data set lacks a part");
    return append_part(copy->path, parts[low - 1].archive, part, error);
}

static struct dataset *open_copy(const char *path, GMappedFile *file, struct error *error)
{
    struct dataset_copy *copy = g_new(struct dataset_copy, 1);
    *copy = (struct dataset_copy){g_strdup(path), file,
                                  g_array_new(false, false, sizeof(struct cached_part))};
    struct cursor in = {(const unsigned char *)g_mapped_file_get_contents(file),
                        g_mapped_file_get_length(file), false};
    struct bytes description = {};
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
    return nullptr;
}

/* Fetches the copy first, if need be. */
static struct dataset *cache_open_dataset(const char *folder, const struct client *client,
                                          const char *digest, struct error *error)
{
    g_autofree char *path = g_strconcat(folder, "/", digest, SUFFIX, nullptr);
    if (utimensat(AT_FDCWD, path, nullptr, 0) != 0) {
        g_mkdir_with_parents(folder, S_IRWXU);
        drop_old_copies(folder);
        if (!fetch(path, client, digest, error))
            return nullptr;
    }
    GMappedFile *file = g_mapped_file_new(path, false, nullptr);
    if (!file)
        (void)cache_failed(path, error);
    return file ? open_copy(path, file, error) : nullptr;
}

struct remote_worker {
    struct executor executor;
    const struct config *config;
    const atomic_bool *terminated;
    atomic_bool stop;
    char credential[SECRET_SIZE];
    struct client client; /* with the attempt's credential */

    /* The report on its way. */
    struct bytes message;
    pthread_t sender;
    bool has_sender, delivered;
    struct error error;
};

/* After a failed call: waits and says to try again, if the daemon is only away. */
static bool should_retry(const struct remote_worker *worker, double since,
                         const struct error *error)
{
    double waited = clock_seconds() - since;
    if (error->kind != ERROR_BUSY ||
        waited > (*worker->terminated ? TERMINATED_PATIENCE_SECONDS : PATIENCE_SECONDS))
        return false;
    /* At random, so that a cluster's workers don't all come back at once. */
    g_usleep(1000UL *
             g_random_int_range(RETRY_MS / 2, RETRY_MS + (int)fmin(10 * RETRY_MS, 100 * waited)));
    return true;
}

static bool post(const struct remote_worker *worker, const struct client *client, const char *path,
                 const struct bytes *body, struct bytes *reply, struct error *error)
{
    for (double since = clock_seconds(); !client_send(client, path, body, reply, nullptr, error);)
        if (!should_retry(worker, since, error))
            return false;
    return true;
}

static void *deliver(void *context)
{
    struct remote_worker *worker = context;
    struct bytes reply = {};
    worker->delivered =
        (!worker->message.failed || error_no_memory(&worker->error)) &&
        post(worker, &worker->client, "/v1/work/report", &worker->message, &reply, &worker->error);
    json_t *answer = json_loadb((const char *)reply.data, reply.size, 0, nullptr);
    if (!worker->delivered || json_is_true(json_object_get(answer, "stop")))
        worker->stop = true;
    json_decref(answer);
    bytes_clear(&reply);
    bytes_clear(&worker->message);
    worker->executor.in_flight = false;
    return nullptr;
}

static void send_report(struct executor *self, const struct report *report)
{
    struct remote_worker *worker = (struct remote_worker *)self;
    wire_put_report(&worker->message, report);
    self->in_flight = true;
    worker->has_sender = pthread_create(&worker->sender, nullptr, deliver, worker) == 0;
    if (!worker->has_sender)
        deliver(worker);
}

static bool await_report(struct executor *self)
{
    struct remote_worker *worker = (struct remote_worker *)self;
    if (worker->has_sender)
        pthread_join(worker->sender, nullptr);
    worker->has_sender = false;
    return worker->delivered;
}

static size_t on_progress(struct executor *self,
                          [[maybe_unused]] const struct job_progress *progress)
{
    struct remote_worker *worker = (struct remote_worker *)self;
    if (*worker->terminated)
        worker->stop = true;
    return worker->config->cores;
}

static bool open_datasets(const struct remote_worker *worker, struct assignment *assignment,
                          struct error *error)
{
    for (int i = 0; i < 2 && *assignment->digests[i]; i++) {
        double since = clock_seconds();
        while (!(assignment->datasets[i] = cache_open_dataset(
                     worker->config->work_cache, &worker->client, assignment->digests[i], error))) {
            if (!should_retry(worker, since, error))
                return false;
        }
    }
    return true;
}

/* Leaves the reply empty if no job is left. */
static bool claim(const struct remote_worker *worker, struct bytes *reply, struct error *error)
{
    const struct config *config = worker->config;
    const struct client as_bundle = {config->work_for, config->work_token,
                                     .authority = config->work_authority};
    g_autofree char *name = g_uri_escape_string(
        config->work_node ? config->work_node : g_get_host_name(), nullptr, false);
    g_autofree char *path =
        g_strdup_printf("/v1/work/claim?version=" DESCENT_VERSION "&restart=%" PRId64 "&node=%s",
                        config->work_restart, name);
    return post(worker, &as_bundle, path, &(struct bytes){}, reply, error);
}

/* A stale attempt is no failure: the next claim shows whether there is more to do. */
static bool run_assignment(struct remote_worker *worker, struct assignment *assignment,
                           struct error *error)
{
    worker->stop = false;
    worker->delivered = true;
    log_info("running job %s", assignment->job);
    if (kernels_prepare((enum kernel_choice)assignment->kernel, error) &&
                open_datasets(worker, assignment, error)
            ? attempt_run(assignment, &worker->executor)
            : attempt_fail(error, &worker->executor))
        return true;
    log_warning("job %s: %s", assignment->job, worker->error.detail);
    *error = worker->error;
    return error->kind == ERROR_CONFLICT;
}

bool remote_work(const struct config *config, const atomic_bool *terminated, struct error *error)
{
    struct remote_worker worker = {
        .executor = {on_progress, send_report, await_report, &worker.stop, feature_cache_new(),
                     config->cores, .report_seconds = REPORT_SECONDS},
        .config = config,
        .terminated = terminated,
        .client = {config->work_for, worker.credential, .authority = config->work_authority}};
    bool ok = true, assigned = true;
    while (ok && assigned && !*terminated) {
        struct bytes reply = {};
        struct assignment assignment = {};
        ok = claim(&worker, &reply, error);
        assigned =
            ok && reply.size > 0 &&
            (ok = wire_get_assignment(cursor_of(&reply), &assignment, worker.credential, error));
        bytes_clear(&reply);
        if (assigned)
            ok = run_assignment(&worker, &assignment, error);
        assignment_clear(&assignment);
    }
    feature_cache_free(worker.executor.features);
    return ok;
}
