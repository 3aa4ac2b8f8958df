#include "core/train/training.h"

#include "core/base/numbers.h"

#include <stdio.h>

#define MODEL(member, kind)                                                                        \
    .name = #member, .type = (kind), .offset = offsetof(struct model_settings, member)
#define TRAINING(member, kind)                                                                     \
    .name = #member, .type = (kind), .offset = offsetof(struct training, member)

const struct field model_fields[] = {
    {MODEL(hidden, FIELD_INTEGERS), .min = 1, .max = MAX_WIDTH, .optional = true,
     .help = "The width of each hidden layer. An empty list is a linear model."},
    {MODEL(activation, FIELD_CHOICE), .choices = activation_names,
     .help = "The hidden layers' activation."},
    {MODEL(dropout, FIELD_NUMBER), .max = 1, .below_max = true,
     .help = "The share of hidden activations that each training step drops."},
    {},
};

#define RECIPE(member, kind)                                                                       \
    .name = #member, .type = (kind), .offset = offsetof(struct recipe, member), .optional = true

static const struct field recipe_fields[] = {
    {RECIPE(hidden, FIELD_INTEGERS), .min = 1, .max = MAX_WIDTH, .help = "By default the model's."},
    {RECIPE(activation, FIELD_CHOICE), .choices = activation_names,
     .help = "By default the model's."},
    {RECIPE(dropout, FIELD_NUMBER), .max = 1, .below_max = true, .help = "By default the model's."},
    {RECIPE(embedding, FIELD_INTEGER), .max = MAX_EMBEDDING_UNITS,
     .help =
         "The length of each column's learned vector, a multiple of 4. By default 0, for none."},
    {RECIPE(bins, FIELD_INTEGER), .max = MAX_EMBEDDING_BINS,
     .help = "The linear pieces of a quantile's vector. By default 0, which leaves them out."},
    {RECIPE(roughness, FIELD_NUMBER), .max = 100,
     .help = "How far a quantile's vector wanders at the start. By default 0.1."},
    {RECIPE(term_gain, FIELD_NUMBER), .max = 100,
     .help = "Scales the vectors of a text's terms, and so how fast they learn. By default 1; "
             "0 ignores text."},
    {RECIPE(keeps_last, FIELD_FLAG),
     .help = "Ignores early stopping. Members that overfit apart can still do well together."},
    {RECIPE(log_target, FIELD_FLAG), .help = "Learns the logarithm of one skewed target."},
    {RECIPE(weight_decay, FIELD_NUMBER), .max = 1e6, .help = "In place of adamw's."},
    {},
};

const struct field ensemble_fields[] = {
    {MODEL(members, FIELD_INTEGER), .min = 1, .max = MAX_MEMBERS, .optional = true,
     .help = "How many networks answer together. By default 1 under `plain`, in a sweep, and if "
             "the job names `hidden` or `weights`; otherwise it follows from the data."},
    {MODEL(recipes, FIELD_OBJECTS), .min = 1, .max = MAX_RECIPES, .optional = true,
     .fields = recipe_fields, .item_size = sizeof(struct recipe),
     .help = "The kinds of member, with as many of each. They are blended on the validation rows."},
    {},
};

static const struct field early_stopping_fields[] = {
    {.name = "patience",
     .type = FIELD_INTEGER,
     .offset = offsetof(struct early_stopping, patience),
     .min = 1,
     .max = 1e9,
     .fallback = 10,
     .help = "Epochs without a new lowest watched loss before the run stops."},
    {},
};

const struct field training_fields[] = {
    {TRAINING(loss, FIELD_VARIANT), .variant = loss_variant, .optional = true,
     .help = "What training minimizes. The default follows from the task."},
    {TRAINING(optimizer, FIELD_VARIANT), .variant = optimizer_variant, .fields = optimizer_fields,
     .fallback = OPTIMIZER_ADAM, .help = "How the gradient moves the weights."},
    {TRAINING(schedule, FIELD_VARIANT), .variant = schedule_variant, .fields = schedule_fields,
     .fallback = SCHEDULE_CONSTANT, .help = "How the learning rate changes over the run."},
    {TRAINING(batch_size, FIELD_INTEGER), .min = 1, .max = 1e12, .optional = true,
     .words = (const struct field_word[]){{"auto", BATCH_AUTO}, {"full", BATCH_FULL}, {}},
     .help = "Rows in each step. `auto` is all of them up to 2,000 rows, and 64 to 512 above that. "
             "The default is that, or under the `auto` preset fewer if the job names few epochs."},
    {TRAINING(epochs, FIELD_INTEGER), .min = 1, .max = 1e9, .fallback = 100,
     .help = "Passes over the training rows."},
    {TRAINING(shuffle, FIELD_FLAG), .fallback = 1,
     .help = "Whether each epoch draws a new order of rows."},
    {TRAINING(seed, FIELD_INTEGER), .max = 0x1p53 - 1,
     .help = "Decides the first weights, the order of rows and dropout."},
    {TRAINING(precision, FIELD_CHOICE), .choices = precision_names,
     .help = "The precision of the matrix products' operands."},
    {TRAINING(early_stopping, FIELD_SWITCH), .fields = early_stopping_fields,
     .help = "Stops when the watched loss no longer falls, and serves the best epoch's weights."},
    {TRAINING(averaging, FIELD_NUMBER), .max = 1, .below_max = true,
     .help = "Serves an exponentially weighted average of the weights, with this beta for each "
             "step. 0 serves the weights themselves."},
    {},
};

