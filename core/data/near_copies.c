/* Rows are hashed by their cells in a grid. Where they are spread smoothly, even along a curve, the
 * pairs that share a cell at least double with its width. Near copies show as a range of widths
 * over which the pairs hardly grow. */
#include "core/data/near_copies.h"

#include "core/base/random.h"
#include "core/data/identity.h"
#include "core/data/ranked_sample.h"

enum {
    MAX_MEASUREMENTS = 8, /* each one more may part two copies */
    MIN_MEASURED_VALUES = 100,
    MIN_CLUSTERS = 30,
    MAX_CLUSTER_ROWS = 50,
    WIDTHS = 16, /* each half the one before */
};
constexpr double WIDEST = 0.25;
constexpr double MIN_JOINED_SHARE = 0.1;
constexpr double MAX_GROWTH = 2.2; /* of the pairs, over a fourfold width */

struct measurements {
    size_t count;
    size_t places[MAX_MEASUREMENTS];
};

static bool is_measurement(const struct column *column, enum column_use use)
{
    return use == USE_NUMBER && column->type == COLUMN_NUMBER && column->max > column->min &&
           (!column->levels.count || column->levels.count >= MIN_MEASURED_VALUES);
}

/* In a wide table, takes them from all over. */
static bool choose_measurements(struct measurements *chosen, const struct table *table,
                                const struct encoder *encoder, struct error *error)
{
    enum column_use *uses = column_uses(table, encoder, error);
    if (!uses)
        return false;
    size_t count = 0;
    for (size_t i = 0; i < table->column_count; i++)
        count += is_measurement(&table->columns[i], uses[i]);
    chosen->count = 0;
    for (size_t i = 0, seen = 0; i < table->column_count; i++)
        if (is_measurement(&table->columns[i], uses[i]) &&
            ++seen * MAX_MEASUREMENTS > chosen->count * count)
            chosen->places[chosen->count++] = i;
    free(uses);
    return true;
}

static void mix_cells(const struct table *table, size_t place, const double *cells, size_t count,
                      double width, size_t grid, uint64_t *hashes)
{
    const struct column *column = &table->columns[place];
    const double shift = random_uniform(random_key(grid, RANDOM_SPLIT), place);
    /* Halves, as the range of two finite numbers may not be finite. */
    const double range = column->max / 2 - column->min / 2;
    for (size_t i = 0; i < count; i++) {
        const double cell = (cells[i] / 2 - column->min / 2) / range / width + shift;
        hashes[i] = random_bits(hashes[i], cell >= 0 && cell < 0x1p63 ? (uint64_t)cell + 1 : 0);
    }
}

uint64_t *hash_grid_cells(const struct table *table, const struct encoder *encoder, double width,
                          size_t grid, struct error *error)
{
    struct measurements chosen = {};
    uint64_t *hashes = calloc(table->rows + 1, sizeof *hashes);
    double *cells = group_buffer(table, sizeof *cells);
    bool ok = ((hashes && cells) || error_no_memory(error)) &&
              choose_measurements(&chosen, table, encoder, error);
    for (size_t row = 0; ok && !chosen.count && row < table->rows; row++)
        hashes[row] = random_bits(0, row);
    for (struct range g = group_at(table, 0); ok && g.count; g = group_after(table, g))
        for (size_t i = 0; ok && i < chosen.count; i++)
            if ((ok = table->read(table, chosen.places[i], g.first, g.count, cells, error)))
                mix_cells(table, chosen.places[i], cells, g.count, width, grid, hashes + g.first);
    free(cells);
    if (ok)
        return hashes;
    free(hashes);
    return nullptr;
}

struct copy_search {
    const struct table *table;
    struct measurements chosen;
    struct sample sample;
};

/* For each row of the sample, the first in its cell, to free. NULL if memory ran out. */
static uint32_t *first_in_cells(const struct copy_search *search, double width)
{
    const size_t rows = search->sample.rows;
    uint64_t *hashes = calloc(rows + 1, sizeof *hashes);
    for (size_t i = 0; hashes && i < search->chosen.count; i++) {
        const size_t place = search->chosen.places[i];
        mix_cells(search->table, place, search->sample.columns[place], rows, width, 0, hashes);
    }
    uint32_t *firsts = hashes ? first_equals(hashes, rows) : nullptr;
    free(hashes);
    return firsts;
}

/* The cells of one width that hold several rows. */
struct crowding {
    size_t clusters, joined_rows, largest;
    double pairs;
};

/* Exact copies, which have one of the `originals` before them, do not count. */
static bool measure_crowding(const struct copy_search *search, const uint32_t *originals,
                             double width, struct crowding *crowding)
{
    uint32_t *firsts = first_in_cells(search, width);
    uint32_t *sizes = firsts ? calloc(search->sample.rows + 1, sizeof *sizes) : nullptr;
    for (size_t row = 0; sizes && row < search->sample.rows; row++) {
        if (originals[row] != row)
            continue;
        const size_t before = sizes[firsts[row]]++;
        crowding->pairs += (double)before;
        crowding->clusters += before == 1;
        crowding->joined_rows += before > 0;
        crowding->largest = max_size(crowding->largest, before + 1);
    }
    free(firsts);
    free(sizes);
    return sizes != nullptr;
}

/* Copies make many small clusters. A few are classes that lie apart, or a skewed column's bulk. */
static bool looks_like_copies(const struct crowding *crowding, size_t classes, double share)
{
    return crowding->clusters >= max_size(MIN_CLUSTERS, 3 * classes) &&
           (double)crowding->joined_rows <= MAX_CLUSTER_ROWS * share * (double)crowding->clusters &&
           pow((double)crowding->largest, 2) / 2 <= crowding->pairs / 10;
}

static bool search_widths(const struct copy_search *search, size_t classes, double *width)
{
    /* A sample has both rows of a pair less often than it has one. */
    const double share = (double)search->sample.rows / (double)search->table->rows;
    const double enough = MIN_JOINED_SHARE * share * (double)search->sample.rows;
    struct crowding at[WIDTHS] = {};
    uint32_t *originals = first_in_cells(search, 0x1p-52);
    bool ok = originals != nullptr;
    for (int i = 0; ok && i < WIDTHS && (!i || (double)at[i - 1].joined_rows >= enough); i++) {
        ok = measure_crowding(search, originals, ldexp(WIDEST, -i), &at[i]);
        if (i >= 2 && at[i - 2].pairs <= MAX_GROWTH * at[i].pairs &&
            looks_like_copies(&at[i - 1], classes, share))
            *width = ldexp(WIDEST, 1 - i);
    }
    free(originals);
    return ok;
}

bool find_near_copies(const struct table *table, const struct encoder *encoder, double *width,
                      struct error *error)
{
    struct copy_search search = {.table = table};
    *width = 0;
    if (!choose_measurements(&search.chosen, table, encoder, error))
        return false;
    if (search.chosen.count < 2)
        return true;
    bool *wanted = calloc(table->column_count, sizeof *wanted);
    if (!wanted)
        return error_no_memory(error);
    for (size_t i = 0; i < search.chosen.count; i++)
        wanted[search.chosen.places[i]] = true;
    const bool ok =
        sample_take(&search.sample, table, wanted, error) &&
        (search_widths(&search, encoder->classes.names.count, width) || error_no_memory(error));
    sample_clear(&search.sample);
    free(wanted);
    return ok;
}
