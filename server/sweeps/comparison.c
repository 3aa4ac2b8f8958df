#include "server/sweeps/comparison.h"

#include "core/base/numbers.h"
#include "server/json/emit.h"
#include "server/sweeps/ranking.h"

#include <stdlib.h>
#include <string.h>

enum { REFINEMENTS = 2, RATE_DIGITS = 3 };
constexpr double GRID_DECADES = 0.5; /* between neighbouring rates */

/* Either is NULL where the job's own is used. */
struct contender {
    json_t *optimizer, *schedule;
};

/* Among the learning rates that a contender has tried. */
struct tuned_rates {
    double best_rate, lowest_rate, highest_rate;
};

static size_t choices(const json_t *list)
{
    return max_size(1, json_array_size(list));
}

static size_t contender_count(const struct comparison *compare)
{
    return choices(compare->optimizers) * choices(compare->schedules);
}

static struct contender contender_at(const struct comparison *compare, size_t number)
{
    size_t schedules = choices(compare->schedules);
    return (struct contender){json_array_get(compare->optimizers, number / schedules),
                              json_array_get(compare->schedules, number % schedules)};
}

static void set_choice(struct proposal *proposal, const char *field, json_t *list, size_t index)
{
    g_autofree char *origin = g_strdup_printf("/compare/%ss/%zu", field, index);
    if (list)
        proposal_set(proposal, field, json_incref(json_array_get(list, index)), origin);
}

static struct proposal *propose(GArray *proposals, const struct comparison *compare,
                                size_t contender, double rate)
{
    size_t schedules = choices(compare->schedules);
    struct proposal *proposal = proposals_add(proposals, compare->tuning_seeds);
    proposal->contender = (int64_t)contender;
    set_choice(proposal, "optimizer", compare->optimizers, contender / schedules);
    set_choice(proposal, "schedule", compare->schedules, contender % schedules);
    proposal_set(proposal, RATE_PATH, json_real(round_to_digits(rate, RATE_DIGITS)), nullptr);
    return proposal;
}

static double step_rate(double rate, double steps)
{
    return rate * pow(10, GRID_DECADES * steps);
}

static bool check_list(const json_t *list, const char *pointer, struct error *error)
{
    return !list || json_array_size(list) > 0 ||
           error_at(error, pointer, "this must be a list of at least one name or object");
}

static bool check_comparison(const struct sweep_spec *spec, struct error *error)
{
    const struct comparison *compare = &spec->compare;
    size_t contenders = contender_count(compare);
    if (contenders > SWEEP_MAX_CONTENDERS)
        return error_at(error, "/compare",
                        "the optimizers and schedules make %zu contenders, and the limit is %d",
                        contenders, SWEEP_MAX_CONTENDERS);
    int64_t each = compare->rates * compare->tuning_seeds + spec->seeds;
    return check_list(compare->optimizers, "/compare/optimizers", error) &&
           check_list(compare->schedules, "/compare/schedules", error) &&
           sweep_check_size((double)contenders * (double)each, "/compare", error);
}

bool comparison_propose_first(const struct sweep_spec *spec, GArray *proposals, struct error *error)
{
    if (!check_comparison(spec, error))
        return false;
    const struct comparison *compare = &spec->compare;
    /* Default rates are cautious, so most of the grid lies above them. */
    int64_t steps = compare->rates - REFINEMENTS, below = (steps - 1) / 3;
    for (size_t contender = 0; contender < contender_count(compare); contender++) {
        json_t *optimizer = contender_at(compare, contender).optimizer;
        double usual;
        if (!starting_rate(optimizer ? optimizer : json_object_get(spec->job, "optimizer"), &usual,
                           error)) {
            proposal_locate_error(propose(proposals, compare, contender, usual), error);
            return false;
        }
        for (int64_t step = 0; step < steps; step++)
            propose(proposals, compare, contender, step_rate(usual, (double)(step - below)));
    }
    return true;
}

static double rate_of(const struct sweep_point *point)
{
    json_t *params = json_loads(point->params, JSON_DECODE_INT_AS_REAL, nullptr);
    double rate = json_number_value(json_object_get(params, RATE_PATH));
    json_decref(params);
    return rate;
}

