#include "core/data/word_counts.h"

#include "core/data/sample.h"

enum { SAMPLE_KEY = 3 };

/* A sample of rows is enough to find the commonest terms, and its counts fit 16 bits. */
enum { MOST_COUNTED_ROWS = UINT16_MAX, TERM_HASHES = 1 << TERM_HASH_BITS };

struct term_counts {
    size_t rows;
    uint16_t *rows_with;  /* by hash */
    struct bytes met;     /* the hashes whose count is not 0 */
    size_t *terms_having; /* each count of rows */
};

static void add_terms(struct term_counts *counts, const struct bytes *hashes)
{
    counts->rows++;
    for (size_t i = 0; i < hash_count(hashes); i++)
        if (!counts->rows_with[hashes_in(hashes)[i]]++)
            BYTES_PUT(&counts->met, hashes_in(hashes)[i]);
}

static bool count_terms(struct term_counts *counts, const struct table *table, size_t column,
                        const struct split *split, struct error *error)
{
    struct sampler sampler = {min_size(split->training_rows, MOST_COUNTED_ROWS),
                              split->training_rows};
    struct bytes hashes = {};
    double *cells = group_buffer(table, sizeof *cells);
    bool ok = cells || error_no_memory(error);
    for (struct range g = group_at(table, 0); ok && g.count; g = group_after(table, g)) {
        ok = table->read(table, column, g.first, g.count, cells, error);
        for (size_t i = 0; ok && i < g.count; i++)
            if (split_trains(split, g.first + i) &&
                sampler_takes(&sampler, SAMPLE_KEY, g.first + i) &&
                (ok = cell_terms(table, column, cells[i], &hashes, error)))
                add_terms(counts, &hashes);
    }
    free(cells);
    bytes_clear(&hashes);
    return ok && (!counts->met.failed || error_no_memory(error));
}

/* At least 1. Adam moves a rare term as far as a common one, so the inverse document frequency is
 * softened, and a term of very few rows is discounted. */
static float term_weight(double rows_with, double rows)
{
    return (float)(sqrt(1 + log((rows + 1) / (rows_with + 1))) * 2 * rows_with / (rows_with + 1));
}

/* Of the rarest that are kept, the first met get what room is left. If no term repeats, none would
 * come again. */
static bool choose_terms(struct lexicon *lexicon, const struct term_counts *counts, size_t most)
{
    const uint32_t *met = hashes_in(&counts->met);
    for (size_t i = 0; i < hash_count(&counts->met); i++)
        counts->terms_having[counts->rows_with[met[i]]]++;
    size_t fewest_rows = MOST_COUNTED_ROWS, room = most;
    const size_t least = counts->terms_having[1] < hash_count(&counts->met) ? 1 : 2;
    while (fewest_rows > least && counts->terms_having[fewest_rows] < room)
        room -= counts->terms_having[fewest_rows--];
    if (!(lexicon->terms = calloc(most + 1, sizeof *lexicon->terms)))
        return false;
    for (size_t i = 0; i < hash_count(&counts->met); i++) {
        const size_t rows = counts->rows_with[met[i]];
        if (rows < fewest_rows || (rows == fewest_rows && !room))
            continue;
        room -= rows == fewest_rows;
        lexicon->terms[lexicon->count++] =
            (struct term){met[i], term_weight((double)rows, (double)counts->rows)};
        lexicon->mean_terms += (double)rows / (double)counts->rows;
    }
    qsort(lexicon->terms, lexicon->count, sizeof *lexicon->terms, compare_terms);
    return true;
}

bool lexicon_fit(struct lexicon *lexicon, const struct table *table, size_t column,
                 const struct split *split, size_t most, struct error *error)
{
    struct term_counts counts = {.rows_with = calloc(TERM_HASHES, sizeof *counts.rows_with),
                                 .terms_having = calloc(MOST_COUNTED_ROWS + 1, sizeof(size_t))};
    const bool ok = ((counts.rows_with && counts.terms_having) || error_no_memory(error)) &&
                    count_terms(&counts, table, column, split, error) &&
                    (choose_terms(lexicon, &counts, most) || error_no_memory(error));
    free(counts.rows_with);
    free(counts.terms_having);
    bytes_clear(&counts.met);
    return ok;
}
