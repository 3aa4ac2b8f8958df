/* A random split flatters a model when the target clusters by something that the model can
 * recognise, and that new rows will not share. The target clusters by an ordinary category too, so
 * more is needed: inputs that give the level away, very many small levels, or a telling name. */
#include "core/data/groups.h"

#include "core/base/random.h"
#include "core/data/drift.h"

enum {
    MIN_NAMED_GROUPS = 5,
    MIN_GROUPS = 10,
    MIN_FRACTIONAL_GROUPS = 20,
    MANY_GROUPS = 100,
    VERY_MANY_GROUPS = 500,
    MAX_SMALL_GROUP_ROWS = 50,
    MANY_PROFILES = 30,
    PROBES = 64,
    MAX_PROBED_INPUTS = 32,
};
constexpr double SIGNIFICANT_Z = 4.0;
constexpr double MIN_SHARE = 0.05;
constexpr double STRONG_SHARE = 0.1;

bool is_named_as_entity(const struct column *column)
{
    return name_has_word(
        column->name,
        " id uuid guid userid patientid customerid subjectid patient subject subj participant "
        "person user customer client account member employee student player speaker author host "
        "household device machine sensor store shop hospital school company firm session ids ");
}

/* Such a word outweighs an entity's: "store_type", "customer_age", "category_id". */
static bool is_named_as_category(const struct column *column)
{
    return name_has_word(
        column->name,
        " type kind category class segment status level grade size color colour state country "
        "region province county city district borough zone neighborhood neighbourhood zip zipcode "
        "postcode postal education occupation department brand make month week weekday day hour "
        "year age count amount price score rating ");
}

bool may_hold_groups(const struct column *column)
{
    if (column->type == COLUMN_DATE ||
        (column->levels.count && column->levels.count < MIN_NAMED_GROUPS))
        return false;
    return column->type != COLUMN_NUMBER || column->whole ||
           column->levels.count >= MIN_FRACTIONAL_GROUPS;
}

/* How many other rows of the table share the average row's level. The commonest level, which may be
 * a default such as 0, counts for nothing. */
static double mean_companions(const struct ranked_sample *sample,
                              const struct ranked_column *column, size_t *lone_rows)
{
    double pairs = 0;
    for (size_t first = 0, end = 0; first < column->present; first = end) {
        while (end < column->present &&
               column->levels[column->order[end]] == column->levels[column->order[first]])
            end++;
        if (column->levels[column->order[first]] != column->commonest)
            pairs += (double)(end - first) * (double)(end - first - 1);
        *lone_rows += end - first == 1;
    }
    return pairs / (double)column->present / sample->share;
}

/* Whether most rows belong to groups, none of which is a large part of the table. */
static bool repeats(const struct ranked_sample *sample, const struct ranked_column *column)
{
    if (2 * column->present < sample->rows || 4 * column->commonest_rows > column->present)
        return false;
    size_t lone_rows = 0;
    const double companions = mean_companions(sample, column, &lone_rows);
    /* Amounts repeat now and then too. A sample can't tell which rows are alone in the table. */
    const bool may_be_amount =
        column->is_number && column->is_input && !is_named_as_entity(column->column);
    if (sample->share < 0.75)
        return companions >= (may_be_amount ? 2 : 0.7);
    return companions >= 0.7 && (may_be_amount ? 6 : 2) * lone_rows <= column->present;
}

/* The share of the values' variance that lies between neighbouring levels. For ids, which have no
 * order, it is all that lies between levels; for an amount with a smooth effect it is nearly 0. */
static double jump_share(struct response *response, const struct ranked_column *column,
                         const double *values, size_t series)
{
    const struct anova anova =
        anova_of(response, values, series, column->levels, column->level_count);
    if (!column->is_number || anova_share(anova) <= 0)
        return anova_share(anova);
    double jumps = 0, noise = 0, weight = 0;
    for (size_t i = 0; i < series; i++) {
        anova_of(response, values + i * response->rows, 1, column->levels, column->level_count);
        const double *sums = response->sums, *counts = response->counts;
        noise = weight = 0;
        for (size_t level = 1; level < column->level_count; level++) {
            const double precision = 1 / (1 / counts[level] + 1 / counts[level - 1]);
            jumps += precision *
                     pow(sums[level] / counts[level] - sums[level - 1] / counts[level - 1], 2);
            noise += anova.within / (double)(anova.rows - anova.levels);
            weight += 2 * precision;
        }
    }
    return fmin(anova_share(anova), (jumps - noise) / weight / (anova.total / (double)anova.rows));
}

static bool is_constant_within(const struct ranked_column *input,
                               const struct ranked_column *groups)
{
    size_t pairs = 0, changes = 0;
    for (size_t i = 1; i < groups->present; i++) {
        const uint32_t row = groups->order[i], before = groups->order[i - 1];
        if (groups->levels[row] != groups->levels[before])
            continue;
        pairs++;
        changes += input->levels[row] != input->levels[before];
    }
    /* A column that is mostly one value seldom changes anywhere. */
    const double variety = 1 - (double)input->commonest_rows / (double)max_size(input->present, 1);
    return (double)changes < 0.03 * variety * (double)pairs;
}

