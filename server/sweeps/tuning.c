#include "server/sweeps/tuning.h"

#include "core/base/numbers.h"
#include "core/train/training.h"
#include "server/json/read.h"

enum { REFINEMENTS = 2, RATE_DIGITS = 3 };
static const double RUNG_DECADES = 0.5;

static size_t choices(const json_t *list)
{
    return max_size(1, json_array_size(list));
}

size_t tuning_contenders(const struct comparison *compare)
{
    return choices(compare->optimizers) * choices(compare->schedules);
}

struct contender tuning_contender(const struct comparison *compare, size_t number)
{
    size_t schedules = choices(compare->schedules);
    return (struct contender){json_array_get(compare->optimizers, number / schedules),
                              json_array_get(compare->schedules, number % schedules)};
}

bool tuning_usual_rate(json_t *optimizer, double *rate, struct error *error)
{
    struct training training;
    training_unset(&training);
    json_t *job = json_pack("{sO?}", "optimizer", optimizer);
    bool ok =
        job ? fields_read(training_fields, &training, job, "", error) : error_no_memory(error);
    json_decref(job);
    integer_default(&training.optimizer.kind, OPTIMIZER_ADAM);
    *rate = training.optimizer.learning_rate;
    number_default(rate, optimizer_default_rate(&training.optimizer));
    return ok;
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
    proposal_set(proposal, RATE_PATH, json_real(round_to_digits(rate, RATE_DIGITS)), NULL);
    return proposal;
}

static double climb(double rate, double rungs)
{
    return rate * pow(10, RUNG_DECADES * rungs);
}

static bool check_list(const json_t *list, const char *pointer, struct error *error)
{
    return !list || json_array_size(list) > 0 ||
           error_at(error, pointer, "this must be a list of at least one name or object");
}

static bool check_comparison(const struct sweep_spec *spec, struct error *error)
{
    const struct comparison *compare = &spec->compare;
    size_t contenders = tuning_contenders(compare);
    if (contenders > SWEEP_MAX_CONTENDERS)
        return error_at(error, "/compare",
                        "the optimizers and schedules make %zu contenders, and the limit is %d",
                        contenders, SWEEP_MAX_CONTENDERS);
    int64_t each = compare->rates * compare->tuning_seeds + spec->seeds;
    return check_list(compare->optimizers, "/compare/optimizers", error) &&
           check_list(compare->schedules, "/compare/schedules", error) &&
           sweep_check_size((double)contenders * (double)each, "/compare", error);
}

bool tuning_begin(const struct sweep_spec *spec, GArray *proposals, struct error *error)
{
    if (!check_comparison(spec, error))
        return false;
    const struct comparison *compare = &spec->compare;
    /* Default rates are cautious, so most of the ladder lies above them. */
    int64_t rungs = compare->rates - REFINEMENTS, below = (rungs - 1) / 3;
    for (size_t contender = 0; contender < tuning_contenders(compare); contender++) {
        json_t *optimizer = tuning_contender(compare, contender).optimizer;
        double usual;
        if (!tuning_usual_rate(optimizer ? optimizer : json_object_get(spec->job, "optimizer"),
                               &usual, error)) {
            proposal_blame(propose(proposals, compare, contender, usual), error);
            return false;
        }
        for (int64_t rung = 0; rung < rungs; rung++)
            propose(proposals, compare, contender, climb(usual, (double)(rung - below)));
    }
    return true;
}

static double rate_of(const struct sweep_point *point)
{
    json_t *params = json_loads(point->params, JSON_DECODE_INT_AS_REAL, NULL);
    double rate = json_number_value(json_object_get(params, RATE_PATH));
    json_decref(params);
    return rate;
}

struct tuned tuning_result(const struct sweep *sweep, const struct standing *ranking,
                           int64_t contender)
{
    struct tuned tuned = {NAN, INFINITY, 0};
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
                   struct tuned tuned)
{
    static const double lower[REFINEMENTS] = {-2, -1}, higher[REFINEMENTS] = {1, 2},
                        between[REFINEMENTS] = {-0.5, 0.5};
    const double *rungs = tuned.best_rate == tuned.lowest_rate    ? lower
                          : tuned.best_rate == tuned.highest_rate ? higher
                                                                  : between;
    for (size_t i = 0; i < REFINEMENTS; i++)
        propose(proposals, compare, contender, climb(tuned.best_rate, rungs[i]));
}

void tuning_continue(const struct sweep_spec *spec, const struct sweep *sweep, GArray *proposals)
{
    const struct comparison *compare = &spec->compare;
    g_autofree struct standing *ranking = ranking_new(sweep);
    for (size_t contender = 0; contender < tuning_contenders(compare); contender++) {
        struct tuned tuned = tuning_result(sweep, ranking, (int64_t)contender);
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
