#include "core/base/field.h"

#include <stdlib.h>
#include <string.h>

bool field_is_set(const struct field *field, const void *base)
{
    const void *place = field_place(field, base);
    switch (field->type) {
    case FIELD_NUMBER:
        return !isnan(*(const double *)place);
    case FIELD_TEXT:
    case FIELD_CUSTOM:
        return *(void *const *)place != nullptr;
    case FIELD_TEXTS:
        return ((const struct texts *)place)->count > 0;
    case FIELD_OBJECT:
    case FIELD_GROUP:
        return true;
    default:
        return *(const int64_t *)place != UNSET;
    }
}

bool field_allows(const struct field *field, double value)
{
    return (field->above_min ? value > field->min : value >= field->min) &&
           (field->below_max ? value < field->max : value <= field->max);
}

const char *field_choice(const struct field *field, size_t index)
{
    if (field->variant)
        return field->variant(index) ? field->variant(index)->name : nullptr;
    return field->choices ? field->choices[index] : nullptr;
}

const struct field *fields_find(const struct field *fields, const char *name, void **base)
{
    for (const struct field *field = fields; field && field->type; field++) {
        if (field->type != FIELD_GROUP) {
            if (strcmp(field->name, name) == 0)
                return field;
        } else if (fields_find(field->fields, name, nullptr)) {
            if (base)
                *base = field_place(field, *base);
            return fields_find(field->fields, name, base);
        }
    }
    return nullptr;
}

void fields_unset(const struct field *fields, void *base)
{
    for (const struct field *field = fields; field && field->type; field++) {
        void *place = field_place(field, base);
        if (field->type == FIELD_NUMBER)
            *(double *)place = NAN;
        else if (field->type == FIELD_TEXT || field->type == FIELD_CUSTOM)
            *(void **)place = nullptr;
        else if (field->type == FIELD_TEXTS)
            *(struct texts *)place = (struct texts){};
        else if (field->type != FIELD_OBJECT && field->type != FIELD_GROUP)
            *(int64_t *)place = UNSET;
        fields_unset(field->fields, place);
        for (size_t i = 0; field->variant && field->variant(i); i++)
            fields_unset(field->variant(i)->fields, place);
    }
}

static bool take_default(const struct field *field, void *place)
{
    switch (field->type) {
    case FIELD_NUMBER:
        *(double *)place = field->fallback;
        return true;
    case FIELD_TEXT:
        return !field->fallback_text || (*(char **)place = strdup(field->fallback_text));
    case FIELD_TEXTS:
    case FIELD_CUSTOM:
        return true;
    default:
        *(int64_t *)place = (int64_t)field->fallback;
        return true;
    }
}

bool fields_default(const struct field *fields, void *base)
{
    for (const struct field *field = fields; field && field->type; field++) {
        void *place = field_place(field, base);
        bool has_default = !field->optional && !field->required;
        if (has_default && !field_is_set(field, base) && !take_default(field, place))
            return false;
        const int64_t *selector = place;
        if (!field_is_set(field, base) || (field->type == FIELD_SWITCH && !*selector))
            continue;
        if (field->variant && !fields_default(field->variant(*selector)->fields, place))
            return false;
        if (!fields_default(field->fields, place))
            return false;
    }
    return true;
}

void fields_clear(const struct field *fields, void *base)
{
    for (const struct field *field = fields; field && field->type; field++) {
        void *place = field_place(field, base);
        if (field->type == FIELD_TEXT) {
            free(*(char **)place);
            *(char **)place = nullptr;
        } else if (field->type == FIELD_TEXTS) {
            texts_clear(place);
        }
        fields_clear(field->fields, place);
    }
}
