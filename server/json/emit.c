#include "server/json/emit.h"

#include "server/base/escape.h"
#include "server/json/digits.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static void put_char(struct bytes *out, char c)
{
    if (out->size < out->capacity)
        out->data[out->size++] = (unsigned char)c;
    else
        bytes_put(out, &c, 1);
}

/* No value ends in an opening bracket, so the last byte tells whether a comma is due. */
static void begin_value(struct bytes *out, const char *key)
{
    if (out->size > 0 && out->data[out->size - 1] != '{' && out->data[out->size - 1] != '[')
        put_char(out, ',');
    if (key) {
        escape_json(out, key, strlen(key));
        put_char(out, ':');
    }
}

static void emit_token(struct bytes *out, const char *key, const char *text, size_t size)
{
    begin_value(out, key);
    bytes_put(out, text, size);
}

void emit_raw(struct bytes *out, const char *key, const char *json)
{
    const char *text = json ? json : "null";
    emit_token(out, key, text, strlen(text));
}

void emit_object(struct bytes *out, const char *key)
{
    begin_value(out, key);
    put_char(out, '{');
}

void emit_object_end(struct bytes *out)
{
    put_char(out, '}');
}

void emit_array(struct bytes *out, const char *key)
{
    begin_value(out, key);
    put_char(out, '[');
}

void emit_array_end(struct bytes *out)
{
    put_char(out, ']');
}

void emit_null(struct bytes *out, const char *key)
{
    emit_raw(out, key, nullptr);
}

void emit_flag(struct bytes *out, const char *key, bool value)
{
    emit_raw(out, key, value ? "true" : "false");
}

void emit_integer(struct bytes *out, const char *key, int64_t value)
{
    char text[DIGITS_MAX];
    if (value == UNSET)
        emit_null(out, key);
    else
        emit_token(out, key, text, digits_of_integer(text, value));
}

void emit_number(struct bytes *out, const char *key, double value)
{
    char text[DIGITS_MAX];
    if (isfinite(value))
        emit_token(out, key, text, digits_of_double(text, value));
    else
        emit_null(out, key);
}

void emit_float(struct bytes *out, const char *key, float value)
{
    char text[DIGITS_MAX];
    if (isfinite(value))
        emit_token(out, key, text, digits_of_float(text, value));
    else
        emit_null(out, key);
}

void emit_floats(struct bytes *out, const char *key, const float *values, size_t count)
{
    emit_array(out, key);
    for (size_t i = 0; i < count; i++)
        emit_float(out, nullptr, values[i]);
    emit_array_end(out);
}

void emit_text_sized(struct bytes *out, const char *key, const char *text, size_t size)
{
    begin_value(out, key);
    escape_json(out, text, size);
}

void emit_text(struct bytes *out, const char *key, const char *text)
{
    if (text)
        emit_text_sized(out, key, text, strlen(text));
    else
        emit_null(out, key);
}

void emit_texts(struct bytes *out, const char *key, const struct texts *texts)
{
    emit_array(out, key);
    for (size_t i = 0; i < texts->count; i++)
        emit_text(out, nullptr, texts->items[i]);
    emit_array_end(out);
}

void emit_time(struct bytes *out, const char *key, int64_t unix_ms)
{
    time_t seconds = unix_ms / 1000;
    struct tm utc;
    if (unix_ms <= 0 || !gmtime_r(&seconds, &utc)) {
        emit_null(out, key);
        return;
    }
    char text[48];
    size_t length = strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", &utc);
    (void)snprintf(text + length, sizeof text - length, ".%03dZ", (int)(unix_ms % 1000));
    emit_text(out, key, text);
}

void emit_json(struct bytes *out, const char *key, const json_t *value)
{
    if (json_is_object(value)) {
        const char *name;
        json_t *member;
        emit_object(out, key);
        json_object_foreach ((json_t *)value, name, member)
            emit_json(out, name, member);
        emit_object_end(out);
    } else if (json_is_array(value)) {
        emit_array(out, key);
        for (size_t i = 0; i < json_array_size(value); i++)
            emit_json(out, nullptr, json_array_get(value, i));
        emit_array_end(out);
    } else if (json_is_integer(value)) {
        emit_integer(out, key, json_integer_value(value));
    } else if (json_is_real(value)) {
        emit_number(out, key, json_real_value(value));
    } else if (json_is_boolean(value)) {
        emit_flag(out, key, json_is_true(value));
    } else {
        emit_text(out, key, json_string_value(value));
    }
}

