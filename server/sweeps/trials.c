#include "server/sweeps/trials.h"

#include "core/base/numbers.h"
#include "server/json/emit.h"
#include "server/json/read.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_MEBIBYTES = 256 };

static bool count_bytes(struct trial_batch *batch, size_t bytes, struct error *error)
{
    batch->bytes += bytes;
    return batch->bytes <= (size_t)MAX_MEBIBYTES << 20 ||
           error_set(error, ERROR_TOO_LARGE, "sweep_too_large",
                     "the trials' specs, encoders and starting weights pass the limit of %d MiB; "
                     "use fewer trials",
                     MAX_MEBIBYTES);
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
    /* The store keeps one copy of each encoder, so a trial need not bring the last one's again. */
    if (resolved > batch->jobs &&
        strcmp(resolved->encoder_fingerprint, resolved[-1].encoder_fingerprint) == 0)
        bytes_clear(&resolved->encoder);
    return count_bytes(batch,
                       strlen(resolved->spec) + strlen(resolved->warnings) +
                           resolved->encoder.size + resolved->start_network.size,
                       error);
}

static bool differ(const json_t *first, const json_t *second, const char *name)
{
    const json_t *a = json_object_get(first, name), *b = json_object_get(second, name);
    return a != b && !json_equal(a, b);
}

static bool require_same(const json_t *first, const json_t *spec, const char *pointer,
                         const char *advice, struct error *error)
{
    return !differ(first, spec, pointer + 1) ||
           error_at(error, pointer,
                    "trials are ranked on the same rows and answers, so `%s` can't differ between "
                    "them; %s",
                    pointer + 1, advice);
}

/* Refuses a trial that would be measured on other rows or answers than the first. */
static bool check_same_split(const json_t *first, const json_t *spec, struct error *error)
{
    const char *apart = "run a sweep for each";
    return require_same(first, spec, "/target", apart, error) &&
           require_same(first, spec, "/task", apart, error) &&
           require_same(first, spec, "/validation", apart, error) &&
           (json_object_get(json_object_get(spec, "validation"), "dataset") ||
            require_same(first, spec, "/dataset", "name a `validation.dataset` for them all",
                         error));
}

static bool parents_differ(const json_t *first, const json_t *spec)
{
    return differ(json_object_get(first, "model"), json_object_get(spec, "model"), "from_job");
}

/* The first of `names`, which end with NULL, in which the specs differ; or NULL. */
static const char *first_difference(const json_t *first, const json_t *spec,
                                    const char *const *names)
{
    while (*names && !differ(first, spec, *names))
        names++;
    return *names;
}

/* The field that gives the trial's loss another meaning than the first's, or NULL. */
static const char *find_loss_changer(const json_t *first, const json_t *spec)
{
    /* Scores weigh every row the same, but the training loss does not. */
    if (!json_is_object(json_object_get(spec, "validation")) && differ(first, spec, "row_weights"))
        return "row_weights";
    if (strcmp(json_string_value(json_object_get(spec, "task")), "regression") != 0)
        return differ(first, spec, "loss") ? "loss" : nullptr;
    /* Targets are scaled by the data that the encoder saw, as its preset cleaned them. */
    static const char *const names[] = {"loss", "dataset", "scale_targets", "preset", nullptr};
    return parents_differ(first, spec) ? "model.from_job" : first_difference(first, spec, names);
}

static const char *find_row_changer(const json_t *first, const json_t *spec)
{
    const json_t *validation = json_object_get(spec, "validation");
    if (!json_is_object(validation) || json_object_get(validation, "dataset"))
        return nullptr;
    if (parents_differ(first, spec))
        return "model.from_job";
    /* Copies are rows that are equal in the features. */
    const bool joins = json_is_true(json_object_get(validation, "copies_together"));
    return joins && differ(first, spec, "features") ? "features" : nullptr;
}

