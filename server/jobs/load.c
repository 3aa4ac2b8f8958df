/* Reading a stored job back, to train it or to use its model. */
#include "server/jobs/pool.h"

#include "server/store/datasets.h"

#include <stdlib.h>
#include <string.h>

static struct dataset *open_stored(void *store, const char *id, bool for_validation,
                                   struct error *error)
{
    (void)for_validation;
    return store_open_dataset(store, id, NULL, error);
}

struct table_source pool_tables(struct jobs *jobs)
{
    return (struct table_source){open_stored, jobs->service->store, jobs->features};
}

static bool read_definition(struct db *db, const char *id, struct assignment *assignment,
                            struct error *error)
{
    struct job job = {0};
    bool ok = store_get_job(db, id, &job, error) &&
              store_get_job_encoder(db, job.key, &assignment->blobs.encoder) &&
              store_get_job_blob(db, job.key, BLOB_START, &assignment->blobs.network);
    if (ok) {
        bytes_put(&assignment->spec, job.spec, strlen(job.spec));
        assignment->terms.seconds = job.progress.seconds;
    }
    job_clear(&job);
    return ok && (!assignment->spec.failed || error_no_memory(error));
}

bool jobs_read_assignment(struct jobs *jobs, const struct claim *claim,
                          struct assignment *assignment, struct error *error)
{
    const struct config *config = jobs->service->config;
    assignment->terms = (struct terms){.hold_epoch = claim->hold_epoch,
                                       .checkpoint_seconds = config->checkpoint_seconds,
                                       .kernel = config->kernel,
                                       .after_crash = claim->crashes > 0};
    struct db *db = store_read(jobs->service->store);
    bool ok = read_definition(db, claim->id, assignment, error) &&
              store_get_job_blob(db, claim->job, BLOB_CHECKPOINT, &assignment->checkpoint);
    return store_read_end(db, ok, error);
}

bool jobs_open_plan(struct jobs *jobs, const char *id, struct job_plan *plan, struct error *error)
{
    const struct table_source tables = pool_tables(jobs);
    struct assignment assignment = {0};
    *plan = (struct job_plan){0};
    struct db *db = store_read(jobs->service->store);
    bool ok = store_read_end(db, read_definition(db, id, &assignment, error), error) &&
              assignment_open_plan(&assignment, &tables, NULL, plan, &(double){0}, error);
    assignment_clear(&assignment);
    return ok;
}

void jobs_close_plan(struct jobs *jobs, struct job_plan *plan)
{
    job_plan_close(jobs->features, plan);
    feature_cache_trim(jobs->features); /* the workers do this only after work of their own */
}

static bool require_model(const struct job *job, struct error *error)
{
    const char *state = job_state_names[job->state];
    if (job->state == JOB_FAILED)
        return error_set(error, ERROR_CONFLICT, "no_model",
                         "the job has no model, as it failed: %s", job->error_detail);
    if (job->state == JOB_QUEUED || job->state == JOB_RUNNING)
        return error_set(error, ERROR_CONFLICT, "no_model",
                         "the job is %s; wait for it to end, or pause it", state);
    return job->state == JOB_SUCCEEDED || job->progress.run.step > 0 ||
           error_set(error, ERROR_CONFLICT, "no_model",
                     "the job has no model, as it was %s before its first step", state);
}

bool jobs_load_model(struct jobs *jobs, const char *id, struct job_model *model,
                     struct error *error)
{
    struct job job = {0};
    struct bytes weights = {0};
    *model = (struct job_model){0};
    struct db *db = store_read(jobs->service->store);
    bool ok = store_get_job(db, id, &job, error) && require_model(&job, error) &&
              store_get_job_encoder(db, job.key, &model->encoder) &&
              store_get_job_blob(
                  db, job.key, job.state == JOB_SUCCEEDED ? BLOB_MODEL : BLOB_CHECKPOINT, &weights);
    if (store_read_end(db, ok, error)) {
        struct cursor cursor = {weights.data, weights.size, false};
        model->network =
            (job.state == JOB_SUCCEEDED ? network_load : run_saved_network)(&cursor, error);
        model->step = job.progress.run.step;
    }
    if (!model->network) {
        free(model->encoder.data);
        model->encoder = (struct bytes){0};
    }
    free(weights.data);
    job_clear(&job);
    return model->network != NULL;
}
