#include "server/store/sweeps.h"

#include "server/store/db.h"
#include "server/store/scores.h"

#include <stdlib.h>

const char *const sweep_kind_names[] = {"search", "comparison", "range_test", nullptr};
const char *const rank_by_names[] = {
    "loss",  "accuracy", "log_loss", "auc", "f1",     "precision", "recall", "average_precision",
    "brier", "rmse",     "mae",      "r2",  "metric", nullptr};
static_assert(G_N_ELEMENTS(rank_by_names) == RANK_BY_METRIC + 2, "a name for each figure");
static const char *const outcome_names[] = {"pending",  "held", "finished",
                                            "diverged", "lost", nullptr};

enum figure rank_by_figure(enum rank_by rank_by, enum task task)
{
    if (rank_by != RANK_BY_METRIC)
        return (enum figure)rank_by;
    return task == TASK_REGRESSION ? FIGURE_R2 : FIGURE_ACCURACY;
}

void sweep_clear(struct sweep *sweep)
{
    for (size_t i = 0; i < sweep->point_count; i++)
        free(sweep->points[i].params);
    free(sweep->points);
    free(sweep->trials);
    free(sweep->name);
    free(sweep->spec);
    free(sweep->warnings);
    free(sweep->report);
    free(sweep->error_detail);
    *sweep = (struct sweep){};
}

#define SELECT_SWEEP                                                                               \
    "SELECT key, id, name, kind, state, rank_by, round, rounds, created_ms, finished_ms, spec, "   \
    "warnings, report, (SELECT id FROM jobs WHERE id = best_job), error_code, error_detail, "      \
    "figure FROM sweeps "

static bool read_sweep(struct db *db, sqlite3_stmt *row, struct sweep *sweep)
{
    if (!db_next(db, row))
        return false;
    *sweep =
        (struct sweep){.key = sqlite3_column_int64(row, 0),
                       .name = db_column_copy(db, row, 2),
                       .kind = db_column_choice(row, 3, sweep_kind_names),
                       .state = db_column_choice(row, 4, job_state_names),
                       .rank_by = db_column_choice(row, 5, rank_by_names),
                       .figure = db_column_choice(row, 16, rank_by_names) /* NULL is the last */,
                       .round = sqlite3_column_int64(row, 6),
                       .rounds = sqlite3_column_int64(row, 7),
                       .created_ms = sqlite3_column_int64(row, 8),
                       .finished_ms = sqlite3_column_int64(row, 9),
                       .spec = db_column_copy(db, row, 10),
                       .warnings = db_column_copy(db, row, 11),
                       .report = db_column_copy(db, row, 12),
                       .error_detail = db_column_copy(db, row, 15)};
    db_column_string(row, 1, sweep->id, sizeof sweep->id);
    db_column_string(row, 13, sweep->best_job, sizeof sweep->best_job);
    db_column_string(row, 14, sweep->error_code, sizeof sweep->error_code);

    row = db_query(db,
                   "SELECT count(*), sum(outcome = 'pending'), sum(steps) FROM sweep_trials "
                   "WHERE sweep = ?",
                   db_integer(sweep->key));
    if (!db_next(db, row))
        return false;
    sweep->trial_count = sqlite3_column_int64(row, 0);
    sweep->pending = sqlite3_column_int64(row, 1);
    sweep->steps = sqlite3_column_int64(row, 2);
    return true;
}

bool store_older_sweep(struct db *db, int64_t before_key, struct sweep *sweep)
{
    return read_sweep(
        db, db_query(db, SELECT_SWEEP "WHERE key < ? ORDER BY key DESC", db_integer(before_key)),
        sweep);
}

static void read_figures(struct trial *trial, const struct sweep *sweep, sqlite3_stmt *row)
{
    const bool released = sweep_predates_scores(sweep);
    trial->loss = db_column_real(row, released ? 9 : 12);
    trial->metric = db_column_real(row, released ? 10 : 13);
    score_read(&trial->score, row, 14);
    if (released) /* then the rest of the score is NULL */
        trial->score.value = sweep->rank_by == RANK_BY_METRIC ? trial->metric : trial->loss;
}

