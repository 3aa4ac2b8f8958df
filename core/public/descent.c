#include "core/public/descent.h"

#include "core/base/numbers.h"
#include "core/model/predictor.h"
#include "core/public/settings.h"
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
    struct predictor *predictor = network && kernels_prepare(KERNEL_AUTO, error)
                                      ? predictor_new(network, 0, KERNEL_AUTO, error)
                                      : NULL;
    struct descent_model *model = predictor ? malloc(sizeof *model) : NULL;
    if (model) {
        *model = (struct descent_model){network, predictor};
        return model;
    }
    if (predictor)
        (void)error_no_memory(error);
    predictor_free(predictor);
    network_free(network);
    report(error, public_error);
    return NULL;
}

void descent_model_free(struct descent_model *model)
{
    if (!model)
        return;
    predictor_free(model->predictor);
    network_free(model->network);
    free(model);
}

static bool read_rows(const struct descent_rows *rows, const struct architecture *shape,
                      struct examples *examples, struct error *error)
{
    bool classifies = shape->task == TASK_CLASSIFICATION;
    size_t outputs = shape->width[shape->layers];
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
                                  .dense_width = shape->width[0],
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
    if (widths < 2 || widths > NETWORK_MAX_LAYERS + 1)
        return error_at(error, "",
                        "widths needs the inputs, up to %d hidden layers, the outputs and a 0",
                        NETWORK_MAX_LAYERS - 1);
    training->model.hidden.count = (int64_t)widths - 2;
    for (size_t i = 1; i + 1 < widths; i++)
        training->model.hidden.items[i - 1] = (int64_t)job->widths[i];
    for (const struct descent_setting *setting = job->settings; setting && setting->name;
         setting++) {
        if (!settings_apply(training, setting, error))
            return false;
    }

    struct texts warnings = {0};
    bool complete = training_complete(training, job->train.count, &warnings, error);
    texts_clear(&warnings);
    if (!complete)
        return false;
    plan->shape =
        training_shape(training, job->train.labels ? TASK_CLASSIFICATION : TASK_REGRESSION,
                       job->widths[0], job->widths[widths - 1]);
    return read_rows(&job->train, &plan->shape, &plan->train, error) &&
           read_rows(&job->validation, &plan->shape, &plan->validation, error);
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
    struct error cause = {0};
    struct run_plan plan;
    struct network *network = NULL;
    struct run *run = kernels_prepare(KERNEL_AUTO, &cause) && read_job(job, &plan, &cause)
                          ? run_new(&plan, &cause)
                          : NULL;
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
    struct error cause = {0};
    struct examples examples = {
        .rows = rows, .dense_width = model->network->shape.width[0], .dense = inputs};
    bool done = predictor_run(model->predictor, &examples, outputs, &cause);
    if (!done)
        report(&cause, error);
    return done;
}

void *descent_model_save(const struct descent_model *model, size_t *size,
                         struct descent_error *error)
{
    struct bytes bytes = {0};
    network_save(model->network, &bytes);
    *size = bytes.size;
    if (!bytes.failed)
        return bytes.data;
    free(bytes.data);
    struct error cause;
    (void)error_no_memory(&cause);
    report(&cause, error);
    return NULL;
}

struct descent_model *descent_model_load(const void *bytes, size_t size,
                                         struct descent_error *error)
{
    struct error cause = {0};
    return model_of(network_load(&(struct cursor){bytes, size, false}, &cause), &cause, error);
}
