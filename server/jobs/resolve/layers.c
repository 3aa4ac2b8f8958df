#include "server/jobs/resolve/layers.h"

#include "core/base/numbers.h"
#include "core/model/fine_tune.h"

#include <float.h>

static bool same_widths(const struct integers *a, const struct integers *b)
{
    return a->count == b->count &&
           memcmp(a->items, b->items, (size_t)a->count * sizeof *a->items) == 0;
}

static bool take_hidden(struct integers *hidden, struct integers found, const char *origin,
                        struct error *error)
{
    if (hidden->count == UNSET)
        *hidden = found;
    return same_widths(hidden, &found) ||
           error_at(error, "/model/hidden",
                    "these are not the hidden layers of `%s`; leave `hidden` out", origin);
}

/* The parent's own spec also lists the recipes that its blend left out. */
static void drop_unserved(struct model_settings *model, const struct ensemble *parent)
{
    const struct recipes all = model->recipes;
    const size_t count = parent->count / parent->bag;
    for (size_t i = 0; i < count; i++)
        if (all.count <= (int64_t)max_size(count, parent->members[i * parent->bag].recipe))
            return;
    for (size_t i = 0; i < count; i++)
        model->recipes.items[i] = all.items[parent->members[i * parent->bag].recipe];
    model->recipes.count = (int64_t)count;
    if (model->members == all.count * (int64_t)parent->bag)
        model->members = (int64_t)parent->count;
}

/* Each of the parent's members goes on learning. */
static bool take_recipes(struct model_settings *model, const struct ensemble *parent,
                         struct error *error)
{
    const size_t count = parent->count / parent->bag;
    drop_unserved(model, parent);
    integer_default(&model->members, (int64_t)parent->count);
    if ((size_t)model->members != parent->count || count > MAX_RECIPES)
        return error_at(error, "/model/members",
                        "the model of `from_job` has %zu members; leave `members` out",
                        parent->count);
    const bool named = model->recipes.count != UNSET;
    bool same = !named || (size_t)model->recipes.count == count;
    for (size_t i = 0; same && i < count; i++) {
        const struct recipe own = recipe_of(&parent->members[i * parent->bag]);
        struct recipe *recipe = &model->recipes.items[i];
        if (!named) {
            *recipe = own;
            recipe->dropout = isnan(model->dropout) ? own.dropout : model->dropout;
        }
        same = take_hidden(&recipe->hidden, own.hidden, "from_job", error) &&
               recipe->activation == own.activation && recipe->embedding == own.embedding &&
               recipe->bins == own.bins && recipe->log_target == own.log_target;
    }
    model->recipes.count = (int64_t)count;
    return same || error_at(error, "/model/recipes",
                            "these are not the recipes of `from_job`; leave `recipes` out");
}

static bool resolve_from_parent(struct training *training, const struct ensemble *ensemble,
                                struct error *error)
{
    const struct architecture *parent = ensemble_architecture(ensemble);
    const struct integers hidden = architecture_hidden(parent);
    const enum layer_kind activation = architecture_activation(parent);
    if (training->loss.kind == UNSET)
        training->loss = parent->loss;
    if (ensemble->count > 1 || parent->layers->kind != LAYER_DENSE ||
        ensemble->members->log_scale.knee || training->model.recipes.count != UNSET)
        return take_recipes(&training->model, ensemble, error);
    integer_default(&training->model.activation, activation);
    if (hidden.count && training->model.activation != activation)
        return error_at(error, "/model/activation",
                        "the weights of `from_job` were trained with %s; leave `activation` out",
                        activation_names[activation]);
    return take_hidden(&training->model.hidden, hidden, "from_job", error);
}

static bool resolve_from_weights(struct model_settings *model, const json_t *layers,
                                 struct error *error)
{
    struct integers hidden = {.count = (int64_t)json_array_size(layers) - 1};
    bool ok = hidden.count >= 0 && hidden.count <= FIELD_MAX_INTEGERS;
    for (int64_t i = 0; ok && i <= hidden.count; i++) {
        const json_t *layer = json_array_get(layers, i);
        size_t units = json_array_size(json_object_get(layer, "weight"));
        ok = units && units <= MAX_WIDTH && json_object_get(layer, "bias") &&
             json_object_size(layer) == 2;
        if (i < hidden.count)
            hidden.items[i] = (int64_t)units;
    }
    if (!ok)
        return error_at(error, "/model/weights",
                        "weights must be a list of 1 to %d layers, each of them "
                        "{\"weight\": [[outputs x inputs]], \"bias\": [outputs]}",
                        FIELD_MAX_INTEGERS + 1);
    return take_hidden(&model->hidden, hidden, "weights", error);
}

