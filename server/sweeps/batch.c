#include "server/sweeps/batch.h"

#include "server/jobs/resolve/fingerprint.h"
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
static void drop_repeated_encoder(struct new_job *resolved, const struct new_job *before)
{
    if (strcmp(resolved->encoder_fingerprint, before->encoder_fingerprint) != 0)
        return;
    bytes_clear(&resolved->encoder);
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

    struct new_job *resolved = &batch->jobs[batch->trial_count++];
    if (!job_resolve(&batch->resolver, job, resolved, error))
        return false;
    if (resolved > batch->jobs)
        drop_repeated_encoder(resolved, resolved - 1);
    return spend(batch,
                 strlen(resolved->spec) + strlen(resolved->warnings) + resolved->encoder.size +
                     resolved->start_network.size,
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
    fingerprint_of(spec, strlen(spec), fingerprint);
    *repeated = json_object_get(batch->seen, fingerprint) != NULL;
    return !json_object_set_new(batch->seen, fingerprint, json_true()) || error_no_memory(error);
}

static bool add_point(struct trial_batch *batch, const struct proposal *proposal,
                      struct error *error)
{
    size_t first = batch->trial_count;
    bool repeated;
    if (!add_trial(batch, proposal, 0, error) ||
        !note_point(batch, batch->jobs[first].spec, &repeated, error))
        return false;
    /* Each contender of a comparison has its own full set of points. */
    if (repeated && sweep_kind(batch->spec) == SWEEP_SEARCH) {
        new_job_clear(&batch->jobs[--batch->trial_count]);
        return true;
    }
    bool ok = check_fairness(batch, batch->jobs[first].spec, error);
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
    batch->jobs = g_try_new0(struct new_job, trials);
    batch->documents = json_array();
    batch->seen = json_object();
    if (!batch->points || !batch->trials || !batch->jobs)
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
        new_job_clear(&batch->jobs[i]);
    g_free(batch->points);
    g_free(batch->trials);
    g_free(batch->jobs);
    json_decref(batch->documents);
    json_decref(batch->seen);
    json_decref(batch->first);
    resolver_clear(&batch->resolver);
}

bool batch_insert(struct db *db, struct trial_batch *batch, const struct sweep *sweep,
                  struct error *error)
{
    for (size_t i = 0; i < batch->trial_count; i++) {
        struct new_job *resolved = &batch->jobs[i];
        int64_t epochs = resolved->length.epochs;
        if (!store_insert_job(db, resolved, sweep->id,
                              halving_hold(&batch->spec->halving, 0, epochs), error))
            return false;
        batch->trials[i] = (struct trial){.job = resolved->key, .planned_epochs = epochs};
    }
    for (size_t i = 0; i < batch->point_count; i++) {
        batch->points[i].number = (int64_t)(sweep->point_count + i);
        if (!store_insert_point(db, sweep->key, &batch->points[i]))
            return false;
    }
    return true;
}
