#include "core/model/metrics.h"

#include "core/base/random.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define assert_near(a, b) assert_true(fabs((a) - (b)) < 1e-6)

static const uint8_t buckets[] = {0, 1, 2, 3, 4, 5};

static struct scores scores_of(struct metrics *metrics)
{
    struct scores scores;
    metrics_score(metrics, SAMPLING_INDEPENDENT, &scores);
    return scores;
}

static struct metrics *metrics_for(enum task task, size_t outputs, size_t rows)
{
    struct error error;
    static struct target_column targets[] = {{.stddev = 10}, {.stddev = 1}};
    static struct encoder encoder;
    static struct network network;
    static struct model model;
    encoder = (struct encoder){task, .target_count = outputs, .targets = targets,
                               .classes.names.count = outputs};
    network.architecture.loss.kind = loss_default_kind(task);
    model = (struct model){&encoder, &network, DEFAULT_DECISION};
    struct metrics *metrics = metrics_new(&model, rows, &error);
    assert_non_null(metrics);
    return metrics;
}

static void two_classes_count_ties_as_half([[maybe_unused]] void **state)
{
    const float logits[] = {0, -2, 0, 1, 0, 1, 0, 3, 0, -1, 0, 5};
    const uint32_t labels[] = {0, 0, 1, 1, 1, UINT32_MAX};
    struct metrics *metrics = metrics_for(TASK_CLASSIFICATION, 2, 6);
    metrics_add(metrics, logits, (struct truth){.buckets = buckets, .rows = 6, .labels = labels});
    struct scores found = scores_of(metrics);
    assert_int_equal(found.rows, 5);
    assert_near(found.figures[FIGURE_ACCURACY].value, 0.6);
    assert_near(found.figures[FIGURE_AUC].value, 4.5 / 6);
    assert_near(found.figures[FIGURE_F1].value, 2.0 / 3);
    assert_memory_equal(found.confusion, ((size_t[]){1, 1, 1, 2}), 4 * sizeof(size_t));
    metrics_free(metrics);
}

static void huge_logits_do_not_overflow([[maybe_unused]] void **state)
{
    float logits[] = {1000, -1000, 1000, -1000};
    struct metrics *metrics = metrics_for(TASK_CLASSIFICATION, 2, 2);
    metrics_add(metrics, logits,
                (struct truth){.buckets = buckets, .rows = 2, .labels = (uint32_t[]){0, 1}});
    assert_near(scores_of(metrics).figures[FIGURE_LOSS].value, 1000);
    assert_int_equal(argmax(logits, 2), 0);
    loss_type(LOSS_CROSS_ENTROPY)->link(logits, 2);
    assert_true(logits[0] == 1 && logits[1] == 0);
    metrics_free(metrics);
}

static void sure_rows_are_still_ranked([[maybe_unused]] void **state)
{
    struct metrics *metrics = metrics_for(TASK_CLASSIFICATION, 2, 2);
    metrics_add(metrics, (float[]){0, 40, 0, 50},
                (struct truth){.buckets = buckets, .rows = 2, .labels = (uint32_t[]){0, 1}});
    assert_near(scores_of(metrics).figures[FIGURE_AUC].value, 1);
    metrics_free(metrics);
}

static void a_lone_class_has_no_auc([[maybe_unused]] void **state)
{
    struct metrics *metrics = metrics_for(TASK_CLASSIFICATION, 3, 1);
    metrics_add(metrics, (float[]){0, 1, 0},
                (struct truth){.buckets = buckets, .rows = 1, .labels = (uint32_t[]){1}});
    struct scores found = scores_of(metrics);
    assert_true(isnan(found.figures[FIGURE_AUC].value));
    assert_near(found.figures[FIGURE_F1].value, 1);
    metrics_free(metrics);
}

static void too_many_scores_are_sampled_without_following_a_period([[maybe_unused]] void **state)
{
    struct metrics *metrics = metrics_for(TASK_CLASSIFICATION, 2, METRICS_MAX_SCORES);
    for (uint32_t row = 0; row < 20000; row++) {
        uint32_t label = row % 2;
        float logits[] = {0, (float)(random_uniform(1, row) + 0.5 * label)};
        metrics_add(metrics, logits,
                    (struct truth){.buckets = buckets, .rows = 1, .labels = &label});
    }
    struct scores found = scores_of(metrics);
    assert_int_equal(found.sampled_rows, 10000);
    assert_true(fabs(found.figures[FIGURE_AUC].value - 0.875) < 0.02);
    metrics_free(metrics);
}

static void errors_are_in_the_targets_units([[maybe_unused]] void **state)
{
    const float outputs[] = {1, 0, 2, 0, 5, 0, 9, 9};
    const double targets[] = {10, 7, 30, 7, 20, 7, 90, NAN};
    struct metrics *metrics = metrics_for(TASK_REGRESSION, 2, 4);
    metrics_add(metrics, outputs,
                (struct truth){.buckets = buckets, .rows = 4, .targets = targets});
    struct target_metrics found = metrics_of_target(metrics, 0);
    assert_near(scores_of(metrics).figures[FIGURE_LOSS].value, (10 + 3 * 49) / 6.0);
    assert_near(found.rmse, 10 * sqrt(10 / 3.0));
    assert_near(found.mae, 10 * 4 / 3.0);
    assert_near(found.r2, 1 - 10 / 2.0);
    assert_true(isnan(metrics_of_target(metrics, 1).r2));
    metrics_free(metrics);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_classes_count_ties_as_half),
        cmocka_unit_test(huge_logits_do_not_overflow),
        cmocka_unit_test(sure_rows_are_still_ranked),
        cmocka_unit_test(a_lone_class_has_no_auc),
        cmocka_unit_test(too_many_scores_are_sampled_without_following_a_period),
        cmocka_unit_test(errors_are_in_the_targets_units),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
