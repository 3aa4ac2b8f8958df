#include "server/sweeps/ranking.h"

#include "server/json/emit.h"

#include <glib.h>
#include <stdlib.h>

static double sort_key(const struct sweep *sweep, double score)
{
    if (isnan(score))
        return INFINITY;
    return sweep_maximizes(sweep) ? -score : score;
}

/* Figures that count labels often tie, as when no model answers a rare class yet. */
static double tie_key(const struct sweep *sweep, double loss)
{
    return sweep_predates_scores(sweep) || isnan(loss) ? INFINITY : loss;
}

static struct standing standing_of(const struct sweep *sweep, const struct sweep_point *point)
{
    struct standing standing = {.point = point};
    struct running_variance score = {}, loss = {}, metric = {}, last_loss = {}, low = {}, high = {};
    for (size_t i = 0; i < point->trial_count; i++) {
        const struct trial *trial = &point->trials[i];
        sample_add(&score, trial->score.value);
        sample_add(&low, trial->score.low);
        sample_add(&high, trial->score.high);
        sample_add(&loss, trial->loss);
        sample_add(&metric, trial->metric);
        sample_add(&last_loss, trial->last_loss);
        standing.epochs = MAX(standing.epochs, trial->epochs);
        standing.pending += trial->outcome == TRIAL_PENDING;
        standing.diverged += trial->outcome == TRIAL_DIVERGED;
        standing.lost += trial->outcome == TRIAL_LOST;
    }
    standing.score = sample_estimate(&score);
    standing.over_rows =
        (struct estimate){standing.score.mean, sample_mean(&low), sample_mean(&high)};
    standing.loss = sample_mean(&loss);
    standing.metric = sample_mean(&metric);
    standing.last_loss = sample_mean(&last_loss);
    standing.sort_key = sort_key(sweep, standing.score.mean);
    standing.tie_key = tie_key(sweep, standing.loss);
    return standing;
}

static int by_rank(const void *first, const void *second)
{
    const struct standing *a = first, *b = second;
    if (isnan(a->score.mean) != isnan(b->score.mean))
        return isnan(a->score.mean) ? 1 : -1;
    if (a->point->stage != b->point->stage)
        return a->point->stage > b->point->stage ? -1 : 1;
    if (a->diverged + a->lost != b->diverged + b->lost)
        return a->diverged + a->lost < b->diverged + b->lost ? -1 : 1;
    if (a->sort_key != b->sort_key)
        return a->sort_key < b->sort_key ? -1 : 1;
    if (a->tie_key != b->tie_key)
        return a->tie_key < b->tie_key ? -1 : 1;
    return (a->point->number > b->point->number) - (a->point->number < b->point->number);
}

struct standing *ranking_new(const struct sweep *sweep)
{
    struct standing *ranking = g_new(struct standing, sweep->point_count);
    for (size_t i = 0; i < sweep->point_count; i++)
        ranking[i] = standing_of(sweep, &sweep->points[i]);
    qsort(ranking, sweep->point_count, sizeof *ranking, by_rank);
    return ranking;
}

const struct trial *ranking_best_trial(const struct sweep *sweep, const struct standing *ranking)
{
    const struct trial *best = nullptr;
    double least = INFINITY;
    for (size_t i = 0; i < ranking->point->trial_count; i++) {
        const struct trial *trial = &ranking->point->trials[i];
        double value = sort_key(sweep, trial->score.value);
        const bool wins_tie =
            best && value == least && tie_key(sweep, trial->loss) < tie_key(sweep, best->loss);
        if (trial->job && (value < least || wins_tie)) {
            best = trial;
            least = value;
        }
    }
    return best;
}

const char *ranking_best_job(const struct sweep *sweep, const struct standing *ranking)
{
    const struct trial *best = ranking_best_trial(sweep, ranking);
    return best ? best->job_id : nullptr;
}

const struct schema estimate_schema = {
    "Estimate", MEMBERS({"mean", MEMBER_NUMBER, .help = "Over the seeds; null without a result."},
                        {"interval", MEMBER_NUMBER, .lists = 1, .nullable = true,
                         .help = "The mean's 95% interval; null with fewer than two results."})};

void emit_bounds(struct bytes *out, const char *key, struct estimate estimate)
{
    if (!isfinite(estimate.low) || !isfinite(estimate.high)) {
        emit_null(out, key);
        return;
    }
    emit_array(out, key);
    emit_number(out, nullptr, estimate.low);
    emit_number(out, nullptr, estimate.high);
    emit_array_end(out);
}

void emit_estimate(struct bytes *out, struct estimate estimate)
{
    emit_number(out, "mean", estimate.mean);
    emit_bounds(out, "interval", estimate);
}

const struct schema standing_schema = {MEMBERS(
    {.type = MEMBER_GROUP, .schema = &estimate_schema},
    {"validation_interval", MEMBER_NUMBER, .lists = 1, .nullable = true, .optional = true,
     .help = "The 95% interval for the luck of the validation rows: the mean of the trials' own."},
    {"loss", MEMBER_NUMBER, .help = "The mean of their served models' losses."},
    {"metric", MEMBER_NUMBER, .help = "The mean of their accuracy or R²."},
    {"last_loss", MEMBER_NUMBER, .help = "The mean of their last validation losses."},
    {"epochs", MEMBER_INTEGER, .help = "The most that one of them has trained."},
    {"pending", MEMBER_INTEGER, .help = "Trials that are still to report."},
    {"diverged", MEMBER_INTEGER, .help = "Trials that blew up."},
    {"lost", MEMBER_INTEGER, .help = "Trials that were cancelled, or failed in another way."},
    {"jobs", MEMBER_TEXT, .lists = 1, .help = "The trials by seed, unless deleted."},
    {"scores", MEMBER_NUMBER, .lists = 1,
     .help = "The score of each trial's served model, by seed."})};

void emit_standing(struct bytes *out, const struct standing *standing)
{
    const struct sweep_point *point = standing->point;
    emit_estimate(out, standing->score);
    emit_bounds(out, "validation_interval", standing->over_rows);
    emit_number(out, "loss", standing->loss);
    emit_number(out, "metric", standing->metric);
    emit_number(out, "last_loss", standing->last_loss);
    emit_integer(out, "epochs", standing->epochs);
    emit_integer(out, "pending", standing->pending);
    emit_integer(out, "diverged", standing->diverged);
    emit_integer(out, "lost", standing->lost);
    emit_array(out, "jobs");
    for (size_t i = 0; i < point->trial_count; i++)
        if (point->trials[i].job)
            emit_text(out, nullptr, point->trials[i].job_id);
    emit_array_end(out);
    emit_array(out, "scores");
    for (size_t i = 0; i < point->trial_count; i++)
        emit_number(out, nullptr, point->trials[i].score.value);
    emit_array_end(out);
}
