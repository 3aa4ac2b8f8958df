#include "server/store/bundles.h"

#include "server/store/db.h"

#define UNBUNDLED "state = 'queued' AND key NOT IN (SELECT job FROM bundle_jobs)"
#define FIRST_UNBUNDLED                                                                            \
    "SELECT key FROM jobs INDEXED BY jobs_in_line WHERE " UNBUNDLED                                \
    " ORDER BY priority DESC, turn, key LIMIT 1"
/* A claim on a job that is not running is for its next attempt. */
#define CLAIMS                                                                                     \
    "SELECT key, attempt + (state != 'running'), hold_epoch, id, sweep FROM bundle_jobs JOIN "     \
    "jobs ON key = job "

bool store_has_unbundled_job(struct db *db)
{
    return db_number(db, FIRST_UNBUNDLED);
}

bool store_make_bundle(struct db *db, const char *ticket, int64_t size, struct bundle *bundle)
{
    *bundle = (struct bundle){};
    int64_t first = db_number(db, FIRST_UNBUNDLED);
    if (!first || !db_run(db, "INSERT INTO bundles (ticket) VALUES (?)", db_text(ticket)))
        return db_ok(db);
    bundle->key = db_inserted(db);
    bundle->of_sweep =
        db_number(db, "SELECT sweep NOT NULL FROM jobs WHERE key = ?", db_integer(first));
    db_run(db, "INSERT INTO bundle_jobs (job, bundle) VALUES (?, ?)", db_integer(first),
           db_integer(bundle->key));
    return db_run(
        db,
        "INSERT INTO bundle_jobs (job, bundle) SELECT key, ? FROM jobs INDEXED BY jobs_in_turns "
        "WHERE " UNBUNDLED
        " AND sweep = (SELECT sweep FROM jobs WHERE key = ?) ORDER BY priority, turn LIMIT ?",
        db_integer(bundle->key), db_integer(first), db_integer(size - 1));
}

bool store_update_bundle(struct db *db, const struct bundle *bundle)
{
    return db_run(db, "UPDATE bundles SET handle = ?, withdrawn = ? WHERE key = ?",
                  db_text(bundle->handle), db_integer(bundle->withdrawn), db_integer(bundle->key));
}

bool store_list_bundles(struct db *db, struct bytes *bundles)
{
    sqlite3_stmt *row =
        db_query(db, "SELECT key, progressed, withdrawn, between_jobs OR EXISTS (SELECT 1 FROM "
                     "bundle_jobs JOIN jobs ON jobs.key = job WHERE bundle = bundles.key AND "
                     "ifnull(wanted, 'queued') = 'queued'), handle FROM bundles");
    while (db_next(db, row)) {
        struct bundle bundle = {.key = sqlite3_column_int64(row, 0),
                                .progressed = sqlite3_column_int(row, 1),
                                .withdrawn = sqlite3_column_int(row, 2),
                                .needed = sqlite3_column_int(row, 3)};
        db_column_string(row, 4, bundle.handle, sizeof bundle.handle);
        BYTES_PUT(bundles, bundle);
    }
    return db_require_memory(db, !bundles->failed);
}

/* Reads one row of CLAIMS. */
static bool read_claim(struct db *db, sqlite3_stmt *row, struct claim *claim)
{
    *claim = (struct claim){};
    if (!db_next(db, row))
        return false;
    claim->job = sqlite3_column_int64(row, 0);
    claim->attempt = sqlite3_column_int64(row, 1);
    claim->hold_epoch = sqlite3_column_int64(row, 2);
    db_column_string(row, 3, claim->id, sizeof claim->id);
    db_column_string(row, 4, claim->sweep, sizeof claim->sweep);
    return db_finish(db, row);
}

/* A bundle runs one job at a time. */
static bool release_running_job(struct db *db, int64_t bundle, struct error *error)
{
    int64_t job =
        db_number(db, CLAIMS "WHERE bundle = ? AND state = 'running'", db_integer(bundle));
    return !job || store_abandon_attempt(db, job, nullptr, error);
}

