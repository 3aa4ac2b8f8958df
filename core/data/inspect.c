#include "core/data/inspect.h"

#include "core/data/drift.h"
#include "core/data/groups.h"
#include "core/data/near_copies.h"

enum { MAX_CANDIDATES = 64, MAX_INPUTS = 48, MIN_SAMPLE_ROWS = 8192, MIN_ROWS = 20 };
/* Fewer copies than this are kept together without a word, as they hardly move a score. */
constexpr double NOTABLE_COPIES = 0.1;
constexpr double LARGE_GROUP_SHARE = 0.25;

/* Rows whose inputs an earlier row has too. */
struct repeats {
    size_t rows, exact_rows; /* the exact ones have its targets too */
    double pairs;
};

struct inspection {
    const struct table *table;
    const struct encoder *encoder;
    enum column_use *uses;
    bool *wanted; /* the columns of the sample */
    struct repeats repeats;
    struct ranked_sample sample;
    struct response response;
    struct group_finding groups;
    struct time_finding time;
};

static bool count_repeats(struct inspection *inspection, struct error *error)
{
    const struct table *table = inspection->table;
    struct repeats *repeats = &inspection->repeats;
    uint64_t *hashes = hash_inputs(table, inspection->encoder, error);
    uint32_t *firsts = hashes ? first_copies(hashes, table->rows) : nullptr;
    uint32_t *seen = calloc(table->rows + 1, sizeof *seen);
    bool ok = hashes && ((firsts && seen) || error_no_memory(error));
    for (size_t row = 0; ok && row < table->rows; row++) {
        repeats->rows += firsts[row] != row;
        repeats->pairs += seen[firsts[row]]++;
    }
    for (size_t i = 0; ok && repeats->rows && i < table->column_count; i++)
        ok = inspection->uses[i] != USE_TARGET || hash_column(table, i, hashes, error);
    uint32_t *originals = ok && repeats->rows ? first_equals(hashes, table->rows) : nullptr;
    ok = ok && (!repeats->rows || originals || error_no_memory(error));
    for (size_t row = 0; originals && row < table->rows; row++)
        repeats->exact_rows += firsts[row] != row && originals[row] != row;
    free(originals);
    free(hashes);
    free(firsts);
    free(seen);
    return ok;
}

/* How many pairs of rows would have equal inputs if the inputs were independent. */
static double chance_pairs(struct inspection *inspection)
{
    const struct ranked_sample *sample = &inspection->sample;
    struct response *response = &inspection->response;
    double pairs = pow((double)inspection->table->rows, 2) / 2;
    for (size_t i = sample->target_count; i < sample->column_count; i++) {
        const struct ranked_column *input = &sample->columns[i];
        if (!input->is_input)
            continue;
        anova_of(response, input->ranks, 1, input->levels, input->level_count + 1);
        double equal = 0;
        for (size_t level = 0; level <= input->level_count; level++)
            equal += response->counts[level] * (response->counts[level] - 1);
        pairs *= equal / (double)sample->rows / (double)(sample->rows - 1);
    }
    return pairs;
}

static bool repeats_are_exact(const struct repeats *repeats)
{
    return (double)repeats->exact_rows >= 0.98 * (double)repeats->rows;
}

/* Chance repeats will come again, so a model may as well learn them. Inputs are seldom independent,
 * which makes more of those: it takes a wide margin to call repeats copies, the more so if their
 * targets differ. */
static bool repeats_are_copies(struct inspection *inspection)
{
    const struct repeats *repeats = &inspection->repeats;
    return repeats->rows &&
           repeats->pairs > (repeats_are_exact(repeats) ? 3 : 100) * chance_pairs(inspection);
}

/* In a wide table, takes the likeliest columns of groups or times, and inputs from all over. */
static void want_columns(struct inspection *inspection, const bool *ignored, size_t named)
{
    const struct table *table = inspection->table;
    const size_t step = divide_up(max_size(inspection->encoder->column_count, 1), MAX_INPUTS);
    for (int pass = 0, taken = 0; pass < 3; pass++)
        for (size_t i = 0; i < table->column_count && taken < MAX_CANDIDATES; i++) {
            const struct column *column = &table->columns[i];
            if (inspection->wanted[i] || !(may_hold_groups(column) || may_hold_times(column)))
                continue;
            const bool likely = may_hold_times(column) || is_named_as_entity(column);
            inspection->wanted[i] =
                likely || pass == 2 || (pass == 1 && (ignored[i] || column->type != COLUMN_NUMBER));
            taken += inspection->wanted[i];
        }
    for (size_t i = 0, inputs = 0; i < table->column_count; i++)
        if (i == named || (inspection->uses[i] > USE_TARGET && inputs++ % step == 0))
            inspection->wanted[i] = true;
}

