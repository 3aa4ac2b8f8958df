#include "server/sweeps/verdict.h"

#include "server/json/emit.h"
#include "server/sweeps/tuning.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_PAIRS = SWEEP_MAX_CONTENDERS * (SWEEP_MAX_CONTENDERS - 1) / 2 };

struct pair {
    size_t first, second;
    struct running_variance differences; /* over the seeds on which both have a score */
};

struct verdict {
    const struct sweep *sweep;
    const struct comparison *compare;
    struct standing *ranking;
    const struct standing *reruns[SWEEP_MAX_CONTENDERS]; /* best first */
    char *labels[SWEEP_MAX_CONTENDERS];
    struct tuned tuned[SWEEP_MAX_CONTENDERS];
    size_t count, pair_count;
    struct pair pairs[MAX_PAIRS];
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
        struct bytes text = {0};
        emit_json(&text, NULL, value);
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

static void find_reruns(struct verdict *verdict)
{
    double worst = NAN;
    for (size_t i = 0; i < verdict->sweep->point_count; i++) {
        const struct sweep_point *point = verdict->ranking[i].point;
        if (point->stage != STAGE_RERUN)
            continue;
        verdict->labels[verdict->count] =
            label_of(tuning_contender(verdict->compare, point->contender));
        verdict->tuned[verdict->count] =
            tuning_result(verdict->sweep, verdict->ranking, point->contender);
        verdict->reruns[verdict->count++] = &verdict->ranking[i];
        for (size_t seed = 0; seed < point->trial_count; seed++)
            worst = fmax(worst, point->trials[seed].loss);
    }
    verdict->target_loss = verdict->compare->target_loss;
    number_default(&verdict->target_loss, worst);
}

static void test_pairs(struct verdict *verdict)
{
    for (size_t first = 0; first < verdict->count; first++) {
        for (size_t second = first + 1; second < verdict->count; second++) {
            const struct sweep_point *a = verdict->reruns[first]->point;
            const struct sweep_point *b = verdict->reruns[second]->point;
            struct pair pair = {.first = first, .second = second};
            for (size_t seed = 0; seed < a->trial_count; seed++)
                sample_add(&pair.differences, trial_score(verdict->sweep, &a->trials[seed]) -
                                                  trial_score(verdict->sweep, &b->trials[seed]));
            verdict->p_values[verdict->pair_count] = sample_p_value(&pair.differences);
            verdict->pairs[verdict->pair_count++] = pair;
        }
    }
    holm_correct(verdict->p_values, verdict->pair_count);
}

/* The first of a pair can be worse where both finished, and rank higher by diverging less. */
enum contest_result { FIRST_BETTER, NO_DIFFERENCE, FIRST_WORSE, UNTESTED, FINDINGS };

static const char *const finding_words[] = {
    [FIRST_BETTER] = "is better than",
    [NO_DIFFERENCE] = "can't be told apart from",
    [FIRST_WORSE] = "finishes more often but scores worse than",
    [UNTESTED] = "shares too few finished runs to be tested against",
};

static enum contest_result finding_of(const struct verdict *verdict, size_t pair)
{
    if (isnan(verdict->p_values[pair]))
        return UNTESTED;
    if (verdict->p_values[pair] >= SIGNIFICANCE)
        return NO_DIFFERENCE;
    bool higher = verdict->pairs[pair].differences.mean > 0;
    return higher == (verdict->sweep->rank_by == RANK_BY_METRIC) ? FIRST_BETTER : FIRST_WORSE;
}

/* The leader's pairs are the first ones. */
static void append_finding(GString *text, const struct verdict *verdict,
                           enum contest_result finding)
{
    size_t total = 0, listed = 0;
    for (size_t pair = 0; pair + 1 < verdict->count; pair++)
        total += finding_of(verdict, pair) == finding;
    for (size_t pair = 0; pair + 1 < verdict->count; pair++) {
        if (finding_of(verdict, pair) != finding)
            continue;
        if (listed++ == 0)
            g_string_append_printf(text, " It %s ", finding_words[finding]);
        else
            g_string_append(text, listed < total ? ", " : " and ");
        g_string_append_printf(text, "%s%s", verdict->labels[pair + 1], listed < total ? "" : ".");
    }
}

static bool is_at_edge(struct tuned tuned)
{
    return tuned.best_rate == tuned.lowest_rate || tuned.best_rate == tuned.highest_rate;
}

static void append_edges(GString *text, const struct verdict *verdict)
{
    for (size_t place = 0; place < verdict->count; place++)
        if (is_at_edge(verdict->tuned[place]))
            g_string_append_printf(text, " A rate beyond those tried may suit %s better.",
                                   verdict->labels[place]);
}

static void emit_summary(struct bytes *out, const struct verdict *verdict)
{
    g_autoptr(GString) text = g_string_new(NULL);
    if (isnan(verdict->reruns[0]->score.mean)) {
        g_string_append(text, "No contender finished a run.");
    } else {
        g_string_append_printf(text, "In first place is %s.", verdict->labels[0]);
        for (enum contest_result finding = 0; finding < FINDINGS; finding++)
            append_finding(text, verdict, finding);
        append_edges(text, verdict);
    }
    emit_text(out, "summary", text->str);
}

static void emit_sample(struct bytes *out, const char *key, const struct running_variance *sample)
{
    emit_object(out, key);
    emit_estimate(out, sample_estimate(sample));
    emit_object_end(out);
}

static void emit_race(struct bytes *out, struct db *db, const struct sweep_point *point,
                      double target)
{
    struct running_variance steps = {0}, seconds = {0};
    for (size_t seed = 0; seed < point->trial_count; seed++) {
        if (!(point->trials[seed].loss <= target))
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

static void emit_contender(struct bytes *out, struct db *db, const struct verdict *verdict,
                           size_t place)
{
    const struct sweep_point *point = verdict->reruns[place]->point;
    struct contender contender = tuning_contender(verdict->compare, point->contender);
    emit_object(out, NULL);
    emit_text(out, "label", verdict->labels[place]);
    emit_json(out, "optimizer", contender.optimizer);
    emit_json(out, "schedule", contender.schedule);
    emit_number(out, "learning_rate", verdict->tuned[place].best_rate);
    emit_flag(out, "rate_at_edge", is_at_edge(verdict->tuned[place]));
    emit_standing(out, verdict->sweep, verdict->reruns[place]);
    emit_race(out, db, point, verdict->target_loss);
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

static void emit_pair(struct bytes *out, const struct verdict *verdict, size_t number)
{
    const struct pair *pair = &verdict->pairs[number];
    g_autofree char *sentence =
        g_strdup_printf("%s %s %s.", verdict->labels[pair->first],
                        finding_words[finding_of(verdict, number)], verdict->labels[pair->second]);
    emit_object(out, NULL);
    emit_integer(out, "first", (int64_t)pair->first);
    emit_integer(out, "second", (int64_t)pair->second);
    emit_sample(out, "difference", &pair->differences);
    emit_number(out, "p_value", verdict->p_values[number]);
    emit_flag(out, "different", verdict->p_values[number] < SIGNIFICANCE);
    emit_text(out, "verdict", sentence);
    emit_object_end(out);
}

const struct schema verdict_schema = {
    "Comparison",
    MEMBERS({"summary", MEMBER_TEXT, .help = "How the leader stands against the others."},
            {"target_loss", MEMBER_NUMBER, .help = "What steps and seconds are counted to."},
            {"contenders", MEMBER_OBJECT, .schema = &contender_schema, .lists = 1,
             .help = "On their fresh seeds, best first."},
            {"pairs", MEMBER_OBJECT, .schema = &pair_schema, .lists = 1,
             .help = "Every two of them."})};

void verdict_emit(struct bytes *out, struct db *db, const struct sweep_spec *spec,
                  const struct sweep *sweep)
{
    struct verdict verdict = {
        .sweep = sweep, .compare = &spec->compare, .ranking = ranking_new(sweep)};
    find_reruns(&verdict);
    test_pairs(&verdict);

    emit_object(out, NULL);
    emit_summary(out, &verdict);
    emit_number(out, "target_loss", verdict.target_loss);
    emit_array(out, "contenders");
    for (size_t place = 0; place < verdict.count; place++)
        emit_contender(out, db, &verdict, place);
    emit_array_end(out);
    emit_array(out, "pairs");
    for (size_t pair = 0; pair < verdict.pair_count; pair++)
        emit_pair(out, &verdict, pair);
    emit_array_end(out);
    emit_object_end(out);

    for (size_t place = 0; place < verdict.count; place++)
        g_free(verdict.labels[place]);
    g_free(verdict.ranking);
}
