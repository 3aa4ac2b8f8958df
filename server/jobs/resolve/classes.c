#include "server/jobs/resolve/classes.h"

#include <glib.h>

#define AT(member) .offset = offsetof(struct class_spec, member)
constexpr double MAX_CLASS_WEIGHT = 1e9;

const struct field class_fields[] = {
    {"positive_class",
     "Of two classes, the one that precision, recall and the threshold refer to. By default the "
     "rarer.",
     FIELD_CUSTOM, AT(positive_class), .optional = true,
     .schema = "{\"type\": [\"string\", \"number\", \"boolean\"]}"},
    {"threshold",
     "The probability above which the positive class is answered; or `f1`, `{\"recall\": 0.9}` or "
     "`{\"precision\": 0.9}`, to choose it on the validation rows.",
     FIELD_CUSTOM, AT(threshold), .optional = true,
     .schema =
         "{\"oneOf\": [{\"type\": \"number\", \"exclusiveMinimum\": 0, \"exclusiveMaximum\": 1}, "
         "{\"const\": \"f1\"}, {\"type\": \"object\", \"minProperties\": 1, \"maxProperties\": 1, "
         "\"propertyNames\": {\"enum\": [\"recall\", \"precision\"]}, \"additionalProperties\": "
         "{\"type\": \"number\", \"exclusiveMinimum\": 0, \"maximum\": 1}}]}"},
    {"class_weights",
     "What each class counts for when a label is chosen: `balanced`, or weights by class, where "
     "one that is not listed has 1.",
     FIELD_CUSTOM, AT(weights), .optional = true,
     .schema = "{\"oneOf\": [{\"const\": \"balanced\"}, {\"type\": \"object\", "
               "\"additionalProperties\": {\"type\": \"number\", \"minimum\": 0}}]}"},
    {},
};

static bool refuse_class(const struct vocabulary *classes, const char *name, const char *pointer,
                         struct error *error)
{
    struct mention all = {};
    for (size_t i = 0; i < classes->names.count; i++)
        mention_add(&all, classes->names.items[i]);
    return error_at(error, pointer, "there is no class \"%.200s\"; the classes are %s", name,
                    mention_text(&all));
}

static bool read_listed_weights(double *weights, const struct vocabulary *classes,
                                const json_t *listed, struct error *error)
{
    for (size_t i = 0; i < classes->names.count; i++)
        weights[i] = 1;
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)listed, name, value) {
        uint32_t class = vocabulary_find(classes, name);
        if (class == NOT_LISTED)
            return refuse_class(classes, name, "/class_weights", error);
        weights[class] = json_number_value(value);
        if (!json_is_number(value) || weights[class] < 0 || weights[class] > MAX_CLASS_WEIGHT)
            return error_at(error, "/class_weights",
                            "the weight of \"%.200s\" must be a number from 0 to %.0f", name,
                            MAX_CLASS_WEIGHT);
    }
    for (size_t i = 0; i < classes->names.count; i++)
        if (weights[i] > 0)
            return true;
    return error_at(error, "/class_weights", "at least one class needs a weight above 0");
}

static bool read_weights(struct class_settings *settings, const struct encoder *encoder,
                         const json_t *value, struct error *error)
{
    if (encoder->task != TASK_CLASSIFICATION)
        return error_at(error, "/class_weights",
                        "a regression has no classes; weight its rows with `row_weights`");
    settings->balanced = g_strcmp0(json_string_value(value), "balanced") == 0;
    if (settings->balanced)
        return true;
    if (!json_is_object(value))
        return error_at(error, "/class_weights",
                        "class_weights must be \"balanced\", or an object such as {\"yes\": 5}");
    settings->weights = calloc(encoder->classes.names.count, sizeof *settings->weights);
    return settings->weights
               ? read_listed_weights(settings->weights, &encoder->classes, value, error)
               : error_no_memory(error);
}

static bool require_two_classes(const struct encoder *encoder, const char *pointer,
                                struct error *error)
{
    if (encoder->task != TASK_CLASSIFICATION)
        return error_at(error, pointer, "`%s` is for two classes, and this job is a regression",
                        pointer + 1);
    return encoder->classes.names.count == 2 ||
           error_at(error, pointer,
                    "`%s` is for two classes, and the target has %zu; `class_weights` can favour "
                    "some of them",
                    pointer + 1, encoder->classes.names.count);
}

/* A number or a boolean stands for the class that is spelled like it. */
static bool read_positive_class(uint32_t *found, const struct vocabulary *classes,
                                const json_t *value, struct error *error)
{
    g_autofree char *name = json_is_string(value) ? g_strdup(json_string_value(value))
                                                  : json_dumps(value, JSON_ENCODE_ANY);
    if (!name)
        return error_no_memory(error);
    *found = vocabulary_find(classes, name);
    for (uint32_t i = 0; *found == NOT_LISTED && i < classes->names.count; i++)
        if (g_ascii_strcasecmp(classes->names.items[i], name) == 0)
            *found = i;
    return *found != NOT_LISTED || refuse_class(classes, name, "/positive_class", error);
}

static bool read_threshold(struct class_settings *settings, const json_t *value,
                           struct error *error)
{
    const json_t *recall = json_object_get(value, "recall");
    const double least = json_number_value(recall ? recall : json_object_get(value, "precision"));
    if (json_number_value(value) > 0 && json_number_value(value) < 1)
        settings->threshold = json_number_value(value);
    else if (g_strcmp0(json_string_value(value), "f1") == 0)
        settings->rule.goal = THRESHOLD_F1;
    else if (json_object_size(value) == 1 && least > 0 && least <= 1)
        settings->rule =
            (struct threshold_rule){recall ? THRESHOLD_RECALL : THRESHOLD_PRECISION, least};
    else
        return error_at(error, "/threshold",
                        "threshold must be a probability between 0 and 1, \"f1\", or one goal from "
                        "above 0 to 1, such as {\"recall\": 0.9} or {\"precision\": 0.9}");
    return true;
}

bool class_settings_read(struct class_settings *settings, const struct class_spec *spec,
                         const struct encoder *encoder, struct error *error)
{
    *settings = (struct class_settings){DEFAULT_DECISION.positive_class, .threshold = NAN};
    return (!spec->weights || read_weights(settings, encoder, spec->weights, error)) &&
           (!spec->positive_class ||
            (require_two_classes(encoder, "/positive_class", error) &&
             read_positive_class(&settings->positive_class, &encoder->classes, spec->positive_class,
                                 error))) &&
           (!spec->threshold || (require_two_classes(encoder, "/threshold", error) &&
                                 read_threshold(settings, spec->threshold, error)));
}

bool class_settings_decide(const struct class_settings *settings, const struct encoder *encoder,
                           const struct examples *train, struct decision *decision,
                           struct error *error)
{
    const size_t classes = encoder->classes.names.count;
    *decision = DEFAULT_DECISION;
    if (encoder->task != TASK_CLASSIFICATION)
        return true;
    g_autofree double *balanced = settings->balanced ? g_new0(double, classes) : nullptr;
    for (size_t row = 0; balanced && row < train->rows; row++)
        balanced[train->labels[row]] += train->weights ? train->weights[row] : 1;
    for (size_t i = 0; balanced && i < classes; i++)
        balanced[i] = balanced[i] > 0 ? (double)train->rows / balanced[i] : 1;
    if (!decision_open(decision, classes, settings->positive_class,
                       balanced ? balanced : settings->weights, error))
        return false;
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not follow g_autofree
    if (!isnan(settings->threshold))
        decision_set_threshold(decision, settings->threshold);
    return true;
}