static struct tuned_rates tuned_rates_of(const struct sweep *sweep, const struct standing *ranking,
                                         int64_t contender)
{
    struct tuned_rates tuned = {NAN, INFINITY, 0};
    for (size_t i = 0; i < sweep->point_count; i++) {
        const struct sweep_point *point = ranking[i].point;
        if (point->contender != contender || point->stage != STAGE_TUNING)
            continue;
        double rate = rate_of(point);
        number_default(&tuned.best_rate, rate);
        tuned.lowest_rate = fmin(tuned.lowest_rate, rate);
        tuned.highest_rate = fmax(tuned.highest_rate, rate);
    }
    return tuned;
}

static void refine(GArray *proposals, const struct comparison *compare, size_t contender,
                   struct tuned_rates tuned)
{
    static const double lower[REFINEMENTS] = {-2, -1}, higher[REFINEMENTS] = {1, 2},
                        between[REFINEMENTS] = {-0.5, 0.5};
    const double *steps = tuned.best_rate == tuned.lowest_rate    ? lower
                          : tuned.best_rate == tuned.highest_rate ? higher
                                                                  : between;
    for (size_t i = 0; i < REFINEMENTS; i++)
        propose(proposals, compare, contender, step_rate(tuned.best_rate, steps[i]));
}

void comparison_propose_next(const struct sweep_spec *spec, const struct sweep *sweep,
                             GArray *proposals)
{
    const struct comparison *compare = &spec->compare;
    g_autofree struct standing *ranking = ranking_new(sweep);
    for (size_t contender = 0; contender < contender_count(compare); contender++) {
        struct tuned_rates tuned = tuned_rates_of(sweep, ranking, (int64_t)contender);
        if (sweep->round + 1 == ROUND_REFINE) {
            refine(proposals, compare, contender, tuned);
            continue;
        }
        /* The seeds that chose a rate would flatter it. */
        struct proposal *rerun = propose(proposals, compare, contender, tuned.best_rate);
        rerun->stage = STAGE_RERUN;
        rerun->first_seed = compare->tuning_seeds;
        rerun->seeds = spec->seeds;
    }
}

/* The report: what the reruns show, in figures and in words. */

enum { MAX_PAIRS = SWEEP_MAX_CONTENDERS * (SWEEP_MAX_CONTENDERS - 1) / 2 };

struct contender_pair {
    size_t first, second;
    struct running_variance differences; /* over the seeds on which both have a score */
};

struct comparison_report {
    const struct sweep *sweep;
    const struct comparison *compare;
    const struct standing *reruns[SWEEP_MAX_CONTENDERS]; /* best first */
    char *labels[SWEEP_MAX_CONTENDERS];
    struct tuned_rates tuned[SWEEP_MAX_CONTENDERS];
    size_t count, pair_count;
    struct contender_pair pairs[MAX_PAIRS];
    double p_values[MAX_PAIRS];
    double target_loss;
};

/* As in "adam", or "momentum (beta 0.5, nesterov true)". */
static void append_choice(GString *label, json_t *choice)
{
    const char *name =
        json_string_value(json_is_object(choice) ? json_object_get(choice, "name") : choice);
    g_string_append(label, name ? name : "the default");
    size_t shown = 0;
    json_t *value;
    json_object_foreach (choice, name, value) {
        if (strcmp(name, "name") == 0 || strcmp(name, "learning_rate") == 0)
            continue;
        struct bytes text = {};
        emit_json(&text, nullptr, value);
        g_string_append_printf(label, "%s%s ", shown++ ? ", " : " (", name);
        g_string_append_len(label, (const char *)text.data, (gssize)text.size);
        free(text.data);
    }
    g_string_append(label, shown ? ")" : "");
}

static char *label_of(struct contender contender)
{
    GString *label = g_string_new(contender.optimizer || contender.schedule ? "" : "the job");
    if (contender.optimizer)
        append_choice(label, contender.optimizer);
    if (contender.schedule)
        append_choice(g_string_append(label, label->len ? " with " : ""), contender.schedule);
    return g_string_free(label, FALSE);
}

static void find_reruns(struct comparison_report *report, const struct standing *ranking)
{
    double worst = NAN;
    for (size_t i = 0; i < report->sweep->point_count; i++) {
        const struct sweep_point *point = ranking[i].point;
        if (point->stage != STAGE_RERUN)
            continue;
        report->labels[report->count] = label_of(contender_at(report->compare, point->contender));
        report->tuned[report->count] = tuned_rates_of(report->sweep, ranking, point->contender);
        report->reruns[report->count++] = &ranking[i];
        for (size_t seed = 0; seed < point->trial_count; seed++)
            worst = fmax(worst, point->trials[seed].lowest_loss);
    }
    report->target_loss = report->compare->target_loss;
    number_default(&report->target_loss, worst);
}

