/* Whole runs: that they repeat to the bit, and what they serve. */
#include "core/base/numbers.h"
#include "core/kernels/dispatch.h"
#include "core/optim/average.h"
#include "tests/unit/core/trial.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct trial_size SMALL = {.rows = 50,
                                        .validation_rows = 20,
                                        .dense = 5,
                                        .hot_columns = 1,
                                        .hot_levels = 3,
                                        .hidden = {2, {17, 9}},
                                        .outputs = 3};

static void assert_same_weights(const struct network *a, const struct network *b)
{
    assert_memory_equal(a->parameters, b->parameters,
                        a->architecture.parameter_count * sizeof(float));
}

static void assert_repeats(struct trial *trial, size_t slice_steps, size_t threads, bool reloads)
{
    struct outcome whole = trial_finish(trial),
                   other = trial_run(trial, slice_steps, threads, reloads);
    assert_int_equal(whole.step_count, other.step_count);
    assert_int_equal(whole.epoch_count, other.epoch_count);
    assert_memory_equal(whole.steps, other.steps, whole.step_count * sizeof *whole.steps);
    assert_memory_equal(whole.epochs, other.epochs, whole.epoch_count * sizeof *whole.epochs);
    assert_same_weights(whole.network, other.network);
    outcome_clear(&whole);
    outcome_clear(&other);
}

static void
test_checkpoints_change_no_bit_with_any_optimizer_or_schedule([[maybe_unused]] void **state)
{
    for (size_t kind = 0; optimizer_variant(kind) || schedule_variant(kind); kind++) {
        struct trial *trial = trial_new(SMALL);
        struct training *training = &trial->plan.training;
        training->optimizer.kind = optimizer_variant(kind) ? (int64_t)kind : OPTIMIZER_ADAM;
        training->schedule.kind = schedule_variant(kind) ? (int64_t)kind : SCHEDULE_CONSTANT;
        training->model.dropout = 0.2;
        training->averaging = 0.9;
        training->early_stopping = (struct early_stopping){true, 3};
        training->batch_size = 16;
        training->epochs = 12;
        assert_repeats(trial, 3, 1, true);
        trial_free(trial);
    }
}

static void test_threads_change_no_bit([[maybe_unused]] void **state)
{
    const struct trial_size sizes[] = {
        {.rows = 201,
         .validation_rows = 99,
         .binned = true,
         .dense = 300,
         .hidden = {2, {270, 130}},
         .outputs = 10},
        {.rows = 1500,
         .validation_rows = 99,
         .dense = 20,
         .hot_columns = 2,
         .hot_levels = 9,
         .hidden = {2, {100, 64}},
         .outputs = 3},
    };
    for (enum kernel_choice kernel = KERNEL_AVX512; kernel <= KERNEL_OPENBLAS; kernel++) {
        for (size_t i = 0; i < 4 && kernels_available(kernel); i++) {
            struct trial *trial = trial_new(sizes[i % 2]);
            struct training *training = &trial->plan.training;
            trial->plan.kernel = kernel;
            training->batch_size = i % 2 ? 1100 : 100;
            training->epochs = 2;
            if (i >= 2) {
                training->model.dropout = 0.1;
                training->optimizer.clip_norm = 0.5;
                training->precision = PRECISION_BF16;
            }
            assert_repeats(trial, 2, 2 + i % 3, false);
            trial_free(trial);
        }
    }
}

static void test_every_optimizer_learns_at_its_default_rate([[maybe_unused]] void **state)
{
    for (size_t i = 0; optimizer_variant(i / 2); i++) {
        struct trial *trial = trial_new((struct trial_size){
            .rows = 400, .dense = 4, .hidden = {2, {64, 64}}, .outputs = 3, .task = i % 2});
        trial->plan.start = nullptr;
        trial->plan.training.optimizer.kind = (int64_t)i / 2;
        trial->plan.training.batch_size = 32;
        trial->plan.training.epochs = 20;
        struct outcome outcome = trial_finish(trial);
        assert_true(outcome.epochs[19].loss < 0.4 * outcome.steps[0].loss);
        outcome_clear(&outcome);
        trial_free(trial);
    }
}

static struct network *weights_after(struct trial *trial, int64_t epochs)
{
    trial->plan.training.epochs = epochs;
    struct outcome outcome = trial_finish(trial);
    struct network *network = outcome.network;
    outcome.network = nullptr;
    outcome_clear(&outcome);
    return network;
}

