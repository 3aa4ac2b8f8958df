#include "server/sweeps/measure.h"

#include <string.h>

/* More than a single job holds out, since noise in the scores is noise in the ranking. */
constexpr double VALIDATION_FRACTION = 0.2;

enum {
    MIN_VALIDATION_ROWS = 20,
    MIN_POSITIVE_ROWS = 10,
    RARITY = 8, /* a class is rare if another has this many times its rows */
};

static bool is_named(const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);
    return value && !json_is_null(value);
}

static bool leaves_size_open(const json_t *validation)
{
    return json_is_true(validation) ||
           (json_is_object(validation) && !is_named(validation, "fraction") &&
            !is_named(validation, "folds") && !is_named(validation, "dataset"));
}

/* Folds multiply the cost of every trial, so they stay only where a fraction would rank by luck. */
static bool needs_folds(const json_t *validation, const struct row_counts *rows)
{
    return is_named(validation, "folds") &&
           (is_named(validation, "column") ||
            (double)rows->validation * VALIDATION_FRACTION < MIN_VALIDATION_ROWS ||
            (rows->classes == 2 &&
             (double)rows->rarest_class * VALIDATION_FRACTION < MIN_POSITIVE_ROWS &&
             rows->rarest_class * RARITY <= rows->commonest_class));
}

static bool hold_out_fraction(json_t *job, json_t *validation)
{
    json_t *sized = json_is_object(validation) ? json_copy(validation) : json_object();
    json_object_del(sized, "folds");
    return !json_object_set_new(job, "validation", sized) &&
           !json_object_set_new(sized, "fraction", json_real(VALIDATION_FRACTION));
}

static bool pin_choices(json_t *job, const json_t *asked, const struct new_job *probe)
{
    json_t *resolved = json_loads(probe->spec, 0, nullptr);
    json_t *chosen = json_object_get(resolved, "validation");
    const json_t *named = json_object_get(asked, "validation");
    const bool size_is_open = !is_named(asked, "validation") || leaves_size_open(named);
    bool ok = resolved;
    if (ok && json_is_object(chosen))
        ok = size_is_open && !needs_folds(chosen, &probe->rows)
                 ? hold_out_fraction(job, chosen)
                 : !json_object_set(job, "validation", chosen);
    /* Guessing the task reads a sample of the rows. */
    if (ok && is_named(job, "target") &&
        json_equal(json_object_get(job, "target"), json_object_get(asked, "target")) &&
        !is_named(asked, "task"))
        ok = !json_object_set(job, "task", json_object_get(resolved, "task"));
    json_decref(resolved);
    return ok;
}

bool measure_choose_split(struct sweep_spec *spec, struct resolver *resolver,
                          const struct proposal *proposal, json_t **notes, struct error *error)
{
    json_t *job = spec->job;
    /* Left to the presets, trials might hold out no rows. */
    if (sweep_kind(spec) != SWEEP_RANGE_TEST && !is_named(job, "validation") &&
        json_object_set_new(job, "validation", json_true()))
        return error_no_memory(error);
    json_t *asked = proposal_job(proposal, job), *validation = json_object_get(job, "validation");
    struct new_job probe = {};
    bool ok = asked;
    if (ok && job_resolve(resolver, asked, &probe, &(struct error){}))
        ok = pin_choices(job, asked, &probe) && (*notes = json_loads(probe.warnings, 0, nullptr));
    else if (ok && leaves_size_open(validation)) /* it may fit in memory without folds */
        ok = hold_out_fraction(job, validation);
    new_job_clear(&probe);
    json_decref(asked);
    return ok || error_no_memory(error);
}

bool measure_keep_released_split(struct sweep_spec *spec, struct error *error)
{
    json_t *validation = json_object_get(spec->job, "validation");
    return !is_named(validation, "fraction") ||
           !json_object_update_new(validation,
                                   json_pack("{sssb}", "split", "random", "copies_together", 0)) ||
           error_no_memory(error);
}

/* The figure. */

static bool validates(const struct trial_batch *batch)
{
    return batch->jobs->rows.validation > 0;
}

static bool is_of_positive_class(enum figure figure)
{
    return figure == FIGURE_F1 || figure == FIGURE_PRECISION || figure == FIGURE_RECALL ||
           figure == FIGURE_AVERAGE_PRECISION;
}