const char *const precision_names[] = {"fp32", "bf16", nullptr};

void training_unset(struct training *training)
{
    fields_unset(model_fields, &training->model);
    fields_unset(ensemble_fields, &training->model);
    fields_unset(training_fields, training);
}

static int64_t batch_size_for(const struct training *training, size_t rows)
{
    if (training->batch_size != UNSET && training->batch_size != BATCH_AUTO)
        return training->batch_size;
    if (rows <= 2000)
        return BATCH_FULL;
    if (rows <= 10000)
        return 64;
    if (rows <= 100000)
        return 128;
    return rows <= 500000 ? 256 : 512;
}

size_t training_batch_rows(const struct training *training, size_t rows)
{
    int64_t size = batch_size_for(training, rows);
    return size == BATCH_FULL ? rows : min_size(size, rows);
}

struct run_length training_length(const struct training *training, size_t rows)
{
    return (struct run_length){training->epochs,
                               (int64_t)divide_up(rows, training_batch_rows(training, rows))};
}

void recipes_default(struct model_settings *model)
{
    for (int64_t i = 0; i < model->recipes.count; i++) {
        struct recipe *recipe = &model->recipes.items[i];
        if (recipe->hidden.count == UNSET)
            recipe->hidden = model->hidden;
        integer_default(&recipe->activation, model->activation);
        number_default(&recipe->dropout, model->dropout);
        integer_default(&recipe->embedding, 0);
        integer_default(&recipe->bins, 0);
        number_default(&recipe->roughness, 0.1);
        integer_default(&recipe->log_target, false);
        integer_default(&recipe->keeps_last, false);
    }
}

static bool refuse_recipe(int64_t index, const char *field, const char *fault, struct error *error)
{
    char pointer[64];
    snprintf(pointer, sizeof pointer, "/model/recipes/%d/%s", (int)index, field);
    return error_at(error, pointer, "`%s` %s", field, fault);
}

bool recipes_check_targets(const struct training *training, enum task task, size_t targets,
                           struct error *error)
{
    for (int64_t i = 0; i < training->model.recipes.count; i++)
        if (training->model.recipes.items[i].log_target == true &&
            (task != TASK_REGRESSION || targets > 1 || loss_has_log_link(&training->loss)))
            return refuse_recipe(i, "log_target",
                                 "needs a regression of one target, whose loss has no log link",
                                 error);
    return true;
}

static bool complete_recipes(struct training *training, struct texts *warnings, struct error *error)
{
    struct model_settings *model = &training->model;
    integer_default(&model->members, (int64_t)training_recipes(training));
    if (model->members % (int64_t)training_recipes(training))
        return error_at(error, "/model/members",
                        "each of the %zu recipes has as many members, so `members` must be a "
                        "multiple of that; or leave `recipes` out",
                        training_recipes(training));
    recipes_default(model);
    bool drops_decay = false;
    for (int64_t i = 0; i < model->recipes.count; i++) {
        struct recipe *recipe = &model->recipes.items[i];
        if (recipe->embedding % EMBEDDING_MULTIPLE)
            return refuse_recipe(i, "embedding", "must be a multiple of 4", error);
        if (recipe->bins && !recipe->embedding)
            return refuse_recipe(i, "bins", "needs an `embedding`", error);
        /* A job's spec may well come back with nothing but its optimizer changed. */
        if (!isnan(recipe->weight_decay) && training->optimizer.kind != OPTIMIZER_ADAMW) {
            recipe->weight_decay = NAN;
            drops_decay = true;
        }
    }
    return !drops_decay ||
           texts_add(warnings, "the recipes' `weight_decay` has no effect, since it is adamw's") ||
           error_no_memory(error);
}

