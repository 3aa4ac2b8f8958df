#include "core/train/training.h"

#include "core/base/numbers.h"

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
    return schedule_check(&training->schedule, training_length(training, rows), warnings, error);
}

static_assert(MAX_LAYERS > 3 * FIELD_MAX_INTEGERS, "room for every perceptron");

struct architecture training_architecture(const struct training *training, enum task task,
                                          size_t inputs, size_t outputs)
{
    const struct model_settings *model = &training->model;
    struct architecture architecture = {.input = SHAPE(inputs), .loss = training->loss};
    integer_default(&architecture.loss.kind, loss_default_kind(task));
    for (int64_t i = 0; i < model->hidden.count; i++) {
        architecture_add(&architecture,
                         (struct layer){LAYER_DENSE, .units = model->hidden.items[i]});
        architecture_add(
            &architecture,
            (struct layer){.kind = model->activation == UNSET ? LAYER_RELU : model->activation});
        if (model->dropout > 0)
            architecture_add(&architecture, (struct layer){LAYER_DROPOUT, .rate = model->dropout});
    }
    architecture_add(&architecture, (struct layer){LAYER_DENSE, .units = (int64_t)outputs});
    return architecture;
}

struct integers architecture_hidden(const struct architecture *architecture)
{
    struct integers hidden = {};
    for (size_t i = 0; i + 1 < architecture->layer_count && hidden.count < FIELD_MAX_INTEGERS; i++)
        if (architecture->layers[i].kind == LAYER_DENSE)
            hidden.items[hidden.count++] = architecture->layers[i].units;
    return hidden;
}
