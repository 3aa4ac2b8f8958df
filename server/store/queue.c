#include "server/store/queue.h"

#include "server/store/datasets.h"
#include "server/store/db.h"
#include "server/store/history.h"
#include "server/store/models.h"

#include <inttypes.h>

enum { MAX_LONE_CRASHES = 4 };

/* Part of the schema. */
enum job_blob { BLOB_START, BLOB_CHECKPOINT };

static bool get_blob(struct db *db, int64_t job, enum job_blob kind, struct bytes *bytes)
{
    return db_get_chunks(
        db,
        db_query(db, "SELECT data FROM job_blobs WHERE job = ? AND kind = ? ORDER BY part",
                 db_integer(job), db_integer(kind)),
        bytes);
}

static bool put_blob(struct db *db, int64_t job, enum job_blob kind, struct cursor bytes)
{
    db_run(db, "DELETE FROM job_blobs WHERE job = ? AND kind = ?", db_integer(job),
           db_integer(kind));
    g_autofree char *insert = g_strdup_printf("INSERT INTO job_blobs VALUES (?, %d, ?, ?)", kind);
    return db_put_chunks(db, insert, job, bytes.next, bytes.left);
}

void new_job_clear(struct new_job *job)
{
    free(job->spec);
    free(job->warnings);
    free(job->name);
    bytes_clear(&job->encoder);
    bytes_clear(&job->start_network);
    *job = (struct new_job){};
}

/* Fair queueing: a job goes after the others of its sweep, or after the other single jobs, but no
 * earlier than the head of the line. So a single job waits for one trial of each sweep, not for
 * all. */
static int64_t next_turn(struct db *db, const char *sweep, int64_t priority)
{
    return db_number(
        db,
        "SELECT max(ifnull((SELECT min(turn) FROM jobs INDEXED BY jobs_in_line WHERE state = "
        "'queued' AND priority = ?2), 0), ifnull((SELECT max(turn) + 1 FROM jobs INDEXED BY "
        "jobs_in_turns WHERE state = 'queued' AND sweep IS ?1 AND priority = ?2), 0))",
        db_text(sweep), db_integer(priority));
}

static int64_t keep_encoder(struct db *db, const char *fingerprint, const struct bytes *encoder)
{
    int64_t key =
        db_number(db, "SELECT key FROM encoders WHERE fingerprint = ?", db_text(fingerprint));
    if (!key && db_run(db, "INSERT INTO encoders (fingerprint, data) VALUES (?, ?)",
                       db_text(fingerprint), db_blob(encoder->data, encoder->size)))
        key = db_inserted(db);
    return key;
}

bool store_insert_job(struct db *db, struct new_job *job, const char *sweep, int64_t hold_epoch,
                      struct error *error)
{
    char found[ID_SIZE];
    if (!store_find_dataset(db, job->dataset, found, error) ||
        (*job->validation_dataset &&
         !store_find_dataset(db, job->validation_dataset, found, error)))
        return false;
    int64_t encoder = keep_encoder(db, job->encoder_fingerprint, &job->encoder),
            turn = next_turn(db, sweep, job->priority);
    if (!db_run(db,
                "INSERT INTO jobs (id, name, created_ms, dataset, validation_dataset, encoder, "
                "task, optimizer, schedule, priority, sweep, turn, hold_epoch, run_bytes, "
                "feature_bytes, features_key, steps, epochs, warnings) VALUES (?, ?, ?, ?, "
                "nullif(?, ''), ?, ?, ?, ?, ?, ?, ?, nullif(?, 0), ?, ?, ?, ?, ?, ?)",
                db_text(job->id), db_text(job->name), db_integer(stamp_now_ms()),
                db_text(job->dataset), db_text(job->validation_dataset), db_integer(encoder),
                db_integer(job->task),
                db_text(optimizer_variant(job->training.optimizer.kind)->name),
                db_text(schedule_variant(job->training.schedule.kind)->name),
                db_integer(job->priority), db_text(sweep), db_integer(turn), db_integer(hold_epoch),
                db_integer(job->footprint.run_bytes), db_integer(job->footprint.feature_bytes),
                db_text(job->footprint.features_key),
                db_integer(job->length.epochs * job->length.steps_per_epoch),
                db_integer(job->length.epochs), db_text(job->warnings)))
        return false;
    job->key = db_inserted(db);
    db_run(db, "INSERT INTO job_specs VALUES (?, ?)", db_integer(job->key), db_text(job->spec));
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)job->tags, name, value)
        db_run(db, "INSERT INTO job_tags VALUES (?, ?, ?)", db_integer(job->key), db_text(name),
               db_text(json_string_value(value)));
    return put_blob(db, job->key, BLOB_START, cursor_of(&job->start_network));
}

