/* The sweeps' statistics: against SciPy's values, and by how often they err. */
#include "core/base/numbers.h"
#include "core/base/random.h"
#include "server/json/emit.h"
#include "server/sweeps/comparison.h"
#include "server/sweeps/winner.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static void assert_close(double value, double expected)
{
    if (!(fabs(value - expected) <= 1e-9 * fabs(expected)))
        fail_msg("%.17g is not %.17g", value, expected);
}

static void test_student([[maybe_unused]] void **state)
{
    assert_close(student_critical(0.05, 1), 12.706204736174694);
    assert_close(student_critical(0.05, 2), 4.302652729749462);
    assert_close(student_critical(0.05, 3), 3.1824463052837078);
    assert_close(student_critical(0.05, 4), 2.7764451051977934);
    assert_close(student_critical(0.05, 30), 2.0422724563012378);
    assert_close(student_critical(0.05, 999), 1.9623414611334493);
    assert_close(student_tails(0.5, 1), 0.7048327646991335);
    assert_close(student_tails(-3, 2), 0.09546596626670913);
    assert_close(student_tails(2.1, 7), 0.07387119621292265);
    assert_close(student_tails(6, 20), 7.243699930416565e-06);
}

static struct running_variance sample_of(const double *values, size_t count)
{
    struct running_variance sample = {};
    for (size_t i = 0; i < count; i++)
        sample_add(&sample, values[i]);
    return sample;
}

static void test_sample([[maybe_unused]] void **state)
{
    const double values[] = {0.7, NAN, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0, 2};
    struct running_variance sample = sample_of(values, COUNT_OF(values));
    assert_close(sample_estimate(&sample).low, -0.5297804135262321);
    assert_close(sample_estimate(&sample).high, 2.029780413526232);
    assert_close(sample_p_value(&sample), 0.21759778006844888);

    sample = sample_of(values, 2);
    assert_close(sample_estimate(&sample).mean, 0.7);
    assert_true(isnan(sample_estimate(&sample).low) && isnan(sample_p_value(&sample)));
    sample = sample_of((double[]){0, 0, 0}, 3);
    assert_close(sample_p_value(&sample), 1);
    sample = sample_of((double[]){2, 2, 2}, 3);
    assert_true(sample_p_value(&sample) < 1e-12);
}

static void test_holm([[maybe_unused]] void **state)
{
    double p_values[] = {0.01, 0.04, NAN, 0.03, 0.005, 0.9};
    holm_correct(p_values, COUNT_OF(p_values));
    assert_close(p_values[0], 0.04);
    assert_close(p_values[1], 0.09);
    assert_true(isnan(p_values[2]));
    assert_close(p_values[3], 0.09);
    assert_close(p_values[4], 0.025);
    assert_close(p_values[5], 0.9);
}

enum { MOST_CONTENDERS = 4, SEEDS = 5, DRAWS = 4000 };

/* Skewed, as losses are. */
static double noise(uint64_t key)
{
    double radius = sqrt(-2 * log(1 - random_uniform(key, 0)));
    return exp(0.5 * radius * cos(2 * M_PI * random_uniform(key, 1)));
}

/* A seed's own luck is the same for all contenders, and far larger than what parts them. */
static bool finds_difference(uint64_t key, size_t contenders, double lead)
{
    struct trial trials[MOST_CONTENDERS][SEEDS];
    struct sweep_point points[MOST_CONTENDERS];
    for (size_t i = 0; i < contenders; i++) {
        points[i] = (struct sweep_point){
            .number = (int64_t)i, .stage = STAGE_RERUN, .trials = trials[i], .trial_count = SEEDS};
        for (size_t seed = 0; seed < SEEDS; seed++) {
            uint64_t luck = random_bits(key, seed);
            double score = 100 * noise(luck) + noise(random_bits(luck, i + 2)) + (i ? 0 : lead);
            trials[i][seed] = (struct trial){.score.value = score, .lowest_loss = NAN};
        }
    }
    struct sweep sweep = {.rank_by = RANK_BY_METRIC, .points = points, .point_count = contenders};
    struct bytes out = {};
    comparison_emit(&out, nullptr, &(struct sweep_spec){}, &sweep);
    char *report = emit_finish(&out);
    bool found = strstr(report, "\"different\":true") != nullptr;
    free(report);
    return found;
}

