#include "server/store/history.h"

#include "server/store/db.h"
#include "server/store/series.h"

#include <stdlib.h>

struct history history_get(struct db *db, int64_t job)
{
    sqlite3_stmt *row = db_query(
        db, "SELECT epoch_rows, batch_rows, steps, epochs, seconds FROM histories WHERE job = ?",
        db_integer(job));
    if (!db_next(db, row))
        return (struct history){0};
    return (struct history){.rows = sqlite3_column_int64(row, 0),
                            .batch_rows = sqlite3_column_int64(row, 1),
                            .steps = sqlite3_column_int64(row, 2),
                            .epochs = sqlite3_column_int64(row, 3),
                            .seconds = sqlite3_column_double(row, 4)};
}

struct moment {
    int64_t step;
    double seconds;
};

static double seconds_between(struct moment before, struct moment after, int64_t step)
{
    if (step >= after.step)
        return after.seconds;
    double share = (double)(step - before.step) / (double)(after.step - before.step);
    return before.seconds + share * (after.seconds - before.seconds);
}

double history_seconds(struct db *db, int64_t job, const struct history *history, int64_t step)
{
    struct moment before = {0}, after = {history->steps, history->seconds};
    int64_t epoch = step / history_epoch_steps(history);
    sqlite3_stmt *row = db_query(
        db, "SELECT step, seconds FROM history_epochs WHERE job = ?1 AND epoch IN (?2, ?2 + 1)",
        db_integer(job), db_integer(epoch));
    while (db_next(db, row)) {
        struct moment end = {sqlite3_column_int64(row, 0), sqlite3_column_double(row, 1)};
        *(end.step <= step ? &before : &after) = end;
    }
    return seconds_between(before, after, step);
}

static void insert_epoch(struct db *db, const struct history_batch *batch,
                         const struct epoch_record *epoch)
{
    struct moment before = {batch->after_step, batch->seconds_before};
    struct moment after = {batch->after_step + (int64_t)batch->step_count, batch->seconds_after};
    db_run(db, "INSERT INTO history_epochs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
           db_integer(batch->job), db_integer(epoch->epoch), db_integer(epoch->step),
           db_real(seconds_between(before, after, epoch->step)), db_real(epoch->loss),
           db_real(epoch->learning_rate), db_real(epoch->grad_norm),
           db_real(epoch->validation_loss), db_real(epoch->validation_metric),
           db_real(epoch->dead_units));
}

static bool refuse_gap(const struct history_batch *batch, struct error *error)
{
    return error_set(error, ERROR_CONFLICT, "history_gap",
                     "the stored history does not reach step %lld", (long long)batch->after_step);
}

static bool append_series(struct db *db, const struct history_batch *batch, enum series_unit unit,
                          const struct step_record *records, size_t count, struct error *error)
{
    struct series series = {.db = db, .job = batch->job, .unit = unit};
    series_append(&series, unit == SERIES_STEPS ? batch->after_step : batch->after_epoch, records,
                  count);
    return series_check(&series, error) && (!series.missing || refuse_gap(batch, error));
}

static bool append_epochs(struct db *db, const struct history_batch *batch, struct error *error)
{
    struct step_record *records = calloc(batch->epoch_count + 1, sizeof *records);
    if (!records)
        return error_no_memory(error);
    for (size_t i = 0; i < batch->epoch_count; i++) {
        const struct epoch_record *epoch = &batch->epochs[i];
        insert_epoch(db, batch, epoch);
        records[i] = (struct step_record){(float)epoch->loss, (float)epoch->learning_rate,
                                          (float)epoch->grad_norm};
    }
    bool ok = append_series(db, batch, SERIES_EPOCHS, records, batch->epoch_count, error);
    free(records);
    return ok;
}

bool history_append(struct db *db, const struct history_batch *batch, struct error *error)
{
    struct history stored = history_get(db, batch->job);
    if (batch->after_step > stored.steps || batch->after_epoch > stored.epochs)
        return refuse_gap(batch, error);
    if (batch->after_epoch < stored.epochs)
        db_run(db, "DELETE FROM history_epochs WHERE job = ? AND epoch > ?", db_integer(batch->job),
               db_integer(batch->after_epoch));
    db_run(db,
           "INSERT INTO histories VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE SET"
           " epoch_rows = iif(?2, ?2, epoch_rows), batch_rows = iif(?3, ?3, batch_rows),"
           " steps = ?4, epochs = ?5, seconds = ?6",
           db_integer(batch->job), db_integer(batch->rows), db_integer(batch->batch_rows),
           db_integer(batch->after_step + (int64_t)batch->step_count),
           db_integer(batch->after_epoch + (int64_t)batch->epoch_count),
           db_real(batch->seconds_after));
    return append_series(db, batch, SERIES_STEPS, batch->steps, batch->step_count, error) &&
           append_epochs(db, batch, error);
}
