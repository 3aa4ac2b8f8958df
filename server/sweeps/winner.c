#include "server/sweeps/winner.h"

#include "core/base/random.h"
#include "server/json/emit.h"

#include <glib.h>

enum { RESAMPLES = 400 };

/* A figure, turned so that higher is better, as each bucket alone says it is. */
struct pseudo_values {
    double of[SPLIT_BUCKETS];
};

struct candidate {
    struct pseudo_values mean; /* over its seeds */
    const struct sweep_point *point;
};

struct bootstrap {
    double sign;
    size_t buckets[SPLIT_BUCKETS], bucket_count; /* those that have rows */
    struct candidate *candidates;
    size_t candidate_count, trial_count;
};

/* The jackknife's, centred on the figure itself. Their mean over some buckets is to first order the
 * figure on those rows, which for a figure that is a mean over even buckets is exact. */
static struct pseudo_values pseudo_values_of(const struct bootstrap *bootstrap,
                                             const struct score *score)
{
    struct running_variance without = {};
    for (size_t i = 0; i < bootstrap->bucket_count; i++)
        sample_add(&without, score->without[bootstrap->buckets[i]]);
    struct pseudo_values values = {};
    for (size_t i = 0; i < bootstrap->bucket_count; i++) {
        const double pull = (double)(bootstrap->bucket_count - 1) *
                            (without.mean - score->without[bootstrap->buckets[i]]);
        values.of[i] = bootstrap->sign * (score->value + (isfinite(pull) ? pull : 0));
    }
    return values;
}

static void add_candidate(struct bootstrap *bootstrap, const struct sweep_point *point)
{
    struct candidate candidate = {.point = point};
    size_t seeds = 0;
    for (size_t seed = 0; seed < point->trial_count; seed++) {
        if (isnan(point->trials[seed].score.value))
            continue;
        const struct pseudo_values values = pseudo_values_of(bootstrap, &point->trials[seed].score);
        seeds++;
        for (size_t i = 0; i < SPLIT_BUCKETS; i++)
            candidate.mean.of[i] += (values.of[i] - candidate.mean.of[i]) / (double)seeds;
    }
    bootstrap->trial_count += seeds;
    if (seeds)
        bootstrap->candidates[bootstrap->candidate_count++] = candidate;
}

static double weighted_sum(const struct pseudo_values *values, const double *weights)
{
    double sum = 0;
    for (size_t i = 0; i < SPLIT_BUCKETS; i++)
        sum += values->of[i] * weights[i];
    return sum;
}

/* As the leaderboard picks: the best point, and then its best seed. */
static struct pseudo_values pick(const struct bootstrap *bootstrap, const double *draws)
{
    const struct sweep_point *point = bootstrap->candidates->point;
    double best = -INFINITY;
    for (size_t i = 0; i < bootstrap->candidate_count; i++) {
        const double sum = weighted_sum(&bootstrap->candidates[i].mean, draws);
        if (sum > best) {
            best = sum;
            point = bootstrap->candidates[i].point;
        }
    }
    struct pseudo_values picked = {};
    best = -INFINITY;
    for (size_t seed = 0; seed < point->trial_count; seed++) {
        const struct pseudo_values values = pseudo_values_of(bootstrap, &point->trials[seed].score);
        const double sum = weighted_sum(&values, draws);
        if (sum > best) {
            best = sum;
            picked = values;
        }
    }
    return picked;
}

/* How much worse than the winner a resample's pick does on the buckets that were not drawn. Over
 * all resamples the winner scores its own figure there, so taking the difference only sheds noise,
 * and a winner that is always picked is not corrected at all. */
static struct running_variance shortfalls(const struct bootstrap *bootstrap,
                                          const struct score *winner)
{
    const struct pseudo_values own = pseudo_values_of(bootstrap, winner);
    const size_t count = bootstrap->bucket_count;
    struct running_variance shortfall = {};
    for (uint64_t resample = 0; resample < RESAMPLES; resample++) {
        const uint64_t key = random_bits(random_key(0, RANDOM_PROBE), resample);
        double draws[SPLIT_BUCKETS] = {};
        for (size_t i = 0; i < count; i++)
            draws[random_bits(key, i) % count]++;
        const struct pseudo_values picked = pick(bootstrap, draws);
        struct running_variance undrawn = {};
        for (size_t i = 0; i < count; i++)
            variance_add(&undrawn, own.of[i] - picked.of[i], draws[i] == 0);
        sample_add(&shortfall, sample_mean(&undrawn));
    }
    return shortfall;
}

static double within_range(enum figure figure, double value)
{
    const enum figure_range range = figure_types[figure].range;
    return isnan(value) ? NAN
                        : CLAMP(value, range == RANGE_BELOW_ONE ? -INFINITY : 0,
                                range == RANGE_POSITIVE ? INFINITY : 1);
}

