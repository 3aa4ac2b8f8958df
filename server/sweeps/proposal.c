#include "server/sweeps/proposal.h"

#include "core/base/numbers.h"
#include "core/base/random.h"
#include "core/train/training.h"
#include "server/jobs/resolve/spec.h"
#include "server/json/emit.h"
#include "server/json/read.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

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
    const struct field *field = fields_find(job_fields, name, nullptr);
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
    json_t *changed = proposal->failed ? nullptr : json_copy(job), *value;
    const char *path;
    bool ok = changed != nullptr;
    /* Whole objects go first, so that they don't replace what is set inside them. */
    json_object_foreach (proposal->params, path, value)
        ok = ok && (strchr(path, '.') || !json_object_set(changed, path, value));
    json_object_foreach (proposal->params, path, value)
        ok = ok && (!strchr(path, '.') || set_inner(changed, path, value));
    if (ok)
        return changed;
    json_decref(changed);
    return nullptr;
}

/* What is left of `pointer` below `ancestor`, or NULL if it lies elsewhere. */
static const char *below(const char *pointer, const char *ancestor)
{
    size_t length = strlen(ancestor);
    if (strncmp(pointer, ancestor, length) != 0)
        return nullptr;
    return pointer[length] == '\0' || pointer[length] == '/' ? pointer + length : nullptr;
}

/* The origin of the param nearest to the faulty field, or the job if none touches it. */
static char *pointer_in_request(const struct proposal *proposal, const char *fault)
{
    const char *path, *source = "/job", *rest = fault;
    json_t *origin;
    json_object_foreach (proposal->origins, path, origin) {
        g_autofree char *pointer = g_strconcat("/", path, nullptr);
        char *dot = strchr(pointer, '.');
        if (dot)
            *dot = '/';
        const char *left = below(pointer, fault) ? "" : below(fault, pointer);
        if (left && strlen(left) < strlen(rest)) {
            source = json_string_value(origin);
            rest = left;
        }
    }
    return g_strconcat(source, rest, nullptr);
}

void proposal_locate_error(const struct proposal *proposal, struct error *error)
{
    if (*error->pointer) {
        g_autofree char *pointer = pointer_in_request(proposal, error->pointer);
        g_strlcpy(error->pointer, pointer, sizeof error->pointer);
    }
    if (json_object_size(proposal->params) == 0)
        return;
    struct bytes out = {};
    emit_json(&out, nullptr, proposal->params);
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
    return strtod(text, nullptr);
}

bool starting_rate(json_t *optimizer, double *rate, struct error *error)
{
    struct training training;
    training_unset(&training);
    json_t *job = json_pack("{sO?}", "optimizer", optimizer);
    bool ok =
        job ? fields_read(training_fields, &training, job, "", error) : error_no_memory(error);
    json_decref(job);
    integer_default(&training.optimizer.kind, OPTIMIZER_ADAM);
    *rate = training.optimizer.learning_rate;
    number_default(rate, optimizer_default_rate(&training.optimizer));
    return ok;
}

/* Grid and random search. */

enum distribution { GRID, CHOICE, UNIFORM, LOG_UNIFORM, INTEGER, DISTRIBUTIONS };
enum { MAX_PATH_BYTES = 100, DRAWN_DIGITS = 6 };

static const char *const distribution_names[] = {[CHOICE] = "choice",
                                                 [UNIFORM] = "uniform",
                                                 [LOG_UNIFORM] = "log_uniform",
                                                 [INTEGER] = "integer"};

struct search_axis {
    const char *path;
    enum distribution distribution;
    json_t *values; /* to pick from, or the two ends */
    char pointer[sizeof(struct error){}.pointer];
};

struct search_space {
    struct search_axis axes[SWEEP_MAX_FIELDS];
    size_t count;
};

static bool check_list(const struct search_axis *axis, struct error *error)
{
    return json_array_size(axis->values) > 0 ||
           error_at(error, axis->pointer, "`%s` needs a list of at least one value", axis->path);
}

static bool is_end(const json_t *end, enum distribution distribution)
{
    double value = json_number_value(end);
    return json_is_number(end) && fabs(value) < 0x1p52 &&
           (distribution != LOG_UNIFORM || value > 0) &&
           (distribution != INTEGER || value == floor(value));
}

static bool check_ends(const struct search_axis *axis, struct error *error)
{
    static const char *const kinds[] = {
        [UNIFORM] = "numbers", [LOG_UNIFORM] = "numbers above 0", [INTEGER] = "whole numbers"};
    const json_t *low = json_array_get(axis->values, 0), *high = json_array_get(axis->values, 1);
    return (json_array_size(axis->values) == 2 && is_end(low, axis->distribution) &&
            is_end(high, axis->distribution) &&
            json_number_value(low) <= json_number_value(high)) ||
           error_at(error, axis->pointer, "`%s` takes [low, high]: two %s, the lower first",
                    distribution_names[axis->distribution], kinds[axis->distribution]);
}