static void
test_averaging_serves_the_corrected_average_of_the_weights([[maybe_unused]] void **state)
{
    struct trial *trial = trial_new(SMALL);
    struct average average = {.beta = 0.7};
    for (int64_t epochs = 1; epochs <= 4; epochs++) {
        struct network *network = weights_after(trial, epochs);
        average_add(&average, biases_of(network, 2)[0]);
        network_free(network);
    }
    trial->plan.training.averaging = 0.7;
    struct network *network = weights_after(trial, 4);
    assert_near(biases_of(network, 2)[0], average_corrected(&average), 1e-7);
    network_free(network);
    trial_free(trial);
}

static void test_weighted_average_with_and_without_correction([[maybe_unused]] void **state)
{
    const double values[] = {10, 0, 0}, plain[] = {1, 0.9, 0.81}, corrected[] = {10, 4.737, 2.989};
    struct average average = {.beta = 0.9};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        average_add(&average, values[i]);
        assert_near(average.value, plain[i], 1e-12);
        assert_near(average_corrected(&average), corrected[i], 1e-3);
    }
}

/* Subnormal state is what makes a long run's steps slow down. */
static void test_decaying_state_never_becomes_subnormal([[maybe_unused]] void **state)
{
    struct trial *trial = trial_new(
        (struct trial_size){.rows = 5001, .dense = 1, .outputs = 1, .task = TASK_REGRESSION});
    for (size_t row = 0; row < 5001; row++)
        trial->dense[row] = row == 0; /* the weight has one gradient, then none */
    trial->plan.training.batch_size = 1;
    trial->plan.training.shuffle = false;
    struct run *run = trial_start(trial);
    static struct step_record steps[5001];
    run_advance(run, &(struct run_slice){.max_steps = COUNT_OF(steps), .steps = steps});

    struct bytes checkpoint = {};
    trial_save(run, &checkpoint);
    struct archive archive = archive_open(cursor_of(&checkpoint));
    float moment = 1;
    ARCHIVE_VALUE(&archive, "first_moment.0.weight", moment);
    assert_false(archive.failed);
    assert_int_equal(fpclassify(moment), FP_ZERO);
    free(checkpoint.data);
    run_free(run);
    trial_free(trial);
}

static void test_a_stopped_slice_takes_no_step([[maybe_unused]] void **state)
{
    struct trial *trial = trial_new(SMALL);
    struct run *run = trial_start(trial);
    struct step_record step;
    atomic_bool stop = true;
    assert_int_equal(
        run_advance(run, &(struct run_slice){.max_steps = 1, .steps = &step, .stop = &stop}),
        RUN_GOING);
    assert_int_equal(run_progress(run).step, 0);
    struct network *network = run_network(run, &(struct error){});
    assert_same_weights(network, trial->start);
    network_free(network);
    run_free(run);
    trial_free(trial);
}

static void test_a_cut_checkpoint_is_refused([[maybe_unused]] void **state)
{
    struct trial *trial = trial_new(SMALL);
    struct run *run = trial_start(trial);
    struct bytes checkpoint = {};
    trial_save(run, &checkpoint);
    for (size_t size = 0; size < checkpoint.size; size += 7)
        assert_false(trial_restore(run, (struct cursor){checkpoint.data, size, false}));
    free(checkpoint.data);
    run_free(run);
    trial_free(trial);
}

static void test_dead_units_are_counted([[maybe_unused]] void **state)
{
    struct trial *trial =
        trial_new((struct trial_size){.rows = 300, .dense = 2, .hidden = {1, {8}}, .outputs = 2});
    for (size_t unit = 0; unit < 8; unit++)
        biases_of(trial->start, 0)[unit] = unit < 6 ? -100 : 100;
    trial->plan.training.epochs = 1;
    struct outcome outcome = trial_finish(trial);
    assert_near(outcome.epochs[0].dead_units, 0.75, 0);
    outcome_clear(&outcome);
    trial_free(trial);
}

static void test_threads_do_not_cut_the_products_of_openblas([[maybe_unused]] void **state)
{
    for (size_t rows = 243; rows < 512; rows += 29) {
        struct trial *trial = trial_new(
            (struct trial_size){.rows = rows, .dense = 5, .hidden = {1, {236}}, .outputs = 353});
        trial->plan.kernel = KERNEL_OPENBLAS;
        trial->plan.training.epochs = 2;
        assert_repeats(trial, 2, 2 + rows % 3, false);
        trial_free(trial);
    }
}