static bool load_points(struct db *db, struct sweep *sweep)
{
    /* Every point has a trial, so there are no more points than trials. */
    sweep->points = calloc(sweep->trial_count, sizeof *sweep->points);
    sweep->trials = calloc(sweep->trial_count, sizeof *sweep->trials);
    if (!sweep->points || !sweep->trials)
        return db_require_memory(db, false);
    sqlite3_stmt *row = db_query(
        db,
        "SELECT position, contender, stage, params, t.job, jobs.id, outcome, planned_epochs, "
        "t.epochs, t.loss, t.metric, t.last_loss, served_loss, served_metric, "
        "value, low, high, baseline, jackknife FROM sweep_trials AS t "
        "JOIN sweep_points USING (sweep, point) LEFT JOIN jobs ON jobs.key = t.job "
        "WHERE t.sweep = ? ORDER BY t.point, position",
        db_integer(sweep->key));
    for (struct trial *trial = sweep->trials; db_next(db, row); trial++) {
        if (trial == sweep->trials || sqlite3_column_int64(row, 0) == 0) {
            sweep->points[sweep->point_count] =
                (struct sweep_point){.number = (int64_t)sweep->point_count,
                                     .contender = sqlite3_column_int64(row, 1),
                                     .stage = sqlite3_column_int64(row, 2),
                                     .params = db_column_copy(db, row, 3),
                                     .trials = trial};
            sweep->point_count++;
        }
        sweep->points[sweep->point_count - 1].trial_count++;
        *trial = (struct trial){.job = sqlite3_column_int64(row, 4),
                                .outcome = db_column_choice(row, 6, outcome_names),
                                .planned_epochs = sqlite3_column_int64(row, 7),
                                .epochs = sqlite3_column_int64(row, 8),
                                .lowest_loss = db_column_real(row, 9),
                                .last_loss = db_column_real(row, 11)};
        read_figures(trial, sweep, row);
        db_column_string(row, 5, trial->job_id, sizeof trial->job_id);
    }
    return db_ok(db);
}

bool store_get_sweep(struct db *db, const char *id, struct sweep *sweep, struct error *error)
{
    if (read_sweep(db, db_query(db, SELECT_SWEEP "WHERE id = ?", db_text(id)), sweep))
        return load_points(db, sweep);
    return error_set(error, ERROR_NOT_FOUND, "sweep_not_found",
                     "there is no sweep \"%.100s\"; GET /v1/sweeps lists them", id);
}

bool store_unended_sweeps(struct db *db, struct texts *ids)
{
    sqlite3_stmt *row = db_query(db, "SELECT id FROM sweeps WHERE finished_ms IS NULL");
    while (db_next(db, row))
        db_require_memory(db, texts_add(ids, "%s", sqlite3_column_text(row, 0)));
    return db_ok(db);
}

enum sweep_status store_sweep_status(struct db *db, const char *id)
{
    return (enum sweep_status)db_number(
        db,
        "SELECT iif(state = 'paused' OR EXISTS (SELECT 1 FROM sweep_trials "
        "INDEXED BY sweep_trials_pending WHERE sweep = sweeps.key AND outcome = 'pending'), ?, ?) "
        "FROM sweeps WHERE id = ? AND finished_ms IS NULL",
        db_integer(SWEEP_WAITING), db_integer(SWEEP_DUE), db_text(id));
}

struct arrival store_trial_arrival(struct db *db, int64_t job, double target_loss)
{
    sqlite3_stmt *row = db_query(db,
                                 "SELECT step, seconds FROM watched_epochs "
                                 "WHERE job = ? AND loss <= ? ORDER BY epoch LIMIT 1",
                                 db_integer(job), db_real(target_loss));
    if (!db_next(db, row))
        return (struct arrival){NAN, NAN};
    return (struct arrival){db_column_real(row, 0), db_column_real(row, 1)};
}

