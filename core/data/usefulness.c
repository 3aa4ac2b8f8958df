#include "core/data/usefulness.h"

#include "core/base/numbers.h"
#include "core/data/mention.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* In fewer rows, a real quantity is too likely to look like an id. */
enum { ID_MIN_ROWS = 30 };

/* "id", "user_id" and "CustomerId", but not "paid". */
static bool is_named_id(const char *name)
{
    size_t length = strlen(name);
    if (length < 2 || strcasecmp(name + length - 2, "id") != 0)
        return false;
    unsigned char before = length > 2 ? name[length - 3] : ' ';
    return !isalpha(before) || (islower(before) && name[length - 2] == 'I');
}

/* Whole numbers that never repeat, and either count the rows, with gaps where some were taken out,
 * or say so by their name. */
static bool is_numeric_id(const struct table *table, struct profile *profile)
{
    const struct column *column = &table->columns[profile->column];
    double span = column->max - column->min + 1, rows = (double)table->rows;
    if (column->type != COLUMN_NUMBER || !column->whole || column->missing ||
        table->rows < ID_MIN_ROWS || span < rows || (span > 2 * rows && !is_named_id(column->name)))
        return false;
    qsort(profile->sample, profile->sample_count, sizeof *profile->sample, compare_numbers);
    for (size_t i = 1; i < profile->sample_count; i++)
        if (profile->sample[i] == profile->sample[i - 1])
            return false;
    return true;
}

enum flaw column_flaw(const struct table *table, struct profile *profile, size_t min_level_rows)
{
    size_t distinct = profile->min < profile->max ? 2 : 1;
    if (profile->as_levels)
        distinct = profile_levels_met(profile);
    if (!profile->present || (distinct == 1 && !profile->missing))
        return FLAW_CONSTANT;
    if (!profile->as_levels)
        return is_numeric_id(table, profile) ? FLAW_ID : FLAW_NONE;
    bool all_rare = profile_rare_rows(profile, max_size(min_level_rows, 2)) == profile->present;
    return all_rare && !profile->missing ? FLAW_ID : FLAW_NONE;
}

bool flaws_warn(const struct profile *profiles, size_t count, const struct table *table,
                struct texts *warnings)
{
    static const char *const reasons[] = {
        [FLAW_CONSTANT] = "constant or empty in the training rows",
        [FLAW_ID] = "ids, whose values hardly ever repeat",
        [FLAW_TEXT] = "free text or ids",
    };
    bool ok = true;
    for (enum flaw flaw = FLAW_CONSTANT; ok && flaw < FLAW_COUNT; flaw++) {
        struct mention columns = {0};
        for (size_t i = 0; i < count; i++)
            if (profiles[i].flaw == flaw)
                mention_add(&columns, table->columns[profiles[i].column].name);
        ok = !columns.count ||
             texts_add(warnings, "left out of the features as %s: %s; name `features` to choose",
                       reasons[flaw], mention_text(&columns));
    }
    return ok;
}
