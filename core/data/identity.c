#include "core/data/identity.h"

#include "core/base/random.h"

#include <xxhash.h>

enum { MAX_COPIES_IN_SMALL_TABLE = 50 };

static uint64_t hash_number(double number)
{
    uint64_t bits = 0;
    number += 0.0; /* never -0 */
    memcpy(&bits, &number, sizeof bits);
    return isnan(number) ? 1 : bits;
}

uint64_t hash_text(const char *text)
{
    const double number = number_spelled(text);
    return isnan(number) ? XXH3_64bits(text, strlen(text)) : hash_number(number);
}

/* NULL for a column of numbers too, which is no failure. */
static uint64_t *hash_levels(const struct column *column, bool *failed)
{
    if (column_holds_numbers(column))
        return nullptr;
    uint64_t *levels = calloc(column->levels.count + 1, sizeof *levels);
    *failed |= !levels;
    for (size_t i = 0; levels && i < column->levels.count; i++)
        levels[i] = hash_text(column->levels.items[i]);
    return levels;
}

static bool hash_group(const struct table *table, size_t column, const uint64_t *levels,
                       struct range group, double *cells, uint64_t *hashes, struct error *error)
{
    const bool listed = column_is_readable(&table->columns[column]);
    if (!table->read(table, column, group.first, group.count, cells, error))
        return false;
    for (size_t i = 0; i < group.count; i++) {
        uint64_t cell = hash_number(cells[i]);
        if (levels && !isnan(cells[i])) {
            const char *text = listed ? "" : table->text_of(table, column, cells[i], error);
            if (!text)
                return false;
            cell = listed ? levels[(size_t)cells[i]] : hash_text(text);
        }
        hashes[group.first + i] = random_bits(hashes[group.first + i], cell ^ cell >> 32);
    }
    return true;
}

static bool hash_columns(const struct table *table, const size_t *columns, size_t count,
                         uint64_t *hashes, struct error *error)
{
    uint64_t **levels = calloc(count, sizeof *levels);
    double *cells = group_buffer(table, sizeof *cells);
    bool failed = !levels || !cells;
    for (size_t i = 0; !failed && i < count; i++)
        levels[i] = hash_levels(&table->columns[columns[i]], &failed);
    bool ok = !failed || error_no_memory(error);
    for (struct range g = group_at(table, 0); ok && g.count; g = group_after(table, g))
        for (size_t i = 0; ok && i < count; i++)
            ok = hash_group(table, columns[i], levels[i], g, cells, hashes, error);
    for (size_t i = 0; levels && i < count; i++)
        free(levels[i]);
    free(levels);
    free(cells);
    return ok;
}

bool hash_column(const struct table *table, size_t column, uint64_t *hashes, struct error *error)
{
    return hash_columns(table, &column, 1, hashes, error);
}

static uint64_t *hash_encoded(const struct table *table, const struct encoder *encoder,
                              size_t targets, struct error *error)
{
    const size_t inputs = encoder->column_count;
    size_t *columns = calloc(inputs + targets + 1, sizeof *columns), count = 0;
    uint64_t *hashes = calloc(table->rows + 1, sizeof *hashes);
    struct column_index index = {};
    bool ok =
        ((columns && hashes) || error_no_memory(error)) && column_index_open(&index, table, error);
    for (size_t i = 0; ok && i < inputs + targets; i++) {
        columns[count] = column_index_find(&index, i < inputs ? encoder->columns[i].key
                                                              : encoder->targets[i - inputs].key);
        count += columns[count] != NO_COLUMN;
    }
    ok = ok && (!count || hash_columns(table, columns, count, hashes, error));
    column_index_close(&index);
    free(columns);
    if (ok)
        return hashes;
    free(hashes);
    return nullptr;
}

uint64_t *hash_rows(const struct table *table, const struct encoder *encoder, struct error *error)
{
    return hash_encoded(table, encoder, encoder->target_count, error);
}

uint64_t *hash_inputs(const struct table *table, const struct encoder *encoder, struct error *error)
{
    return hash_encoded(table, encoder, 0, error);
}

uint32_t *first_equals(const uint64_t *hashes, size_t count)
{
    size_t size = 2;
    while (size < count + count / 2 + 1)
        size *= 2;
    uint32_t *slots = calloc(size, sizeof *slots); /* places, from 1 */
    uint32_t *firsts = slots ? calloc(count + 1, sizeof *firsts) : nullptr;
    for (size_t i = 0; firsts && i < count; i++) {
        size_t at = hashes[i] & (size - 1);
        while (slots[at] && hashes[slots[at] - 1] != hashes[i])
            at = (at + 1) & (size - 1);
        if (!slots[at])
            slots[at] = (uint32_t)i + 1;
        firsts[i] = slots[at] - 1;
    }
    free(slots);
    return firsts;
}

uint32_t *first_copies(const uint64_t *hashes, size_t count)
{
    const double most = fmax(MAX_COPIES_IN_SMALL_TABLE, sqrt((double)count));
    uint32_t *firsts = first_equals(hashes, count);
    uint32_t *sizes = firsts ? calloc(count + 1, sizeof *sizes) : nullptr;
    if (!sizes) {
        free(firsts);
        return nullptr;
    }
    for (size_t i = 0; i < count; i++)
        sizes[firsts[i]]++;
    for (size_t i = 0; i < count; i++)
        if (sizes[firsts[i]] > most)
            firsts[i] = (uint32_t)i;
    free(sizes);
    return firsts;
}

static int compare_hashes(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

struct row_set row_set_of(uint64_t *hashes, size_t count)
{
    if (count)
        qsort(hashes, count, sizeof *hashes, compare_hashes);
    size_t distinct = 0;
    for (size_t i = 0; i < count; i++)
        if (!distinct || hashes[i] != hashes[distinct - 1])
            hashes[distinct++] = hashes[i];
    return (struct row_set){hashes, distinct};
}

bool row_set_has(struct row_set set, uint64_t hash)
{
    return set.count && bsearch(&hash, set.hashes, set.count, sizeof hash, compare_hashes);
}
