#include "core/base/numbers.h"
#include "core/data/fit.h"
#include "core/data/training_data.h"
#include "tests/unit/core/memory_table.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { MAX_COLUMNS = 65, ROWS = 100 };

static const struct encoding standard = {SCALING_STANDARD, .min_level_rows = 1};
static const struct encoding automatic = {SCALING_AUTO, true, .bins = 8, .min_level_rows = 2};

/* A table whose last column is the target, fitted and encoded. */
struct fitted {
    enum task task;
    struct encoding encoding;
    struct data_source source;
    struct table *table;
    struct encoder *encoder;
    struct training_data data;
    struct texts warnings;
};

static void fit(struct fitted *fitted, const struct memory_column *columns, size_t rows)
{
    struct error error;
    size_t places[MAX_COLUMNS];
    bool categorical[MAX_COLUMNS] = {};
    for (size_t i = 0; i < MAX_COLUMNS; i++)
        places[i] = i;
    fitted->source.table = fitted->table = memory_table_new(columns, rows);
    size_t inputs = fitted->table->column_count - 1;
    struct fit_request request = {.task = fitted->task,
                                  .inputs = {places, inputs},
                                  .targets = {places + inputs, 1},
                                  .categorical = categorical,
                                  .encoding = fitted->encoding};
    struct encoder *of_all_rows = encoder_fit(fitted->table, &request, &fitted->warnings, &error);
    struct split split;
    assert_true(split_table(&split, of_all_rows, fitted->table, fitted->source.holdout, &error));
    encoder_free(of_all_rows);
    texts_clear(&fitted->warnings);
    request.split = &split;
    fitted->source.encoder = fitted->encoder =
        encoder_fit(fitted->table, &request, &fitted->warnings, &error);
    assert_non_null(fitted->encoder);
    split_clear(&split);
    assert_true(
        training_data_count(&(struct row_counts){}, &fitted->source, &fitted->warnings, &error));
    assert_true(training_data_encode(&fitted->data, &fitted->source, &error));
}

static void clear(struct fitted *fitted)
{
    training_data_clear(&fitted->data);
    encoder_free(fitted->encoder);
    memory_table_free(fitted->table);
    texts_clear(&fitted->warnings);
}

static void fit_pair(struct fitted *fitted, const double *x, const double *y, size_t rows)
{
    fit(fitted, (struct memory_column[]){{"x", .cells = x}, {"y", .cells = y}, {}}, rows);
}

static size_t count_class(const struct examples *examples, uint32_t class)
{
    size_t count = 0;
    for (size_t i = 0; i < examples->rows; i++)
        count += examples->labels[i] == class;
    return count;
}

static void each_class_splits_alike_and_rows_stay_whole([[maybe_unused]] void **state)
{
    double x[ROWS], y[ROWS];
    for (int i = 0; i < ROWS; i++) {
        x[i] = i;
        y[i] = floor(i / 20.0);
    }
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct fitted f = {.encoding.scaling = SCALING_NONE,
                           .source.holdout = {.fraction = 0.2, .seed = seed}};
        fit_pair(&f, x, y, ROWS);
        for (uint32_t class = 0; class < 5; class++) {
            assert_int_equal(count_class(&f.data.train, class), 16);
            assert_int_equal(count_class(&f.data.validation.examples, class), 4);
        }
        for (size_t i = 0; i < f.data.validation.examples.rows; i++)
            assert_int_equal(f.data.validation.examples.labels[i],
                             (int)f.data.validation.examples.dense[i] / 20);
        clear(&f);
    }
}

static void a_lone_row_trains_with_a_warning([[maybe_unused]] void **state)
{
    double y[ROWS + 1];
    for (int i = 0; i <= ROWS; i++)
        y[i] = floor(i / 50.0);
    struct fitted f = {.encoding = standard, .source.holdout = {.fraction = 0.9, .seed = 0}};
    fit_pair(&f, y, y, ROWS + 1);
    assert_int_equal(count_class(&f.data.train, 2), 1);
    assert_int_equal(f.data.validation.examples.rows, 90);
    assert_int_equal(f.warnings.count, 1);
    assert_non_null(strstr(f.warnings.items[0], "\"2\""));
    clear(&f);
}