static struct estimate corrected_score(const struct bootstrap *bootstrap, const struct score *own)
{
    if (bootstrap->trial_count == 1)
        return (struct estimate){own->value, own->low, own->high};
    if (bootstrap->bucket_count < 2)
        return (struct estimate){NAN, NAN, NAN};
    const struct running_variance shortfall = shortfalls(bootstrap, own);
    const double shift = -bootstrap->sign * fmax(0, shortfall.mean);
    /* The correction is uncertain too. Each shortfall is of only 1 / e of the buckets. */
    const double doubt = student_critical(SIGNIFICANCE, (int64_t)bootstrap->bucket_count - 1) *
                         sqrt(shortfall.squares / shortfall.weight / M_E);
    const double below = own->value - own->low, above = own->high - own->value;
    return (struct estimate){own->value + shift, own->low + shift - (hypot(below, doubt) - below),
                             own->high + shift + (hypot(above, doubt) - above)};
}

struct winner winner_of(const struct sweep *sweep, const struct standing *ranking)
{
    const struct trial *trial = ranking_best_trial(sweep, ranking);
    if (!trial || isnan(trial->score.baseline))
        return (struct winner){};
    const struct score *own = &trial->score;
    g_autofree struct candidate *candidates = g_new(struct candidate, sweep->point_count);
    struct bootstrap bootstrap = {sweep_maximizes(sweep) ? 1 : -1, .candidates = candidates};
    for (size_t bucket = 0; bucket < SPLIT_BUCKETS; bucket++)
        if (isfinite(own->without[bucket]))
            bootstrap.buckets[bootstrap.bucket_count++] = bucket;
    /* Points of earlier rounds count too, as they were dropped on the same rows. */
    for (size_t i = 0; i < sweep->point_count; i++)
        if (ranking[i].diverged + ranking[i].lost <= ranking->diverged + ranking->lost)
            add_candidate(&bootstrap, ranking[i].point);

    const struct estimate score = corrected_score(&bootstrap, own);
    return (struct winner){trial,
                           bootstrap.trial_count,
                           {within_range(sweep->figure, score.mean),
                            within_range(sweep->figure, score.low),
                            within_range(sweep->figure, score.high)}};
}

static char *summary_of(const struct sweep *sweep, const struct winner *winner)
{
    const struct score *own = &winner->trial->score;
    const struct estimate *corrected = &winner->corrected;
    const char *name = figure_types[sweep->figure].name;
    if (isnan(corrected->mean))
        return g_strdup_printf("The best trial's %s of %.4g is likely too good, and there are too "
                               "few validation rows or groups to say by how much.",
                               name, own->value);
    GString *text = g_string_new(nullptr);
    g_string_append_printf(text, "On new rows, expect the best trial's %s to be %.4g", name,
                           corrected->mean);
    if (!isnan(corrected->low))
        g_string_append_printf(text, " (95%% interval %.4g to %.4g)", corrected->low,
                               corrected->high);
    if (corrected->mean != own->value)
        g_string_append_printf(text, ". It scored %.4g on the rows that picked it from %zu trials",
                               own->value, winner->candidates);
    const bool doubtful =
        sweep_maximizes(sweep) ? corrected->low <= own->baseline : corrected->high >= own->baseline;
    g_string_append_printf(text, ". The best constant answer scores %.4g%s.", own->baseline,
                           doubtful ? ", so the model may be no better" : "");
    return g_string_free(text, FALSE);
}

const struct schema winner_schema = {
    "SweepWinner",
    MEMBERS({"summary", MEMBER_TEXT, .help = "The following in words."},
            {"score", MEMBER_NUMBER,
             .help = "What to expect of `best_job` on new rows, corrected for its having been "
                     "picked."},
            {"interval", MEMBER_NUMBER, .lists = 1, .nullable = true,
             .help = "That score's 95% interval."},
            {"uncorrected", MEMBER_NUMBER, .help = "Its score on the leaderboard."},
            {"candidates", MEMBER_INTEGER, .help = "The trials that it was picked from."})};

void emit_winner(struct bytes *out, const struct sweep *sweep, const struct standing *ranking)
{
    const struct winner winner = winner_of(sweep, ranking);
    if (winner.trial) {
        g_autofree char *summary = summary_of(sweep, &winner);
        emit_object(out, "winner");
        emit_text(out, "summary", summary);
        emit_number(out, "score", winner.corrected.mean);
        emit_bounds(out, "interval", winner.corrected);
        emit_number(out, "uncorrected", winner.trial->score.value);
        emit_integer(out, "candidates", (int64_t)winner.candidates);
        emit_object_end(out);
    } else {
        emit_null(out, "winner");
    }
    double baseline = winner.trial ? winner.trial->score.baseline : NAN;
    for (int64_t i = 0; isnan(baseline) && i < sweep->trial_count; i++)
        baseline = sweep->trials[i].score.baseline;
    emit_number(out, "baseline", baseline);
}
