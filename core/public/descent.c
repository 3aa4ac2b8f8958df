#include "core/public/descent.h"

#include "core/model/legacy.h"
#include "core/model/model.h"
#include "core/train/run.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_THREADS = 1024 };

struct descent_model {
    struct network *network;
    struct predictor *predictor;
};

static void report(const struct error *error, struct descent_error *to)
{
    snprintf(to->message, sizeof to->message, "%s", error->detail);
}

/* Takes the network, which is NULL if making it failed. */
static struct descent_model *model_of(struct network *network, struct error *error,
                                      struct descent_error *public_error)
{
    const struct examples like = {.dense_width =
                                      network ? shape_size(network->architecture.input) : 0};
    struct predictor *predictor = network && kernels_prepare(KERNEL_AUTO, error)
                                      ? predictor_new(network, &like, KERNEL_AUTO, error)
                                      : nullptr;
    struct descent_model *model = predictor ? malloc(sizeof *model) : nullptr;
    if (model) {
        *model = (struct descent_model){network, predictor};
        return model;
    }
    if (predictor)
        (void)error_no_memory(error);
    predictor_free(predictor);
    network_free(network);
    report(error, public_error);
    return nullptr;
}

void descent_model_free(struct descent_model *model)
{
    if (!model)
        return;
    predictor_free(model->predictor);
    network_free(model->network);
    free(model);
}

/* Follows a dotted path, moving `base` to the struct that holds the field. */
static const struct field *find_setting(const char *path, void **base)
{
    const char *dot = strchrnul(path, '.');
    char head[64];
    snprintf(head, sizeof head, "%.*s", (int)(dot - path), path);
    if (*dot && strcmp(head, "model") == 0) {
        *base = &((struct training *)*base)->model;
        return fields_find(model_fields, dot + 1, base);
    }
    const struct field *parent = fields_find(training_fields, head, base);
    if (!parent || !*dot)
        return parent;
    int64_t *selector = *base = field_place(parent, *base);
    if (parent->type == FIELD_SWITCH)
        integer_default(selector, true);
    const struct field *field = fields_find(parent->fields, dot + 1, base);
    if (field || !parent->variant)
        return field;
    integer_default(selector, (int64_t)parent->fallback);
    return fields_find(parent->variant(*selector)->fields, dot + 1, base);
}

static bool set_word(const struct field *field, int64_t *place, const char *word)
{
    for (size_t i = 0;; i++) {
        const char *known = field->words ? field->words[i].word : field_choice(field, i);
        if (!known)
            return false;
        if (strcmp(known, word) == 0) {
            *place = field->words ? field->words[i].value : (int64_t)i;
            return true;
        }
    }
}

static bool set_number(const struct field *field, void *place, double number)
{
    if (field->type == FIELD_NUMBER && field_allows(field, number)) {
        *(double *)place = number;
        return true;
    }
    bool is_flag = field->type == FIELD_FLAG || field->type == FIELD_SWITCH;
    bool fits = is_flag ? number == 0 || number == 1
                        : field->type == FIELD_INTEGER && field_allows(field, number) &&
                              number == floor(number);
    if (fits)
        *(int64_t *)place = (int64_t)number;
    return fits;
}

static bool apply_setting(struct training *training, const struct descent_setting *setting,
                          struct error *error)
{
    void *base = training;
    const struct field *field = find_setting(setting->name, &base);
    if (!field)
        return error_at(
            error, "",
            "%s is not a setting; name a loss, an optimizer or a schedule before its own settings",
            setting->name);
    void *place = field_place(field, base);
    if (setting->word)
        return set_word(field, place, setting->word) ||
               error_at(error, "", "%s can't be \"%s\"", setting->name, setting->word);
    return set_number(field, place, setting->number) ||
           error_at(error, "", "%s can't be %g", setting->name, setting->number);
}

static bool read_rows(const struct descent_rows *rows, const struct architecture *architecture,
                      struct examples *examples, struct error *error)
{
    bool classifies = architecture_task(architecture) == TASK_CLASSIFICATION;
    size_t outputs = architecture_outputs(architecture);
    if (rows->count >= UINT32_MAX)
        return error_at(error, "", "there must be fewer than 2^32 - 1 rows");
    if (rows->count > 0 && (!rows->inputs || (classifies ? !rows->labels : !rows->targets)))
        return error_at(error, "",
                        "rows need inputs, and either all have labels or all have targets");
    for (size_t row = 0; classifies && row < rows->count; row++) {
        if (rows->labels[row] >= outputs)
            return error_at(error, "",
                            "row %zu has label %" PRIu32 ", but the network has %zu outputs", row,
                            rows->labels[row], outputs);
    }
    *examples = (struct examples){.rows = rows->count,
                                  .dense_width = shape_size(architecture->input),
                                  .dense = rows->inputs,
                                  .labels = rows->labels,
                                  .targets = rows->targets};
    return true;
}