static void validation_rows_do_not_reach_the_statistics([[maybe_unused]] void **state)
{
    const double x[] = {1, 2, 3, 1000};
    int seen = 0;
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct fitted f = {TASK_REGRESSION, seed % 2 ? standard : automatic,
                           .source.holdout = {.fraction = 0.25, .seed = seed}};
        f.encoding.scale_targets = true;
        fit_pair(&f, x, x, 4);
        if (f.data.validation.examples.targets[0] > 100) {
            assert_true(f.encoder->features[0].center == 2 && f.encoder->targets[0].center == 2);
            assert_float_equal(f.encoder->features[0].scale, sqrt(1.5), 1e-6);
            seen |= seed % 2 ? 1 : 2;
        }
        clear(&f);
    }
    assert_int_equal(seen, 3);
}

static void a_large_offset_keeps_values_apart([[maybe_unused]] void **state)
{
    double x[60];
    for (int i = 0; i < 60; i++)
        x[i] = 1700000000.0 + i;
    for (int64_t scaling = SCALING_AUTO; scaling < SCALING_NONE; scaling++) {
        struct fitted f = {.task = TASK_REGRESSION, .encoding.scaling = scaling};
        fit_pair(&f, x, x, 60);
        for (int i = 1; i < 60; i++)
            assert_true(f.data.train.dense[i] > f.data.train.dense[i - 1] + 0.01F);
        clear(&f);
    }
}

static void minmax_spans_0_to_1_and_a_blank_is_the_mean_with_a_flag([[maybe_unused]] void **state)
{
    struct fitted f = {.task = TASK_REGRESSION, .encoding.scaling = SCALING_MINMAX};
    fit_pair(&f, (double[]){2, 10, NAN, 0}, (double[]){1, 2, 3, 4}, 4);
    const float expected[] = {0.2F, 0, 1, 0, 0.4F, 1, 0, 0};
    assert_memory_equal(f.data.train.dense, expected, sizeof expected);
    clear(&f);
}

static void outliers_do_not_flatten_the_other_values([[maybe_unused]] void **state)
{
    double x[ROWS], y[ROWS];
    for (int i = 0; i < ROWS; i++)
        x[i] = y[i] = i;
    x[0] = -1.7e308;
    x[99] = 1.7e308;
    struct fitted f = {.task = TASK_REGRESSION, .encoding = automatic};
    fit_pair(&f, x, y, ROWS);
    size_t width = f.encoder->dense_width;
    assert_true(f.data.train.dense[90 * width] - f.data.train.dense[10 * width] > 2);
    for (size_t i = 0; i < ROWS * width; i++)
        assert_true(fabsf(f.data.train.dense[i]) <= SOFT_CLIP_LIMIT);
    clear(&f);
}

static void a_column_of_mostly_zeros_spends_its_bins_on_the_rest([[maybe_unused]] void **state)
{
    double x[ROWS] = {};
    for (int i = 0; i < 20; i++)
        x[i] = i * i + 1;
    struct fitted f = {.task = TASK_REGRESSION, .encoding = automatic};
    fit_pair(&f, x, x, ROWS);
    assert_int_equal(f.encoder->dense_width, 1 + automatic.bins);
    clear(&f);
}

static void pixels_share_one_scale([[maybe_unused]] void **state)
{
    double busy[ROWS], quiet[ROWS] = {1};
    for (int i = 0; i < ROWS; i++)
        busy[i] = i % 2 * 255;
    char names[MAX_COLUMNS][2] = {};
    struct memory_column columns[MAX_COLUMNS + 1] = {};
    for (int i = 0; i < MAX_COLUMNS; i++) {
        names[i][0] = (char)('0' + i);
        columns[i] = (struct memory_column){names[i], .cells = i ? busy : quiet};
    }
    struct fitted f = {.encoding.scaling = SCALING_AUTO};
    fit(&f, columns, ROWS);
    assert_int_equal(f.encoder->dense_width, 64);
    assert_true(f.encoder->features[0].scale == f.encoder->features[63].scale);
    assert_true(f.data.train.dense[0] < 0.01F && f.data.train.dense[64 + 63] > 0.1F);
    clear(&f);
}

