#include "server/json/schema.h"

#include "server/json/digits.h"
#include "server/json/emit.h"

#include <stdlib.h>
#include <string.h>

/* Whether a bound is worth stating, and not just the end of what a number can hold. */
static bool bound_matters(double bound)
{
    return fabs(bound) < 0x1p63;
}

/* In words. */

static void append_number(GString *text, const char *prefix, double value)
{
    char digits[DIGITS_MAX];
    g_string_append(text, prefix);
    g_string_append_len(text, digits, (gssize)digits_of_double(digits, value));
}

static void append_bounds(GString *text, const struct field *field)
{
    bool low = bound_matters(field->min), high = bound_matters(field->max);
    if (low && high && !field->above_min && !field->below_max) {
        append_number(text, " from ", field->min);
        append_number(text, " to ", field->max);
        return;
    }
    if (low)
        append_number(text, field->above_min ? " above " : " of at least ", field->min);
    if (high) {
        g_string_append(text, low ? " and" : "");
        append_number(text, field->below_max ? " below " : " up to ", field->max);
    }
}

static void append_choices(GString *text, const struct field *field)
{
    for (size_t i = 0; field_choice(field, i); i++) {
        const char *separator = field_choice(field, i + 1) ? ", " : " or ";
        g_string_append_printf(text, "%s\"%s\"", i ? separator : "", field_choice(field, i));
    }
}

static const char *const kind_phrases[] = {
    [FIELD_NUMBER] = "a number",
    [FIELD_INTEGER] = "a whole number",
    [FIELD_FLAG] = "true or false",
    [FIELD_CHOICE] = "",
    [FIELD_TEXT] = "a text",
    [FIELD_TEXTS] = "a text or a list of texts",
    [FIELD_INTEGERS] = "a list of whole numbers",
    [FIELD_OBJECT] = "an object",
    [FIELD_SWITCH] = "an object, true or false",
    [FIELD_VARIANT] = "",
    [FIELD_CUSTOM] = "as described",
};

char *describe_allowed(const struct field *field)
{
    GString *text = g_string_new(kind_phrases[field->type]);
    append_choices(text, field);
    if (field->type == FIELD_NUMBER || field->type == FIELD_INTEGER ||
        field->type == FIELD_INTEGERS)
        append_bounds(text, field);
    if (field->type == FIELD_INTEGERS)
        append_number(text, ", no longer than ", FIELD_MAX_INTEGERS);
    if (field->type == FIELD_TEXT && field->max > 0) {
        append_number(text, " of at most ", field->max);
        g_string_append(text, " bytes");
    }
    if (field->type == FIELD_TEXTS && field->min > 0)
        append_number(text, ", no shorter than ", field->min);
    if (field->type == FIELD_TEXTS && field->max > 0)
        append_number(text, ", no longer than ", field->max);
    if (field->type == FIELD_VARIANT)
        g_string_append(text, ", alone or as the \"name\" of an object");
    for (const struct field_word *word = field->words; word && word->word; word++)
        g_string_append_printf(text, ", or \"%s\"", word->word);
    return g_string_free(text, FALSE);
}

char *describe_default(const struct field *field)
{
    struct bytes json = {};
    char *text = nullptr;
    if (emit_field_default(&json, nullptr, field) && !json.failed) {
        size_t quote = json.data[0] == '"';
        text = g_strndup((char *)json.data + quote, json.size - 2 * quote);
    }
    free(json.data);
    return text;
}

/* As JSON Schema. */

static void emit_object_keywords(struct schema_writer *writer, const struct schema *schema);

static void emit_type(struct bytes *out, const char *type, bool nullable)
{
    if (!nullable) {
        emit_text(out, "type", type);
        return;
    }
    emit_array(out, "type");
    emit_text(out, nullptr, type);
    emit_text(out, nullptr, "null");
    emit_array_end(out);
}

static void emit_plain_schema(struct bytes *out, const char *key, const char *type)
{
    emit_object(out, key);
    emit_type(out, type, false);
    emit_object_end(out);
}

static void emit_choices(struct bytes *out, const struct field *field, bool nullable)
{
    emit_array(out, "enum");
    for (size_t i = 0; field_choice(field, i); i++)
        emit_text(out, nullptr, field_choice(field, i));
    for (const struct field_word *word = field->words; word && word->word; word++)
        emit_text(out, nullptr, word->word);
    if (nullable)
        emit_null(out, nullptr);
    emit_array_end(out);
}

static void emit_names_schema(struct bytes *out, const struct field *field)
{
    emit_object(out, nullptr);
    emit_type(out, "string", false);
    emit_choices(out, field, false);
    emit_object_end(out);
}