bool store_insert_sweep(struct db *db, struct sweep *sweep)
{
    db_run(db,
           "INSERT INTO sweeps (id, name, kind, state, rank_by, rounds, created_ms, warnings, "
           "spec, figure) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
           db_text(sweep->id), db_text(sweep->name), db_text(sweep_kind_names[sweep->kind]),
           db_text(job_state_names[sweep->state]), db_text(rank_by_names[sweep->rank_by]),
           db_integer(sweep->rounds), db_integer(sweep->created_ms), db_text(sweep->warnings),
           db_text(sweep->spec), db_text(figure_types[sweep->figure].name));
    sweep->key = db_inserted(db);
    return db_ok(db);
}

bool store_insert_point(struct db *db, int64_t sweep, const struct sweep_point *point)
{
    db_run(db, "INSERT INTO sweep_points VALUES (?, ?, ?, ?, ?)", db_integer(sweep),
           db_integer(point->number), db_integer(point->contender), db_integer(point->stage),
           db_text(point->params));
    for (size_t i = 0; i < point->trial_count; i++)
        db_run(db,
               "INSERT INTO sweep_trials (sweep, point, position, job, planned_epochs) "
               "VALUES (?, ?, ?, ?, ?)",
               db_integer(sweep), db_integer(point->number), db_integer(i),
               db_integer(point->trials[i].job), db_integer(point->trials[i].planned_epochs));
    return db_ok(db);
}

bool store_update_sweep(struct db *db, const struct sweep *sweep)
{
    return db_run(db,
                  "UPDATE sweeps SET state = ?, round = ?, finished_ms = nullif(?, 0), "
                  "best_job = nullif(?, ''), report = ?, "
                  "error_code = nullif(?, ''), error_detail = ? WHERE key = ?",
                  db_text(job_state_names[sweep->state]), db_integer(sweep->round),
                  db_integer(sweep->finished_ms), db_text(sweep->best_job), db_text(sweep->report),
                  db_text(sweep->error_code), db_text(sweep->error_detail), db_integer(sweep->key));
}

bool store_promote_point(struct db *db, int64_t sweep, int64_t point)
{
    return db_run(db, "UPDATE sweep_points SET stage = stage + 1 WHERE sweep = ? AND point = ?",
                  db_integer(sweep), db_integer(point));
}

bool store_warn_of_sweep(struct db *db, int64_t sweep, const char *warning)
{
    return db_run(db, "UPDATE sweeps SET warnings = json_insert(warnings, '$[#]', ?) WHERE key = ?",
                  db_text(warning), db_integer(sweep));
}

#define THE_TRIAL "WHERE sweep = ? AND point = ? AND position = ?"

enum trial_outcome store_extend_trial(struct db *db, int64_t sweep, int64_t point, size_t position,
                                      int64_t hold_epoch)
{
    db_run(db,
           "UPDATE jobs SET hold_epoch = nullif(?, 0) WHERE state = 'paused' AND key = "
           "(SELECT job FROM sweep_trials " THE_TRIAL ")",
           db_integer(hold_epoch), db_integer(sweep), db_integer(point), db_integer(position));
    bool goes_on = db_changes(db) > 0;
    db_run(db,
           goes_on ? "UPDATE sweep_trials SET outcome = 'pending' " THE_TRIAL
                   : "UPDATE sweep_trials SET outcome = 'lost', loss = NULL, metric = NULL, "
                     "last_loss = NULL " THE_TRIAL,
           db_integer(sweep), db_integer(point), db_integer(position));
    return goes_on ? TRIAL_PENDING : TRIAL_LOST;
}

bool store_delete_sweep(struct db *db, int64_t sweep)
{
    return db_run(db, "DELETE FROM sweeps WHERE key = ?", db_integer(sweep));
}