char *emit_finish(struct bytes *out)
{
    put_char(out, '\0');
    struct bytes taken = *out;
    *out = (struct bytes){};
    if (!taken.failed)
        return (char *)taken.data;
    free(taken.data);
    return nullptr;
}

/* Structs that field tables describe. */

static void emit_integer_or_word(struct bytes *out, const char *key, const struct field *field,
                                 int64_t value)
{
    for (const struct field_word *word = field->words; word && word->word; word++) {
        if (word->value == value) {
            emit_text(out, key, word->word);
            return;
        }
    }
    emit_integer(out, key, value);
}

static void emit_nested(struct bytes *out, const char *key, const struct field *field,
                        const void *place)
{
    const struct field_variant *variant =
        field->variant ? field->variant(*(const int64_t *)place) : nullptr;
    emit_object(out, key);
    if (variant)
        emit_text(out, "name", variant->name);
    emit_fields(out, field->fields, place);
    if (variant)
        emit_fields(out, variant->fields, place);
    emit_object_end(out);
}

static void emit_field_value(struct bytes *out, const char *key, const struct field *field,
                             const void *place)
{
    const int64_t *integer = place;
    const struct texts *texts = place;
    const struct integers *integers = place;
    switch (field->type) {
    case FIELD_NUMBER:
        emit_number(out, key, *(const double *)place);
        break;
    case FIELD_INTEGER:
        emit_integer_or_word(out, key, field, *integer);
        break;
    case FIELD_FLAG:
        emit_flag(out, key, *integer);
        break;
    case FIELD_CHOICE:
        emit_text(out, key, field->choices[*integer]);
        break;
    case FIELD_TEXT:
        emit_text(out, key, *(char *const *)place);
        break;
    case FIELD_TEXTS:
        if (field->required && texts->count == 1)
            emit_text(out, key, texts->items[0]);
        else
            emit_texts(out, key, texts);
        break;
    case FIELD_INTEGERS:
        emit_array(out, key);
        for (int64_t i = 0; i < integers->count; i++)
            emit_integer(out, nullptr, integers->items[i]);
        emit_array_end(out);
        break;
    case FIELD_CUSTOM:
        emit_json(out, key, *(const json_t *const *)place);
        break;
    default:
        if (field->type == FIELD_SWITCH && !*integer)
            emit_flag(out, key, false);
        else
            emit_nested(out, key, field, place);
    }
}

void emit_fields(struct bytes *out, const struct field *fields, const void *base)
{
    for (const struct field *field = fields; field && field->type; field++) {
        if (field->type == FIELD_GROUP)
            emit_fields(out, field->fields, field_place(field, base));
        else if (field_is_set(field, base))
            emit_field_value(out, field->name, field, field_place(field, base));
    }
}

bool emit_field_default(struct bytes *out, const char *key, const struct field *field)
{
    int64_t integer = (int64_t)field->fallback;
    if (field->optional || field->required) {
        for (const struct field_word *word = field->words; word && word->word; word++)
            if (word->value == UNSET) {
                emit_text(out, key, word->word);
                return true;
            }
        return false;
    }
    switch (field->type) {
    case FIELD_NUMBER:
        emit_number(out, key, field->fallback);
        return true;
    case FIELD_INTEGER:
    case FIELD_CHOICE:
        emit_field_value(out, key, field, &integer);
        return true;
    case FIELD_FLAG:
    case FIELD_SWITCH:
        emit_flag(out, key, integer);
        return true;
    case FIELD_VARIANT:
        emit_text(out, key, field->variant(integer)->name);
        return true;
    default:
        if (field->fallback_text)
            emit_text(out, key, field->fallback_text);
        return field->fallback_text != nullptr;
    }
}
