#include "server/json/read.h"

#include "core/base/texts.h"
#include "server/json/emit.h"
#include "server/json/schema.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SHOWN = 60 }; /* bytes of a name or a value that a message quotes */

/* Where a value came from: a chain up to the top of its document, spelled out only on failure. */
struct json_path {
    const struct json_path *parent;
    const char *name; /* NULL for an item of a list; at the top, the JSON pointer so far */
    size_t index;
    const char *label; /* if set, what messages call it in place of its path */
};

/* Parsing. */

static bool is_deeper(json_t *value, size_t depth)
{
    if (!json_is_object(value) && !json_is_array(value))
        return false;
    if (depth == 0)
        return true;
    for (size_t i = 0; i < json_array_size(value); i++)
        if (is_deeper(json_array_get(value, i), depth - 1))
            return true;
    for (void *member = json_object_iter(value); member;
         member = json_object_iter_next(value, member))
        if (is_deeper(json_object_iter_value(member), depth - 1))
            return true;
    return false;
}

static const char *advice(const json_error_t *fault, const char *text, size_t size)
{
    if (json_error_code(fault) == json_error_invalid_utf8 || memchr(text, '\0', size))
        return "; save the text as UTF-8";
    if (json_error_code(fault) == json_error_duplicate_key)
        return "; name each field once";
    if (size > 0 && text[0] == '@')
        return "; to send a file, use curl's -d or --data-binary";
    if (!memchr(text, '"', size) && memchr(text, ':', size))
        return "; names and texts need double quotes, which a shell may have removed";
    return "";
}

static bool refuse_syntax(const json_error_t *fault, const char *text, size_t size,
                          struct error *error)
{
    bool has_nul = json_error_code(fault) == json_error_null_character;
    return error_set(error, ERROR_UNREADABLE, "invalid_json",
                     "the body is not valid JSON: at line %d, column %d, %s%s", fault->line,
                     fault->column, has_nul ? "a text may not hold \\u0000" : fault->text,
                     advice(fault, text, size));
}

json_t *document_parse(const char *text, size_t size, size_t max_depth, struct error *error)
{
    static const char bom[3] = {'\xEF', '\xBB', '\xBF'};
    if (size >= sizeof bom && memcmp(text, bom, sizeof bom) == 0) {
        text += sizeof bom;
        size -= sizeof bom;
    }
    json_error_t fault = {};
    json_t *document = json_loadb(text, size, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &fault);
    if (document && !is_deeper(document, max_depth))
        return document;
    if (document || json_error_code(&fault) == json_error_stack_overflow)
        (void)error_set(error, ERROR_UNREADABLE, "too_deep",
                        "the JSON is nested too deeply: at most %zu levels are allowed", max_depth);
    else if (!fault.text[0] || json_error_code(&fault) == json_error_out_of_memory)
        (void)error_no_memory(error);
    else
        (void)refuse_syntax(&fault, text, size, error);
    json_decref(document);
    return nullptr;
}

/* Error messages. */

static void append_pointer(GString *pointer, const struct json_path *path)
{
    if (!path->parent) {
        g_string_append(pointer, path->name);
        return;
    }
    append_pointer(pointer, path->parent);
    if (!path->name) {
        g_string_append_printf(pointer, "/%zu", path->index);
        return;
    }
    g_autoptr(GString) name = g_string_new_len(path->name, strnlen(path->name, MAX_SHOWN));
    g_string_replace(name, "~", "~0", 0);
    g_string_replace(name, "/", "~1", 0);
    g_string_append_printf(pointer, "/%s", name->str);
}

/* As people write it: model.hidden[2]. */
static void append_dotted(GString *text, const struct json_path *path)
{
    if (path->label) {
        g_string_append(text, path->label);
    } else if (!path->parent) {
        g_string_append(text, path->name + (path->name[0] == '/'));
        g_strdelimit(text->str, "/", '.');
    } else {
        append_dotted(text, path->parent);
        if (path->name)
            g_string_append_printf(text, "%s%.*s", text->len ? "." : "", MAX_SHOWN, path->name);
        else
            g_string_append_printf(text, "[%zu]", path->index);
    }
}

/* Fails with the path as the error's pointer, and a message that starts with its name. */
[[gnu::format(printf, 3, 4)]]
static void set_error_at(const struct json_path *path, struct error *error, const char *format, ...)
{
    g_autoptr(GString) pointer = g_string_new(nullptr);
    g_autoptr(GString) detail = g_string_new(nullptr);
    append_pointer(pointer, path);
    append_dotted(detail, path);
    g_string_append(detail, detail->len ? " " : path->parent ? "an empty name " : "the body ");
    va_list arguments;
    va_start(arguments, format);
    g_string_append_vprintf(detail, format, arguments);
    va_end(arguments);
    (void)error_at(error, pointer->str, "%s", detail->str);
}