static void
test_adam_steps_by_at_most_its_rate_on_a_gradient_too_small_to_square([[maybe_unused]] void **state)
{
    struct trial *trial = trial_new(
        (struct trial_size){.rows = 1, .dense = 1, .outputs = 1, .task = TASK_REGRESSION});
    trial->dense[0] = 1e-22F;
    trial->plan.training.optimizer.kind = OPTIMIZER_ADAM;
    trial->plan.training.optimizer.learning_rate = 0.01;
    trial->plan.training.optimizer.epsilon = 1e-30;
    struct network *network = weights_after(trial, 1);
    assert_near(network->parameters[0], trial->start->parameters[0], 0.01);
    network_free(network);
    trial_free(trial);
}

static void test_dropout_next_to_one_drops_everything([[maybe_unused]] void **state)
{
    struct trial *trial = trial_new(SMALL);
    trial->plan.kernel = KERNEL_BASELINE;
    trial->plan.training.model.dropout = 1 - 1e-9;
    struct network *network = weights_after(trial, 1);
    assert_memory_equal(network->parameters, trial->start->parameters,
                        trial->widths[0] * trial->widths[1] * sizeof(float));
    network_free(network);
    trial_free(trial);
}

/* Logits that are NaN, and targets that never vary. */
static void test_validation_credits_nothing_that_is_undefined([[maybe_unused]] void **state)
{
    for (enum task task = TASK_CLASSIFICATION; task <= TASK_REGRESSION; task++) {
        struct trial *trial = trial_new((struct trial_size){
            .rows = 1, .validation_rows = 7, .dense = 1, .outputs = 2, .task = task});
        for (size_t row = 1; row <= 7; row++) {
            trial->dense[row] = task == TASK_CLASSIFICATION ? NAN : 1;
            trial->labels[row] = 1;
            trial->targets[2 * row] = trial->targets[2 * row + 1] = 0.1F;
        }
        trial->plan.training.epochs = 1;
        struct outcome outcome = trial_finish(trial);
        double metric = outcome.epochs[0].validation_metric;
        assert_true(task == TASK_CLASSIFICATION ? metric == 0 : isnan(metric));
        outcome_clear(&outcome);
        trial_free(trial);
    }
}

static struct trial *trial_with_folds(int64_t batch_size)
{
    struct trial *trial = trial_new((struct trial_size){.rows = 600,
                                                        .dense = 20,
                                                        .hidden = {2, {100, 64}},
                                                        .outputs = 1,
                                                        .task = TASK_REGRESSION,
                                                        .weighted = true});
    trial_use_folds(trial, 3);
    struct training *training = &trial->plan.training;
    trial->plan.max_threads = 8;
    training->model.dropout = 0.1;
    training->averaging = 0.9;
    training->batch_size = batch_size;
    training->epochs = 3;
    return trial;
}

static void
test_folds_repeat_however_they_are_sliced_threaded_and_restored([[maybe_unused]] void **state)
{
    for (size_t i = 0; i < 4; i++) {
        struct trial *trial = trial_with_folds(i % 2 ? 100 : BATCH_FULL);
        trial->plan.training.early_stopping = (struct early_stopping){true, 3};
        trial->plan.training.shuffle = i < 2; /* in file order, a fold sits whole steps out */
        assert_repeats(trial, 2, i < 2 ? 3 : 8, true);
        trial_free(trial);
    }
}

static void *stop_soon(void *stop)
{
    usleep(300);
    *(atomic_bool *)stop = true;
    return nullptr;
}

