/* Runs of several recipes, and the ensembles that they serve. */
#include "core/base/numbers.h"
#include "core/data/split.h"
#include "core/train/run_state.h"
#include "tests/unit/core/trial.h"

#include <stdlib.h>
#include <string.h>

enum { ROWS = 240, FOLDS = 3, RECIPES = 3, CLASSES = 3 };

/* With `folds` of 0 it validates on rows of their own. */
static struct trial *ensemble_trial(enum task task, size_t folds, size_t bag)
{
    struct trial *trial =
        trial_new((struct trial_size){.rows = ROWS,
                                      .validation_rows = folds ? 0 : 50,
                                      .dense = 6,
                                      .quantiles = 3,
                                      .hot_columns = 2,
                                      .hot_levels = 3,
                                      .outputs = task == TASK_REGRESSION ? 1 : CLASSES,
                                      .task = task,
                                      .weighted = true});
    if (folds)
        trial_use_folds(trial, folds);
    trial->plan.start = nullptr;
    trial->plan.max_threads = 8;
    struct training *training = &trial->plan.training;
    struct recipe *recipes = training->model.recipes.items;
    training->model.members = (int64_t)(RECIPES * bag);
    training->model.recipes.count = RECIPES;
    recipes[0] = recipe_with((struct integers){2, {40, 9}}, 4, 8);
    recipes[1] = recipe_with((struct integers){1, {17}}, 8, 3);
    recipes[2] = recipe_with((struct integers){1, {12}}, 0, 0);
    recipes[0].dropout = 0.1;
    recipes[1].log_target = task == TASK_REGRESSION;
    recipes[2].keeps_last = true;
    training->optimizer.learning_rate = 0.03;
    training->averaging = 0.5;
    training->batch_size = 100;
    training->epochs = 4;
    return trial;
}

/* Bagged; with a network for each fold beside each member; and with no folds. */
static const struct {
    size_t folds, bag;
} LAYOUTS[] = {{FOLDS, FOLDS}, {FOLDS, 2}, {0, 2}};

static void test_repeats_however_it_is_sliced_threaded_and_restored([[maybe_unused]] void **state)
{
    for (size_t i = 0; i < 2 * COUNT_OF(LAYOUTS); i++) {
        struct trial *trial = ensemble_trial(i % 2 ? TASK_REGRESSION : TASK_CLASSIFICATION,
                                             LAYOUTS[i / 2].folds, LAYOUTS[i / 2].bag);
        trial->plan.training.early_stopping = (struct early_stopping){true, 2};
        trial->plan.training.shuffle = i != 1; /* in file order, a member sits whole steps out */
        trial->plan.training.batch_size = i == 1 ? 50 : 100;
        assert_repeats(trial, 2, 2 + i, true);
        trial_free(trial);
    }
}

static void test_repeats_with_every_optimizer_and_kernel([[maybe_unused]] void **state)
{
    for (size_t kind = 0; optimizer_variant(kind); kind++) {
        struct trial *trial = ensemble_trial(TASK_REGRESSION, FOLDS, FOLDS);
        const enum kernel_choice kernel =
            (enum kernel_choice)(KERNEL_AVX512 + kind % (KERNEL_OPENBLAS - KERNEL_AVX512 + 1));
        trial->plan.kernel = kernels_available(kernel) ? kernel : KERNEL_AUTO;
        trial->plan.training.precision = kind % 2 ? PRECISION_FP32 : PRECISION_BF16;
        trial->plan.training.optimizer.kind = (int64_t)kind;
        trial->plan.training.optimizer.learning_rate = NAN;
        trial->plan.training.optimizer.clip_norm = kind % 3 ? NAN : 0.5;
        trial->plan.training.epochs = 2;
        assert_repeats(trial, 2, 3, true);
        trial_free(trial);
    }
}

/* Each member then has threads of its own. */
static void test_repeats_with_more_threads_than_members([[maybe_unused]] void **state)
{
    struct trial *trial = ensemble_trial(TASK_CLASSIFICATION, 0, 1);
    trial->plan.training.model.recipes.items[0].hidden = (struct integers){2, {300, 300}};
    trial->plan.training.batch_size = BATCH_FULL;
    assert_repeats(trial, 1, 8, false);
    trial_free(trial);
}

static void test_repeats_after_a_recipe_has_stopped([[maybe_unused]] void **state)
{
    struct trial *trial = ensemble_trial(TASK_REGRESSION, FOLDS, FOLDS);
    trial->plan.training.early_stopping = (struct early_stopping){true, 1};
    trial->plan.training.optimizer.learning_rate = 0.1;
    trial->plan.training.epochs = 20;
    struct run *run = trial_finished_run(trial);
    assert_int_equal(run_progress(run).status, RUN_FINISHED);
    assert_true(run->recipes[0].stopped && run->recipes[1].stopped && !run->recipes[2].stopped);
    assert_in_range(run->recipes[0].served.epoch, 1, 17);
    run_free(run);
    assert_repeats(trial, 2, 2, true);
    assert_repeats_when_stopped(trial);
    trial_free(trial);
}

