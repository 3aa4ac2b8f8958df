#include "core/data/effects.h"

#include "core/base/random.h"

enum { CLASS_CODES = 3, FITTING_ROUNDS = 3, MAX_EFFECT_BINS = 24, ROWS_PER_BIN = 40 };

static bool is_testable(struct anova anova)
{
    return anova.levels > 1 && anova.rows > anova.levels && anova.total > 0;
}

double anova_share(struct anova anova)
{
    if (!is_testable(anova))
        return 0;
    return 1 - anova.within / (double)(anova.rows - anova.levels) /
                   (anova.total / (double)(anova.rows - 1));
}

/* Paulson's approximation. */
double anova_z(struct anova anova)
{
    if (!is_testable(anova))
        return 0;
    const double between = (double)(anova.levels - 1), within = (double)(anova.rows - anova.levels);
    const double root = cbrt((anova.total - anova.within) / between /
                             (fmax(anova.within, 1e-12 * anova.total) / within));
    const double a = 2 / (9 * between), b = 2 / (9 * within);
    return ((1 - b) * root - (1 - a)) / sqrt(a + b * root * root);
}

bool response_open(struct response *response, const struct ranked_sample *sample, enum task task)
{
    const size_t rows = sample->rows;
    const bool coded = task == TASK_CLASSIFICATION && sample->columns[0].level_count > 2;
    const size_t series = coded ? CLASS_CODES : sample->target_count;
    *response = (struct response){rows,
                                  series,
                                  .values = calloc(series * rows + 1, sizeof(double)),
                                  .residuals = calloc(series * rows + 1, sizeof(double)),
                                  .places = calloc(rows + 1, sizeof(double)),
                                  .bins = calloc(rows + 1, sizeof(uint32_t)),
                                  .spare = calloc(rows + 1, sizeof(double)),
                                  .sums = calloc(rows + 1, sizeof(double)),
                                  .counts = calloc(rows + 1, sizeof(double))};
    for (size_t i = 0; response->values && i < series; i++)
        for (size_t row = 0; row < rows; row++)
            response->values[i * rows + row] =
                coded ? random_uniform(random_key(i, RANDOM_PROBE), sample->columns[0].levels[row])
                      : sample->columns[i].ranks[row];
    for (size_t row = 0; response->places && row < rows; row++)
        response->places[row] = ((double)row + 0.5) / (double)rows;
    return response->values && response->residuals && response->places && response->bins &&
           response->spare && response->sums && response->counts;
}

void response_close(struct response *response)
{
    free(response->values);
    free(response->residuals);
    free(response->places);
    free(response->bins);
    free(response->spare);
    free(response->sums);
    free(response->counts);
    *response = (struct response){};
}

struct anova anova_of(struct response *response, const double *values, size_t series,
                      const uint32_t *levels, size_t level_count)
{
    double *sums = response->sums, *counts = response->counts;
    struct anova anova = {};
    for (size_t i = 0; i < series; i++, values += response->rows) {
        memset(sums, 0, level_count * sizeof *sums);
        memset(counts, 0, level_count * sizeof *counts);
        double sum = 0, squares = 0, explained = 0;
        anova.rows = anova.levels = 0;
        for (size_t row = 0; row < response->rows; row++) {
            if (levels[row] >= level_count)
                continue;
            sums[levels[row]] += values[row];
            counts[levels[row]]++;
            squares += values[row] * values[row];
            anova.rows++;
        }
        for (size_t level = 0; level < level_count; level++) {
            sum += sums[level];
            explained += sums[level] * sums[level] / fmax(counts[level], 1);
            anova.levels += counts[level] > 0;
        }
        const double total = squares - sum * sum / (double)max_size(anova.rows, 1);
        if (total <= 1e-10 * squares) /* a constant, but for rounding */
            continue;
        anova.total += total;
        anova.within += fmax(squares - explained, 0);
    }
    return anova;
}

void response_bin(struct response *response, const struct ranked_column *column, size_t count)
{
    for (size_t row = 0; row < response->rows; row++)
        response->bins[row] =
            (uint32_t)((isnan(column->cells[row]) ? 1 : column->ranks[row]) * (double)count);
}

void response_remove(struct response *response, const uint32_t *levels, size_t level_count)
{
    for (size_t i = 0; i < response->series; i++) {
        double *residuals = response->residuals + i * response->rows;
        if (anova_z(anova_of(response, residuals, 1, levels, level_count)) < 2.5)
            continue;
        for (size_t row = 0; row < response->rows; row++)
            if (levels[row] < level_count)
                residuals[row] -= response->sums[levels[row]] / response->counts[levels[row]];
    }
}

/* Backfitting, with a step function for each number. */
void response_fit(struct response *response, const struct ranked_sample *sample, const bool *chosen)
{
    const size_t rows = response->rows;
    const size_t bins = min_size(MAX_EFFECT_BINS, max_size(4, rows / ROWS_PER_BIN));
    memcpy(response->residuals, response->values, response->series * rows * sizeof(double));
    for (size_t round = 0; round < FITTING_ROUNDS; round++)
        for (size_t i = sample->target_count; i < sample->column_count; i++) {
            const struct ranked_column *column = &sample->columns[i];
            if (chosen[i] && column->is_number && column->level_count > bins) {
                response_bin(response, column, bins);
                response_remove(response, response->bins, bins + 1);
            } else if (chosen[i] && column->level_count <= rows / 5) {
                response_remove(response, column->levels, column->level_count + 1);
            }
        }
}