static bool read_job(const struct descent_job *job, struct run_plan *plan, struct error *error)
{
    *plan = (struct run_plan){.max_threads = min_size(job->threads, MAX_THREADS)};
    struct training *training = &plan->training;
    training_unset(training);
    size_t widths = 0;
    while (job->widths && job->widths[widths])
        widths++;
    if (widths < 2 || widths > FIELD_MAX_INTEGERS + 2)
        return error_at(error, "",
                        "widths needs the inputs, up to %d hidden layers, the outputs and a 0",
                        FIELD_MAX_INTEGERS);
    training->model.hidden.count = (int64_t)widths - 2;
    for (size_t i = 1; i + 1 < widths; i++)
        training->model.hidden.items[i - 1] = (int64_t)job->widths[i];
    for (const struct descent_setting *setting = job->settings; setting && setting->name;
         setting++) {
        if (!apply_setting(training, setting, error))
            return false;
    }

    const enum task task = job->train.labels ? TASK_CLASSIFICATION : TASK_REGRESSION;
    struct texts warnings = {};
    bool complete = training_complete(training, task, job->train.count, &warnings, error);
    texts_clear(&warnings);
    if (!complete)
        return false;
    plan->architecture =
        training_architecture(training, task, job->widths[0], job->widths[widths - 1]);
    return read_rows(&job->train, &plan->architecture, &plan->train, error) &&
           read_rows(&job->validation, &plan->architecture, &plan->validation, error);
}

static void advance_to_end(struct run *run, const struct descent_job *job)
{
    struct step_record steps[256];
    struct epoch_record record;
    struct run_slice slice = {.max_steps = COUNT_OF(steps),
                              .steps = steps,
                              .max_epochs = 1,
                              .epochs = &record,
                              .threads = job->threads};
    for (bool going = true; going;) {
        going = run_advance(run, &slice) == RUN_GOING;
        if (slice.epoch_count > 0 && job->on_epoch) {
            struct descent_epoch epoch = {record.epoch, record.loss, record.learning_rate,
                                          record.validation_loss, record.validation_metric};
            going &= job->on_epoch(&epoch, job->context);
        }
    }
}

struct descent_model *descent_train(const struct descent_job *job, struct descent_error *error)
{
    struct error cause = {};
    struct run_plan plan;
    struct network *network = nullptr;
    struct run *run = kernels_prepare(KERNEL_AUTO, &cause) && read_job(job, &plan, &cause)
                          ? run_new(&plan, &cause)
                          : nullptr;
    if (run) {
        advance_to_end(run, job);
        network = run_network(run, &cause);
        run_free(run);
    }
    return model_of(network, &cause, error);
}

bool descent_predict(const struct descent_model *model, const float *inputs, size_t rows,
                     float *outputs, struct descent_error *error)
{
    struct error cause = {};
    struct examples examples = {.rows = rows,
                                .dense_width = shape_size(model->network->architecture.input),
                                .dense = inputs};
    bool done = predictor_run(model->predictor, &examples, outputs, &cause);
    if (!done)
        report(&cause, error);
    return done;
}

void *descent_model_save(const struct descent_model *model, size_t *size,
                         struct descent_error *error)
{
    struct bytes bytes = {};
    network_save(model->network, &bytes);
    *size = bytes.size;
    if (!bytes.failed)
        return bytes.data;
    free(bytes.data);
    struct error cause;
    (void)error_no_memory(&cause);
    report(&cause, error);
    return nullptr;
}

struct descent_model *descent_model_load(const void *bytes, size_t size,
                                         struct descent_error *error)
{
    struct error cause = {};
    struct cursor stored = {bytes, size, false};
    struct network *network = network_load(stored, &cause);
    if (!network && cause.kind != ERROR_NO_MEMORY)
        network = legacy_network_read(&stored, &cause);
    return model_of(network, &cause, error);
}