static bool rank_sample(struct inspection *inspection)
{
    struct ranked_sample *sample = &inspection->sample;
    bool ok = true;
    for (size_t i = 0; ok && i < sample->column_count; i++)
        ok = column_rank(&sample->columns[i], sample->rows);
    response_close(&inspection->response);
    return ok && response_open(&inspection->response, sample, inspection->encoder->task);
}

/* The sample grows with the root of the rows, which keeps the pairs that it has of small groups. */
static bool draw_sample(struct inspection *inspection, struct error *error)
{
    const struct table *table = inspection->table;
    const size_t rows = max_size(MIN_SAMPLE_ROWS, (size_t)(16 * sqrt((double)table->rows)));
    return ranked_sample_take(&inspection->sample, table, inspection->uses, inspection->wanted,
                              rows, error) &&
           (rank_sample(inspection) || error_no_memory(error));
}

/* An id whose rows are all copies is found only while the copies are in the sample. Every
 * measurement of such rows makes the same groups, and is no id. */
static bool has_groups_of_copies(struct inspection *inspection)
{
    const struct ranked_sample *sample = &inspection->sample;
    const size_t rows = inspection->table->rows, distinct = rows - inspection->repeats.exact_rows;
    if (2 * distinct > rows)
        return false;
    const struct group_finding groups =
        find_groups(sample, &inspection->response, false, min_size(distinct, sample->rows) / 3);
    if (groups.column && (!groups.column->is_number || is_named_as_entity(groups.column->column)))
        inspection->groups = groups;
    return inspection->groups.column != nullptr;
}

static bool find_split(struct inspection *inspection, struct split_advice *advice,
                       struct error *error)
{
    const struct ranked_sample *sample = &inspection->sample;
    const enum split_kind kind = advice->kind;
    /* Copies would make any column look like one of groups. */
    if (advice->has_copies && inspection->repeats.exact_rows && !has_groups_of_copies(inspection) &&
        !(ranked_sample_drop_copies(&inspection->sample) && rank_sample(inspection)))
        return error_no_memory(error);
    if (sample->rows >= MIN_ROWS && !inspection->groups.column)
        inspection->groups = find_groups(sample, &inspection->response, kind == SPLIT_GROUP, 0);
    if (sample->rows >= MIN_ROWS && kind != SPLIT_GROUP)
        inspection->time =
            find_time(sample, &inspection->response, inspection->groups.column, kind == SPLIT_TIME);
    /* The latest rows have known and new groups as the future will, so time goes first unless its
     * drift is slight beside the groups' differences. */
    const bool by_time =
        kind == SPLIT_TIME ||
        (inspection->time.column && inspection->time.share >= inspection->groups.share / 10);
    const struct ranked_column *column =
        by_time ? inspection->time.column : inspection->groups.column;
    if (kind == SPLIT_AUTO)
        advice->kind = by_time ? SPLIT_TIME : column ? SPLIT_GROUP : SPLIT_RANDOM;
    advice->column = column && !(by_time && inspection->time.by_row) ? column->place : NO_COLUMN;
    return true;
}

static void take_named_column(struct inspection *inspection, struct split_advice *advice)
{
    const struct ranked_sample *sample = &inspection->sample;
    const struct column *column = &inspection->table->columns[advice->column];
    if (advice->kind == SPLIT_AUTO)
        advice->kind =
            column->type == COLUMN_DATE || (may_hold_times(column) && !is_named_as_entity(column))
                ? SPLIT_TIME
                : SPLIT_GROUP;
    for (size_t i = 0; advice->kind == SPLIT_GROUP && i < sample->column_count; i++)
        if (sample->columns[i].place == advice->column)
            inspection->groups = measure_groups(sample, &inspection->response, &sample->columns[i]);
}

/* Copies in different groups join those groups, and enough of them would join nearly all. */
static bool check_copies_across_groups(const struct inspection *inspection,
                                       struct split_advice *advice, struct error *error)
{
    const struct table *table = inspection->table;
    const struct holdout holdout = {.folds = MAX_FOLDS,
                                    .kind = SPLIT_GROUP,
                                    .key = table->columns[advice->column].key,
                                    .joins_copies = true};
    struct split split = {};
    size_t fold_rows[UINT8_MAX + 1] = {};
    const bool ok = split_table(&split, inspection->encoder, table, holdout, error);
    for (size_t row = 0; ok && row < table->rows; row++)
        if (split.folds[row] != UNUSED_ROW && 3 * ++fold_rows[split.folds[row]] > table->rows)
            advice->has_copies = false;
    split_clear(&split);
    return ok;
}

