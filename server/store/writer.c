#include "server/store/writer.h"

#include "server/base/thread.h"
#include "server/store/connection.h"
#include "server/store/space.h"

#include <pthread.h>
#include <stdatomic.h>

struct writer {
    struct db *db;
    struct space space;
    bool syncing; /* how the connection is set */
    atomic_bool failing;
    pthread_t thread;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t submitted;
    struct store_request *waiting, **end;
    bool stopping;
};

static bool has_failed(const struct store_request *request)
{
    return request->error.kind != ERROR_NONE;
}

/* Other writes take the reserve back, so one that may need its room never commits with them. */
static bool may_join(const struct store_request *request, const struct store_request *group)
{
    return request && (request->kind == WRITE_FREEING) == (group->kind == WRITE_FREEING);
}

static void begin(struct writer *writer, const struct store_request *group)
{
    bool syncing = false;
    for (const struct store_request *each = group; may_join(each, group); each = each->next)
        syncing |= each->kind != WRITE_UNSYNCED;
    if (syncing != writer->syncing &&
        db_script(writer->db,
                  syncing ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL"))
        writer->syncing = syncing;
    db_run(writer->db, "BEGIN IMMEDIATE");
}

static bool run_change(struct db *db, struct store_request *request)
{
    bool ok = db_ok(db) && request->change(db, request->context, &request->error);
    ok = db_settle(db, &request->error) && ok;
    if (ok)
        request->error.kind = ERROR_NONE;
    else if (!has_failed(request))
        return error_set(&request->error, ERROR_INTERNAL, "internal", "a write failed");
    return ok;
}

/* Adds a change to the open transaction. False if that has been lost, with all that it held. A
 * savepoint copies every page that is overwritten, so the first change goes without. */
static bool apply(struct db *db, struct store_request *request, bool first)
{
    if (first)
        return run_change(db, request);
    db_run(db, "SAVEPOINT change");
    if (!run_change(db, request)) {
        if (sqlite3_get_autocommit(db->handle))
            return false;
        db_run(db, "ROLLBACK TO change");
    }
    db_run(db, "RELEASE change");
    return db_settle(db, &request->error);
}

/* Commits as many requests as share one transaction, and returns the rest. */
static struct store_request *commit_group(struct writer *writer, struct store_request *group)
{
    struct db *db = writer->db;
    struct error failure = {0};
    struct store_request *rest = group;
    begin(writer, group);
    for (bool first = true; may_join(rest, group) && !failure.kind; rest = rest->next) {
        if (!space_admit(&writer->space, rest->kind, &rest->error))
            continue;
        if (!apply(db, rest, first))
            failure = rest->error;
        first = false;
    }
    if (!failure.kind) {
        db_run(db, "COMMIT");
        db_settle(db, &failure);
    }
    if (failure.kind)
        db_roll_back(db);
    if (failure.kind == ERROR_DISK_FULL)
        space_recover(&writer->space);

    while (group != rest) {
        struct store_request *request = group;
        group = request->next;
        if (!has_failed(request) && failure.kind)
            request->error = failure;
        if (!has_failed(request) || request->error.kind == ERROR_DISK_FULL)
            writer->failing = has_failed(request);
        request->done(request->context, has_failed(request) ? &request->error : NULL);
    }
    return rest;
}

/* Takes all the requests that are waiting. False when it is time to stop. */
static bool take(struct writer *writer, bool wait, struct store_request **requests)
{
    pthread_mutex_lock(&writer->lock);
    while (wait && !writer->waiting && !writer->stopping)
        pthread_cond_wait(&writer->submitted, &writer->lock);
    *requests = writer->waiting;
    writer->waiting = NULL;
    writer->end = &writer->waiting;
    bool going = *requests || !writer->stopping;
    pthread_mutex_unlock(&writer->lock);
    return going;
}

static void *write_forever(void *context)
{
    struct writer *writer = context;
    struct store_request *requests;
    for (bool untidy = true; take(writer, !untidy, &requests);) {
        while (requests)
            requests = commit_group(writer, requests);
        untidy = space_tidy(&writer->space);
    }
    return NULL;
}

static void writer_free(struct writer *writer)
{
    space_close(&writer->space);
    pthread_cond_destroy(&writer->submitted);
    pthread_mutex_destroy(&writer->lock);
    g_free(writer);
}

struct writer *writer_start(struct db *db, int folder, struct error *error)
{
    struct writer *writer = g_new(struct writer, 1);
    *writer = (struct writer){.db = db,
                              .syncing = true,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .submitted = PTHREAD_COND_INITIALIZER,
                              .end = &writer->waiting};
    space_open(&writer->space, db, folder);
    if (thread_start(&writer->thread, write_forever, writer, "the writer", error))
        return writer;
    writer_free(writer);
    return NULL;
}

void writer_stop(struct writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    writer->stopping = true;
    pthread_cond_signal(&writer->submitted);
    pthread_mutex_unlock(&writer->lock);
    pthread_join(writer->thread, NULL);
    writer_free(writer);
}

void writer_submit(struct writer *writer, struct store_request *request)
{
    request->next = NULL;
    request->error.kind = ERROR_NONE;
    pthread_mutex_lock(&writer->lock);
    *writer->end = request;
    writer->end = &request->next;
    pthread_cond_signal(&writer->submitted);
    pthread_mutex_unlock(&writer->lock);
}

bool writer_is_failing(const struct writer *writer)
{
    return writer->failing;
}
