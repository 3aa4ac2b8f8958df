/* Describing fields and replies: in words, and as JSON Schema 2020-12 for /openapi.json. The API
 * tests check every reply against its schema, and a member that is not listed fails them.
 *
 *     static const struct schema failure_schema = {
 *         "Failure", MEMBERS({"code", MEMBER_TEXT, .help = "Stable, such as `diverged`."},
 *                            {"detail", MEMBER_TEXT, .nullable = true})};
 */
#pragma once

#include "core/base/bytes.h"
#include "core/base/field.h"

#include <glib.h>

enum member_type {
    MEMBER_END,
    MEMBER_ANY,
    MEMBER_FLAG,
    MEMBER_INTEGER,
    MEMBER_NUMBER, /* or null, as a non-finite number is */
    MEMBER_TEXT,
    MEMBER_TIME,
    MEMBER_OBJECT, /* as `schema` says; any object without one */
    MEMBER_GROUP,  /* nameless: what `schema` holds counts as members of this object */
};

struct member {
    const char *name;
    enum member_type type;
    const char *help;
    int lists;                  /* 1 for a list of the type, 2 for a list of such lists */
    bool nullable;              /* the member as a whole may be null */
    bool optional;              /* it may be absent */
    const char *const *choices; /* of a text; ends with NULL */
    const struct schema *schema;
};

/* An object with `members`, and with what fields_read takes or emit_fields writes for `fields`.
 * Either may be NULL. */
struct schema {
    const char *name; /* in CamelCase and unique; NULL spells the schema out where it is used */
    const struct member *members; /* ends with a row of zeros */
    const struct field *fields;
};

/* A schema's members, written in place. */
#define MEMBERS(...) .members = ((const struct member[]){__VA_ARGS__, {}})

/* What a field takes, to g_free. Such as "a whole number from 1 to 64, or "auto"". */
char *describe_allowed(const struct field *field);
/* The default as a user would type it, to g_free; NULL if there is none. */
char *describe_default(const struct field *field);

struct schema_writer {
    struct bytes *out;
    GPtrArray *named; /* the named schemas that were referred to, in order */
};

/* A reference if the schema has a name, and else the schema itself. */
void json_schema_use(struct schema_writer *writer, const char *key, const struct schema *schema);
void json_schema_field(struct schema_writer *writer, const char *key, const struct field *field);
/* Every named schema that was used, as members of the open object. */
void json_schema_definitions(struct schema_writer *writer);