bool store_require_queue_room(struct db *db, int64_t trials, int64_t limit, struct error *error)
{
    int64_t more = trials ? trials : 1;
    /* Counting takes as long as the queue is, and the span of its keys mostly settles it. */
    int64_t span = db_number(
        db, "SELECT (SELECT max(key) FROM jobs) - min(key) + 1 FROM jobs WHERE state = 'queued'");
    if (span + more <= limit)
        return true;
    int64_t waiting = db_number(db, trials ? "SELECT count(*) FROM jobs INDEXED BY jobs_in_turns "
                                             "WHERE state = 'queued' AND sweep NOT NULL"
                                           : "SELECT count(*) FROM jobs INDEXED BY jobs_in_turns "
                                             "WHERE state = 'queued' AND sweep IS NULL");
    return waiting + more <= limit ||
           error_set(error, ERROR_BUSY, "queue_full",
                     "%" PRId64 " %s are waiting, and %" PRId64
                     " more would pass the limit (--max-queue) of %" PRId64 "; %s",
                     waiting, trials ? "trials" : "jobs", more, limit,
                     more > limit ? "use fewer trials" : "try again later");
}

/* A trial takes a new turn, or a sweep that resumes would go ahead of all the others at once. */
static bool rejoin_line(struct db *db, const struct job *trial, struct error *error)
{
    if (db_number(db, "SELECT epoch >= hold_epoch FROM jobs WHERE key = ?", db_integer(trial->key)))
        return error_set(error, ERROR_CONFLICT, "trial_held",
                         "the trial waits for its round of halving to end, and %s then decides "
                         "whether it goes on",
                         trial->sweep);
    int64_t priority =
        db_number(db, "SELECT priority FROM jobs WHERE key = ?", db_integer(trial->key));
    return db_run(db, "UPDATE jobs SET turn = ? WHERE key = ?",
                  db_integer(next_turn(db, trial->sweep, priority)), db_integer(trial->key));
}

static bool change_state(struct db *db, const struct job *job, enum job_state to)
{
    if (job->state == JOB_RUNNING) /* a cancellation stands */
        return db_run(db, "UPDATE jobs SET wanted = ? WHERE key = ? AND wanted IS NOT 'cancelled'",
                      db_text(job_state_names[to]), db_integer(job->key));
    return job->state == to ||
           db_run(db,
                  "UPDATE jobs SET state = ?, finished_ms = ?, crashes = 0, lone_crashes = 0, "
                  "error_code = NULL, error_detail = NULL WHERE key = ?",
                  db_text(job_state_names[to]),
                  job_has_ended(to) ? db_integer(stamp_now_ms()) : db_null(), db_integer(job->key));
}

bool store_act_on_job(struct db *db, const struct job *job, enum job_action action,
                      struct error *error)
{
    static const struct {
        enum job_state state;
        const char *participle;
    } goals[] = {[ACTION_PAUSE] = {JOB_PAUSED, "paused"},
                 [ACTION_RESUME] = {JOB_QUEUED, "resumed"},
                 [ACTION_CANCEL] = {JOB_CANCELLED, "cancelled"}};

