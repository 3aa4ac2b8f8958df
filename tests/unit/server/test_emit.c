#include "core/base/numbers.h"
#include "core/base/random.h"
#include "server/json/csv_cell.h"
#include "server/json/digits.h"
#include "server/json/emit.h"

#include <float.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static void assert_written(struct bytes *out, const char *expected)
{
    char *text = emit_finish(out);
    assert_string_equal(text, expected);
    free(text);
}

static void numbers_look_as_they_were_typed([[maybe_unused]] void **state)
{
    static const char *const typed[] = {"0",     "1",       "-1",      "0.1",     "0.3",
                                        "0.999", "1e-8",    "1200",    "0.00005", "123456.7",
                                        "1e+30", "1.5e-36", "-2.5e-7", "0.000001"};
    for (size_t i = 0; i < COUNT_OF(typed); i++) {
        struct bytes out = {};
        emit_number(&out, nullptr, strtod(typed[i], nullptr));
        assert_written(&out, typed[i]);
        emit_float(&out, nullptr, strtof(typed[i], nullptr));
        assert_written(&out, typed[i]);
    }
}

static int significant_digits(const char *text)
{
    const char *first = text + strspn(text, "-0."), *end = text + strcspn(text, "e");
    while (end > first && strchr("0.", end[-1]))
        end--;
    return first >= end ? 0 : (int)(end - first) - (memchr(first, '.', end - first) != nullptr);
}

static double read_back(const char *text, bool single)
{
    return single ? strtof(text, nullptr) : strtod(text, nullptr);
}

static void assert_shortest(double value, bool single)
{
    if (!isfinite(value))
        return;
    char text[DIGITS_MAX + 1];
    text[single ? digits_of_float(text, (float)value) : digits_of_double(text, value)] = '\0';
    if (read_back(text, single) != value)
        fail_msg("%a was written as %s", value, text);
    int digits = significant_digits(text);
    char shorter[512];
    (void)snprintf(shorter, sizeof shorter, "%.*g", digits - 1, value);
    bool in_full = fabs(value) < 1e16 && value == trunc(value);
    if (!in_full && digits > 1 && read_back(shorter, single) == value)
        fail_msg("%s would do for %s", shorter, text);
}

static void digits_are_the_fewest_that_read_back([[maybe_unused]] void **state)
{
    for (int exponent = -1074; exponent <= 1023; exponent++) {
        double power = ldexp(1, exponent);
        assert_shortest(power, false);
        assert_shortest(nextafter(power, 0), false);
        if (exponent < FLT_MAX_EXP) {
            assert_shortest((float)power, true);
            assert_shortest(nextafterf((float)power, 0), true);
        }
    }
    for (uint64_t i = 0; i < 100000; i++) {
        double value = ldexp(random_uniform(1, i) - 0.5, (int)(random_bits(2, i) % 200) - 130);
        assert_shortest(value, false);
        assert_shortest((float)value, true);
    }
}

static void documents_are_strict_json([[maybe_unused]] void **state)
{
    struct bytes out = {};
    emit_object(&out, nullptr);
    emit_floats(&out, "[", (const float[]){0.5F, NAN, -INFINITY}, 3);
    emit_text(&out, "text", "\"\\\n\x01 é \xff \xed\xa0\x80 {");
    emit_text_sized(&out, "cut", "é", 1);
    emit_integer(&out, "least", INT64_MIN + 1);
    emit_integer(&out, "unset", UNSET);
    emit_time(&out, "time", 1700000000007);
    emit_array(&out, "empty");
    emit_array_end(&out);
    emit_object_end(&out);
    assert_written(&out, "{\"[\":[0.5,null,null],"
                         "\"text\":\"\\\"\\\\\\n\\u0001 é \uFFFD \uFFFD\uFFFD\uFFFD {\","
                         "\"cut\":\"\uFFFD\",\"least\":-9223372036854775807,\"unset\":null,"
                         "\"time\":\"2023-11-14T22:13:20.007Z\",\"empty\":[]}");
}

static void cells_stay_text_in_a_spreadsheet([[maybe_unused]] void **state)
{
    static const char *const cells[][2] = {{"plain", "plain\n"},   {"=1+1", "'=1+1\n"},
                                           {" @x", "' @x\n"},      {"-1", "-1\n"},
                                           {"+2.5e3", "+2.5e3\n"}, {"-1+A1", "'-1+A1\n"},
                                           {"-inf", "'-inf\n"},    {"a,\"b\"", "\"a,\"\"b\"\"\"\n"},
                                           {"a;=1", "\"a;=1\"\n"}, {"\t=1", "\"'\t=1\"\n"},
                                           {"", "\"\"\n"}};
    for (size_t i = 0; i < COUNT_OF(cells); i++) {
        struct bytes out = {};
        csv_cell_text(&out, cells[i][0]);
        csv_row_end(&out);
        assert_written(&out, cells[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_look_as_they_were_typed),
        cmocka_unit_test(digits_are_the_fewest_that_read_back),
        cmocka_unit_test(documents_are_strict_json),
        cmocka_unit_test(cells_stay_text_in_a_spreadsheet),
    };
    return cmocka_run_group_tests_name("emit", tests, nullptr, nullptr);
}