static void note_differences(struct trial_batch *batch, const json_t *spec)
{
    static const char *const label_fields[] = {"threshold", "class_weights", nullptr};
    if (!batch->loss_changer)
        batch->loss_changer = find_loss_changer(batch->first, spec);
    if (!batch->label_changer)
        batch->label_changer = first_difference(batch->first, spec, label_fields);
    if (!batch->row_changer)
        batch->row_changer = find_row_changer(batch->first, spec);
    batch->positives_differ |= differ(batch->first, spec, "positive_class");
}

static bool check_comparable(struct trial_batch *batch, const char *text, struct error *error)
{
    json_t *spec = document_parse(text, strlen(text), DOCUMENT_MAX_DEPTH, error);
    if (!batch->first)
        batch->first = json_incref(spec);
    bool ok = spec && check_same_split(batch->first, spec, error);
    if (ok)
        note_differences(batch, spec);
    json_decref(spec);
    return ok;
}

static bool add_point(struct trial_batch *batch, const struct proposal *proposal,
                      struct error *error)
{
    size_t first = batch->trial_count;
    if (!add_trial(batch, proposal, 0, error))
        return false;
    char fingerprint[FINGERPRINT_SIZE];
    fingerprint_of(batch->jobs[first].spec, strlen(batch->jobs[first].spec), fingerprint);
    bool repeated = !g_hash_table_add(batch->seen, g_strdup(fingerprint));
    /* Each contender of a comparison has its own full set of points. */
    if (repeated && sweep_kind(batch->spec) == SWEEP_SEARCH) {
        new_job_clear(&batch->jobs[--batch->trial_count]);
        return true;
    }
    bool ok = check_comparable(batch, batch->jobs[first].spec, error);
    for (int64_t seed = 1; ok && seed < proposal->seeds; seed++)
        ok = add_trial(batch, proposal, seed, error);

    struct bytes out = {};
    emit_json(&out, nullptr, proposal->params);
    char *params = emit_finish(&out);
    batch->points[batch->point_count++] = (struct sweep_point){.params = params,
                                                               .contender = proposal->contender,
                                                               .stage = proposal->stage,
                                                               .trials = &batch->trials[first],
                                                               .trial_count = proposal->seeds};
    return ok && (params ? count_bytes(batch, strlen(params), error) : error_no_memory(error));
}

bool trials_prepare(struct trial_batch *batch, const GArray *proposals, struct error *error)
{
    const struct proposal *proposal = &g_array_index(proposals, struct proposal, 0);
    size_t trials = 0;
    for (size_t i = 0; i < proposals->len; i++)
        trials += proposal[i].seeds;
    batch->points = g_try_new0(struct sweep_point, proposals->len);
    batch->trials = g_try_new0(struct trial, trials);
    batch->jobs = g_try_new0(struct new_job, trials);
    batch->documents = json_array();
    batch->seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    if (!batch->points || !batch->trials || !batch->jobs)
        return error_no_memory(error);
    for (size_t i = 0; i < proposals->len; i++) {
        if (!add_point(batch, &proposal[i], error)) {
            proposal_locate_error(&proposal[i], error);
            return false;
        }
    }
    return true;
}

void trials_clear(struct trial_batch *batch)
{
    for (size_t i = 0; i < batch->point_count; i++)
        free(batch->points[i].params);
    for (size_t i = 0; i < batch->trial_count; i++)
        new_job_clear(&batch->jobs[i]);
    g_free(batch->points);
    g_free(batch->trials);
    g_free(batch->jobs);
    json_decref(batch->documents);
    g_clear_pointer(&batch->seen, g_hash_table_unref);
    json_decref(batch->first);
    resolver_clear(&batch->resolver);
}

int64_t halving_hold(const struct halving *halving, int64_t round, int64_t epochs)
{
    size_t hold = epochs;
    for (int64_t later = round + 1; halving->enabled == true && later < halving->rounds; later++)
        hold = divide_up(hold, halving->factor);
    return (int64_t)hold < epochs ? (int64_t)hold : 0;
}

bool trials_insert(struct db *db, struct trial_batch *batch, const struct sweep *sweep,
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
