#include "server/sweeps/begin.h"

#include "server/json/emit.h"
#include "server/sweeps/batch.h"
#include "server/sweeps/fairness.h"
#include "server/sweeps/range_test.h"
#include "server/sweeps/space.h"
#include "server/sweeps/tuning.h"

struct beginning {
    const struct sweep_context *context;
    const struct idempotency *idempotency;
    struct sweep_spec spec;
    GArray *proposals;
    struct trial_batch batch;
    struct texts warnings;
    struct sweep sweep;
    char earlier_id[ID_SIZE];
};

/* The length of an epoch shows only once the job is resolved. */
static bool propose_range_test(struct beginning *beginning, struct error *error)
{
    struct new_job probe = {0};
    bool resolved = job_resolve(&beginning->batch.resolver, beginning->spec.job, &probe, error);
    int64_t steps_per_epoch = probe.length.steps_per_epoch;
    new_job_clear(&probe);
    if (!resolved)
        proposal_blame(&(struct proposal){0}, error);
    return resolved &&
           range_test_propose(&beginning->spec, steps_per_epoch, beginning->proposals, error);
}

static bool propose(struct beginning *beginning, struct error *error)
{
    const struct sweep_spec *spec = &beginning->spec;
    struct sweep *sweep = &beginning->sweep;
    sweep->kind = sweep_kind(spec);
    sweep->rounds = spec->halving.enabled == true ? spec->halving.rounds : 1;
    if (sweep->kind == SWEEP_SEARCH)
        return space_expand(spec, beginning->proposals, error);
    if (sweep->kind == SWEEP_RANGE_TEST)
        return propose_range_test(beginning, error);
    sweep->rounds = COMPARISON_ROUNDS;
    return tuning_begin(spec, beginning->proposals, error);
}

static bool choose_ranking(struct beginning *beginning, struct error *error)
{
    const char *changer = beginning->batch.loss_changer;
    int64_t *rank_by = &beginning->spec.rank_by;
    integer_default(rank_by, changer ? RANK_BY_METRIC : RANK_BY_LOSS);
    beginning->sweep.rank_by = (enum rank_by)(*rank_by);
    if (changer && *rank_by == RANK_BY_LOSS)
        return error_at(error, "/rank_by",
                        "`%s` differs between the trials, so their losses can't be compared; rank "
                        "by `metric`",
                        changer);
    return *rank_by == RANK_BY_LOSS || fairness_validates(beginning->batch.first) ||
           error_at(error, "/rank_by",
                    "this sweep ranks by the metric, which is measured on validation rows; turn "
                    "`job.validation` on");
}

static bool add_warnings(struct beginning *beginning)
{
    const struct trial_batch *batch = &beginning->batch;
    struct texts *warnings = &beginning->warnings;
    size_t asked = beginning->proposals->len;
    return (!batch->loss_changer ||
            texts_add(warnings,
                      "`%s` changes what the loss means, so the points are ranked by their "
                      "accuracy or R².",
                      batch->loss_changer)) &&
           (fairness_validates(batch->first) || beginning->sweep.kind == SWEEP_RANGE_TEST ||
            texts_add(warnings, "With no validation rows, the points are ranked by their training "
                                "loss, which favours those that overfit.")) &&
           (batch->point_count == asked ||
            texts_add(warnings, "%zu of the %zu points were the same job as an earlier one.",
                      asked - batch->point_count, asked));
}

/* A name may pass to another data set before a later round, or a rerun of the spec. */
static bool pin_dataset(json_t *named, const json_t *resolved)
{
    json_t *id = json_object_get(resolved, "dataset");
    return !id || !json_object_get(named, "dataset") || !json_object_set(named, "dataset", id);
}

static bool describe(struct beginning *beginning, struct error *error)
{
    const struct sweep_spec *spec = &beginning->spec;
    const json_t *first = beginning->batch.first;
    bool ok =
        add_warnings(beginning) && pin_dataset(spec->job, first) &&
        pin_dataset(json_object_get(spec->job, "validation"), json_object_get(first, "validation"));
    struct sweep *sweep = &beginning->sweep;
    stamp_id(sweep->id, "sweep");
    sweep->name = g_strdup(spec->name);
    sweep->state = JOB_RUNNING;
    sweep->created_ms = stamp_now_ms();

    struct bytes out = {0};
    emit_object(&out, NULL);
    emit_fields(&out, sweep_fields, spec);
    emit_object_end(&out);
    sweep->spec = emit_finish(&out);
    emit_texts(&out, NULL, &beginning->warnings);
    sweep->warnings = emit_finish(&out);
    return (ok && sweep->spec && sweep->warnings) || error_no_memory(error);
}

static bool admit(struct db *db, void *context, struct error *error)
{
    struct beginning *beginning = context;
    if (!store_recall_key(db, beginning->idempotency, beginning->earlier_id, error))
        return false;
    return *beginning->earlier_id ||
           (store_require_queue_room(db, (int64_t)beginning->batch.trial_count,
                                     beginning->context->config->max_queue, error) &&
            store_insert_sweep(db, &beginning->sweep) &&
            batch_insert(db, &beginning->batch, &beginning->sweep, error) &&
            store_remember_key(db, beginning->idempotency, beginning->sweep.id));
}

bool sweep_begin(const struct sweep_context *context, json_t *request,
                 const struct idempotency *idempotency, char id[ID_SIZE], bool *is_new,
                 struct error *error)
{
    struct beginning beginning = {
        .context = context,
        .idempotency = idempotency,
        .proposals = proposals_new(),
        .batch = {.spec = &beginning.spec,
                  .resolver = {context->config, context->store, context->fits}}};
    bool ok = sweep_spec_read(&beginning.spec, request, error) && propose(&beginning, error) &&
              batch_prepare(&beginning.batch, beginning.proposals, error) &&
              choose_ranking(&beginning, error) && describe(&beginning, error) &&
              store_write(context->store, admit, &beginning, error);
    *is_new = !*beginning.earlier_id;
    g_strlcpy(id, *is_new ? beginning.sweep.id : beginning.earlier_id, ID_SIZE);
    sweep_clear(&beginning.sweep);
    texts_clear(&beginning.warnings);
    batch_clear(&beginning.batch);
    g_array_unref(beginning.proposals);
    sweep_spec_clear(&beginning.spec);
    return ok;
}
