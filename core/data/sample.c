#include "core/data/sample.h"

#include "core/base/random.h"
#include "core/base/variance.h"
#include "core/data/vocabulary.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

enum { MOST_CELLS = 1 << 20, FEWEST_ROWS = 64, MOST_ROWS = 1 << 15, MOST_GROUPS = 64 };
enum { SAMPLE_KEY = 2 };

/* So that no one pair of neighbours can make a column look rough. */
constexpr double MOST_CHI_SQUARE = 9.0;

bool sampler_takes(struct sampler *sampler, uint64_t key, size_t row)
{
    bool taken = random_uniform(key, row) * (double)sampler->left < (double)sampler->wanted;
    sampler->left--;
    sampler->wanted -= taken;
    return taken;
}

static bool take_group(struct sample *sample, const struct table *table, struct range group,
                       struct sampler *sampler, struct error *error)
{
    double *cells = group_buffer(table, sizeof *cells);
    size_t *taken = group_buffer(table, sizeof *taken), count = 0;
    bool ok = (cells && taken) || error_no_memory(error);
    for (size_t i = 0; ok && i < group.count; i++)
        if (sampler_takes(sampler, SAMPLE_KEY, group.first + i))
            taken[count++] = i;
    for (size_t column = 0; ok && count && column < table->column_count; column++) {
        if (!sample->columns[column])
            continue;
        ok = table->read(table, column, group.first, group.count, cells, error);
        for (size_t i = 0; ok && i < count; i++)
            sample->columns[column][sample->rows + i] = cells[taken[i]];
    }
    sample->rows += count;
    free(cells);
    free(taken);
    return ok;
}

bool sample_take(struct sample *sample, const struct table *table, const bool *wanted,
                 struct error *error)
{
    size_t width = 0, candidates = 0;
    for (size_t i = 0; i < table->column_count; i++)
        width += wanted[i];
    const size_t step =
        table->group_rows * divide_up(divide_up(table->rows, table->group_rows), MOST_GROUPS);
    for (size_t first = 0; width && first < table->rows; first += step)
        candidates += group_at(table, first).count;
    const size_t affordable = max_size(MOST_CELLS / max_size(width, 1), FEWEST_ROWS);
    const size_t rows = min_size(candidates, min_size(affordable, MOST_ROWS));
    *sample = (struct sample){.columns = calloc(table->column_count + 1, sizeof *sample->columns),
                              .cells = calloc(width * rows + 1, sizeof *sample->cells)};
    if (!sample->columns || !sample->cells)
        return error_no_memory(error);
    for (size_t i = 0, next = 0; i < table->column_count; i++)
        if (wanted[i])
            sample->columns[i] = sample->cells + rows * next++;
    struct sampler sampler = {rows, candidates};
    for (size_t first = 0; rows && first < table->rows; first += step)
        if (!take_group(sample, table, group_at(table, first), &sampler, error))
            return false;
    return true;
}

void sample_clear(struct sample *sample)
{
    free(sample->columns);
    free(sample->cells);
}

bool runs_find(struct runs *runs, const double *cells, size_t count)
{
    *runs = (struct runs){.items = reallocarray(nullptr, count + 1, sizeof *runs->items),
                          .cells = reallocarray(nullptr, count + 1, sizeof *runs->cells)};
    if (!runs->items || !runs->cells)
        return false;
    for (size_t row = 0; row < count; row++)
        if (!isnan(cells[row]))
            runs->cells[runs->rows++] = (struct numbered_cell){cells[row], row};
    qsort(runs->cells, runs->rows, sizeof *runs->cells, compare_numbers);
    for (size_t i = 0; i < runs->rows; i++) {
        if (!i || runs->cells[i].value != runs->cells[i - 1].value)
            runs->items[runs->count++] = (struct run_of_value){runs->cells[i].value, i, 0};
        runs->items[runs->count - 1].rows++;
    }
    return true;
}

void runs_clear(struct runs *runs)
{
    free(runs->items);
    free(runs->cells);
}

