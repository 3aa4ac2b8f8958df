#include "core/base/numbers.h"
#include "server/json/emit.h"
#include "server/json/read.h"

#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

struct engine {
    int64_t kind;
    double power, charge;
};

struct trailer {
    int64_t enabled, axles;
};

struct car {
    char *name;
    int64_t seats, colour, open;
    struct texts drivers;
    struct integers gears;
    struct engine engine;
    struct trailer trailer;
};

static const struct field_variant *engine_variant(size_t kind)
{
    static const struct field electric[] = {{"charge", .type = FIELD_NUMBER,
                                             .offset = offsetof(struct engine, charge), .max = 1,
                                             .below_max = true, .fallback = 0.9},
                                            {}};
    static const struct field_variant variants[] = {{.name = "petrol"},
                                                    {"electric", .fields = electric}};
    return kind < COUNT_OF(variants) ? &variants[kind] : nullptr;
}

#define AT(member) .offset = offsetof(struct car, member)

static const struct field engine_fields[] = {{"power", .type = FIELD_NUMBER,
                                              .offset = offsetof(struct engine, power),
                                              .above_min = true, .max = INFINITY, .optional = true},
                                             {}};
static const struct field trailer_fields[] = {{"axles", .type = FIELD_INTEGER,
                                               .offset = offsetof(struct trailer, axles), .max = 4,
                                               .fallback = 1},
                                              {}};
static const struct field grouped_fields[] = {{"open", .type = FIELD_FLAG}, {}};
static const struct field car_fields[] = {
    {"name", .type = FIELD_TEXT, AT(name), .max = 8, .required = true},
    {"seats", .type = FIELD_INTEGER, AT(seats), .min = 1, .max = 5000, .fallback = 4,
     .words = (const struct field_word[]){{"full", 0}, {}}},
    {"colour", .type = FIELD_CHOICE, AT(colour),
     .choices = (const char *const[]){"red", "green", nullptr}},
    {.type = FIELD_GROUP, AT(open), .fields = grouped_fields},
    {"drivers", .type = FIELD_TEXTS, AT(drivers), .max = 3},
    {"gears", .type = FIELD_INTEGERS, AT(gears), .min = 1, .max = 9, .optional = true},
    {"engine", .type = FIELD_VARIANT, AT(engine), .fields = engine_fields,
     .variant = engine_variant, .fallback = 1},
    {"trailer", .type = FIELD_SWITCH, AT(trailer), .fields = trailer_fields},
    {}};

/* The car as JSON, or the error as "pointer: detail". Tests write ' for ". */
static char *outcome(struct car *car, bool ok, const struct error *error)
{
    struct bytes out = {};
    emit_object(&out, nullptr);
    emit_fields(&out, car_fields, car);
    emit_object_end(&out);
    fields_clear(car_fields, car);
    char *json = emit_finish(&out);
    char *text = ok ? g_strdup(json) : g_strdup_printf("%s: %s", error->pointer, error->detail);
    free(json);
    return g_strdelimit(text, "\"", '\'');
}

static char *read_json(const char *quoted, bool with_defaults)
{
    g_autofree char *text = g_strdelimit(g_strdup(quoted), "'", '"');
    struct error error = {};
    struct car car;
    fields_unset(car_fields, &car);
    json_auto_t *document = document_parse(text, strlen(text), 3, &error);
    bool ok = document && fields_read(car_fields, &car, document, "", &error) &&
              (!with_defaults || fields_default(car_fields, &car));
    return outcome(&car, ok, &error);
}

static char *read_query(const char *query)
{
    struct error error = {};
    struct car car;
    fields_unset(car_fields, &car);
    g_auto(GStrv) pairs = g_strsplit(query, "&", -1);
    bool ok = true;
    for (char **pair = pairs; ok && *pair; pair++) {
        g_auto(GStrv) sides = g_strsplit(*pair, "=", 2);
        ok = fields_read_parameter(car_fields, &car, sides[0], sides[1], &error);
    }
    return outcome(&car, ok && fields_require(car_fields, &car, &error), &error);
}

static void assert_has(char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("no \"%s\" in \"%s\"", part, text);
    g_free(text);
}

