#include "server/store/history.h"

#include "core/base/numbers.h"
#include "server/store/db.h"

#include <stdlib.h>

struct history history_get(struct db *db, int64_t job)
{
    sqlite3_stmt *row = db_query(
        db, "SELECT epoch_rows, batch_rows, steps, epochs, seconds FROM histories WHERE job = ?",
        db_integer(job));
    if (!db_next(db, row))
        return (struct history){};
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

static int64_t history_epoch_steps(const struct history *history)
{
    return (int64_t)divide_up(history->rows, history->batch_rows);
}

/* The seconds of training up to a stored step. */
static double history_seconds(struct db *db, int64_t job, const struct history *history,
                              int64_t step)
{
    struct moment before = {}, after = {history->steps, history->seconds};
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

/* A weight this small hides even the largest float32 loss. */
constexpr double NEGLIGIBLE_WEIGHT = 1e-60;

/* Buckets of whole stored spans need no records, and cost at most a quarter more width. */
static void choose_buckets(struct curve_reader *curve, int64_t max_points)
{
    int64_t span = series_span((curve->end - curve->position) / max_points / 4);
    curve->origin = curve->position / span * span;
    curve->width = (int64_t)round_up(divide_up(curve->end - curve->origin, max_points), span);
}

struct curve_reader curve_open(struct db *db, int64_t job, const struct curve_options *options)
{
    struct curve_reader curve = {.options = *options,
                                 .job = job,
                                 .history = history_get(db, job),
                                 .width = 1,
                                 .average = {.beta = options->smoothing}};
    curve.end = options->by == SERIES_STEPS ? curve.history.steps : curve.history.epochs;
    if (options->until != UNSET && options->until < curve.end)
        curve.end = options->until;
    curve.origin = curve.position = (int64_t)min_size(options->after, curve.end);
    if (options->max_points != UNSET && curve.position < curve.end)
        choose_buckets(&curve, options->max_points);
    curve.has_more = options->limit != UNSET && curve_points_left(&curve) > options->limit;
    if (curve.has_more)
        curve.end = curve.origin + options->limit * curve.width;
    return curve;
}

int64_t curve_points_left(const struct curve_reader *curve)
{
    return (int64_t)divide_up(curve->end - curve->position, curve->width);
}

/* Moves the average on to `position`, skipping the losses that it would have forgotten by then. */
static double smooth_until(struct curve_reader *curve, struct series *series, int64_t position)
{
    struct average average = curve->average;
    if (position - average.count > 1) {
        double memory = 1 + ceil(log(NEGLIGIBLE_WEIGHT) / log(average.beta));
        if ((double)(position - average.count) > memory)
            average = (struct average){.beta = average.beta, .count = position - (int64_t)memory};
    }
    while (average.count < position) {
        int64_t count;
        const float *losses = series_losses(series, average.count, position, &count);
        for (int64_t i = 0; i < count; i++)
            average_add(&average, losses[i]);
    }
    curve->average = average;
    return curve->options.bias_correction ? average_corrected(&average) : average.value;
}

static double place_on_axis(const struct curve_reader *curve, struct db *db, int64_t step)
{
    const struct history *history = &curve->history;
    int64_t epoch_steps = history_epoch_steps(history), whole_epochs = step / epoch_steps;
    switch (curve->options.x) {
    case AXIS_EPOCH:
        return round(1e6 * (double)step / (double)epoch_steps) / 1e6;
    case AXIS_SAMPLES:
        return (double)(whole_epochs * history->rows + step % epoch_steps * history->batch_rows);
    case AXIS_SECONDS:
        return round(1e6 * history_seconds(db, curve->job, history, step)) / 1e6;
    default:
        return (double)step;
    }
}

/* An epoch's row has more members than the series, and more digits. */
static bool add_epoch_row(const struct curve_reader *curve, struct db *db, int64_t number,
                          struct point *point)
{
    sqlite3_stmt *row = db_query(db,
                                 "SELECT step, validation_loss, validation_metric, loss,"
                                 " learning_rate, grad_norm"
                                 " FROM history_epochs WHERE job = ? AND epoch = ?",
                                 db_integer(curve->job), db_integer(number));
    if (!db_next(db, row))
        return false;
    point->step = sqlite3_column_int64(row, 0);
    point->validation_loss = db_column_real(row, 1);
    point->validation_metric = db_column_real(row, 2);
    if (curve->options.max_points == UNSET) {
        point->loss = db_column_real(row, 3);
        point->learning_rate = db_column_real(row, 4);
        point->grad_norm = db_column_real(row, 5);
    }
    return true;
}

static bool next_point(struct curve_reader *curve, struct series *series, struct point *point)
{
    int64_t from = curve->position;
    int64_t to = from + curve->width - (from - curve->origin) % curve->width;
    curve->position = to = (int64_t)min_size(to, curve->end);

    struct summary summary = series_summary(series, from, to);
    *point = (struct point){.step = to,
                            .loss = summary.loss_sum / (double)(to - from),
                            .learning_rate = summary.learning_rate,
                            .grad_norm = summary.grad_norm,
                            .loss_min = summary.loss_min,
                            .loss_max = summary.loss_max};
    if (!isnan(curve->options.smoothing))
        point->smoothed = smooth_until(curve, series, to);
    if (series->unit == SERIES_EPOCHS && !add_epoch_row(curve, series->db, to, point))
        return false;
    point->epoch = (int64_t)divide_up(point->step, history_epoch_steps(&curve->history));
    if (curve->options.x != UNSET)
        point->x = place_on_axis(curve, series->db, point->step);
    return !series->missing;
}

bool curve_read(struct curve_reader *curve, struct db *db, int64_t count,
                void (*take)(void *context, const struct point *point), void *context,
                struct error *error)
{
    struct series series = {.db = db, .job = curve->job, .unit = curve->options.by};
    for (; count > 0 && curve->position < curve->end; count--) {
        struct point point;
        if (!next_point(curve, &series, &point))
            return series_check(&series, error) &&
                   error_set(error, ERROR_CONFLICT, "history_gone",
                             "the job was deleted or restarted while its history was being read");
        take(context, &point);
    }
    return true;
}