bool store_dissolve_bundle(struct db *db, int64_t key, const struct error *failure,
                           struct bytes *jobs, struct error *error)
{
    struct claim claim = {};
    while (read_claim(db,
                      db_query(db, CLAIMS "WHERE bundle = ? AND job > ? ORDER BY job LIMIT 1",
                               db_integer(key), db_integer(claim.job)),
                      &claim))
        BYTES_PUT(jobs, claim);
    bool got_somewhere =
        db_number(db,
                  "SELECT progressed OR EXISTS (SELECT 1 FROM bundle_jobs WHERE bundle = key AND "
                  "credential NOT NULL) FROM bundles WHERE key = ?",
                  db_integer(key));
    bool ok = db_require_memory(db, !jobs->failed) && release_running_job(db, key, error);
    while (ok && failure &&
           read_claim(db,
                      db_query(db,
                               CLAIMS "WHERE bundle = ? AND (credential NOT NULL OR NOT ?) LIMIT 1",
                               db_integer(key), db_integer(got_somewhere)),
                      &claim))
        ok = store_start_job(db, &claim) && store_abandon_attempt(db, claim.job, failure, error);
    return ok && db_run(db, "DELETE FROM bundles WHERE key = ?", db_integer(key));
}

bool store_dissolve_all_bundles(struct db *db, struct error *error)
{
    for (int64_t key; (key = db_number(db, "SELECT min(key) FROM bundles"));) {
        if (!release_running_job(db, key, error))
            return false;
        db_run(db, "DELETE FROM bundles WHERE key = ?", db_integer(key));
    }
    return db_ok(db);
}

bool store_knows_ticket(struct db *db, const char *ticket)
{
    return db_number(db, "SELECT 1 FROM bundles WHERE ticket = ?", db_text(ticket));
}

bool store_claim_from_bundle(struct db *db, const struct bundle_worker *worker, struct claim *claim,
                             struct error *error)
{
    int64_t bundle =
        db_number(db, "SELECT key FROM bundles WHERE ticket = ? AND restart <= ? AND NOT withdrawn",
                  db_text(worker->ticket), db_integer(worker->restart));
    if (!bundle)
        return error_set(error, ERROR_CONFLICT, "stale_attempt",
                         "this work has been withdrawn, or has gone to a later worker");
    db_run(db, "UPDATE bundles SET restart = ?, between_jobs = 0 WHERE key = ?",
           db_integer(worker->restart), db_integer(bundle));
    if (!release_running_job(db, bundle, error))
        return false;
    if (!read_claim(
            db, db_query(db, CLAIMS "WHERE bundle = ? ORDER BY job LIMIT 1", db_integer(bundle)),
            claim))
        return db_run(db, "DELETE FROM bundles WHERE key = ?", db_integer(bundle));
    db_run(db, "UPDATE bundle_jobs SET credential = ?, progress = NULL WHERE job = ?",
           db_text(worker->credential), db_integer(claim->job));
    return store_start_job(db, claim) && db_run(db, "UPDATE jobs SET node = ? WHERE key = ?",
                                                db_text(worker->node), db_integer(claim->job));
}

bool store_find_attempt(struct db *db, const char *credential, struct claim *claim)
{
    return read_claim(
        db, db_query(db, CLAIMS "WHERE credential = ? AND state = 'running'", db_text(credential)),
        claim);
}

static bool save_live_progress(struct db *db, int64_t job, struct job_progress progress)
{
    struct bytes bytes = {};
    struct archive archive = archive_create(&bytes);
    job_progress_archive(&archive, &progress);
    archive_finish(&archive);
    bool ok = db_require_memory(db, !bytes.failed) &&
              db_run(db, "UPDATE bundle_jobs SET progress = ? WHERE job = ?",
                     db_blob(bytes.data, bytes.size), db_integer(job));
    bytes_clear(&bytes);
    return ok;
}

bool store_remote_report(struct db *db, const struct claim *claim, const struct report *report,
                         bool *stop, struct error *error)
{
    if (report_is_durable(report) &&
        report->progress.run.step >
            db_number(db, "SELECT step FROM jobs WHERE key = ?", db_integer(claim->job)))
        db_run(db,
               "UPDATE bundles SET progressed = 1 WHERE key = (SELECT bundle FROM bundle_jobs "
               "WHERE job = ?) AND NOT progressed",
               db_integer(claim->job));
    if (report->next != JOB_RUNNING && report->next != JOB_QUEUED)
        db_run(db,
               "UPDATE bundles SET between_jobs = 1 WHERE key = (SELECT bundle FROM bundle_jobs "
               "WHERE job = ?)",
               db_integer(claim->job));
    if (!store_report(db, claim, report, error))
        return false;
    *stop =
        db_number(db, "SELECT wanted != 'queued' FROM jobs WHERE key = ?", db_integer(claim->job));
    return save_live_progress(db, claim->job, report->progress);
}

int64_t store_job_dataset(struct db *db, int64_t job, const char *digest)
{
    return db_number(db,
                     "SELECT datasets.key FROM jobs JOIN datasets ON datasets.id IN (dataset, "
                     "validation_dataset) WHERE jobs.key = ? AND hex(digest) = ?",
                     db_integer(job), db_text(digest));
}
