#include "server/jobs/submission.h"

#include "server/jobs/pool.h"
#include "server/json/emit.h"
#include "server/json/read.h"
#include "server/store/datasets.h"

#include <glib.h>

static void close_dataset(struct open_dataset *open)
{
    free(open->reference);
    dataset_free(open->dataset);
    *open = (struct open_dataset){0};
}

void submitter_clear(struct submitter *submitter)
{
    close_dataset(&submitter->training);
    close_dataset(&submitter->validation);
}

/* What a field refers to is missing or unusable: that is the field's fault, not the URL's. */
static bool blame_field(const char *pointer, struct error *error)
{
    if (error->kind == ERROR_NOT_FOUND)
        return error_at(error, pointer, "%s", error->detail);
    g_strlcpy(error->pointer, pointer, sizeof error->pointer);
    return false;
}

/* Also puts the id in place of a name. */
static bool open_dataset(struct store *store, struct open_dataset *open, char **reference,
                         const char *pointer, struct error *error)
{
    if (!open->dataset || !g_str_equal(open->reference, *reference)) {
        close_dataset(open);
        open->dataset = store_open_dataset(store, *reference, open->id, error);
        if (!open->dataset)
            return blame_field(pointer, error);
        open->reference = g_strdup(*reference);
    }
    free(*reference);
    *reference = g_strdup(open->id);
    return true;
}

static bool load_parent(struct jobs *jobs, const char *id, struct job_blobs *parent,
                        struct error *error)
{
    struct job_model model;
    if (!jobs_load_model(jobs, id, &model, error))
        return blame_field("/model/from_job", error);
    parent->encoder = model.encoder;
    network_save(model.network, &parent->network);
    network_free(model.network);
    return !parent->network.failed || error_no_memory(error);
}

static bool resolve(struct submitter *submitter, struct submission *submission, struct error *error)
{
    const struct service *service = submitter->jobs->service;
    const struct config *config = service->config;
    struct job_spec *spec = &submission->spec;
    if (!open_dataset(service->store, &submitter->training, &spec->dataset, "/dataset", error) ||
        (spec->validation.dataset &&
         !open_dataset(service->store, &submitter->validation, &spec->validation.dataset,
                       "/validation/dataset", error)))
        return false;
    const struct job_data data = {&submitter->training.dataset->table,
                                  spec->validation.dataset ? &submitter->validation.dataset->table
                                                           : NULL};
    const struct job_limits limits = {(size_t)config->max_parameters, config->max_steps,
                                      config->cores};
    struct job_blobs parent = {0};
    bool ok = (!spec->from_job || load_parent(submitter->jobs, spec->from_job, &parent, error)) &&
              job_prepare(submitter->jobs->fits, spec, &data, spec->from_job ? &parent : NULL,
                          &limits, &submission->prepared, error);
    free(parent.encoder.data);
    free(parent.network.data);
    return ok;
}

bool footprint_check(const struct footprint *footprint, const struct config *config,
                     struct error *error)
{
    const double mebibyte = 1 << 20;
    return footprint->run_bytes <= config->memory_bytes - footprint->feature_bytes ||
           error_set(error, ERROR_INVALID, "not_enough_memory",
                     "the job needs %.1f MiB for its features and %.1f MiB for its network, and "
                     "the memory budget (--memory-bytes) is %.1f MiB; use fewer rows, fewer "
                     "features or narrower layers",
                     (double)footprint->feature_bytes / mebibyte,
                     (double)footprint->run_bytes / mebibyte,
                     (double)config->memory_bytes / mebibyte);
}

/* The run counts twice, for the checkpoint on its way to the disk. */
static struct footprint footprint_of(const struct prepared_job *job)
{
    struct footprint footprint = {(int64_t)MIN(job->run_bytes, INT64_MAX / 4) * 2,
                                  (int64_t)MIN(job->feature_bytes, INT64_MAX / 4), ""};
    g_strlcpy(footprint.features_key, job->features_key, sizeof footprint.features_key);
    return footprint;
}

bool submission_prepare(struct submitter *submitter, const json_t *document,
                        struct submission *submission, struct error *error)
{
    job_spec_unset(&submission->spec);
    if (!fields_read(job_fields, &submission->spec, document, "", error) ||
        !resolve(submitter, submission, error))
        return false;
    submission->footprint = footprint_of(&submission->prepared);
    stamp_id(submission->id, "job");

    struct bytes out = {0};
    emit_object(&out, NULL);
    emit_fields(&out, job_fields, &submission->spec);
    emit_object_end(&out);
    submission->spec_json = emit_finish(&out);
    emit_texts(&out, NULL, &submission->prepared.warnings);
    submission->warnings_json = emit_finish(&out);
    const struct bytes *encoder = &submission->prepared.blobs.encoder;
    fingerprint_add(&out, encoder->data, encoder->size);
    return fingerprint_finish(&out, submission->encoder_fingerprint, error) &&
           ((submission->spec_json && submission->warnings_json) || error_no_memory(error)) &&
           footprint_check(&submission->footprint, submitter->jobs->service->config, error);
}

void submission_clear(struct submission *submission)
{
    job_spec_clear(&submission->spec);
    prepared_job_clear(&submission->prepared);
    free(submission->spec_json);
    free(submission->warnings_json);
    *submission = (struct submission){0};
}

bool submission_insert(struct db *db, struct submission *submission, const char *sweep,
                       int64_t hold_epoch, struct error *error)
{
    const struct job_spec *spec = &submission->spec;
    const struct prepared_job *prepared = &submission->prepared;
    const struct new_job job = {
        .id = submission->id,
        .name = spec->name,
        .spec = submission->spec_json,
        .warnings = submission->warnings_json,
        .tags = spec->tags,
        .dataset = spec->dataset,
        .validation_dataset = spec->validation.dataset,
        .optimizer = optimizer_variant(spec->training.optimizer.kind)->name,
        .schedule = schedule_variant(spec->training.schedule.kind)->name,
        .task = prepared->shape.task,
        .priority = spec->priority,
        .sweep = sweep,
        .hold_epoch = hold_epoch,
        .length = prepared->length,
        .footprint = submission->footprint,
        .encoder_fingerprint = submission->encoder_fingerprint,
        .encoder = &prepared->blobs.encoder,
        .start = &prepared->blobs.network,
    };
    return store_insert_job(db, &job, &submission->key, error);
}
