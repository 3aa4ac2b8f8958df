#include "server/jobs/resolve/validation.h"

#include "core/data/leaks.h"
#include "core/train/preset.h"

#include <glib.h>

constexpr double PLAIN_FRACTION = 0.1;

bool validation_check(struct job_spec *spec, size_t rows, struct error *error)
{
    struct validation *validation = &spec->validation;
    for (const struct field *field = validation_fields; validation->dataset && field->type; field++)
        if (field_is_set(field, validation) &&
            field->offset != offsetof(struct validation, dataset))
            return error_at(error, "/validation",
                            "name either a `dataset` to validate on, or how to hold rows out; "
                            "`%s` does not go with a `dataset`",
                            field->name);
    if (validation->folds != UNSET && !isnan(validation->fraction))
        return error_at(error, "/validation/folds",
                        "name either `folds` or a `fraction`, not both");
    if (validation->column && validation->split == SPLIT_RANDOM)
        return error_at(error, "/validation/column",
                        "a random split has no column; set `split` to \"group\" or \"time\"");
    integer_default(&validation->enabled, spec->preset == PRESET_AUTO && preset_validates(rows));
    return true;
}

bool validation_predates_splits(const struct job_spec *spec)
{
    const struct validation *validation = &spec->validation;
    return validation->split == UNSET && !validation->column && isnan(validation->copies_within) &&
           !isnan(validation->fraction) && validation->seed != UNSET &&
           spec->training.loss.kind == UNSET && spec->training.precision != UNSET &&
           spec->training.shuffle != UNSET && spec->priority != UNSET;
}

static bool check_advice(const struct validation *validation, const struct table *table,
                         const struct encoder *encoder, const struct split_advice *advice,
                         struct error *error)
{
    const struct column *column =
        advice->column == NO_COLUMN ? nullptr : &table->columns[advice->column];
    if (advice->kind == SPLIT_GROUP && !column)
        return error_at(error, "/validation/column",
                        "no column looks like one of groups; name it in `column`");
    for (size_t i = 0; column && i < encoder->target_count; i++)
        if (g_str_equal(column->key, encoder->targets[i].key))
            return error_at(error, "/validation/column",
                            "\"%s\" is the target, so it can't decide which rows are held out",
                            column->name);
    if (advice->kind == SPLIT_GROUP && advice->groups < 2)
        return error_at(error, "/validation/column",
                        "a group split needs two groups or more, and the column \"%s\" has %zu",
                        column->name, advice->groups);
    if (advice->kind == SPLIT_GROUP && validation->folds > (int64_t)advice->groups)
        return error_at(error, "/validation/folds",
                        "the column \"%s\" has only %zu groups; use that many folds or fewer",
                        column->name, advice->groups);
    if (advice->kind == SPLIT_TIME && column && !column_holds_numbers(column))
        return error_at(error, "/validation/column",
                        "a time split needs dates or numbers, and the column \"%s\" holds text",
                        column->name);
    return advice->kind == SPLIT_GROUP || validation->known_groups != true ||
           error_at(error, "/validation/known_groups",
                    "`known_groups` goes only with a group split");
}

static bool resolve_split(struct job_spec *spec, const struct table *table,
                          const struct encoder *encoder, const bool *ignored,
                          struct split_advice *advice, struct texts *notes, struct error *error)
{
    struct validation *validation = &spec->validation;
    if (validation_predates_splits(spec)) {
        validation->split = SPLIT_RANDOM;
        integer_default(&validation->copies_together, false);
    }
    integer_default(&validation->split, SPLIT_AUTO);
    if (!isnan(validation->copies_within))
        integer_default(&validation->copies_together, true);
    const bool guessed = validation->split == SPLIT_AUTO && !validation->column;
    advice->kind = (enum split_kind)validation->split;
    advice->seeks_copies = validation->copies_together == UNSET;
    if (!advise_split(table, encoder, ignored, advice, notes, error) ||
        !check_advice(validation, table, encoder, advice, error))
        return false;

    validation->split = advice->kind;
    free(validation->column);
    validation->column =
        advice->column == NO_COLUMN ? nullptr : g_strdup(table->columns[advice->column].name);
    integer_default(&validation->seed, 0);
    integer_default(&validation->copies_together, advice->has_copies);
    if (advice->copy_width > 0)
        validation->copies_within = advice->copy_width;
    /* The data can show that there are groups, but not whether the model will meet new ones. */
    if (advice->kind == SPLIT_GROUP)
        integer_default(&validation->known_groups, guessed);
    if (validation->folds != UNSET || !isnan(validation->fraction))
        return true;
    const struct holdout holdout =
        spec->preset == PRESET_AUTO
            ? preset_holdout(&spec->training.model, advice->kind, table->rows, advice->groups)
            : (struct holdout){.fraction = PLAIN_FRACTION};
    if (holdout.folds)
        validation->folds = (int64_t)holdout.folds;
    else
        validation->fraction = holdout.fraction;
    return true;
}

bool validation_choose(struct job_spec *spec, const struct table *table,
                       const struct encoder *encoder, const bool *ignored,
                       struct split_advice *advice, struct texts *notes, struct error *error)
{
    const bool splits = spec->validation.enabled && !spec->validation.dataset;
    return (!splits || resolve_split(spec, table, encoder, ignored, advice, notes, error)) &&
           warn_of_leaks(table, encoder, advice->kind == SPLIT_GROUP ? advice->column : NO_COLUMN,
                         notes, error);
}
