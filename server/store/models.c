#include "server/store/models.h"

#include "server/store/db.h"
#include "server/store/jobs.h"

bool store_put_model(struct db *db, int64_t job, struct cursor archive)
{
    db_run(db, "DELETE FROM models WHERE job = ?", db_integer(job));
    return db_run(db,
                  "INSERT INTO models (job, dataset) SELECT key, dataset FROM jobs WHERE key = ?",
                  db_integer(job)) &&
           db_put_chunks(db, "INSERT INTO model_parts VALUES (?, ?, ?)", db_inserted(db),
                         archive.next, archive.left);
}

static bool require_model(const struct job *job, struct error *error)
{
    const char *state = job_state_names[job->state];
    if (job->state == JOB_FAILED)
        return error_set(error, ERROR_CONFLICT, "no_model",
                         "the job has no model, as it failed: %s", job->error_detail);
    if (job->state == JOB_QUEUED || job->state == JOB_RUNNING)
        return error_set(error, ERROR_CONFLICT, "no_model",
                         "the job is %s; wait for it to end, or pause it", state);
    return job->state == JOB_SUCCEEDED || job->progress.run.step > 0 ||
           error_set(error, ERROR_CONFLICT, "no_model",
                     "the job has no model, as it was %s before its first step", state);
}

bool store_get_model(struct db *db, const char *job_id, struct bytes *archive,
                     char dataset[ID_SIZE], struct error *error)
{
    struct job job = {};
    bool ok = store_get_job(db, job_id, &job, error) && require_model(&job, error);
    sqlite3_stmt *row =
        db_query(db, "SELECT key, dataset FROM models WHERE job = ?", db_integer(job.key));
    job_clear(&job);
    if (!ok)
        return false;
    if (!db_next(db, row))
        return error_set(error, ERROR_INTERNAL, "no_model", "the job's stored model is missing");
    db_column_string(row, 1, dataset, ID_SIZE);
    return db_get_chunks(db,
                         db_query(db, "SELECT data FROM model_parts WHERE model = ? ORDER BY part",
                                  db_integer(sqlite3_column_int64(row, 0))),
                         archive);
}
