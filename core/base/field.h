/* One row describes a setting: its name, type, bounds, default, help and place in a struct.
 * Parsing, validation, resolved specs, OpenAPI, --help and the reference all read these rows.
 * A table ends with a row of zeros.
 *
 * A value starts out unset. Whatever the user names is set first, then a preset may set more, and
 * the defaults take the rest; so what is named always wins. */
#pragma once

#include "core/base/texts.h"

#include <math.h>
#include <stddef.h>
#include <stdint.h>

#define UNSET INT64_MIN
enum { FIELD_MAX_INTEGERS = 32 };

struct integers {
    int64_t count; /* UNSET, or how many */
    int64_t items[FIELD_MAX_INTEGERS];
};

enum field_type {
    FIELD_END,
    FIELD_NUMBER,   /* double; unset is NaN */
    FIELD_INTEGER,  /* int64_t; unset is UNSET, as for the next two */
    FIELD_FLAG,     /* int64_t, 0 or 1 */
    FIELD_CHOICE,   /* int64_t, an index into `choices` */
    FIELD_TEXT,     /* an owned char *; unset is NULL; `max` limits its bytes */
    FIELD_TEXTS,    /* struct texts; unset is empty; the bounds, if any, are on its length */
    FIELD_INTEGERS, /* struct integers; the bounds hold for each item */
    FIELD_OBJECT,   /* a struct that `fields` describes */
    FIELD_SWITCH,   /* an object, true or false: a struct that starts with an int64_t flag */
    FIELD_VARIANT,  /* a name or an object with one: a struct that starts with its int64_t index */
    FIELD_GROUP,    /* nameless: `fields` count as rows of this table, moved by `offset` */
    FIELD_CUSTOM,   /* a borrowed pointer to the reader's own form of the value; unset is NULL */
};

/* A word that an integer field takes in place of a number. Lists of them end with a NULL word. */
struct field_word {
    const char *word;
    int64_t value;
};

/* One alternative of a variant, with the fields that it adds to the common ones. */
struct field_variant {
    const char *name, *help;
    const struct field *fields;
};

struct field {
    const char *name, *help;
    enum field_type type;
    size_t offset;
    double min, max;
    bool above_min, below_max; /* the bound itself is not allowed */
    double fallback; /* the default of a number, integer, flag, choice, switch or variant */
    const char *fallback_text;
    bool optional;              /* has no default, and may stay unset */
    bool required;              /* has no default, and must be named */
    const char *const *choices; /* ends with NULL */
    const struct field_word *words;
    const struct field *fields;
    const struct field_variant *(*variant)(size_t index); /* NULL past the last */
    const char *schema;                                   /* of a custom field, as JSON Schema */
};

/* A table written in place. */
#define FIELDS(...) ((const struct field[]){__VA_ARGS__, {}})

static inline void *field_place(const struct field *field, const void *base)
{
    return (char *)base + field->offset;
}

static inline void number_default(double *number, double value)
{
    if (isnan(*number))
        *number = value;
}

static inline void integer_default(int64_t *integer, int64_t value)
{
    if (*integer == UNSET)
        *integer = value;
}

/* Whether the field has a value in the struct at `base`. Objects and groups always do. */
bool field_is_set(const struct field *field, const void *base);
bool field_allows(const struct field *field, double value);
/* The name at `index` of a choice or a variant. NULL past the last, and for any other type. */
const char *field_choice(const struct field *field, size_t index);
/* The row with this name, or NULL. If it lies in a group, `*base` moves there; it may be NULL. */
const struct field *fields_find(const struct field *fields, const char *name, void **base);

/* Makes every value unset, whatever the struct held. */
void fields_unset(const struct field *fields, void *base);
/* Gives each unset value its default. False if memory ran out. */
bool fields_default(const struct field *fields, void *base);
/* Frees the texts. */
void fields_clear(const struct field *fields, void *base);
