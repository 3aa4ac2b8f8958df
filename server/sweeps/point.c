#include "server/sweeps/point.h"

#include "server/jobs/resolve/spec.h"
#include "server/json/emit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void proposal_clear(void *item)
{
    struct proposal *proposal = item;
    json_decref(proposal->params);
    json_decref(proposal->origins);
}

GArray *proposals_new(void)
{
    GArray *proposals = g_array_new(FALSE, FALSE, sizeof(struct proposal));
    g_array_set_clear_func(proposals, proposal_clear);
    return proposals;
}

struct proposal *proposals_add(GArray *proposals, int64_t seeds)
{
    struct proposal proposal = {.params = json_object(), .origins = json_object(), .seeds = seeds};
    proposal.failed = !proposal.params || !proposal.origins;
    g_array_append_val(proposals, proposal);
    return &g_array_index(proposals, struct proposal, proposals->len - 1);
}

void proposal_set(struct proposal *proposal, const char *path, json_t *value, const char *origin)
{
    if (json_object_set_new(proposal->params, path, value) ||
        (origin && json_object_set_new(proposal->origins, path, json_string(origin))))
        proposal->failed = true;
}

/* A copy of one of the job's objects, spelled out if it was only a name or `true`. */
static json_t *open_object(json_t *job, const char *name)
{
    json_t *value = json_object_get(job, name);
    const struct field *field = fields_find(job_fields, name, NULL);
    if (json_is_string(value) && field && field->type == FIELD_VARIANT)
        return json_pack("{sO}", "name", value);
    return json_is_object(value) ? json_copy(value) : json_object();
}

/* A job is two levels deep, so any later dot is part of a name, such as a class's. */
static bool set_inner(json_t *job, const char *path, json_t *value)
{
    const char *dot = strchr(path, '.');
    g_autofree char *name = g_strndup(path, dot - path);
    json_t *object = open_object(job, name);
    return !json_object_set_new(job, name, object) && !json_object_set(object, dot + 1, value);
}

json_t *proposal_job(const struct proposal *proposal, json_t *job)
{
    json_t *changed = proposal->failed ? NULL : json_copy(job), *value;
    const char *path;
    bool ok = changed != NULL;
    /* Whole objects go first, so that they don't replace what is set inside them. */
    json_object_foreach (proposal->params, path, value)
        ok = ok && (strchr(path, '.') || !json_object_set(changed, path, value));
    json_object_foreach (proposal->params, path, value)
        ok = ok && (!strchr(path, '.') || set_inner(changed, path, value));
    if (ok)
        return changed;
    json_decref(changed);
    return NULL;
}

/* What is left of `pointer` below `ancestor`, or NULL if it lies elsewhere. */
static const char *below(const char *pointer, const char *ancestor)
{
    size_t length = strlen(ancestor);
    if (strncmp(pointer, ancestor, length) != 0)
        return NULL;
    return pointer[length] == '\0' || pointer[length] == '/' ? pointer + length : NULL;
}

/* The param nearest to the fault is to blame, and the job if none touches it. */
static char *locate(const struct proposal *proposal, const char *fault)
{
    const char *path, *blamed = "/job", *rest = fault;
    json_t *origin;
    json_object_foreach (proposal->origins, path, origin) {
        g_autofree char *pointer = g_strconcat("/", path, NULL);
        char *dot = strchr(pointer, '.');
        if (dot)
            *dot = '/';
        const char *left = below(pointer, fault) ? "" : below(fault, pointer);
        if (left && strlen(left) < strlen(rest)) {
            blamed = json_string_value(origin);
            rest = left;
        }
    }
    return g_strconcat(blamed, rest, NULL);
}

void proposal_blame(const struct proposal *proposal, struct error *error)
{
    if (*error->pointer) {
        g_autofree char *pointer = locate(proposal, error->pointer);
        g_strlcpy(error->pointer, pointer, sizeof error->pointer);
    }
    if (json_object_size(proposal->params) == 0)
        return;
    struct bytes out = {0};
    emit_json(&out, NULL, proposal->params);
    char *params = emit_finish(&out);
    size_t used = strlen(error->detail);
    if (params)
        snprintf(error->detail + used, sizeof error->detail - used, " (at the point %s)", params);
    free(params);
}

double round_to_digits(double value, int digits)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    snprintf(text, sizeof text, "%.*g", digits, value);
    return strtod(text, NULL);
}