static void defaults_fill_the_rest_and_read_back([[maybe_unused]] void **state)
{
    const char *full = "{'name':'a','seats':4,'colour':'red','open':false,"
                       "'engine':{'name':'electric','charge':0.9},'trailer':{'axles':1}}";
    assert_has(read_json("{'name':'a','trailer':true}", true), full);
    assert_has(read_json(full, false), full);
}

static void json_is_read_or_refused_by_name([[maybe_unused]] void **state)
{
    static const char *const cases[][2] = {
        {"\xEF\xBB\xBF{'name':'a','seats':1e3,'colour':null}", "{'name':'a','seats':1000}"},
        {"{'name':'a','seats':'full','drivers':'x'}", "'seats':'full','drivers':['x']"},
        {"{'name':'a','gears':[],'trailer':false}", "'gears':[],'trailer':false"},
        {"{'name':'a','engine':'Petrol'}", "'engine':{'name':'petrol'}"},
        {"{'name':'a','engine':{'charge':0.1}}", "'engine':{'name':'electric','charge':0.1}"},
        {"{}", "/name: name is required"},
        {"[]", ": the body must be an object, not []"},
        {"{'name':'123456789'}", "/name: name has 9 bytes, and at most 8 are allowed"},
        {"{'seats':1.5}",
         "/seats: seats must be a whole number from 1 to 5000, or 'full', not 1.5"},
        {"{'seats':0}", "not 0"},
        {"{'seats':'2'}", "not '2'"},
        {"{'open':1}", "/open: open must be true or false, not 1"},
        {"{'colour':'gren'}", "must be 'red' or 'green', not 'gren'; did you mean 'green'?"},
        {"{'color':1}", "/color: color is not a known field; did you mean 'colour'?"},
        {"{'a/b~':1}", "/a~1b~0: a/b~ is not a known field. The fields are: name, seats, colour"},
        {"{'gears':[1,10]}", "/gears/1: gears[1] must be a whole number from 1 to 9, not 10"},
        {"{'drivers':['x',2]}", "/drivers/1: drivers[1] must be a text, not 2"},
        {"{'engine':{'charge':1}}", "engine.charge must be a number of at least 0 and below 1"},
        {"{'engine':{'power':0}}", "/engine/power: engine.power must be a number above 0, not 0"},
        {"{'engine':{'charge':0,'name':'petrol'}}", "does not apply to petrol; it goes with"},
        {"{'engine':{'name':'steam'}}", "/engine/name: engine.name must be 'petrol' or 'electric'"},
        {"{'engine':{'nmae':'petrol'}}", "did you mean 'name'?"},
        {"{'trailer':3}", "/trailer: trailer must be an object, true or false"},
        {"{'name':'a','name':'b'}", "name each field once"},
        {"{'name':'a\\u0000'}", "may not hold"},
        {"{'name':'\xe9'}", "save the text as UTF-8"},
        {"{name:a}", "need double quotes"},
        {"{\n'seats':NaN}", "at line 2"},
        {"[[[[]]]]", "at most 3 levels"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_has(read_json(cases[i][0], false), cases[i][1]);
}

static void text_is_read_through_the_same_table([[maybe_unused]] void **state)
{
    static const char *const cases[][2] = {
        {"name=a b&seats=1e3&open", "{'name':'a b','seats':1000,'open':true}"},
        {"name=1&open=False&gears=1, 2", "{'name':'1','open':false,'gears':[1,2]}"},
        {"name=a&drivers=x,y&drivers=z", "'drivers':['x','y','z']"},
        {"drivers=w,x&drivers=y,z", "no longer than 3"},
        {"seats=2", "/name: name is required"},
        {"seats=2&seats=3", "/seats: seats is given more than once"},
        {"seats=", "not ''"},
        {"seats=nan", "not 'nan'"},
        {"seats=2x", "not '2x'"},
        {"seats=99999999999999999999", "from 1 to 5000"},
        {"open=maybe", "must be true or false"},
        {"name=\xff", "UTF-8"},
        {"seat=1", "is not a known parameter; did you mean 'seats'?"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_has(read_query(cases[i][0]), cases[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_fill_the_rest_and_read_back),
        cmocka_unit_test(json_is_read_or_refused_by_name),
        cmocka_unit_test(text_is_read_through_the_same_table),
    };
    return cmocka_run_group_tests_name("read", tests, nullptr, nullptr);
}