/* A stop may come when only some of the networks have taken a step. */
static void test_folds_repeat_when_stopped_in_mid_step([[maybe_unused]] void **state)
{
    struct trial *trial = trial_with_folds(BATCH_FULL);
    trial->plan.training.epochs = 30;
    struct outcome whole = trial_finish(trial);
    struct step_record steps[30];
    struct epoch_record epochs[30];
    struct run *run = trial_start(trial);
    for (size_t round = 0; run_progress(run).status == RUN_GOING; round++) {
        const struct run_progress done = run_progress(run);
        atomic_bool stop = false;
        pthread_t stopper;
        assert_int_equal(pthread_create(&stopper, nullptr, stop_soon, &stop), 0);
        run_advance(run, &(struct run_slice){30, 1, round < 40 ? &stop : nullptr, steps + done.step,
                                             epochs + done.epoch, .max_epochs = 30});
        pthread_join(stopper, nullptr);
        run = trial_reload(trial, run);
    }
    assert_memory_equal(steps, whole.steps, sizeof steps);
    assert_memory_equal(epochs, whole.epochs, sizeof epochs);
    run_free(run);
    outcome_clear(&whole);
    trial_free(trial);
}

static struct run *finished_run(struct trial *trial)
{
    struct run *run = trial_start(trial);
    struct step_record steps[32];
    struct epoch_record epochs[8];
    run_advance(run, &(struct run_slice){COUNT_OF(steps), 1, nullptr, steps, epochs,
                                         .max_epochs = COUNT_OF(epochs)});
    return run;
}

static void test_a_fold_never_sees_the_targets_that_it_predicts([[maybe_unused]] void **state)
{
    struct trial *trial = trial_with_folds(100);
    float outputs[2][600];
    for (size_t i = 0; i < 2; i++) {
        struct run *run = finished_run(trial);
        assert_int_equal(run_progress(run).status, RUN_FINISHED);
        run_predict(run, &trial->plan.validation, (struct range){0, 600}, outputs[i]);
        run_free(run);
        for (size_t row = 200; row < 400; row++)
            trial->targets[row] += 1;
    }
    for (size_t row = 0; row < 600; row++)
        assert_int_equal(outputs[0][row] == outputs[1][row], trial->folds[row] == 1);
    trial_free(trial);
}

static void test_folds_leave_the_served_network_as_it_would_be_alone([[maybe_unused]] void **state)
{
    struct trial *trial = trial_with_folds(100);
    struct network *beside_folds = weights_after(trial, 2);
    trial->plan.folds = trial->plan.validation.rows = 0;
    struct network *alone = weights_after(trial, 2);
    assert_same_weights(beside_folds, alone);
    network_free(beside_folds);
    network_free(alone);
    trial_free(trial);
}

static size_t allocated_bytes(void)
{
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void test_run_bytes_covers_what_folds_allocate([[maybe_unused]] void **state)
{
    for (size_t i = 0; i < 2; i++) {
        struct trial *trial = trial_with_folds(i ? 100 : BATCH_FULL);
        const size_t before = allocated_bytes();
        struct run *run = trial_start(trial);
        /* It leaves out the few small structs that describe each network. */
        assert_in_range(allocated_bytes() - before, 0, run_bytes(&trial->plan) + (64 << 10));
        run_free(run);
        trial_free(trial);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_checkpoints_change_no_bit_with_any_optimizer_or_schedule),
        cmocka_unit_test(test_threads_change_no_bit),
        cmocka_unit_test(test_every_optimizer_learns_at_its_default_rate),
        cmocka_unit_test(test_averaging_serves_the_corrected_average_of_the_weights),
        cmocka_unit_test(test_weighted_average_with_and_without_correction),
        cmocka_unit_test(test_decaying_state_never_becomes_subnormal),
        cmocka_unit_test(test_a_stopped_slice_takes_no_step),
        cmocka_unit_test(test_a_cut_checkpoint_is_refused),
        cmocka_unit_test(test_dead_units_are_counted),
        cmocka_unit_test(test_threads_do_not_cut_the_products_of_openblas),
        cmocka_unit_test(test_adam_steps_by_at_most_its_rate_on_a_gradient_too_small_to_square),
        cmocka_unit_test(test_dropout_next_to_one_drops_everything),
        cmocka_unit_test(test_validation_credits_nothing_that_is_undefined),
        cmocka_unit_test(test_folds_repeat_however_they_are_sliced_threaded_and_restored),
        cmocka_unit_test(test_folds_repeat_when_stopped_in_mid_step),
        cmocka_unit_test(test_a_fold_never_sees_the_targets_that_it_predicts),
        cmocka_unit_test(test_folds_leave_the_served_network_as_it_would_be_alone),
        cmocka_unit_test(test_run_bytes_covers_what_folds_allocate),
    };
    return cmocka_run_group_tests_name("train", tests, nullptr, nullptr);
}