static void test_a_run_ends_when_its_last_recipe_stops([[maybe_unused]] void **state)
{
    struct trial *trial = ensemble_trial(TASK_REGRESSION, FOLDS, FOLDS);
    trial->plan.training.model.recipes.items[2].keeps_last = false;
    trial->plan.training.early_stopping = (struct early_stopping){true, 2};
    trial->plan.training.epochs = 500;
    struct run *run = trial_finished_run(trial);
    int64_t latest = 0;
    for (size_t i = 0; i < RECIPES; i++)
        latest = (int64_t)max_size(latest, run->recipes[i].served.epoch);
    assert_int_equal(run_progress(run).status, RUN_STOPPED_EARLY);
    assert_int_equal(run_progress(run).epoch, latest + 2);
    run_free(run);
    trial_free(trial);
}

static void test_a_member_never_sees_the_targets_of_its_fold([[maybe_unused]] void **state)
{
    struct trial *trial = ensemble_trial(TASK_REGRESSION, FOLDS, FOLDS);
    /* Like the targets' scaling, the blend and the log scale are fitted to all the rows. */
    trial->plan.training.model.recipes.count = 1;
    trial->plan.training.model.members = FOLDS;
    struct outcome before = trial_finish(trial);
    for (size_t row = 0; row < ROWS; row++)
        trial->targets[row] += trial->folds[row] == 1 ? 1 : 0;
    struct outcome after = trial_finish(trial);
    for (size_t i = 0; i < FOLDS; i++) {
        const struct network *one = before.ensemble.members[i].network;
        assert_int_equal(memcmp(one->parameters, after.ensemble.members[i].network->parameters,
                                one->architecture.parameter_count * sizeof(float)) == 0,
                         i == 1);
    }
    outcome_clear(&before);
    outcome_clear(&after);
    trial_free(trial);
}

static void predict(const struct ensemble *ensemble, const struct examples *rows, float *outputs)
{
    struct error error;
    struct predictor *predictor = predictor_new(ensemble, rows, KERNEL_AUTO, &error);
    assert_true(predictor && predictor_run(predictor, rows, outputs, &error));
    predictor_free(predictor);
}

static void
test_a_fold_is_answered_by_the_served_members_that_left_it_out([[maybe_unused]] void **state)
{
    for (enum task task = TASK_CLASSIFICATION; task <= TASK_REGRESSION; task++) {
        struct trial *trial = ensemble_trial(task, FOLDS, FOLDS);
        trial->plan.training.early_stopping = (struct early_stopping){true, 1};
        const size_t width = task == TASK_REGRESSION ? 1 : CLASSES;
        struct run *run = trial_finished_run(trial);
        float held_out[ROWS * CLASSES], answers[ROWS * CLASSES] = {0};
        run_predict(run, &trial->plan.validation, (struct range){0, ROWS}, held_out);
        struct ensemble served;
        assert_true(run_ensemble(run, &served, &(struct error){}));
        for (size_t fold = 0; fold < FOLDS; fold++) {
            /* Each comes twice, as one alone would answer with logits of its own. */
            struct ensemble some = {.bag = 2};
            for (; some.count < 2 * served.count / FOLDS; some.count++) {
                struct ensemble_member *member = &some.members[some.count];
                *member = served.members[some.count / 2 * FOLDS + fold];
                member->weight = run->recipes[member->recipe].weight / 2;
            }
            predict(&some, &trial->plan.validation, answers);
            for (size_t i = 0; i < ROWS * width; i++)
                if (trial->folds[i / width] == fold)
                    assert_near(held_out[i], answers[i], 1e-4);
        }
        ensemble_clear(&served);
        run_free(run);
        trial_free(trial);
    }
}

static void test_a_row_gets_the_same_bits_alone([[maybe_unused]] void **state)
{
    struct trial *trial = ensemble_trial(TASK_CLASSIFICATION, FOLDS, FOLDS);
    struct outcome outcome = trial_finish(trial);
    float together[ROWS * CLASSES], alone[CLASSES];
    struct examples row = trial->plan.train;
    predict(&outcome.ensemble, &row, together);
    row.rows = 1;
    for (size_t i = 0; i < ROWS; i++, row.dense += row.dense_width, row.hot += row.hot_count) {
        predict(&outcome.ensemble, &row, alone);
        assert_memory_equal(alone, together + i * CLASSES, sizeof alone);
    }
    outcome_clear(&outcome);
    trial_free(trial);
}