static void test_pairs(struct comparison_report *report)
{
    for (size_t first = 0; first < report->count; first++) {
        for (size_t second = first + 1; second < report->count; second++) {
            const struct sweep_point *a = report->reruns[first]->point;
            const struct sweep_point *b = report->reruns[second]->point;
            struct contender_pair pair = {.first = first, .second = second};
            for (size_t seed = 0; seed < a->trial_count; seed++)
                sample_add(&pair.differences,
                           a->trials[seed].score.value - b->trials[seed].score.value);
            report->p_values[report->pair_count] = sample_p_value(&pair.differences);
            report->pairs[report->pair_count++] = pair;
        }
    }
    holm_correct(report->p_values, report->pair_count);
}

/* The first of a pair can be worse where both finished, and rank higher by diverging less. */
enum pair_outcome { FIRST_BETTER, NO_DIFFERENCE, FIRST_WORSE, UNTESTED, PAIR_OUTCOMES };

static const char *const outcome_words[] = {
    [FIRST_BETTER] = "is better than",
    [NO_DIFFERENCE] = "can't be told apart from",
    [FIRST_WORSE] = "finishes more often but scores worse than",
    [UNTESTED] = "shares too few finished runs to be tested against",
};

static enum pair_outcome outcome_of(const struct comparison_report *report, size_t pair)
{
    if (isnan(report->p_values[pair]))
        return UNTESTED;
    if (report->p_values[pair] >= SIGNIFICANCE)
        return NO_DIFFERENCE;
    bool higher = report->pairs[pair].differences.mean > 0;
    return higher == sweep_maximizes(report->sweep) ? FIRST_BETTER : FIRST_WORSE;
}

/* The leader's pairs are the first ones. */
static void append_outcome(GString *text, const struct comparison_report *report,
                           enum pair_outcome outcome)
{
    size_t total = 0, listed = 0;
    for (size_t pair = 0; pair + 1 < report->count; pair++)
        total += outcome_of(report, pair) == outcome;
    for (size_t pair = 0; pair + 1 < report->count; pair++) {
        if (outcome_of(report, pair) != outcome)
            continue;
        if (listed++ == 0)
            g_string_append_printf(text, " It %s ", outcome_words[outcome]);
        else
            g_string_append(text, listed < total ? ", " : " and ");
        g_string_append_printf(text, "%s%s", report->labels[pair + 1], listed < total ? "" : ".");
    }
}

static bool is_at_edge(struct tuned_rates tuned)
{
    return tuned.best_rate == tuned.lowest_rate || tuned.best_rate == tuned.highest_rate;
}

static void emit_summary(struct bytes *out, const struct comparison_report *report)
{
    g_autoptr(GString) text = g_string_new(nullptr);
    if (isnan(report->reruns[0]->score.mean)) {
        g_string_append(text, "No contender finished a run.");
    } else {
        g_string_append_printf(text, "In first place is %s.", report->labels[0]);
        for (enum pair_outcome outcome = 0; outcome < PAIR_OUTCOMES; outcome++)
            append_outcome(text, report, outcome);
        for (size_t place = 0; place < report->count; place++)
            if (is_at_edge(report->tuned[place]))
                g_string_append_printf(text, " A rate beyond those tried may suit %s better.",
                                       report->labels[place]);
    }
    emit_text(out, "summary", text->str);
}

static void emit_sample(struct bytes *out, const char *key, const struct running_variance *sample)
{
    emit_object(out, key);
    emit_estimate(out, sample_estimate(sample));
    emit_object_end(out);
}

static void emit_time_to_target(struct bytes *out, struct db *db, const struct sweep_point *point,
                                double target)
{
    struct running_variance steps = {}, seconds = {};
    for (size_t seed = 0; seed < point->trial_count; seed++) {
        if (!(point->trials[seed].lowest_loss <= target))
            continue;
        struct arrival arrival = store_trial_arrival(db, point->trials[seed].job, target);
        sample_add(&steps, arrival.steps);
        sample_add(&seconds, arrival.seconds);
    }
    emit_integer(out, "reached", (int64_t)steps.weight);
    emit_sample(out, "steps_to_target", &steps);
    emit_sample(out, "seconds_to_target", &seconds);
}