static bool explain_time(const struct inspection *inspection, struct texts *notes)
{
    const struct ranked_column *time = inspection->time.column, *groups = inspection->groups.column;
    if (!time)
        return texts_add(notes,
                         "validating on the last rows of the file, as no column looks like one "
                         "of times; name one in `validation.column` if they are not the latest");
    return texts_add(
               notes,
               "validating on the latest rows by %s\"%s\", %s; set `validation.split` to "
               "\"random\" if the model is not for later times, or name another "
               "`validation.column`",
               inspection->time.by_row ? "the file's order, which follows " : "",
               time->column->name,
               inspection->time.share > 0
                   ? "because the target drifts along it and random rows would flatter the model"
                   : "which looks most like the rows' time") &&
           (!groups ||
            texts_add(
                notes,
                "the values of \"%s\" repeat, and the score is mostly of known ones; to score "
                "new ones, set `validation.split` to \"group\" and `validation.column` to it",
                groups->column->name));
}

static bool explain_groups(const struct inspection *inspection, struct texts *notes)
{
    const struct group_finding *groups = &inspection->groups;
    return texts_add(
               notes,
               "validating on whole groups of \"%s\", because its values repeat like those of "
               "an id%s%s, so the score is that of new groups; set `validation.split` to "
               "\"random\" if the model will meet only known ones, or name another "
               "`validation.column`",
               groups->column->column->name,
               groups->share > 0.02 ? " and the target goes with them" : "",
               groups->shows_in_inputs ? ", and other inputs give them away" : "") &&
           (!inspection->time.column ||
            texts_add(notes,
                      "the target also drifts a little along \"%s\"; to score later rows, set "
                      "`validation.split` to \"time\" and `validation.column` to it",
                      inspection->time.column->column->name));
}

static bool explain_copies(const struct inspection *inspection, struct texts *notes)
{
    const struct repeats *repeats = &inspection->repeats;
    const double share = (double)repeats->rows / (double)inspection->table->rows;
    return share < (repeats_are_exact(repeats) ? 1 : 3) * NOTABLE_COPIES ||
           texts_add(notes,
                     "%zu of the %zu rows are copies of others in every input, so each is held out "
                     "together with its copies; set `validation.copies_together` to false if new "
                     "rows will repeat these too",
                     repeats->rows, inspection->table->rows);
}

static bool inspect(struct inspection *inspection, struct split_advice *advice, struct texts *notes,
                    struct error *error)
{
    const bool seeks_column = advice->kind != SPLIT_RANDOM && advice->column == NO_COLUMN;
    if ((advice->seeks_copies || seeks_column) && !count_repeats(inspection, error))
        return false;
    if (advice->kind == SPLIT_RANDOM && !inspection->repeats.rows)
        return true;
    if (!draw_sample(inspection, error))
        return false;
    advice->has_copies = repeats_are_copies(inspection);
    if (advice->column != NO_COLUMN)
        take_named_column(inspection, advice);
    else if (seeks_column && !find_split(inspection, advice, error))
        return false;

    const bool by_groups = advice->kind == SPLIT_GROUP && inspection->groups.column;
    if (by_groups) {
        const struct ranked_column *groups = inspection->groups.column;
        advice->groups = max_size(groups->level_count, groups->column->levels.count);
        advice->groups_reward_training =
            !inspection->groups.shows_in_inputs && inspection->groups.share >= LARGE_GROUP_SHARE;
        if (advice->has_copies && !check_copies_across_groups(inspection, advice, error))
            return false;
    }
    return ((!seeks_column || !by_groups || explain_groups(inspection, notes)) &&
            (!seeks_column || advice->kind != SPLIT_TIME || explain_time(inspection, notes)) &&
            (!advice->seeks_copies || !advice->has_copies || by_groups ||
             explain_copies(inspection, notes))) ||
           error_no_memory(error);
}

/* Groups and stretches of time hold their near copies already. */
static bool seek_near_copies(const struct inspection *inspection, struct split_advice *advice,
                             struct texts *notes, struct error *error)
{
    if (advice->kind != SPLIT_RANDOM || !advice->seeks_copies)
        return true;
    if (!find_near_copies(inspection->table, inspection->encoder, &advice->copy_width, error))
        return false;
    advice->has_copies |= advice->copy_width > 0;
    return advice->copy_width == 0 ||
           texts_add(notes, "many rows are near copies of others, so each is held out together "
                            "with those; set `validation.copies_together` to false if new rows "
                            "will be as near to these") ||
           error_no_memory(error);
}

bool advise_split(const struct table *table, const struct encoder *encoder, const bool *ignored,
                  struct split_advice *advice, struct texts *notes, struct error *error)
{
    struct inspection inspection = {table, encoder, column_uses(table, encoder, error),
                                    .wanted = calloc(table->column_count, sizeof(bool))};
    bool ok = inspection.uses && (inspection.wanted || error_no_memory(error));
    if (ok)
        want_columns(&inspection, ignored, advice->column);
    advice->groups = table->rows;
    ok = ok && inspect(&inspection, advice, notes, error) &&
         seek_near_copies(&inspection, advice, notes, error);
    free(inspection.uses);
    free(inspection.wanted);
    ranked_sample_clear(&inspection.sample);
    response_close(&inspection.response);
    return ok;
}
