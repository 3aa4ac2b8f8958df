#include "server/sweeps/range_test.h"

#include "core/base/numbers.h"
#include "core/optim/average.h"
#include "server/json/emit.h"
#include "server/store/history.h"
#include "server/store/series.h"

enum { MAX_POINTS = 100, DEFAULT_RANGE_FACTOR = 1000 };

/* The share of its first value by which the loss must fall, for the fall not to be noise. */
constexpr double MIN_LOSS_DROP = 0.02;
/* A rate that holds for a whole run should be lower than one that was only passed through. */
constexpr double SAFETY_FACTOR = 5;
constexpr double SMOOTHING = 0.6;

bool range_test_propose(struct sweep_spec *spec, int64_t steps_per_epoch, GArray *proposals,
                        struct error *error)
{
    struct range_test *test = &spec->range_test;
    double usual;
    if (!starting_rate(json_object_get(spec->job, "optimizer"), &usual, error))
        return false;
    number_default(&test->min_rate, round_to_digits(usual / DEFAULT_RANGE_FACTOR, 3));
    number_default(&test->max_rate, round_to_digits(usual * DEFAULT_RANGE_FACTOR, 3));
    if (test->min_rate >= test->max_rate)
        return error_at(error, "/range_test/max_rate",
                        "max_rate is %g, and must be above min_rate, which is %g", test->max_rate,
                        test->min_rate);

    struct proposal *proposal = proposals_add(proposals, 1);
    proposal_set(proposal, RATE_PATH, json_real(test->max_rate), "/range_test/max_rate");
    proposal_set(proposal, "schedule",
                 json_pack("{sssfsi}", "name", "ramp", "start_factor",
                           test->min_rate / test->max_rate, "warmup", 0),
                 nullptr);
    proposal_set(proposal, "epochs",
                 json_integer((json_int_t)divide_up(test->steps, steps_per_epoch)),
                 "/range_test/steps");
    proposal_set(proposal, "early_stopping", json_false(), nullptr);
    return true;
}

struct rate_curve {
    double rates[MAX_POINTS], losses[MAX_POINTS];
    size_t count, lowest;
    struct error damage; /* that cut it short, if any */
};

static void read_curve(struct rate_curve *curve, struct db *db, int64_t job)
{
    struct series series = {.db = db, .job = job, .unit = SERIES_STEPS};
    int64_t steps = history_get(db, job).steps, width = (int64_t)divide_up(steps, MAX_POINTS);
    struct average smoothed = {.beta = SMOOTHING};
    for (int64_t from = 0; from < steps; from += width) {
        int64_t to = MIN(from + width, steps);
        struct summary summary = series_summary(&series, from, to);
        if (!series_check(&series, &curve->damage) || !isfinite(summary.loss_sum))
            return;
        average_add(&smoothed, summary.loss_sum / (double)(to - from));
        curve->rates[curve->count] = summary.learning_rate;
        curve->losses[curve->count] = average_corrected(&smoothed);
        if (curve->losses[curve->count] < curve->losses[curve->lowest])
            curve->lowest = curve->count;
        curve->count++;
    }
}

/* NaN if the loss never fell. */
static double suggested_rate(const struct rate_curve *curve)
{
    bool fell = curve->losses[curve->lowest] < (1 - MIN_LOSS_DROP) * curve->losses[0];
    return fell && !curve->damage.kind
               ? round_to_digits(curve->rates[curve->lowest] / SAFETY_FACTOR, 2)
               : NAN;
}

static char *summary_of(const struct rate_curve *curve, double suggested)
{
    if (curve->damage.kind)
        return g_strdup_printf("No rate can be suggested: %s.", curve->damage.detail);
    if (isnan(suggested))
        return g_strdup("The loss did not fall at any rate. Try another range or more steps, and "
                        "check the target and the scaling.");
    return g_strdup_printf("Try a learning rate of %g. The loss was lowest at %.2g%s.", suggested,
                           curve->rates[curve->lowest],
                           curve->lowest + 1 == curve->count
                               ? ", the last rate tried: a higher max_rate may find more"
                               : "");
}

static const struct schema rate_point_schema = {
    MEMBERS({"learning_rate", MEMBER_NUMBER, .help = "Of the last step that the point covers."},
            {"loss", MEMBER_NUMBER, .help = "The smoothed training loss."})};

const struct schema range_test_schema = {
    "RangeTest", MEMBERS({"suggested_rate", MEMBER_NUMBER, .help = "Null if the loss never fell."},
                         {"summary", MEMBER_TEXT, .help = "The finding in words."},
                         {"points", MEMBER_OBJECT, .schema = &rate_point_schema, .lists = 1,
                          .help = "By rate."})};

void range_test_emit(struct bytes *out, struct db *db, const struct sweep *sweep)
{
    struct rate_curve curve = {};
    read_curve(&curve, db, sweep->trials[0].job);
    double suggested = suggested_rate(&curve);
    g_autofree char *summary = summary_of(&curve, suggested);

    emit_object(out, nullptr);
    emit_number(out, "suggested_rate", suggested);
    emit_text(out, "summary", summary);
    emit_array(out, "points");
    for (size_t i = 0; i < curve.count; i++) {
        emit_object(out, nullptr);
        emit_float(out, "learning_rate", (float)curve.rates[i]);
        emit_float(out, "loss", (float)curve.losses[i]);
        emit_object_end(out);
    }
    emit_array_end(out);
    emit_object_end(out);
}