#define refuse_at(path, error, ...) (set_error_at(path, error, __VA_ARGS__), false)

static char *suggestion(const struct nearest *nearest)
{
    return nearest->best ? g_strdup_printf("; did you mean \"%s\"?", nearest->best) : g_strdup("");
}

static bool refuse_value(const struct field *field, const json_t *value,
                         const struct json_path *path, struct error *error)
{
    struct nearest nearest = {.typed = json_string_value(value)};
    for (size_t i = 0; nearest.typed && field_choice(field, i); i++)
        nearest_offer(&nearest, field_choice(field, i));
    g_autofree char *hint = suggestion(&nearest);
    g_autofree char *allowed = describe_allowed(field);

    struct bytes out = {};
    emit_json(&out, nullptr, value);
    bool is_long = out.size > MAX_SHOWN;
    char *shown = emit_finish(&out);
    if (!shown)
        return error_no_memory(error);
    set_error_at(path, error, "must be %s, not %.*s%s%s", allowed, MAX_SHOWN, shown,
                 is_long ? "..." : "", hint);
    free(shown);
    return false;
}

static void gather_names(const struct field *fields, struct nearest *nearest, GString *names)
{
    for (const struct field *field = fields; field && field->type; field++) {
        if (field->type == FIELD_GROUP) {
            gather_names(field->fields, nearest, names);
        } else {
            nearest_offer(nearest, field->name);
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", field->name);
        }
    }
}

/* Refuses a name that is in neither table, of which `more` may be NULL, as no valid `noun`. */
static bool refuse_name(const struct field *fields, const struct field *more, const char *noun,
                        const struct json_path *path, struct error *error)
{
    struct nearest nearest = {.typed = path->name};
    g_autoptr(GString) names = g_string_new(nullptr);
    gather_names(fields, &nearest, names);
    gather_names(more, &nearest, names);
    g_autofree char *hint = suggestion(&nearest);
    if (names->len == 0)
        set_error_at(path, error, "is not allowed: no %ss are taken here", noun);
    else
        set_error_at(path, error, "is not a known %s%s The %ss are: %s", noun, *hint ? hint : ".",
                     noun, names->str);
    error->code = "unknown_field";
    return false;
}

/* Single values. */

/* 1e3 and 1000.0 are whole numbers too, for as long as a double tells neighbours apart. */
static bool to_integer(const struct field *field, const json_t *value, int64_t *integer)
{
    double number = json_number_value(value);
    if (json_is_integer(value))
        *integer = json_integer_value(value);
    else if (json_is_real(value) && number == trunc(number) && fabs(number) <= 0x1p53)
        *integer = (int64_t)number;
    else
        return false;
    return *integer != UNSET && field_allows(field, number);
}

static bool word_to_integer(const struct field *field, const char *text, int64_t *integer)
{
    for (const struct field_word *word = field->words; word && word->word; word++) {
        if (g_ascii_strcasecmp(word->word, text) == 0) {
            *integer = word->value;
            return true;
        }
    }
    for (size_t i = 0; field_choice(field, i); i++) {
        if (g_ascii_strcasecmp(field_choice(field, i), text) == 0) {
            *integer = (int64_t)i;
            return true;
        }
    }
    return false;
}

/* For the types that are held as one integer: flags, choices and integers themselves. */
static bool store_as_integer(const struct field *field, const json_t *value, int64_t *place)
{
    int64_t integer = json_is_true(value);
    bool taken;
    if (field->type == FIELD_FLAG || field->type == FIELD_SWITCH)
        taken = json_is_boolean(value);
    else if (json_is_string(value))
        taken = word_to_integer(field, json_string_value(value), &integer);
    else
        taken = field->type == FIELD_INTEGER && to_integer(field, value, &integer);
    if (taken)
        *place = integer;
    return taken;
}

static bool read_text(const struct field *field, char **place, const json_t *value,
                      const struct json_path *path, struct error *error)
{
    if (!json_is_string(value))
        return refuse_value(field, value, path, error);
    size_t size = json_string_length(value);
    if (field->max > 0 && (double)size > field->max)
        return refuse_at(path, error, "has %zu bytes, and at most %.0f are allowed", size,
                         field->max);
    free(*place);
    *place = strdup(json_string_value(value));
    return *place || error_no_memory(error);
}