bool layers_inherit(struct job_spec *spec, const struct model *parent, struct error *error)
{
    if (spec->weights && spec->training.model.recipes.count != UNSET)
        return error_at(error, "/model",
                        "`weights` are those of one network, so leave `recipes` out");
    if (parent && spec->weights)
        return error_at(error, "/model", "start either `from_job` or from `weights`, not both");
    if (parent)
        return resolve_from_parent(&spec->training, &parent->ensemble, error);
    return !spec->weights || resolve_from_weights(&spec->training.model, spec->weights, error);
}

static bool read_floats(float *values, size_t count, const json_t *list)
{
    bool ok = json_array_size(list) == count;
    for (size_t i = 0; ok && i < count; i++) {
        const json_t *item = json_array_get(list, i);
        ok = json_is_number(item) && fabs(json_number_value(item)) <= FLT_MAX;
        values[i] = ok ? (float)json_number_value(item) : 0;
    }
    return ok;
}

/* Reads a bias, or a weight as a list of its rows. */
static bool read_parameter(struct network *network, const struct parameter *parameter,
                           const json_t *layers, struct error *error)
{
    const struct layer *layer = &network->architecture.layers[parameter->layer];
    const char *name = layer_type(layer->kind)->parameters[parameter->index];
    const json_t *list = json_object_get(json_array_get(layers, layer->ordinal), name);
    const size_t outputs = parameter->shape.dims[0],
                 inputs = shape_size(parameter->shape) / outputs;
    float *values = network->parameters + parameter->offset;
    char pointer[64];
    snprintf(pointer, sizeof pointer, "/model/weights/%zu/%s", layer->ordinal, name);
    if (parameter->shape.rank == 1)
        return read_floats(values, outputs, list) ||
               error_at(error, pointer, "this layer's bias must be a list of %zu float32 numbers",
                        outputs);
    bool ok = json_array_size(list) == outputs;
    for (size_t i = 0; ok && i < outputs; i++)
        ok = read_floats(values + i * inputs, inputs, json_array_get(list, i));
    return ok || error_at(error, pointer,
                          "this layer takes %zu inputs to %zu outputs, so its weight must be %zu "
                          "lists of %zu float32 numbers",
                          inputs, outputs, outputs, inputs);
}

static bool save_weights(const json_t *layers, const struct architecture *architecture,
                         struct bytes *blob, struct error *error)
{
    struct network *network = network_new(architecture, error);
    bool ok = network;
    for (struct parameter each = {}; ok && architecture_next_parameter(architecture, &each);)
        ok = read_parameter(network, &each, layers, error);
    if (ok)
        network_save(network, blob);
    network_free(network);
    return ok;
}

static bool save_parent(const struct model *parent, const struct encoder *encoder,
                        struct bytes *blob, struct error *error)
{
    struct ensemble start = {};
    const bool ok = ensemble_for_added_levels(&start, parent, encoder, error);
    if (ok)
        ensemble_save(&start, blob);
    ensemble_clear(&start);
    return ok;
}

bool layers_save_start(const struct job_spec *spec, const struct model *parent,
                       const struct encoder *encoder, struct bytes *blob, struct error *error)
{
    const struct architecture architecture = job_architecture(spec, encoder);
    return (!spec->weights || save_weights(spec->weights, &architecture, blob, error)) &&
           (!parent || save_parent(parent, encoder, blob, error)) &&
           (!blob->failed || error_no_memory(error));
}

bool layers_replace_overridden(struct model_settings *model, const struct model_settings *named,
                               bool inherited, struct texts *warnings, struct error *error)
{
    if (model->recipes.count == UNSET)
        return true;
    const struct recipe *first = model->recipes.items;
    bool hidden = false, activation = false, dropout = false;
    for (const struct recipe *recipe = first; recipe < first + model->recipes.count; recipe++) {
        hidden |= same_widths(&recipe->hidden, &model->hidden);
        activation |= recipe->activation == model->activation;
        dropout |= recipe->dropout == model->dropout;
    }
    model->hidden = hidden ? model->hidden : first->hidden;
    model->activation = activation ? model->activation : first->activation;
    model->dropout = dropout ? model->dropout : first->dropout;
    const char *ignored = !hidden && named->hidden.count != UNSET     ? "hidden"
                          : !activation && named->activation != UNSET ? "activation"
                          : !dropout && !isnan(named->dropout)        ? "dropout"
                                                                      : nullptr;
    return !ignored ||
           texts_add(warnings, "`model.%s` has no effect, since each recipe has its own; %s",
                     ignored,
                     inherited ? "they are those of `from_job`"
                               : "change those, or leave `model.recipes` out") ||
           error_no_memory(error);
}