static bool read_distribution(struct search_axis *axis, const json_t *object, struct error *error)
{
    for (enum distribution kind = CHOICE; kind < DISTRIBUTIONS; kind++) {
        axis->distribution = kind;
        axis->values = json_object_get(object, distribution_names[kind]);
        if (!axis->values || json_object_size(object) != 1)
            continue;
        g_strlcat(axis->pointer, "/", sizeof axis->pointer);
        g_strlcat(axis->pointer, distribution_names[kind], sizeof axis->pointer);
        return kind == CHOICE ? check_list(axis, error) : check_ends(axis, error);
    }
    return error_at(error, axis->pointer,
                    "`%s` needs one of {\"choice\": [...]}, {\"uniform\": [low, high]}, "
                    "{\"log_uniform\": [low, high]} and {\"integer\": [low, high]}",
                    axis->path);
}

static bool add_axis(struct search_space *space, const char *section, const char *path,
                     struct error *error)
{
    if (space->count == SWEEP_MAX_FIELDS || strlen(path) > MAX_PATH_BYTES)
        return error_at(error, section, "a sweep varies at most %d fields, with paths of %d bytes",
                        SWEEP_MAX_FIELDS, MAX_PATH_BYTES);
    g_autoptr(GString) token = g_string_new(path);
    g_string_replace(token, "~", "~0", 0);
    g_string_replace(token, "/", "~1", 0);
    struct search_axis *axis = &space->axes[space->count++];
    *axis = (struct search_axis){.path = path};
    g_snprintf(axis->pointer, sizeof axis->pointer, "%s/%s", section, token->str);
    for (const struct search_axis *other = space->axes; other < axis; other++)
        if (strcmp(other->path, path) == 0)
            return error_at(error, axis->pointer, "`%s` is in `grid` too; keep one of them", path);
    return true;
}

static bool read_section(struct search_space *space, const char *section, json_t *fields,
                         bool random, struct error *error)
{
    if (fields && !json_is_object(fields))
        return error_at(error, section, "`%s` must be an object such as {\"%s\": %s}", section + 1,
                        RATE_PATH, random ? "{\"log_uniform\": [0.0001, 0.1]}" : "[0.001, 0.01]");
    const char *path;
    json_t *value;
    json_object_foreach (fields, path, value) {
        if (!add_axis(space, section, path, error))
            return false;
        struct search_axis *axis = &space->axes[space->count - 1];
        axis->values = value;
        if (!(random ? read_distribution(axis, value, error) : check_list(axis, error)))
            return false;
    }
    return true;
}

static void set_item(struct proposal *proposal, const struct search_axis *axis, size_t index)
{
    g_autofree char *origin = g_strdup_printf("%s/%zu", axis->pointer, index);
    proposal_set(proposal, axis->path, json_incref(json_array_get(axis->values, index)), origin);
}

/* `quantile` is uniform in [0, 1). */
static json_t *draw_number(const struct search_axis *axis, double quantile)
{
    double low = json_number_value(json_array_get(axis->values, 0));
    double high = json_number_value(json_array_get(axis->values, 1));
    if (axis->distribution == INTEGER)
        return json_integer((json_int_t)(low + floor(quantile * (high - low + 1))));
    double value = axis->distribution == UNIFORM
                       ? low + quantile * (high - low)
                       : exp(log(low) + quantile * (log(high) - log(low)));
    return json_real(clamp(round_to_digits(value, DRAWN_DIGITS), low, high));
}

static void set_draw(struct proposal *proposal, const struct search_axis *axis, int64_t seed,
                     size_t sample)
{
    uint64_t key =
        random_bits(random_key(seed, RANDOM_SEARCH), XXH3_64bits(axis->path, strlen(axis->path)));
    double quantile = random_uniform(key, sample);
    if (axis->distribution == CHOICE)
        set_item(proposal, axis, (size_t)(quantile * (double)json_array_size(axis->values)));
    else
        proposal_set(proposal, axis->path, draw_number(axis, quantile), axis->pointer);
}

bool search_propose(const struct sweep_spec *spec, GArray *proposals, struct error *error)
{
    struct search_space space = {};
    if (!read_section(&space, "/grid", spec->grid, false, error) ||
        !read_section(&space, "/random", spec->random, true, error))
        return false;
    size_t samples = spec->random ? spec->samples : 1;
    double points = (double)samples;
    for (size_t i = 0; i < json_object_size(spec->grid); i++)
        points *= (double)json_array_size(space.axes[i].values);
    if (!sweep_check_size(points * (double)spec->seeds, spec->grid ? "/grid" : "/samples", error))
        return false;

    for (size_t number = 0; number < (size_t)points; number++) {
        struct proposal *proposal = proposals_add(proposals, spec->seeds);
        size_t stride = (size_t)points;
        for (const struct search_axis *axis = space.axes; axis < space.axes + space.count; axis++) {
            if (axis->distribution == GRID) {
                stride /= json_array_size(axis->values);
                set_item(proposal, axis, number / stride % json_array_size(axis->values));
            } else {
                set_draw(proposal, axis, spec->seed, number % samples);
            }
        }
    }
    return true;
}