    if (action == ACTION_DELETE)
        return db_run(db, "DELETE FROM jobs WHERE key = ?", db_integer(job->key));
    if (job_has_ended(job->state) && job->state != goals[action].state)
        return error_set(error, ERROR_CONFLICT, "job_ended",
                         "the job has ended (%s), so it can't be %s", job_state_names[job->state],
                         goals[action].participle);
    if (action == ACTION_RESUME && job->state == JOB_PAUSED && *job->sweep &&
        !rejoin_line(db, job, error))
        return false;
    return change_state(db, job, goals[action].state);
}

bool store_next_job(struct db *db, struct claim *claim)
{
    sqlite3_stmt *row =
        db_query(db, "SELECT key, attempt + 1, hold_epoch, crashes, run_bytes, feature_bytes, "
                     "features_key, id, sweep FROM jobs INDEXED BY jobs_in_line WHERE state = "
                     "'queued' ORDER BY priority DESC, turn, key LIMIT 1");
    if (!db_next(db, row))
        return false;
    *claim = (struct claim){
        .job = sqlite3_column_int64(row, 0),
        .attempt = sqlite3_column_int64(row, 1),
        .hold_epoch = sqlite3_column_int64(row, 2),
        .crashes = sqlite3_column_int64(row, 3),
        .footprint = {.run_bytes = sqlite3_column_int64(row, 4),
                      .feature_bytes = sqlite3_column_int64(row, 5)},
    };
    db_column_string(row, 6, claim->footprint.features_key, sizeof claim->footprint.features_key);
    db_column_string(row, 7, claim->id, sizeof claim->id);
    db_column_string(row, 8, claim->sweep, sizeof claim->sweep);
    return db_finish(db, row);
}

bool store_start_job(struct db *db, const struct claim *claim)
{
    return db_run(db,
                  "UPDATE jobs SET state = 'running', node = NULL, attempt = ?, started_ms = "
                  "ifnull(started_ms, ?) WHERE key = ?",
                  db_integer(claim->attempt), db_integer(stamp_now_ms()), db_integer(claim->job));
}

bool store_set_job_aside(struct db *db, int64_t job, const struct error *reason)
{
    return db_run(db,
                  "UPDATE jobs SET state = 'paused', error_code = ?, error_detail = ? WHERE key = "
                  "? AND state = 'queued'",
                  db_text(reason->code), db_text(reason->detail), db_integer(job));
}

void assignment_clear(struct assignment *assignment)
{
    bytes_clear(&assignment->spec);
    bytes_clear(&assignment->encoder);
    bytes_clear(&assignment->start_network);
    bytes_clear(&assignment->checkpoint);
    for (int i = 0; i < 2; i++)
        dataset_free(g_steal_pointer(&assignment->datasets[i]));
}

bool store_get_definition(struct db *db, const char *id, struct assignment *assignment,
                          struct error *error)
{
    sqlite3_stmt *row =
        db_query(db,
                 "SELECT dataset, validation_dataset, "
                 "(SELECT hex(digest) FROM datasets WHERE datasets.id = dataset), "
                 "(SELECT hex(digest) FROM datasets WHERE datasets.id = validation_dataset), "
                 "seconds, spec, data FROM jobs JOIN job_specs ON job = jobs.key "
                 "JOIN encoders ON encoders.key = encoder WHERE id = ?",
                 db_text(id));
    if (!db_next(db, row))
        return job_not_found(id, error);
    g_strlcpy(assignment->job, id, sizeof assignment->job);
    for (int i = 0; i < 2; i++) {
        db_column_string(row, i, assignment->dataset_ids[i], ID_SIZE);
        db_column_string(row, 2 + i, assignment->digests[i], DIGEST_SIZE);
    }
    assignment->seconds = db_column_real(row, 4);
    struct cursor spec = db_column_blob(row, 5), encoder = db_column_blob(row, 6);
    bytes_put(&assignment->spec, spec.next, spec.left);
    bytes_put(&assignment->encoder, encoder.next, encoder.left);
    return db_require_memory(db, !assignment->spec.failed && !assignment->encoder.failed);
}

