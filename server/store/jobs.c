#include "server/store/jobs.h"

#include "server/store/db.h"

#include <stdio.h>

const char *const job_state_names[] = {"queued", "running",   "paused", "succeeded",
                                       "failed", "cancelled", nullptr};

#define JOB_COLUMNS                                                                                \
    "key, id, sweep, name, (SELECT spec FROM job_specs WHERE job = key), warnings, diagnosis, "    \
    "task, state, attempt, created_ms, started_ms, finished_ms, error_code, error_detail, "        \
    "status, step, steps, epoch, epochs, samples, recent_loss, best_epoch, loss, "                 \
    "validation_loss, validation_metric, seconds, kernel, precision, node, "                       \
    "iif(state = 'running', (SELECT progress FROM bundle_jobs WHERE job = key), NULL)"

void job_clear(struct job *job)
{
    free(job->name);
    free(job->node);
    free(job->spec);
    free(job->warnings);
    free(job->diagnosis);
    free(job->metrics);
    free(job->known_group_metrics);
    free(job->error_detail);
    *job = (struct job){};
}

bool job_copy(const struct job *job, struct job *copy)
{
    *copy = *job;
    char **texts[] = {
        &copy->name,      &copy->node,         &copy->spec,    &copy->warnings,
        &copy->diagnosis, &copy->error_detail, &copy->metrics, &copy->known_group_metrics};
    bool whole = true;
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        if (*texts[i] && !(*texts[i] = strdup(*texts[i])))
            whole = false;
    }
    return whole;
}