static int count_findings(size_t contenders, double lead)
{
    int found = 0;
    for (uint64_t draw = 0; draw < DRAWS; draw++)
        found += finds_difference(random_bits(contenders, draw), contenders, lead);
    return found;
}

static void test_equals_are_seldom_called_different([[maybe_unused]] void **state)
{
    assert_in_range(count_findings(2, 0), DRAWS * 0.02, DRAWS * 0.055);
    assert_in_range(count_findings(MOST_CONTENDERS, 0), DRAWS * 0.02, DRAWS * 0.055);
}

static void test_pairing_finds_a_lead_under_the_luck_of_seeds([[maybe_unused]] void **state)
{
    assert_in_range(count_findings(2, 2), DRAWS * 0.9, DRAWS);
}

enum { POINTS = 100, SWEEPS = 200 };

/* Each point's R² is its true one plus the mean of its luck in each bucket, whose error is 0.01. */
static void score_by_luck(struct score *score, uint64_t key, double truth)
{
    double luck[SPLIT_BUCKETS], sum = 0;
    for (size_t i = 0; i < SPLIT_BUCKETS; i++)
        sum += luck[i] = 0.02 * sqrt(SPLIT_BUCKETS) * log(noise(random_bits(key, i)));
    *score = (struct score){.value = truth + sum / SPLIT_BUCKETS};
    for (size_t i = 0; i < SPLIT_BUCKETS; i++)
        score->without[i] = truth + (sum - luck[i]) / (SPLIT_BUCKETS - 1);
    score_set_interval(score, FIGURE_R2, SAMPLING_INDEPENDENT, 0);
}

static void check_winners(double spread)
{
    static struct trial trials[POINTS];
    static struct sweep_point points[POINTS];
    const struct sweep sweep = {
        .rank_by = RANK_BY_METRIC, .figure = FIGURE_R2, .points = points, .point_count = POINTS};
    double own_bias = 0, bias = 0;
    int held = 0;
    for (uint64_t draw = 0; draw < SWEEPS; draw++) {
        for (size_t i = 0; i < POINTS; i++) {
            trials[i].job = 1;
            score_by_luck(&trials[i].score, random_bits(random_bits(7, draw), i),
                          spread * (double)i / POINTS);
            points[i] = (struct sweep_point){(int64_t)i, .trials = &trials[i], .trial_count = 1};
        }
        g_autofree struct standing *ranking = ranking_new(&sweep);
        const struct winner winner = winner_of(&sweep, ranking);
        const double truth = spread * (double)(winner.trial - trials) / POINTS;
        own_bias += (winner.trial->score.value - truth) / SWEEPS;
        bias += (winner.corrected.mean - truth) / SWEEPS;
        held += winner.corrected.low <= truth && truth <= winner.corrected.high;
    }
    assert_true(own_bias > 0.01 && fabs(bias) < 0.004);
    assert_in_range(held, SWEEPS * 0.9, SWEEPS);
}

static void test_the_winners_score_is_unbiased_and_its_interval_holds([[maybe_unused]] void **state)
{
    check_winners(0);
    check_winners(0.1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_student),
        cmocka_unit_test(test_sample),
        cmocka_unit_test(test_holm),
        cmocka_unit_test(test_equals_are_seldom_called_different),
        cmocka_unit_test(test_pairing_finds_a_lead_under_the_luck_of_seeds),
        cmocka_unit_test(test_the_winners_score_is_unbiased_and_its_interval_holds),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