bool store_get_assignment(struct db *db, const struct claim *claim, struct assignment *assignment,
                          struct error *error)
{
    assignment->hold_epoch = claim->hold_epoch;
    assignment->is_trial = *claim->sweep != '\0';
    assignment->after_crash = claim->crashes > 0;
    return store_get_definition(db, claim->id, assignment, error) &&
           get_blob(db, claim->job, BLOB_START, &assignment->start_network) &&
           get_blob(db, claim->job, BLOB_CHECKPOINT, &assignment->checkpoint);
}

bool store_open_assigned_datasets(struct store *store, struct assignment *assignment,
                                  struct error *error)
{
    for (int i = 0; i < 2 && *assignment->dataset_ids[i]; i++) {
        assignment->datasets[i] =
            store_open_dataset(store, assignment->dataset_ids[i], nullptr, error);
        if (!assignment->datasets[i])
            return false;
    }
    return true;
}

void report_clear(struct report *report)
{
    bytes_clear(&report->steps);
    bytes_clear(&report->epochs);
    texts_clear(&report->warnings);
    job_scores_clear(&report->scores);
    free(report->diagnosis);
    free(report->error_code);
    free(report->error_detail);
    *report = (struct report){};
}

static void save_progress(struct db *db, int64_t job, const struct job_progress *progress)
{
    const struct run_progress *run = &progress->run;
    db_run(db,
           "UPDATE jobs SET crashes = iif(?1 > step, 0, crashes), lone_crashes = iif(?1 > step, 0, "
           "lone_crashes), step = ?1, status = ?, epoch = ?, samples = ?, seconds = ?, recent_loss "
           "= ?, best_epoch = ?, loss = ?, validation_loss = ?, validation_metric = ?, kernel = ?, "
           "precision = ? WHERE key = ?",
           db_integer(run->step), db_integer(run->status), db_integer(run->epoch),
           db_integer(run->samples), db_real(progress->seconds), db_real(run->recent_loss),
           db_integer(run->served.epoch), db_real(run->served.loss),
           db_real(run->served.validation_loss), db_real(run->served.validation_metric),
           db_text(progress->kernel), db_text(progress->precision), db_integer(job));
}

static void save_remarks(struct db *db, int64_t job, const struct report *report)
{
    if (report->diagnosis)
        db_run(db, "UPDATE jobs SET diagnosis = ?1 WHERE key = ?2 AND diagnosis != ?1",
               db_text(report->diagnosis), db_integer(job));
    for (size_t i = 0; i < report->warnings.count; i++)
        db_run(db,
               "UPDATE jobs SET warnings = json_insert(warnings, '$[#]', ?1) WHERE key = ?2 AND ?1 "
               "NOT IN (SELECT value FROM json_each(warnings))",
               db_text(report->warnings.items[i]), db_integer(job));
}