static const struct memory_column mixed[] = {
    {"colour", COLUMN_CATEGORY, (const double[]){0, 1, 0, 1, 2, NAN},
     (const char *const[]){"red", "blue", "rare", nullptr}},
    {"size", COLUMN_NUMBER, .cells = (const double[]){1, 1, 1, 1, 3, 3}},
    {"day", COLUMN_DATE, .cells = (const double[]){0, 86400, 864000, 950400, 8640000, 8726400}},
    {"label", COLUMN_NUMBER, .cells = (const double[]){10, 9, 10, 10, 10, 9}},
    {},
};

static void categories_follow_the_numbers_as_hot_inputs([[maybe_unused]] void **state)
{
    struct fitted f = {.encoding = {SCALING_STANDARD, .min_level_rows = 2}};
    fit(&f, mixed, 6);
    /* The size, the day and its place in the week; then blue, red, other and missing. */
    const uint32_t hot[] = {5, 4, 5, 4, 6, 7}, labels[] = {1, 0, 1, 1, 1, 0};
    assert_int_equal(f.encoder->inputs, 8);
    assert_memory_equal(f.data.train.hot, hot, sizeof hot);
    assert_memory_equal(f.data.train.labels, labels, sizeof labels);
    clear(&f);
}

static void weights_multiply_and_average_one([[maybe_unused]] void **state)
{
    struct fitted f = {.encoding = standard,
                       .source = {.weight_key = "size", .balance_classes = true}};
    fit(&f, mixed, 6);
    const float shares[] = {1, 2, 1, 1, 3, 6};
    for (size_t i = 0; i < COUNT_OF(shares); i++)
        assert_float_equal(f.data.train.weights[i], shares[i] * 6 / 14, 1e-6);
    clear(&f);
}

static void a_saved_encoder_encodes_alike_and_a_cut_one_is_refused([[maybe_unused]] void **state)
{
    struct error error;
    struct fitted f = {.encoding = automatic};
    fit(&f, mixed, 6);
    struct bytes blob = {};
    encoder_save(f.encoder, &blob);
    for (size_t size = 0; size < blob.size; size++)
        assert_null(encoder_load((struct cursor){blob.data, .left = size}, &error));
    struct encoder *loaded = encoder_load((struct cursor){blob.data, .left = blob.size}, &error);
    struct training_data again;
    f.source.encoder = loaded;
    assert_true(training_data_encode(&again, &f.source, &error));
    assert_int_equal(again.block_size, f.data.block_size);
    assert_memory_equal(again.block, f.data.block, again.block_size);
    training_data_clear(&again);
    encoder_free(loaded);
    free(blob.data);
    clear(&f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_class_splits_alike_and_rows_stay_whole),
        cmocka_unit_test(a_lone_row_trains_with_a_warning),
        cmocka_unit_test(validation_rows_do_not_reach_the_statistics),
        cmocka_unit_test(a_large_offset_keeps_values_apart),
        cmocka_unit_test(minmax_spans_0_to_1_and_a_blank_is_the_mean_with_a_flag),
        cmocka_unit_test(outliers_do_not_flatten_the_other_values),
        cmocka_unit_test(a_column_of_mostly_zeros_spends_its_bins_on_the_rest),
        cmocka_unit_test(pixels_share_one_scale),
        cmocka_unit_test(categories_follow_the_numbers_as_hot_inputs),
        cmocka_unit_test(weights_multiply_and_average_one),
        cmocka_unit_test(a_saved_encoder_encodes_alike_and_a_cut_one_is_refused),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