double rank_of_run(const struct runs *runs, const struct run_of_value *run)
{
    return ((double)run->first + (double)run->rows / 2) / (double)runs->rows;
}

bool rank_cells(double *cells, size_t count)
{
    struct runs runs;
    bool ok = runs_find(&runs, cells, count);
    for (const struct run_of_value *run = runs.items; ok && run < runs.items + runs.count; run++)
        for (size_t i = run->first; i < run->first + run->rows; i++)
            cells[runs.cells[i].row] = rank_of_run(&runs, run);
    runs_clear(&runs);
    return ok;
}

static struct running_variance moments_of(const struct runs *runs, size_t run,
                                          const double *outcome)
{
    struct running_variance moments = {};
    const struct numbered_cell *cells = runs->cells + runs->items[run].first;
    for (size_t i = 0; i < runs->items[run].rows; i++)
        if (!isnan(outcome[cells[i].row]))
            variance_add(&moments, outcome[cells[i].row], 1);
    return moments;
}

/* Von Neumann's successive differences, between the means of the values that repeat. */
static void add_roughness(struct relation *relation, const struct runs *runs, const double *outcome,
                          double noise, double variance)
{
    struct running_variance last = {};
    double pairs = 0, weights = 0, excess = 0, chi_square = 0;
    for (size_t i = 0; i < runs->count; i++) {
        const struct running_variance next = moments_of(runs, i, outcome);
        if (next.weight < 2)
            continue;
        if (last.weight) {
            const double weight = 1 / (1 / last.weight + 1 / next.weight);
            const double gap = weight * pow(next.mean - last.mean, 2);
            /* Some values have noisier outcomes than most. */
            const double chance =
                fmax(noise, (last.squares + next.squares) / (last.weight + next.weight - 2));
            excess += gap - chance;
            chi_square += fmin(gap / chance, MOST_CHI_SQUARE);
            weights += weight;
            pairs++;
        }
        last = next;
    }
    if (!pairs)
        return;
    relation->rough += excess / weights / 2 / variance;
    relation->rough_z = fmax(relation->rough_z, (chi_square - pairs) / sqrt(3 * pairs));
}

void relation_add(struct relation *relation, const struct runs *runs, const double *outcome)
{
    struct running_variance means = {}, ranks = {};
    double within = 0, products = 0, values = 0;
    for (size_t i = 0; i < runs->count; i++) {
        const struct running_variance run = moments_of(runs, i, outcome);
        if (!run.weight)
            continue;
        const double rank = rank_of_run(runs, &runs->items[i]);
        variance_add(&means, run.mean, run.weight);
        variance_add(&ranks, rank, run.weight);
        products += run.weight * run.mean * rank;
        within += run.squares;
        values++;
    }
    const double total = within + means.squares;
    if (values < 2 || means.weight <= values || !isnormal(total))
        return;
    const double variance = total / means.weight;
    const double noise = fmax(within / (means.weight - values), 1e-9 * variance);
    const double between = means.squares - (values - 1) * noise;
    const double covariance = products - means.weight * means.mean * ranks.mean;
    relation->total++;
    relation->between += between / total;
    relation->linear += (covariance * covariance / ranks.squares - noise) / total;
    const double error = sqrt(2 * (values - 1) * means.weight / (means.weight - values));
    relation->between_z = fmax(relation->between_z, between / noise / error);
    add_roughness(relation, runs, outcome, noise, variance);
}

bool name_has_word(const char *name, const char *words)
{
    const unsigned char *next = (const unsigned char *)name;
    while (*next) {
        char word[24] = " ";
        size_t size = 1;
        for (bool ended = false; !ended && isalpha(*next); next++) {
            if (size < sizeof word - 2)
                word[size++] = (char)tolower(*next);
            ended = islower(*next) && isupper(next[1]);
        }
        word[size] = ' ';
        if (size > 1 && strstr(words, word))
            return true;
        next += size == 1;
    }
    return false;
}