static void test_run_bytes_covers_what_is_allocated([[maybe_unused]] void **state)
{
    for (size_t i = 0; i <= COUNT_OF(LAYOUTS); i++) {
        struct trial *trial =
            i < COUNT_OF(LAYOUTS)
                ? ensemble_trial(TASK_REGRESSION, LAYOUTS[i].folds, LAYOUTS[i].bag)
                : ensemble_trial(TASK_CLASSIFICATION, MAX_FOLDS, MAX_MEMBERS / RECIPES);
        assert_run_bytes_cover(trial);
        trial_free(trial);
    }
}

static bool loads(const struct ensemble *ensemble)
{
    struct bytes bytes = {};
    struct ensemble loaded;
    struct error error = {};
    ensemble_save(ensemble, &bytes);
    const bool ok = ensemble_load(&loaded, cursor_of(&bytes), &error);
    if (ok)
        assert_same_ensembles(ensemble, &loaded);
    else
        assert_string_equal(error.code, "damaged_model");
    ensemble_clear(&loaded);
    free(bytes.data);
    return ok;
}

static void test_an_ensemble_that_makes_no_sense_is_refused([[maybe_unused]] void **state)
{
    struct trial *trials[2];
    struct outcome outcomes[2];
    for (enum task task = TASK_CLASSIFICATION; task <= TASK_REGRESSION; task++) {
        trials[task] = ensemble_trial(task, 0, 2);
        trials[task]->plan.validation.rows = 0; /* so that every recipe is served */
        outcomes[task] = trial_finish(trials[task]);
        assert_true(loads(&outcomes[task].ensemble));
    }
    const struct ensemble *classifier = &outcomes[TASK_CLASSIFICATION].ensemble;
    struct ensemble damaged[11];
    for (size_t i = 0; i < COUNT_OF(damaged); i++)
        damaged[i] = outcomes[TASK_REGRESSION].ensemble;
    damaged[0].bag = 0;
    damaged[1].bag = 4;
    damaged[2].bag = 3; /* which would put two recipes through one pass */
    damaged[3].members[1].weight = NAN;
    damaged[4].members[1].weight *= -1;
    damaged[5].members[1].weight /= 2;
    damaged[6].members[2].log_scale.knee *= -1;
    damaged[7].members[2].log_scale.highest = INFINITY;
    damaged[8].members[4] = damaged[8].members[5] = classifier->members[4];
    damaged[9].count = 4;
    damaged[10] = *classifier;
    damaged[10].members[0].log_scale.knee = 1;
    for (size_t i = 0; i < COUNT_OF(damaged); i++)
        if (loads(&damaged[i]))
            fail_msg("case %zu was read", i);
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        outcome_clear(&outcomes[i]);
        trial_free(trials[i]);
    }
}

static bool restores(struct trial *trial, const struct run *run)
{
    struct bytes checkpoint = {};
    trial_save(run, &checkpoint);
    struct run *fresh = trial_start(trial);
    const bool ok = trial_restore(fresh, cursor_of(&checkpoint));
    run_free(fresh);
    free(checkpoint.data);
    return ok;
}

static void test_a_checkpoint_that_makes_no_sense_is_refused([[maybe_unused]] void **state)
{
    struct trial *trial = ensemble_trial(TASK_REGRESSION, FOLDS, FOLDS);
    struct run *run = trial_start(trial);
    assert_true(restores(trial, run));
    const struct run_recipe sound = run->recipes[1];
    struct run_recipe damaged[] = {sound, sound, sound, sound};
    damaged[0].weight = NAN;
    damaged[1].weight = 0;
    damaged[2].stale_epochs = 1;
    damaged[3].stopped = true;
    for (size_t i = 0; i < COUNT_OF(damaged); i++) {
        run->recipes[1] = damaged[i];
        if (restores(trial, run))
            fail_msg("case %zu was restored", i);
    }
    run_free(run);
    trial_free(trial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_repeats_however_it_is_sliced_threaded_and_restored),
        cmocka_unit_test(test_repeats_with_every_optimizer_and_kernel),
        cmocka_unit_test(test_repeats_with_more_threads_than_members),
        cmocka_unit_test(test_repeats_after_a_recipe_has_stopped),
        cmocka_unit_test(test_a_run_ends_when_its_last_recipe_stops),
        cmocka_unit_test(test_a_member_never_sees_the_targets_of_its_fold),
        cmocka_unit_test(test_a_fold_is_answered_by_the_served_members_that_left_it_out),
        cmocka_unit_test(test_a_row_gets_the_same_bits_alone),
        cmocka_unit_test(test_run_bytes_covers_what_is_allocated),
        cmocka_unit_test(test_an_ensemble_that_makes_no_sense_is_refused),
        cmocka_unit_test(test_a_checkpoint_that_makes_no_sense_is_refused),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