/* Many OpenAPI tools read JSON as YAML 1.1, in which 1e-8 is a text and 1.0e-8 a number. */
static void emit_portable_number(struct bytes *out, const char *key, double value)
{
    char digits[DIGITS_MAX];
    g_autoptr(GString) text = g_string_new_len(digits, (gssize)digits_of_double(digits, value));
    if (!strchr(text->str, '.'))
        g_string_replace(text, "e", ".0e", 1);
    emit_raw(out, key, text->str);
}

static void emit_bounded(struct bytes *out, const char *type, const struct field *field)
{
    emit_type(out, type, false);
    if (bound_matters(field->min))
        emit_portable_number(out, field->above_min ? "exclusiveMinimum" : "minimum", field->min);
    if (bound_matters(field->max))
        emit_portable_number(out, field->below_max ? "exclusiveMaximum" : "maximum", field->max);
}

static void emit_integer_schema(struct bytes *out, const char *key, const struct field *field)
{
    emit_object(out, key);
    emit_bounded(out, "integer", field);
    emit_object_end(out);
}

static void emit_texts_schema(struct bytes *out, const struct field *field)
{
    emit_object(out, nullptr);
    emit_type(out, "array", false);
    emit_plain_schema(out, "items", "string");
    if (field->min > 0)
        emit_number(out, "minItems", field->min);
    if (field->max > 0)
        emit_number(out, "maxItems", field->max);
    emit_object_end(out);
}

static void emit_field_properties(struct schema_writer *writer, const struct field *fields)
{
    for (const struct field *field = fields; field && field->type; field++) {
        if (field->type == FIELD_GROUP)
            emit_field_properties(writer, field->fields);
        else
            json_schema_field(writer, field->name, field);
    }
}

static void emit_variant_schema(struct schema_writer *writer, const struct field *field,
                                const struct field_variant *variant)
{
    struct bytes *out = writer->out;
    emit_object(out, nullptr);
    emit_text(out, "title", variant->name);
    if (variant->help)
        emit_text(out, "description", variant->help);
    emit_type(out, "object", false);
    emit_object(out, "properties");
    emit_object(out, "name");
    emit_text(out, "const", variant->name);
    emit_object_end(out);
    emit_field_properties(writer, field->fields);
    emit_field_properties(writer, variant->fields);
    emit_object_end(out);
    emit_flag(out, "additionalProperties", false);
    emit_object_end(out);
}

/* For the fields that can be given in more than one form. */
static void emit_alternatives(struct schema_writer *writer, const struct field *field)
{
    struct bytes *out = writer->out;
    emit_array(out, "anyOf");
    if (field->type == FIELD_INTEGER) {
        emit_integer_schema(out, nullptr, field);
        emit_names_schema(out, field);
    } else if (field->type == FIELD_TEXTS) {
        emit_texts_schema(out, field);
        emit_plain_schema(out, nullptr, "string");
    } else if (field->type == FIELD_SWITCH) {
        emit_plain_schema(out, nullptr, "boolean");
        json_schema_use(writer, nullptr, &(struct schema){.fields = field->fields});
    } else {
        emit_names_schema(out, field);
        for (size_t i = 0; field->variant(i); i++)
            emit_variant_schema(writer, field, field->variant(i));
    }
    emit_array_end(out);
}

static void emit_custom_keywords(struct bytes *out, const char *schema_text)
{
    json_auto_t *schema = json_loads(schema_text, 0, nullptr);
    const char *keyword;
    json_t *value;
    json_object_foreach (schema, keyword, value)
        emit_json(out, keyword, value);
    out->failed |= !schema;
}

static void emit_field_keywords(struct schema_writer *writer, const struct field *field)
{
    struct bytes *out = writer->out;
    if (field->type == FIELD_NUMBER) {
        emit_bounded(out, "number", field);
    } else if (field->type == FIELD_INTEGER && !field->words) {
        emit_bounded(out, "integer", field);
    } else if (field->type == FIELD_FLAG) {
        emit_type(out, "boolean", false);
    } else if (field->type == FIELD_CHOICE) {
        emit_type(out, "string", false);
        emit_choices(out, field, false);
    } else if (field->type == FIELD_TEXT) {
        emit_type(out, "string", false);
        if (field->max > 0)
            emit_number(out, "maxLength", field->max);
    } else if (field->type == FIELD_INTEGERS) {
        emit_type(out, "array", false);
        emit_integer_schema(out, "items", field);
        emit_integer(out, "maxItems", FIELD_MAX_INTEGERS);
    } else if (field->type == FIELD_OBJECT) {
        emit_object_keywords(writer, &(struct schema){.fields = field->fields});
    } else if (field->type == FIELD_CUSTOM) {
        emit_custom_keywords(out, field->schema ? field->schema : "{}");
    } else {
        emit_alternatives(writer, field);
    }
}

