#include "core/base/numbers.h"
#include "core/base/random.h"
#include "server/store/db.h"
#include "server/store/history.h"
#include "server/store/migrate.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { JOB = 1, STEPS = 300000 };

static struct step_record records[STEPS];

static int open_database(void **state)
{
    struct db *db = *state = db_open(":memory:", SQLITE_OPEN_READWRITE);
    struct error error;
    return !migrate(db, ":memory:", &error) || !db_script(db, "PRAGMA foreign_keys = OFF");
}

static int close_database(void **state)
{
    db_close(*state);
    return 0;
}

static bool append(struct db *db, int64_t after, size_t count)
{
    struct history_batch batch = {JOB,
                                  .rows = STEPS,
                                  .batch_rows = 1,
                                  .after_step = after,
                                  .steps = records + after,
                                  .step_count = count};
    struct error error;
    return history_append(db, &batch, &error) && db_ok(db);
}

/* Whole numbers, so that sums are exact in any order. */
static void draw_records(uint64_t key, size_t from, size_t count)
{
    for (size_t i = from; i < from + count; i++) {
        float value = (float)(random_bits(key, i) % 1000000);
        records[i] = (struct step_record){value, value + 1, value + 2};
    }
}

static void check_point(void *context, const struct point *point)
{
    int64_t *from = context;
    double sum = 0, least = INFINITY, most = 0;
    for (int64_t i = *from; i < point->step; i++) {
        sum += records[i].loss;
        least = fmin(least, records[i].loss);
        most = fmax(most, records[i].loss);
    }
    assert_true(point->loss == sum / (double)(point->step - *from));
    assert_true(point->loss_min == least && point->loss_max == most);
    assert_true(point->learning_rate == records[point->step - 1].learning_rate);
    assert_true(fabs(point->grad_norm / (point->loss + 2) - 1) < 1e-6);
    *from = point->step;
}

static struct curve_reader open_buckets(struct db *db, int64_t after, int64_t max_points)
{
    return curve_open(db, JOB,
                      &(struct curve_options){.after = after,
                                              .until = UNSET,
                                              .limit = UNSET,
                                              .max_points = max_points,
                                              .smoothing = NAN,
                                              .x = UNSET});
}

static void buckets_are_exact_after_appends_and_cuts(void **state)
{
    size_t steps = 0;
    for (uint64_t round = 0; steps < STEPS; round++) {
        if (round % 4 == 3)
            steps -= random_bits(1, round) % min_size(steps + 1, 9000);
        size_t count = min_size(STEPS - steps, random_bits(2, round) % (1U << round % 17));
        draw_records(round, steps, count);
        assert_true(append(*state, (int64_t)steps, count));
        steps += count;

        int64_t from = round % 2 ? 0 : (int64_t)(random_bits(3, round) % (steps + 1));
        int64_t max_points = 1 + (int64_t)(random_bits(4, round) % (1U << round % 11));
        struct curve_reader curve = open_buckets(*state, from, max_points);
        struct error error;
        assert_true(curve_read(&curve, *state, max_points, check_point, &from, &error));
        assert_int_equal(from, steps);
    }
}

static void a_gap_is_refused(void **state)
{
    assert_true(append(*state, 0, 10));
    assert_false(append(*state, 11, 1));
}

static void a_curve_fails_once_its_blocks_are_gone(void **state)
{
    assert_true(append(*state, 0, 10));
    struct curve_reader curve = open_buckets(*state, 0, 2);
    assert_true(db_script(*state, "DELETE FROM history_blocks"));
    struct error error;
    assert_false(curve_read(&curve, *state, 2, check_point, nullptr, &error));
    assert_string_equal(error.code, "history_gone");
}

#define DATABASE_TEST(test) cmocka_unit_test_setup_teardown(test, open_database, close_database)

int main(void)
{
    const struct CMUnitTest tests[] = {
        DATABASE_TEST(buckets_are_exact_after_appends_and_cuts),
        DATABASE_TEST(a_gap_is_refused),
        DATABASE_TEST(a_curve_fails_once_its_blocks_are_gone),
    };
    return cmocka_run_group_tests_name("series", tests, nullptr, nullptr);
}