static bool read_texts(const struct field *field, struct texts *texts, const json_t *value,
                       const struct json_path *path, struct error *error)
{
    bool is_list = json_is_array(value);
    size_t count = is_list ? json_array_size(value) : 1;
    double total = (double)(texts->count + count);
    if ((!is_list && !json_is_string(value)) || total < field->min ||
        (field->max > 0 && total > field->max))
        return refuse_value(field, value, path, error);
    for (size_t i = 0; i < count; i++) {
        const json_t *item = is_list ? json_array_get(value, i) : value;
        if (!json_is_string(item))
            return refuse_value(&(struct field){.type = FIELD_TEXT}, item,
                                &(struct json_path){.parent = path, .index = i}, error);
        if (!texts_add(texts, "%s", json_string_value(item)))
            return error_no_memory(error);
    }
    return true;
}

static bool read_integers(const struct field *field, struct integers *integers, const json_t *value,
                          const struct json_path *path, struct error *error)
{
    size_t count = json_array_size(value);
    if (!json_is_array(value) || count > FIELD_MAX_INTEGERS)
        return refuse_value(field, value, path, error);
    struct field item_field = *field;
    item_field.type = FIELD_INTEGER;
    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_array_get(value, i);
        if (!store_as_integer(&item_field, item, &integers->items[i]))
            return refuse_value(&item_field, item, &(struct json_path){.parent = path, .index = i},
                                error);
    }
    integers->count = (int64_t)count;
    return true;
}

/* Stores a value that has no fields of its own, or the name of a variant. Lists grow. */
static bool read_value(const struct field *field, void *place, const json_t *value,
                       const struct json_path *path, struct error *error)
{
    switch (field->type) {
    case FIELD_NUMBER:
        if (!json_is_number(value) || !field_allows(field, json_number_value(value)))
            return refuse_value(field, value, path, error);
        *(double *)place = json_number_value(value);
        return true;
    case FIELD_TEXT:
        return read_text(field, place, value, path, error);
    case FIELD_TEXTS:
        return read_texts(field, place, value, path, error);
    case FIELD_INTEGERS:
        return read_integers(field, place, value, path, error);
    case FIELD_CUSTOM:
        *(const json_t **)place = value;
        return true;
    default:
        return store_as_integer(field, value, place) || refuse_value(field, value, path, error);
    }
}

static bool check_required(const struct field *fields, const void *base,
                           const struct json_path *path, struct error *error)
{
    for (const struct field *field = fields; field && field->type; field++) {
        if (field->type == FIELD_GROUP &&
            !check_required(field->fields, field_place(field, base), path, error))
            return false;
        if (field->required && !field_is_set(field, base)) {
            struct json_path missing = {.parent = path, .name = field->name};
            g_autofree char *allowed = describe_allowed(field);
            return refuse_at(&missing, error, "is required: %s. %s", allowed,
                             field->help ? field->help : "");
        }
    }
    return true;
}

/* Objects. */

static bool read_field(const struct field *field, void *place, const json_t *value,
                       const struct json_path *path, struct error *error);

/* The names of the alternatives that take a field, or an empty string. */
static GString *variants_taking(const struct field *owner, const char *name)
{
    GString *names = g_string_new(nullptr);
    for (size_t i = 0; owner->variant && owner->variant(i); i++)
        if (fields_find(owner->variant(i)->fields, name, nullptr))
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", owner->variant(i)->name);
    return names;
}

/* What the chosen alternative adds. Until one is chosen, that is the default. */
static const struct field_variant *variant_in(const struct field *owner, const int64_t *selector)
{
    if (!owner->variant)
        return nullptr;
    return owner->variant(*selector == UNSET ? (size_t)owner->fallback : (size_t)*selector);
}

static bool read_member(const struct field *owner, void *place, const json_t *value,
                        const struct json_path *path, struct error *error)
{
    const struct field_variant *variant = variant_in(owner, place);
    void *base = place;
    const struct field *field = fields_find(owner->fields, path->name, &base);
    if (!field && variant && (field = fields_find(variant->fields, path->name, &base)))
        integer_default(place, (int64_t)owner->fallback);
    if (field)
        return read_field(field, field_place(field, base), value, path, error);

    g_autoptr(GString) takers = variants_taking(owner, path->name);
    if (variant && takers->len > 0)
        return json_is_null(value) ||
               refuse_at(path, error, "does not apply to %s; it goes with the name %s",
                         variant->name, takers->str);
    const struct field common[] = {
        {.name = "name", .type = FIELD_CHOICE}, {.type = FIELD_GROUP, .fields = owner->fields}, {}};
    return refuse_name(variant ? common : owner->fields, variant ? variant->fields : nullptr,
                       "field", path, error);
}

