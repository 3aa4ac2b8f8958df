#include "server/sweeps/batch.h"

#include "server/json/emit.h"
#include "server/json/read.h"
#include "server/sweeps/fairness.h"
#include "server/sweeps/halving.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_MEBIBYTES = 256 };

static bool spend(struct trial_batch *batch, size_t bytes, struct error *error)
{
    batch->bytes += bytes;
    return batch->bytes <= (size_t)MAX_MEBIBYTES << 20 ||
           error_set(error, ERROR_TOO_LARGE, "sweep_too_large",
                     "the trials' specs, encoders and starting weights pass the limit of %d MiB; "
                     "use fewer trials",
                     MAX_MEBIBYTES);
}

/* The store keeps one copy of each encoder, so a trial need not bring the one before's again. */
static void drop_repeated_encoder(struct submission *submission, const struct submission *before)
{
    if (strcmp(submission->encoder_fingerprint, before->encoder_fingerprint) != 0)
        return;
    free(submission->prepared.blobs.encoder.data);
    submission->prepared.blobs.encoder = (struct bytes){0};
}

/* A seed that is no whole number in range stays as it is, for the job's own check to refuse. */
static bool advance_seed(json_t *job, int64_t offset)
{
    const json_t *named = json_object_get(job, "seed");
    double seed = json_number_value(named);
    bool valid = (!named || json_is_null(named) || json_is_number(named)) && seed >= 0 &&
                 seed < 0x1p53 && seed == floor(seed);
    return !valid || !json_object_set_new(job, "seed", json_integer((json_int_t)seed + offset));
}

static bool add_trial(struct trial_batch *batch, const struct proposal *proposal, int64_t seed,
                      struct error *error)
{
    const char *name = batch->spec->name;
    json_t *job = proposal_job(proposal, batch->spec->job);
    if (json_array_append_new(batch->documents, job) ||
        !advance_seed(job, proposal->first_seed + seed) ||
        (name && !json_object_get(job, "name") &&
         json_object_set_new(job, "name", json_string(name))))
        return error_no_memory(error);

    struct submission *submission = &batch->submissions[batch->trial_count++];
    if (!submission_prepare(&batch->submitter, job, submission, error))
        return false;
    if (submission > batch->submissions)
        drop_repeated_encoder(submission, submission - 1);
    const struct job_blobs *blobs = &submission->prepared.blobs;
    return spend(batch,
                 strlen(submission->spec_json) + strlen(submission->warnings_json) +
                     blobs->encoder.size + blobs->network.size,
                 error);
}

static bool check_fairness(struct trial_batch *batch, const char *text, struct error *error)
{
    json_t *spec = document_parse(text, strlen(text), DOCUMENT_MAX_DEPTH, error);
    if (!batch->first)
        batch->first = json_incref(spec);
    bool ok = spec && fairness_check_split(batch->first, spec, error);
    if (ok && !batch->loss_changer)
        batch->loss_changer = fairness_loss_changer(batch->first, spec);
    json_decref(spec);
    return ok;
}

static bool note_point(struct trial_batch *batch, const char *spec, bool *repeated,
                       struct error *error)
{
    char fingerprint[FINGERPRINT_SIZE];
    struct bytes values = {0};
    fingerprint_add_text(&values, spec);
    if (!fingerprint_finish(&values, fingerprint, error))
        return false;
    *repeated = json_object_get(batch->seen, fingerprint) != NULL;
    return !json_object_set_new(batch->seen, fingerprint, json_true()) || error_no_memory(error);
}

static bool add_point(struct trial_batch *batch, const struct proposal *proposal,
                      struct error *error)
{
    size_t first = batch->trial_count;
    bool repeated;
    if (!add_trial(batch, proposal, 0, error) ||
        !note_point(batch, batch->submissions[first].spec_json, &repeated, error))
        return false;
    /* Each contender of a comparison has its own full set of points. */
    if (repeated && sweep_kind(batch->spec) == SWEEP_SEARCH) {
        submission_clear(&batch->submissions[--batch->trial_count]);
        return true;
    }
    bool ok = check_fairness(batch, batch->submissions[first].spec_json, error);
    for (int64_t seed = 1; ok && seed < proposal->seeds; seed++)
        ok = add_trial(batch, proposal, seed, error);

    struct bytes out = {0};
    emit_json(&out, NULL, proposal->params);
    char *params = emit_finish(&out);
    batch->points[batch->point_count++] = (struct sweep_point){.params = params,
                                                               .contender = proposal->contender,
                                                               .stage = proposal->stage,
                                                               .trials = &batch->trials[first],
                                                               .trial_count = proposal->seeds};
    return ok && (params ? spend(batch, strlen(params), error) : error_no_memory(error));
}

bool batch_prepare(struct trial_batch *batch, const GArray *proposals, struct error *error)
{
    const struct proposal *proposal = &g_array_index(proposals, struct proposal, 0);
    size_t trials = 0;
    for (size_t i = 0; i < proposals->len; i++)
        trials += proposal[i].seeds;
    batch->points = g_try_new0(struct sweep_point, proposals->len);
    batch->trials = g_try_new0(struct trial, trials);
    batch->submissions = g_try_new0(struct submission, trials);
    batch->documents = json_array();
    batch->seen = json_object();
    if (!batch->points || !batch->trials || !batch->submissions)
        return error_no_memory(error);
    for (size_t i = 0; i < proposals->len; i++) {
        if (!add_point(batch, &proposal[i], error)) {
            proposal_blame(&proposal[i], error);
            return false;
        }
    }
    return true;
}

void batch_clear(struct trial_batch *batch)
{
    for (size_t i = 0; i < batch->point_count; i++)
        free(batch->points[i].params);
    for (size_t i = 0; i < batch->trial_count; i++)
        submission_clear(&batch->submissions[i]);
    g_free(batch->points);
    g_free(batch->trials);
    g_free(batch->submissions);
    json_decref(batch->documents);
    json_decref(batch->seen);
    json_decref(batch->first);
    submitter_clear(&batch->submitter);
}

bool batch_insert(struct db *db, struct trial_batch *batch, const struct sweep *sweep,
                  struct error *error)
{
    for (size_t i = 0; i < batch->trial_count; i++) {
        struct submission *submission = &batch->submissions[i];
        int64_t epochs = submission->prepared.length.epochs;
        if (!submission_insert(db, submission, sweep->id,
                               halving_hold(&batch->spec->halving, 0, epochs), error))
            return false;
        batch->trials[i] = (struct trial){.job = submission->key, .planned_epochs = epochs};
    }
    for (size_t i = 0; i < batch->point_count; i++) {
        batch->points[i].number = (int64_t)(sweep->point_count + i);
        if (!store_insert_point(db, sweep->key, &batch->points[i]))
            return false;
    }
    return true;
}