/* Returns why it is not the loss, to g_free, or else NULL. */
static char *choose_default(struct sweep_spec *spec, const struct trial_batch *batch)
{
    const struct row_counts *rows = &batch->jobs->rows;
    const enum sweep_kind kind = sweep_kind(spec);
    spec->rank_by = RANK_BY_LOSS;
    if (batch->loss_changer) {
        spec->rank_by = RANK_BY_METRIC;
        return g_strdup_printf("`%s` changes what the loss means", batch->loss_changer);
    }
    if (!rows->classes || !validates(batch) || batch->positives_differ || kind == SWEEP_RANGE_TEST)
        return nullptr;
    if (batch->label_changer) {
        spec->rank_by = RANK_BY_F1;
        return g_strdup_printf("`%s` moves the labels and not the loss", batch->label_changer);
    }
    if (rows->rarest_class * RARITY > rows->commonest_class)
        return nullptr;
    /* Optimizers that all leave the rare class unanswered would tie on F1. */
    spec->rank_by = kind == SWEEP_COMPARISON ? RANK_BY_AVERAGE_PRECISION : RANK_BY_F1;
    return g_strdup("A class is rare");
}

static bool refuse_for_task(enum figure figure, enum task task, struct error *error)
{
    g_autoptr(GString) names = g_string_new(nullptr);
    for (enum figure each = 0; each < FIGURE_COUNT; each++)
        if (task_has_figure(task, each))
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", figure_types[each].name);
    return error_at(error, "/rank_by", "a %s has no `%s`; rank by one of %s", task_names[task],
                    figure_types[figure].name, names->str);
}

static bool check_figure(enum figure figure, const struct trial_batch *batch, struct error *error)
{
    const char *name = figure_types[figure].name;
    if (!task_has_figure(batch->jobs->task, figure))
        return refuse_for_task(figure, batch->jobs->task, error);
    if (figure == FIGURE_LOSS && batch->loss_changer)
        return error_at(error, "/rank_by",
                        "`%s` differs between the trials, so their losses can't be compared; rank "
                        "by `metric`",
                        batch->loss_changer);
    if (is_of_positive_class(figure) && batch->positives_differ)
        return error_at(error, "/rank_by",
                        "`positive_class` differs between the trials, so their `%s` can't be "
                        "compared; name one for them all",
                        name);
    return figure == FIGURE_LOSS || validates(batch) ||
           error_at(error, "/rank_by",
                    "this sweep ranks by `%s`, which is measured on validation rows; turn "
                    "`job.validation` on",
                    name);
}

/* A single job would train on without validation, but here the scores are the purpose. */
static bool check_unlearnt_rows(const struct sweep_spec *spec, const struct trial_batch *batch,
                                struct error *error)
{
    const json_t *asked = json_object_get(json_array_get(batch->documents, 0), "validation");
    return validates(batch) || json_is_false(asked) || sweep_kind(spec) == SWEEP_RANGE_TEST ||
           !is_named(json_object_get(batch->first, "model"), "from_job") ||
           error_at(error, "/job/model/from_job",
                    "that job's model has learnt from every row that could validate, so the trials "
                    "can't be ranked; use a data set with newer rows, or name one in "
                    "`job.validation.dataset`");
}

/* The trials are told their split and task, so they don't say why those were chosen. */
static bool add_notes(const json_t *notes, const struct trial_batch *batch, struct texts *warnings)
{
    json_t *own = json_loads(batch->jobs->warnings, 0, nullptr);
    bool ok = own;
    for (size_t i = 0; ok && i < json_array_size(notes); i++) {
        const json_t *note = json_array_get(notes, i);
        bool repeated = false;
        for (size_t j = 0; j < json_array_size(own); j++)
            repeated |= json_equal(note, json_array_get(own, j));
        ok = repeated || texts_add(warnings, "%s", json_string_value(note));
    }
    json_decref(own);
    return ok;
}

bool measure_choose_figure(struct sweep_spec *spec, const struct trial_batch *batch,
                           const json_t *notes, struct sweep *sweep, struct texts *warnings,
                           struct error *error)
{
    g_autofree char *reason = spec->rank_by == UNSET ? choose_default(spec, batch) : nullptr;
    sweep->rank_by = (enum rank_by)spec->rank_by;
    sweep->figure = rank_by_figure(sweep->rank_by, batch->jobs->task);
    if (!check_unlearnt_rows(spec, batch, error) || !check_figure(sweep->figure, batch, error))
        return false;
    return ((!reason || texts_add(warnings,
                                  "%s, so the points are ranked by `%s`; set `rank_by` for "
                                  "another figure.",
                                  reason, figure_types[sweep->figure].name)) &&
            (validates(batch) || sweep->kind == SWEEP_RANGE_TEST ||
             texts_add(warnings, "With no validation rows, the points are ranked by their training "
                                 "loss, which favours those that overfit.")) &&
            (!batch->row_changer ||
             texts_add(warnings,
                       "`%s` differs between the trials and decides which rows may validate, so "
                       "they may be scored on different rows; name a `validation.dataset` of new "
                       "rows to avoid that.",
                       batch->row_changer)) &&
            add_notes(notes, batch, warnings)) ||
           error_no_memory(error);
}