static bool read_object(const struct field *owner, void *place, const json_t *object,
                        const struct json_path *path, struct error *error)
{
    if (!json_is_object(object))
        return refuse_value(owner, object, path, error);
    if (owner->type == FIELD_SWITCH)
        *(int64_t *)place = true;
    const json_t *chosen = owner->variant ? json_object_get(object, "name") : nullptr;
    if (chosen && !read_field(&(struct field){.type = FIELD_CHOICE, .variant = owner->variant},
                              place, chosen, &(struct json_path){path, .name = "name"}, error))
        return false;

    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)object, name, value) {
        if (chosen && strcmp(name, "name") == 0)
            continue;
        if (!read_member(owner, place, value, &(struct json_path){path, .name = name}, error))
            return false;
    }
    return check_required(owner->fields, place, path, error);
}

static bool read_field(const struct field *field, void *place, const json_t *value,
                       const struct json_path *path, struct error *error)
{
    if (json_is_null(value))
        return true;
    bool takes_object = field->type == FIELD_SWITCH || field->type == FIELD_VARIANT;
    if (field->type == FIELD_OBJECT || (takes_object && json_is_object(value)))
        return read_object(field, place, value, path, error);
    if (field->type == FIELD_TEXTS)
        texts_clear(place);
    return read_value(field, place, value, path, error);
}

bool fields_read(const struct field *fields, void *base, const json_t *object, const char *pointer,
                 struct error *error)
{
    return read_object(&(struct field){.type = FIELD_OBJECT, .fields = fields}, base, object,
                       &(struct json_path){.name = pointer}, error);
}

/* Text from a URL or a flag is turned into the JSON that it stands for, and checked like any. */

static const struct json_path root_path = {.name = ""};

static json_t *flag_from(const char *text)
{
    static const char *const words[] = {"false", "true", "0", "1", "no", "yes", "off", "on"};
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        if (g_ascii_strcasecmp(text, words[i]) == 0)
            return json_boolean(i % 2);
    return *text ? json_string_nocheck(text) : json_true();
}

static json_t *number_from(const char *text)
{
    gint64 integer;
    if (g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, &integer, nullptr))
        return json_integer(integer);
    char *end;
    double number = g_ascii_strtod(text, &end);
    return end != text && !*end && isfinite(number) ? json_real(number) : json_string_nocheck(text);
}

static json_t *list_from(const char *text, json_t *(*item_from)(const char *))
{
    g_auto(GStrv) items = g_strsplit(text, ",", -1);
    json_t *list = json_array();
    for (char **item = items; *item; item++) {
        if (json_array_append_new(list, item_from(g_strstrip(*item))) != 0) {
            json_decref(list);
            return nullptr;
        }
    }
    return list;
}

static json_t *value_from(const struct field *field, const char *text)
{
    switch (field->type) {
    case FIELD_NUMBER:
    case FIELD_INTEGER:
        return number_from(text);
    case FIELD_FLAG:
    case FIELD_SWITCH:
        return flag_from(text);
    case FIELD_INTEGERS:
        return list_from(text, number_from);
    case FIELD_TEXTS:
        return *text ? list_from(text, json_string_nocheck) : json_string("");
    default:
        return json_string_nocheck(text);
    }
}

static bool read_from_text(const struct field *field, void *base, const char *text,
                           const struct json_path *path, struct error *error)
{
    void *place = field_place(field, base);
    if (field->type == FIELD_CUSTOM) {
        *(const char **)place = text;
        return true;
    }
    json_auto_t *value = value_from(field, text);
    return value ? read_value(field, place, value, path, error) : error_no_memory(error);
}

bool field_read_text(const struct field *field, void *base, const char *text, const char *label,
                     struct error *error)
{
    struct json_path path = {.parent = &root_path, .name = field->name, .label = label};
    return read_from_text(field, base, text ? text : "", &path, error);
}

bool fields_read_parameter(const struct field *fields, void *base, const char *name,
                           const char *text, struct error *error)
{
    struct json_path path = {.parent = &root_path, .name = name};
    const struct field *field = fields_find(fields, name, &base);
    if (!field)
        return refuse_name(fields, nullptr, "parameter", &path, error);
    if (field->type != FIELD_TEXTS && field_is_set(field, base))
        return refuse_at(&path, error, "is given more than once; give it once");
    if (text && !g_utf8_validate(text, -1, nullptr))
        return refuse_at(&path, error, "must be percent-encoded UTF-8");
    return read_from_text(field, base, text ? text : "", &path, error);
}

bool fields_require(const struct field *fields, const void *base, struct error *error)
{
    return check_required(fields, base, &root_path, error);
}