void archive_word(struct archive *archive, const char *name, char *word, size_t size)
{
    if (archive->out)
        archive_put_text(archive, name, word);
    else
        archive_require(archive,
                        g_strlcpy(word, archive_get_text(archive, name), size) < size &&
                            !word[strspn(word, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_")]);
}

void job_progress_archive(struct archive *archive, struct job_progress *progress)
{
    struct run_progress *run = &progress->run;
    uint32_t status = run->status;
    ARCHIVE_VALUE(archive, "status", status);
    if (!archive->out && archive_require(archive, status <= RUN_DIVERGED))
        run->status = status;
    ARCHIVE_VALUE(archive, "step", run->step);
    ARCHIVE_VALUE(archive, "steps", run->steps);
    ARCHIVE_VALUE(archive, "epoch", run->epoch);
    ARCHIVE_VALUE(archive, "epochs", run->epochs);
    ARCHIVE_VALUE(archive, "samples", run->samples);
    ARCHIVE_VALUE(archive, "recent_loss", run->recent_loss);
    ARCHIVE_VALUE(archive, "best_epoch", run->served.epoch);
    ARCHIVE_VALUE(archive, "loss", run->served.loss);
    ARCHIVE_VALUE(archive, "validation_loss", run->served.validation_loss);
    ARCHIVE_VALUE(archive, "validation_metric", run->served.validation_metric);
    ARCHIVE_VALUE(archive, "seconds", progress->seconds);
    archive_word(archive, "kernel", progress->kernel, sizeof progress->kernel);
    archive_word(archive, "precision", progress->precision, sizeof progress->precision);
}

/* What a worker on another machine last reported, if anything, is ahead of the checkpoint. */
static void read_remote_progress(struct cursor bytes, struct job_progress *progress)
{
    if (!bytes.left)
        return;
    struct archive archive = archive_open(bytes);
    struct job_progress reported = {};
    job_progress_archive(&archive, &reported);
    if (!archive.failed)
        *progress = reported;
}

/* Reads JOB_COLUMNS, and returns the column after them. */
static int read_job(struct db *db, sqlite3_stmt *row, struct job *job)
{
    int column = 0;
    *job = (struct job){.key = sqlite3_column_int64(row, column++)};
    db_column_string(row, column++, job->id, sizeof job->id);
    db_column_string(row, column++, job->sweep, sizeof job->sweep);
    job->name = db_column_copy(db, row, column++);
    job->spec = db_column_copy(db, row, column++);
    job->warnings = db_column_copy(db, row, column++);
    job->diagnosis = db_column_copy(db, row, column++);
    job->task = sqlite3_column_int(row, column++);
    job->state = db_column_choice(row, column++, job_state_names);
    job->attempt = sqlite3_column_int64(row, column++);
    job->created_ms = sqlite3_column_int64(row, column++);
    job->started_ms = sqlite3_column_int64(row, column++);
    job->finished_ms = sqlite3_column_int64(row, column++);
    db_column_string(row, column++, job->error_code, sizeof job->error_code);
    job->error_detail = db_column_copy(db, row, column++);
    struct run_progress *run = &job->progress.run;
    run->status = sqlite3_column_int(row, column++);
    run->step = sqlite3_column_int64(row, column++);
    run->steps = sqlite3_column_int64(row, column++);
    run->epoch = sqlite3_column_int64(row, column++);
    run->epochs = sqlite3_column_int64(row, column++);
    run->samples = sqlite3_column_int64(row, column++);
    run->recent_loss = db_column_real(row, column++);
    run->served.epoch = sqlite3_column_int64(row, column++);
    run->served.loss = db_column_real(row, column++);
    run->served.validation_loss = db_column_real(row, column++);
    run->served.validation_metric = db_column_real(row, column++);
    job->progress.seconds = db_column_real(row, column++);
    db_column_string(row, column++, job->progress.kernel, sizeof job->progress.kernel);
    db_column_string(row, column++, job->progress.precision, sizeof job->progress.precision);
    job->node = db_column_copy(db, row, column++);
    read_remote_progress(db_column_blob(row, column++), &job->progress);
    return column;
}

/* Appends the second list's items to the first. Both are JSON. */
static void join_lists(struct db *db, char **first, const char *second)
{
    if (!*first || g_str_equal(second, "[]"))
        return;
    char *joined = nullptr;
    if (db_require_memory(db, asprintf(&joined, "%.*s%s%s", (int)strlen(*first) - 1, *first,
                                       g_str_equal(*first, "[]") ? "" : ",", second + 1) >= 0)) {
        free(*first);
        *first = joined;
    }
}

/* A job that is going on has scores too, but of a model that it does not serve. */
static void read_scores(struct db *db, struct job *job, bool in_full)
{
    if (job->state == JOB_QUEUED || job->state == JOB_RUNNING ||
        (job->state != JOB_SUCCEEDED && !job->progress.run.step))
        return;
    sqlite3_stmt *row = db_query(
        db,
        in_full ? "SELECT warnings, metrics, known_group_metrics FROM scores WHERE job = ?"
                : "SELECT warnings, summary, known_group_summary FROM scores WHERE job = ?",
        db_integer(job->key));
    if (!db_next(db, row))
        return;
    g_autofree char *warnings = db_column_copy(db, row, 0);
    if (warnings)
        join_lists(db, &job->warnings, warnings);
    job->metrics = db_column_copy(db, row, 1);
    job->known_group_metrics = db_column_copy(db, row, 2);
}

bool job_not_found(const char *id, struct error *error)
{
    return error_set(error, ERROR_NOT_FOUND, "no_such_job",
                     "there is no job \"%.100s\"; GET /v1/jobs lists them", id);
}

bool store_get_job(struct db *db, const char *id, struct job *job, struct error *error)
{
    sqlite3_stmt *row = db_query(db, "SELECT " JOB_COLUMNS " FROM jobs WHERE id = ?", db_text(id));
    if (!db_next(db, row))
        return job_not_found(id, error);
    read_job(db, row, job);
    read_scores(db, job, true);
    return db_ok(db);
}

/* The values are those of the indexes. */
static const struct {
    const char *value, *after, *order;
} orders[] = {
    [ORDER_NEWEST] = {"0", "key < iif(?2, ?2, 9e18)", "key DESC"},
    [ORDER_OLDEST] = {"0", "key > ?2", "key"},
    [ORDER_BEST] = {"coalesce(validation_loss, loss, 9e999)",
                    "value >= ?1 AND (value > ?1 OR key > ?2)", "value, key"},
    [ORDER_METRIC] = {"coalesce(-validation_metric, 9e999)",
                      "value >= ?1 AND (value > ?1 OR key > ?2)", "value, key"},
};

void store_list_jobs(struct db *db, const struct job_filter *filter, struct job_position after,
                     int64_t limit, job_visitor *visit, void *context)
{
    const char *state = filter->state == UNSET ? nullptr : job_state_names[filter->state];
    const struct {
        bool applies;
        const char *sql;
    } conditions[] = {
        {state, "state = ?3"},
        {filter->optimizer, "optimizer = ?4"},
        {filter->schedule, "schedule = ?5"},
        {filter->dataset, "dataset = coalesce((SELECT id FROM datasets WHERE name = ?6), ?6)"},
        {filter->sweep, "sweep = ?7"},
        {filter->name, "instr(lower(name), lower(?8))"},
        {filter->tag_name && !filter->tag_value,
         "key IN (SELECT job FROM job_tags AS t WHERE t.name = ?9)"},
        {filter->tag_value,
         "key IN (SELECT job FROM job_tags AS t WHERE t.name = ?9 AND t.value = ?10)"},
    };
    /* The page is picked first, so that a sort never carries whole rows. */
    g_autoptr(GString) sql = g_string_new(nullptr);
    g_string_printf(
        sql, "SELECT " JOB_COLUMNS ", value FROM (SELECT key, %s AS value FROM jobs WHERE %s",
        orders[filter->order].value, orders[filter->order].after);
    for (size_t i = 0; i < G_N_ELEMENTS(conditions); i++) {
        if (conditions[i].applies)
            g_string_append_printf(sql, " AND %s", conditions[i].sql);
    }
    g_string_append_printf(sql, " ORDER BY %s LIMIT ?11) JOIN jobs USING (key) ORDER BY %s",
                           orders[filter->order].order, orders[filter->order].order);

    sqlite3_stmt *row =
        db_query(db, sql->str, db_real(after.key ? after.value : -INFINITY), db_integer(after.key),
                 db_text(state), db_text(filter->optimizer), db_text(filter->schedule),
                 db_text(filter->dataset), db_text(filter->sweep), db_text(filter->name),
                 db_text(filter->tag_name), db_text(filter->tag_value), db_integer(limit));
    while (db_next(db, row)) {
        struct job job;
        double value = sqlite3_column_double(row, read_job(db, row, &job));
        read_scores(db, &job, false);
        if (db_ok(db))
            visit(&job, (struct job_position){value, job.key}, context);
        job_clear(&job);
    }
}

void store_count_jobs(struct db *db, int64_t counts[JOB_STATE_COUNT])
{
    for (enum job_state state = 0; state < JOB_STATE_COUNT; state++)
        counts[state] = db_number(db, "SELECT count(*) FROM jobs WHERE state = ?",
                                  db_text(job_state_names[state]));
}

bool store_require_dataset_unused(struct db *db, const char *dataset_id, struct error *error)
{
    sqlite3_stmt *row = db_query(db,
                                 "SELECT id, state FROM jobs WHERE state IN ('queued', 'running', "
                                 "'paused') AND ? IN (dataset, validation_dataset)",
                                 db_text(dataset_id));
    return !db_next(db, row) ||
           error_set(error, ERROR_CONFLICT, "dataset_in_use",
                     "job %s is %s and uses this data set; let it end, or cancel it",
                     sqlite3_column_text(row, 0), sqlite3_column_text(row, 1));
}