/* What the other inputs are to a column of groups, by their place in the sample. */
struct relations {
    bool varies[MAX_INSPECTED_COLUMNS];       /* within groups */
    bool is_attribute[MAX_INSPECTED_COLUMNS]; /* of the group, and constant within it */
    bool may_tell[MAX_INSPECTED_COLUMNS];     /* it varies, and not in step with the column */
    size_t attributes;
};

/* A second spelling of a category, or a function of an amount, says nothing about entities. */
static struct relations relate_inputs(const struct ranked_sample *sample, struct response *response,
                                      const struct ranked_column *groups)
{
    struct relations relations = {};
    size_t spellings = 0;
    for (size_t i = sample->target_count; i < sample->column_count; i++) {
        const struct ranked_column *input = &sample->columns[i];
        if (!input->is_input || input == groups)
            continue;
        const double share =
            anova_share(anova_of(response, input->ranks, 1, groups->levels, groups->level_count));
        const bool in_step =
            share > 0.2 && jump_share(response, groups, input->ranks, 1) < share / 3;
        relations.varies[i] = !is_constant_within(input, groups);
        relations.may_tell[i] = relations.varies[i] && !in_step;
        if (relations.varies[i] || in_step)
            continue;
        const bool may_be_spelling = input->level_count == groups->level_count &&
                                     (!input->is_number || input->column->whole);
        relations.is_attribute[i] = !may_be_spelling || spellings++;
        relations.attributes += relations.is_attribute[i];
    }
    return relations;
}

/* Whether the attributes together tell groups apart, as age and height do and a borough does not.
 */
static bool attributes_identify(const struct ranked_sample *sample,
                                const struct ranked_column *groups,
                                const struct relations *relations)
{
    uint64_t profiles[MANY_PROFILES];
    const size_t enough = min_size(MANY_PROFILES, divide_up(2 * groups->level_count, 3));
    size_t count = 0;
    for (size_t i = 0; relations->attributes && i < groups->present && count < enough; i++) {
        const uint32_t row = groups->order[i];
        if (i && groups->levels[row] == groups->levels[groups->order[i - 1]])
            continue;
        uint64_t profile = 0;
        for (size_t j = 0; j < sample->column_count; j++)
            if (relations->is_attribute[j])
                profile = random_bits(profile, sample->columns[j].levels[row]);
        size_t at = 0;
        while (at < count && profiles[at] != profile)
            at++;
        if (at == count)
            profiles[count++] = profile;
    }
    return count >= enough;
}

static size_t nearest_row(const struct ranked_sample *sample, const bool *chosen, size_t probe,
                          double *distances)
{
    memset(distances, 0, sample->rows * sizeof *distances);
    for (size_t i = 0, used = 0; i < sample->column_count && used < MAX_PROBED_INPUTS; i++) {
        if (!chosen[i])
            continue;
        used++;
        const double *ranks = sample->columns[i].ranks, own = ranks[probe];
        if (sample->columns[i].is_number)
            for (size_t row = 0; row < sample->rows; row++)
                distances[row] += (ranks[row] - own) * (ranks[row] - own);
        else
            for (size_t row = 0; row < sample->rows; row++)
                distances[row] += ranks[row] == own ? 0 : 0.25;
    }
    /* Ties go to a row far off in the file, whose neighbours may well share its group. */
    distances[probe] = INFINITY;
    size_t nearest = probe;
    for (size_t i = 0, start = random_bits(0, probe) % sample->rows; i < sample->rows; i++) {
        const size_t row = start + i - (start + i < sample->rows ? 0 : sample->rows);
        nearest = distances[row] < distances[nearest] ? row : nearest;
    }
    return nearest;
}

/* How often the most similar row is of the same group, as with recordings of one speaker. */
static double recognition_rate(const struct ranked_sample *sample, struct response *response,
                               const struct ranked_column *groups, const bool *chosen)
{
    const size_t pairs = groups->present - groups->level_count, step = divide_up(pairs, PROBES);
    size_t probes = 0, hits = 0;
    for (size_t i = 1, seen = 0; i < groups->present; i++) {
        const uint32_t row = groups->order[i], level = groups->levels[row];
        if (level != groups->levels[groups->order[i - 1]] || seen++ % step)
            continue;
        hits += groups->levels[nearest_row(sample, chosen, row, response->spare)] == level;
        if (++probes == PROBES / 4 && !hits)
            break;
    }
    return (double)hits / (double)max_size(probes, 1);
}

static struct anova target_by(struct response *response, const double *values,
                              const struct ranked_column *column)
{
    return anova_of(response, values, response->series, column->levels, column->level_count);
}

/* The share of what the other inputs leave unexplained that goes with the level. */
static double own_share(const struct ranked_sample *sample, struct response *response,
                        const struct ranked_column *column, const struct relations *relations)
{
    response_fit(response, sample, relations->varies);
    return anova_z(target_by(response, response->residuals, column)) < SIGNIFICANT_Z
               ? 0
               : jump_share(response, column, response->residuals, response->series);
}