void json_schema_field(struct schema_writer *writer, const char *key, const struct field *field)
{
    emit_object(writer->out, key);
    if (field->help)
        emit_text(writer->out, "description", field->help);
    emit_field_keywords(writer, field);
    if (field->type == FIELD_NUMBER && !field->optional && !field->required)
        emit_portable_number(writer->out, "default", field->fallback);
    else
        emit_field_default(writer->out, "default", field);
    emit_object_end(writer->out);
}

static void emit_use_keywords(struct schema_writer *writer, const struct schema *schema)
{
    if (!schema->name) {
        emit_object_keywords(writer, schema);
        return;
    }
    if (!g_ptr_array_find(writer->named, schema, nullptr))
        g_ptr_array_add(writer->named, (void *)schema);
    g_autofree char *reference = g_strconcat("#/components/schemas/", schema->name, nullptr);
    emit_text(writer->out, "$ref", reference);
}

void json_schema_use(struct schema_writer *writer, const char *key, const struct schema *schema)
{
    emit_object(writer->out, key);
    emit_use_keywords(writer, schema);
    emit_object_end(writer->out);
}

static void emit_leaf_keywords(struct schema_writer *writer, const struct member *member)
{
    static const char *const types[] = {[MEMBER_FLAG] = "boolean",  [MEMBER_INTEGER] = "integer",
                                        [MEMBER_NUMBER] = "number", [MEMBER_TEXT] = "string",
                                        [MEMBER_TIME] = "string",   [MEMBER_OBJECT] = "object"};
    struct bytes *out = writer->out;
    if (member->schema && member->nullable) {
        emit_array(out, "anyOf");
        json_schema_use(writer, nullptr, member->schema);
        emit_plain_schema(out, nullptr, "null");
        emit_array_end(out);
    } else if (member->schema) {
        emit_use_keywords(writer, member->schema);
    } else if (member->type != MEMBER_ANY) {
        emit_type(out, types[member->type], member->nullable || member->type == MEMBER_NUMBER);
    }
    if (member->type == MEMBER_TIME)
        emit_text(out, "format", "date-time");
    if (member->choices)
        emit_choices(out, &(struct field){.choices = member->choices}, member->nullable);
}

static void emit_member_schema(struct schema_writer *writer, const char *key, struct member member)
{
    emit_object(writer->out, key);
    if (member.help)
        emit_text(writer->out, "description", member.help);
    if (member.lists > 0) {
        struct member inner = {.type = member.type,
                               .lists = member.lists - 1,
                               .choices = member.choices,
                               .schema = member.schema};
        emit_type(writer->out, "array", member.nullable);
        emit_member_schema(writer, "items", inner);
    } else {
        emit_leaf_keywords(writer, &member);
    }
    emit_object_end(writer->out);
}

static void emit_properties(struct schema_writer *writer, const struct schema *schema)
{
    emit_field_properties(writer, schema->fields);
    for (const struct member *member = schema->members; member && member->type; member++) {
        if (member->type == MEMBER_GROUP)
            emit_properties(writer, member->schema);
        else
            emit_member_schema(writer, member->name, *member);
    }
}

static void emit_required_fields(struct bytes *out, const struct field *fields)
{
    for (const struct field *field = fields; field && field->type; field++) {
        if (field->type == FIELD_GROUP)
            emit_required_fields(out, field->fields);
        else if (field->required)
            emit_text(out, nullptr, field->name);
    }
}

static void emit_required(struct bytes *out, const struct schema *schema)
{
    emit_required_fields(out, schema->fields);
    for (const struct member *member = schema->members; member && member->type; member++) {
        if (!member->optional && member->type == MEMBER_GROUP)
            emit_required(out, member->schema);
        else if (!member->optional)
            emit_text(out, nullptr, member->name);
    }
}

static void emit_object_keywords(struct schema_writer *writer, const struct schema *schema)
{
    struct bytes *out = writer->out;
    emit_type(out, "object", false);
    emit_object(out, "properties");
    emit_properties(writer, schema);
    emit_object_end(out);
    emit_array(out, "required");
    emit_required(out, schema);
    emit_array_end(out);
    emit_flag(out, "additionalProperties", false);
}

void json_schema_definitions(struct schema_writer *writer)
{
    /* The list grows as definitions refer to further schemas. */
    for (unsigned i = 0; i < writer->named->len; i++) {
        const struct schema *schema = g_ptr_array_index(writer->named, i);
        emit_object(writer->out, schema->name);
        emit_object_keywords(writer, schema);
        emit_object_end(writer->out);
    }
}
