/* The installed interface of libdescent. */
#include "core/base/numbers.h"
#include "core/public/descent.h"
#include "tests/unit/core/trial.h"

#include <stdlib.h>
#include <string.h>

static const float INPUTS[] = {-1, 0, 1}, TARGETS[] = {-1, 1, 3};
static const size_t LINE[] = {1, 1, 0};

static struct descent_job line_job(const struct descent_setting *settings)
{
    return (struct descent_job){
        .widths = LINE, .train = {3, INPUTS, .targets = TARGETS}, .settings = settings};
}

static void test_a_model_trains_saves_and_loads([[maybe_unused]] void **state)
{
    struct descent_error error;
    struct descent_job job =
        line_job((const struct descent_setting[]){{"optimizer", .word = "momentum"},
                                                  {"optimizer.beta", .number = 0.5},
                                                  {"batch_size", .word = "full"},
                                                  {"model.activation", .word = "tanh"},
                                                  {"early_stopping.patience", .number = 50},
                                                  {}});
    struct descent_model *model = descent_train(&job, &error);
    size_t size = 0;
    void *bytes = descent_model_save(model, &size, &error);
    descent_model_free(model);

    assert_null(descent_model_load(bytes, size - 1, &error));
    model = descent_model_load(bytes, size, &error);
    float answer = 0;
    assert_true(descent_predict(model, &(float){10}, 1, &answer, &error));
    assert_near(answer, 21, 1e-3);
    descent_model_free(model);
    free(bytes);
}

/* As descent_model_save wrote it in 0.1.0: a regression of 1, 1 and 1 units, with tanh. */
static void test_a_model_saved_by_the_first_release_loads([[maybe_unused]] void **state)
{
    const struct {
        uint32_t head[7];
        float parameters[4];
    } saved = {{1, 1, 2, 2, 1, 1, 1}, {2, -1, 3, 0.5F}};
    struct descent_error error;
    assert_null(descent_model_load(&saved, sizeof saved - 1, &error));
    struct descent_model *model = descent_model_load(&saved, sizeof saved, &error);
    float answer = 0;
    assert_true(descent_predict(model, &(float){1}, 1, &answer, &error));
    assert_near(answer, 3 * tanh(1) + 0.5, 1e-6);
    descent_model_free(model);
}

static bool stop_at_third(const struct descent_epoch *epoch, void *last)
{
    *(struct descent_epoch *)last = *epoch;
    return epoch->number < 3;
}

static void test_the_callback_sees_epochs_and_can_stop([[maybe_unused]] void **state)
{
    struct descent_epoch last = {};
    struct descent_job job = line_job((const struct descent_setting[]){
        {"optimizer.learning_rate", .number = 0.4}, {"schedule", .word = "staircase"}, {}});
    job.on_epoch = stop_at_third;
    job.context = &last;
    descent_model_free(descent_train(&job, &(struct descent_error){{}}));
    assert_int_equal(last.number, 3);
    assert_near(last.learning_rate, 0.1, 1e-12);
}

static void assert_refused(struct descent_job job, const char *cause)
{
    struct descent_error error;
    assert_null(descent_train(&job, &error));
    assert_non_null(strstr(error.message, cause));
}

static void test_bad_jobs_are_refused_by_cause([[maybe_unused]] void **state)
{
    const struct descent_setting bad[] = {
        {"optimiser", .word = "adam"},    {"optimizer", .word = "adan"},
        {"optimizer.beta1", .number = 1}, {"epochs", .number = 1.5},
        {"shuffle", .number = 2},         {"epochs.more", .number = 1},
        {"model.hidden", .number = 8},    {"schedule.every", .number = 2},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_refused(line_job((const struct descent_setting[]){bad[i], {}}), bad[i].name);
    assert_refused((struct descent_job){}, "widths");
    assert_refused((struct descent_job){.widths = LINE}, "no rows");
    assert_refused(
        (struct descent_job){.widths = LINE, .train = {1, INPUTS, .labels = &(uint32_t){1}}},
        "label 1");
    assert_refused(
        line_job((const struct descent_setting[]){
            {"optimizer", .word = "sgd"}, {"optimizer.learning_rate", .number = 1e6}, {}}),
        "diverged");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_model_trains_saves_and_loads),
        cmocka_unit_test(test_a_model_saved_by_the_first_release_loads),
        cmocka_unit_test(test_the_callback_sees_epochs_and_can_stop),
        cmocka_unit_test(test_bad_jobs_are_refused_by_cause),
    };
    return cmocka_run_group_tests_name("public", tests, nullptr, nullptr);
}