struct group_finding measure_groups(const struct ranked_sample *sample, struct response *response,
                                    const struct ranked_column *column)
{
    const struct relations relations = relate_inputs(sample, response, column);
    return (struct group_finding){
        column, anova_share(target_by(response, response->values, column)),
        attributes_identify(sample, column, &relations) ||
            recognition_rate(sample, response, column, relations.may_tell) >= 0.5};
}

/* Groups that the model does not see, of under two rows each, matter only if inputs give them away.
 */
static bool is_faint(const struct ranked_sample *sample, const struct ranked_column *column)
{
    return !column->is_input && sample->share == 1 && column->present < 2 * column->level_count;
}

/* Stronger evidence comes later. */
enum evidence { NO_GROUPS, NAME_ALONE, STAND_IN, MANY_SMALL_LEVELS, GIVEN_AWAY, NAME_AND_TARGET };

static enum evidence weigh_unnamed(const struct ranked_sample *sample, struct response *response,
                                   const struct ranked_column *column, bool clusters)
{
    const struct relations relations = relate_inputs(sample, response, column);
    const bool identified = attributes_identify(sample, column, &relations);
    /* Without an id in the file, one of an entity's measurements can stand in for it. */
    if (column->is_number && !column->column->whole)
        return identified && relations.attributes > 1 ? STAND_IN : NO_GROUPS;
    if (identified)
        return GIVEN_AWAY;
    if (!clusters)
        return NO_GROUPS;
    const double rate = recognition_rate(sample, response, column, relations.may_tell);
    if (rate >= 0.85)
        return GIVEN_AWAY;
    const bool many = !is_faint(sample, column) && column->level_count >= MANY_GROUPS &&
                      (column->level_count >= VERY_MANY_GROUPS ||
                       sample->table->rows <= MAX_SMALL_GROUP_ROWS * column->level_count);
    if ((rate < 0.4 && !many) || own_share(sample, response, column, &relations) < STRONG_SHARE)
        return NO_GROUPS;
    return rate < 0.4 ? MANY_SMALL_LEVELS : GIVEN_AWAY;
}

static enum evidence weigh_column(const struct ranked_sample *sample, struct response *response,
                                  const struct ranked_column *column, bool insist)
{
    if (!may_hold_groups(column->column) || column->level_count < MIN_NAMED_GROUPS ||
        is_named_as_category(column->column) || !repeats(sample, column))
        return NO_GROUPS;
    const struct anova anova = target_by(response, response->values, column);
    const bool clusters = anova_share(anova) >= MIN_SHARE && anova_z(anova) >= SIGNIFICANT_Z;
    if (is_named_as_entity(column->column) && (!column->is_number || column->column->whole) &&
        (insist || !is_faint(sample, column))) {
        if (clusters)
            return NAME_AND_TARGET;
        /* Strong inputs can hide an effect that is a large part of the error. */
        const struct relations relations = relate_inputs(sample, response, column);
        return own_share(sample, response, column, &relations) >= STRONG_SHARE ? NAME_AND_TARGET
               : insist                                                        ? NAME_ALONE
                                                                               : NO_GROUPS;
    }
    if (column->level_count < MIN_GROUPS || has_range_of_times(column->column, false) ||
        !(clusters || insist))
        return NO_GROUPS;
    const bool jumps =
        jump_share(response, column, response->values, response->series) >= MIN_SHARE;
    const enum evidence evidence = weigh_unnamed(sample, response, column, jumps);
    return !evidence && insist && !column->is_number ? NAME_ALONE : evidence;
}

/* An id that was passed over, as one that looks like a year is, still names the groups better than
 * the measurement that found them. */
static const struct ranked_column *id_behind(const struct ranked_sample *sample,
                                             const struct ranked_column *found)
{
    if (!found->is_number || found->column->whole)
        return found;
    for (size_t i = sample->target_count; i < sample->column_count; i++) {
        const struct ranked_column *id = &sample->columns[i];
        if ((!id->is_number || id->column->whole) && may_hold_groups(id->column) &&
            id->level_count >= found->level_count &&
            10 * id->level_count <= 11 * found->level_count && is_constant_within(found, id))
            return id;
    }
    return found;
}

struct group_finding find_groups(const struct ranked_sample *sample, struct response *response,
                                 bool insist, size_t min_groups)
{
    const struct ranked_column *best = nullptr;
    double best_score = 0;
    for (size_t i = sample->target_count; i < sample->column_count; i++) {
        const struct ranked_column *column = &sample->columns[i];
        const enum evidence evidence = column->level_count < min_groups
                                           ? NO_GROUPS
                                           : weigh_column(sample, response, column, insist);
        if (!evidence)
            continue;
        /* Of columns that make the same groups, an id is rather text than an attribute's number. */
        const double score = 2 * evidence +
                             anova_share(target_by(response, response->values, column)) +
                             (column->is_number && column->is_input ? 0 : 0.01);
        if (score > best_score + 1e-9) {
            best = column;
            best_score = score;
        }
    }
    return best ? measure_groups(sample, response, id_behind(sample, best))
                : (struct group_finding){};
}