static const struct schema contender_schema = {
    "Contender",
    MEMBERS({"label", MEMBER_TEXT, .help = "What the verdicts call it."},
            {"optimizer", MEMBER_ANY, .help = "As it was listed; null for the job's own."},
            {"schedule", MEMBER_ANY, .help = "As it was listed; null for the job's own."},
            {"learning_rate", MEMBER_NUMBER, .help = "The best that its tuning found."},
            {"rate_at_edge", MEMBER_FLAG, .help = "Whether that was the lowest or highest tried."},
            {.type = MEMBER_GROUP, .schema = &standing_schema},
            {"reached", MEMBER_INTEGER, .help = "Trials that reached the target loss."},
            {"steps_to_target", MEMBER_OBJECT, .schema = &estimate_schema, .help = "Of those."},
            {"seconds_to_target", MEMBER_OBJECT, .schema = &estimate_schema, .help = "Of those."})};

static void emit_contender(struct bytes *out, struct db *db, const struct comparison_report *report,
                           size_t place)
{
    const struct sweep_point *point = report->reruns[place]->point;
    struct contender contender = contender_at(report->compare, point->contender);
    emit_object(out, nullptr);
    emit_text(out, "label", report->labels[place]);
    emit_json(out, "optimizer", contender.optimizer);
    emit_json(out, "schedule", contender.schedule);
    emit_number(out, "learning_rate", report->tuned[place].best_rate);
    emit_flag(out, "rate_at_edge", is_at_edge(report->tuned[place]));
    emit_standing(out, report->reruns[place]);
    emit_time_to_target(out, db, point, report->target_loss);
    emit_object_end(out);
}

static const struct schema pair_schema = {
    "ContenderPair",
    MEMBERS({"first", MEMBER_INTEGER, .help = "The better placed contender, counted from 0."},
            {"second", MEMBER_INTEGER, .help = "The other."},
            {"difference", MEMBER_OBJECT, .schema = &estimate_schema,
             .help = "The first's score less the second's, seed by seed."},
            {"p_value", MEMBER_NUMBER, .help = "Of a paired t-test, with Holm's correction."},
            {"different", MEMBER_FLAG, .help = "Whether that is below 0.05."},
            {"verdict", MEMBER_TEXT, .help = "The same in words."})};

static void emit_pair(struct bytes *out, const struct comparison_report *report, size_t number)
{
    const struct contender_pair *pair = &report->pairs[number];
    g_autofree char *sentence =
        g_strdup_printf("%s %s %s.", report->labels[pair->first],
                        outcome_words[outcome_of(report, number)], report->labels[pair->second]);
    emit_object(out, nullptr);
    emit_integer(out, "first", (int64_t)pair->first);
    emit_integer(out, "second", (int64_t)pair->second);
    emit_sample(out, "difference", &pair->differences);
    emit_number(out, "p_value", report->p_values[number]);
    emit_flag(out, "different", report->p_values[number] < SIGNIFICANCE);
    emit_text(out, "verdict", sentence);
    emit_object_end(out);
}

const struct schema comparison_schema = {
    "Comparison",
    MEMBERS({"summary", MEMBER_TEXT, .help = "How the leader stands against the others."},
            {"target_loss", MEMBER_NUMBER, .help = "What steps and seconds are counted to."},
            {"contenders", MEMBER_OBJECT, .schema = &contender_schema, .lists = 1,
             .help = "On their fresh seeds, best first."},
            {"pairs", MEMBER_OBJECT, .schema = &pair_schema, .lists = 1,
             .help = "Every two of them."})};

void comparison_emit(struct bytes *out, struct db *db, const struct sweep_spec *spec,
                     const struct sweep *sweep)
{
    g_autofree struct standing *ranking = ranking_new(sweep);
    struct comparison_report report = {.sweep = sweep, .compare = &spec->compare};
    find_reruns(&report, ranking);
    test_pairs(&report);

    emit_object(out, nullptr);
    emit_summary(out, &report);
    emit_number(out, "target_loss", report.target_loss);
    emit_array(out, "contenders");
    for (size_t place = 0; place < report.count; place++)
        emit_contender(out, db, &report, place);
    emit_array_end(out);
    emit_array(out, "pairs");
    for (size_t pair = 0; pair < report.pair_count; pair++)
        emit_pair(out, &report, pair);
    emit_array_end(out);
    emit_object_end(out);

    for (size_t place = 0; place < report.count; place++)
        g_free(report.labels[place]);
}