/* Cuts the history back to the stored progress, and moves the job on to its next state. */
static bool end_attempt(struct db *db, int64_t job, enum job_state next, const char *error_code,
                        const char *error_detail, struct error *error)
{
    /* An interrupted job goes to the head of the line. */
    sqlite3_stmt *row = db_query(
        db,
        "UPDATE jobs SET turn = iif(?1 = 'queued', -1, turn), error_code = ?3, error_detail = ?4, "
        "state = iif(?1 IN ('succeeded', 'failed') OR wanted IS 'queued', ?1, ifnull(wanted, ?1)), "
        "finished_ms = iif(?1 IN ('succeeded', 'failed') OR wanted = 'cancelled', ?2, NULL), "
        "wanted = NULL WHERE key = ?5 RETURNING step, epoch, seconds",
        db_text(job_state_names[next]), db_integer(stamp_now_ms()), db_text(error_code),
        db_text(error_detail), db_integer(job));
    if (!db_next(db, row))
        return false;
    double seconds = sqlite3_column_double(row, 2);
    struct history_batch cut = {job, .after_step = sqlite3_column_int64(row, 0),
                                .after_epoch = sqlite3_column_int64(row, 1),
                                .seconds_before = seconds, .seconds_after = seconds};
    db_finish(db, row);
    struct history stored = history_get(db, job);
    return (stored.steps <= cut.after_step && stored.epochs <= cut.after_epoch) ||
           history_append(db, &cut, error);
}

bool store_report(struct db *db, const struct claim *claim, const struct report *report,
                  struct error *error)
{
    if (!db_number(db, "SELECT 1 FROM jobs WHERE key = ? AND attempt = ? AND state = 'running'",
                   db_integer(claim->job), db_integer(claim->attempt)))
        return error_set(error, ERROR_CONFLICT, "stale_attempt",
                         "this attempt no longer has the job");
    const struct history_batch history = {
        .job = claim->job,
        .rows = report->rows,
        .batch_rows = report->batch_rows,
        .after_step = report->after_step,
        .after_epoch = report->after_epoch,
        .steps = (const struct step_record *)report->steps.data,
        .epochs = (const struct epoch_record *)report->epochs.data,
        .step_count = report_step_count(report),
        .epoch_count = report_epoch_count(report),
        .seconds_before = report->seconds_before,
        .seconds_after = report->progress.seconds,
    };
    if ((history.step_count || history.epoch_count) && !history_append(db, &history, error))
        return false;
    save_remarks(db, claim->job, report);
    if (report->checkpoint.left)
        put_blob(db, claim->job, BLOB_CHECKPOINT, report->checkpoint);
    if (report->model.left)
        store_put_model(db, claim->job, report->model);
    if (report->scores.metrics)
        store_put_scores(db, claim->job, &report->scores);
    if (report->model.left || report->progress.run.status == RUN_DIVERGED)
        save_progress(db, claim->job, &report->progress);
    return report->next == JOB_RUNNING ||
           end_attempt(db, claim->job, report->next, report->error_code, report->error_detail,
                       error);
}

bool store_abandon_attempt(struct db *db, int64_t job, const struct error *failure,
                           struct error *error)
{
    return failure ? end_attempt(db, job, JOB_FAILED, failure->code, failure->detail, error)
                   : end_attempt(db, job, JOB_QUEUED, nullptr, nullptr, error);
}

/* Workers on other machines outlive the daemon. */
#define ORPHANED "state = 'running' AND key NOT IN (SELECT job FROM bundle_jobs)"

bool store_recover_jobs(struct db *db, struct error *error)
{
    bool alone = db_number(db, "SELECT count(*) FROM jobs WHERE " ORPHANED) == 1;
    db_run(db,
           "UPDATE jobs SET crashes = crashes + 1, lone_crashes = lone_crashes + ? WHERE " ORPHANED,
           db_integer(alone));
    for (int64_t job; (job = db_number(db, "SELECT min(key) FROM jobs WHERE " ORPHANED));) {
        if (!store_abandon_attempt(db, job, nullptr, error))
            return false;
        struct error reason;
        if (db_number(db, "SELECT lone_crashes FROM jobs WHERE key = ?", db_integer(job)) >=
            MAX_LONE_CRASHES) {
            error_record(
                &reason, ERROR_INTERNAL, "crash_loop", "",
                "the daemon died %d times in a row while running only this job, with no progress "
                "between; give it more memory or make the job smaller, then resume it",
                MAX_LONE_CRASHES);
            store_set_job_aside(db, job, &reason);
        }
    }
    return db_ok(db);
}