bool training_complete(struct training *training, enum task task, size_t rows,
                       struct texts *warnings, struct error *error)
{
    if (rows == 0)
        return error_set(error, ERROR_INVALID, "no_rows", "there are no rows to train on");
    integer_default(&training->loss.kind, loss_default_kind(task));
    const struct loss_type *loss = loss_type(training->loss.kind);
    if (loss->task != task)
        return error_at(error, "/loss", "the loss %s is for %s, and this job's task is %s",
                        loss->variant.name, task_names[loss->task], task_names[task]);
    if (training->model.hidden.count == UNSET)
        training->model.hidden = (struct integers){2, {64, 64}};
    training->batch_size = batch_size_for(training, rows);
    integer_default(&training->optimizer.kind, OPTIMIZER_ADAM);
    number_default(&training->optimizer.learning_rate,
                   optimizer_default_rate(&training->optimizer));
    if (!fields_default(model_fields, &training->model) ||
        !fields_default(training_fields, training))
        return error_no_memory(error);
    return complete_recipes(training, warnings, error) &&
           schedule_check(&training->schedule, training_length(training, rows), warnings, error);
}

static_assert(MAX_LAYERS > 3 * FIELD_MAX_INTEGERS + 2, "room for every perceptron");

static void add_perceptron(struct architecture *architecture, const struct integers *hidden,
                           int64_t activation, double dropout, size_t outputs)
{
    for (int64_t i = 0; i < hidden->count; i++) {
        architecture_add(architecture, (struct layer){LAYER_DENSE, .units = hidden->items[i]});
        architecture_add(architecture,
                         (struct layer){.kind = activation == UNSET ? LAYER_RELU : activation});
        if (dropout > 0)
            architecture_add(architecture, (struct layer){LAYER_DROPOUT, .rate = dropout});
    }
    architecture_add(architecture, (struct layer){LAYER_DENSE, .units = (int64_t)outputs});
}

struct architecture training_architecture(const struct training *training, enum task task,
                                          size_t inputs, size_t outputs)
{
    const struct model_settings *model = &training->model;
    struct architecture architecture = {.input = SHAPE(inputs), .loss = training->loss};
    integer_default(&architecture.loss.kind, loss_default_kind(task));
    add_perceptron(&architecture, &model->hidden, model->activation, model->dropout, outputs);
    return architecture;
}

struct architecture recipe_architecture(const struct training *training, size_t index,
                                        const struct architecture *base,
                                        const struct examples *like)
{
    if (training->model.recipes.count <= 0)
        return *base;
    const struct recipe *recipe = &training->model.recipes.items[index];
    struct architecture architecture = {.input = base->input, .loss = base->loss};
    if (recipe->embedding > 0)
        architecture_add(
            &architecture,
            (struct layer){LAYER_EMBEDDING, recipe->embedding, .bins = recipe->bins,
                           .roughness = recipe->roughness,
                           .term_gain = isnan(recipe->term_gain) ? 1 : recipe->term_gain,
                           .numbers = (int64_t)like->dense_width,
                           .quantiles = (int64_t)like->quantile_count,
                           .categories = (int64_t)like->hot_count,
                           .texts = (int64_t)like->bag_count, .terms = (int64_t)like->term_count});
    add_perceptron(&architecture, &recipe->hidden, recipe->activation, recipe->dropout,
                   architecture_outputs(base));
    return architecture;
}

size_t training_parameters(const struct training *training, const struct architecture *base,
                           const struct examples *like)
{
    size_t count = 0;
    for (size_t i = 0; i < training_recipes(training); i++)
        count += recipe_architecture(training, i, base, like).parameter_count;
    return count * (training_members(training) / training_recipes(training));
}

struct recipe recipe_of(const struct ensemble_member *member)
{
    const struct architecture *architecture = &member->network->architecture;
    const struct layer *first = architecture->layers;
    struct recipe recipe = {architecture_hidden(architecture),
                            architecture_activation(architecture),
                            .dropout = 0,
                            .embedding = first->kind == LAYER_EMBEDDING ? first->units : 0,
                            .bins = first->bins,
                            .roughness = first->roughness,
                            .term_gain = first->terms ? first->term_gain : NAN,
                            .log_target = member->log_scale.knee > 0,
                            .weight_decay = NAN};
    for (size_t i = 0; i < architecture->layer_count; i++)
        if (architecture->layers[i].kind == LAYER_DROPOUT)
            recipe.dropout = architecture->layers[i].rate;
    return recipe;
}

struct integers architecture_hidden(const struct architecture *architecture)
{
    struct integers hidden = {};
    for (size_t i = 0; i + 1 < architecture->layer_count && hidden.count < FIELD_MAX_INTEGERS; i++)
        if (architecture->layers[i].kind == LAYER_DENSE)
            hidden.items[hidden.count++] = architecture->layers[i].units;
    return hidden;
}
