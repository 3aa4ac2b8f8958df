#include "core/data/prose.h"

#include "core/base/random.h"
#include "core/data/sample.h"
#include "core/data/words.h"

#include <string.h>

enum { MOST_GUESSED_ROWS = 1 << 13, MOST_GUESSED_TERMS = 256, GUESS_SLOTS = 1 << 18 };
enum { FEWEST_PROSE_TERMS = 3 }; /* two words and their pair */

enum { MOST_BINS = 16, SAMPLE_KEY = 4 };

/* Words are easily learnt by heart, which costs more than a faint signal is worth. They must stand
 * so many standard errors above chance, and explain such a share of what other columns leave. */
#define TELLING_Z 4.0
#define TELLING_SHARE 0.03

/* Missing cells have the last. */
static size_t bin_of(double rank, size_t bins)
{
    return isnan(rank) ? bins : min_size((size_t)(rank * (double)bins), bins - 1);
}

/* Subtracts each bin's mean, if they differ by more than chance. */
static void explain_by_bins(double *outcome, const double *ranks, size_t rows, size_t bins)
{
    double sums[MOST_BINS + 1] = {}, counts[MOST_BINS + 1] = {}, total = 0, squares = 0, count = 0;
    for (size_t row = 0; row < rows; row++) {
        if (isnan(outcome[row]))
            continue;
        sums[bin_of(ranks[row], bins)] += outcome[row];
        counts[bin_of(ranks[row], bins)]++;
        total += outcome[row];
        squares += outcome[row] * outcome[row];
        count++;
    }
    double between = -total * total / count, used = 0;
    const double variance = (squares + between) / count;
    for (size_t bin = 0; bin <= bins; bin++) {
        between += sums[bin] * sums[bin] / fmax(counts[bin], 1);
        used += counts[bin] > 0;
    }
    for (size_t row = 0; between > (2 * used + 4) * variance && row < rows; row++)
        outcome[row] -= sums[bin_of(ranks[row], bins)] / fmax(counts[bin_of(ranks[row], bins)], 1);
}

bool explain_outcomes(const struct outcomes *outcomes, const double *cells)
{
    const size_t rows = outcomes->rows, bins = min_size(MOST_BINS, 2 + rows / 50);
    double *ranks = calloc(rows + 1, sizeof *ranks);
    const bool ok = ranks && rank_cells(memcpy(ranks, cells, rows * sizeof *cells), rows);
    for (size_t i = 0; ok && i < outcomes->count; i++)
        explain_by_bins(outcomes->values + i * rows, ranks, rows, bins);
    free(ranks);
    return ok;
}

struct sampled_text {
    size_t row, first, count; /* of its terms, among those of all rows */
};

struct text_sample {
    size_t rows;
    struct sampled_text texts[MOST_GUESSED_ROWS];
    uint32_t order[MOST_GUESSED_ROWS];
    struct bytes hashes;
    struct term_mean {
        float sum, rows;
    } means[GUESS_SLOTS];
};

/* The words of an e-mail address or a UUID have no spaces between them. Nor have those of Chinese,
 * but they are not ASCII. */
static bool reads_as_prose(const char *text, size_t terms)
{
    size_t foreign = 0, size = 0;
    for (; text[size]; size++)
        foreign += (unsigned char)text[size] >= 0xe0;
    return terms >= FEWEST_PROSE_TERMS && (strpbrk(text, " \n") || 6 * foreign > size);
}

/* Predicts each row, in random order, from the means of its terms in the rows before it. If terms
 * mean nothing, the products of those predictions and the outcomes sum to about 0. */
static bool terms_predict(struct text_sample *sample, const double *outcome)
{
    double mean = 0, sum = 0, squares = 0, predicted = 0, variance = 0;
    const double rows = (double)sample->rows;
    for (size_t i = 0; i < sample->rows; i++)
        mean += outcome[sample->texts[i].row] / rows;
    memset(sample->means, 0, sizeof sample->means);
    for (size_t i = 0; i < sample->rows; i++) {
        const struct sampled_text text = sample->texts[sample->order[i]];
        const double value = outcome[text.row] - mean;
        double prediction = 0;
        for (size_t j = text.first; j < text.first + text.count; j++) {
            struct term_mean *term = &sample->means[hashes_in(&sample->hashes)[j] % GUESS_SLOTS];
            prediction += term->sum / (term->rows + 5);
            *term = (struct term_mean){term->sum + (float)value, term->rows + 1};
        }
        prediction /= sqrt((double)text.count + 1);
        sum += prediction * value;
        squares += pow(prediction * value, 2);
        predicted += prediction * prediction;
        variance += value * value / rows;
    }
    /* With a rare class, either estimate of the sum's variance may be too low by chance. */
    return sum > TELLING_Z * sqrt(fmax(squares, predicted * variance)) &&
           sum * sum > TELLING_SHARE * predicted * variance * rows;
}

bool guess_text(struct text_guess *guess, const struct table *table, size_t column,
                const double *cells, const struct outcomes *outcomes, struct error *error)
{
    const size_t rows = outcomes->rows;
    struct text_sample *sample = calloc(1, sizeof *sample);
    if (!sample)
        return error_no_memory(error);
    size_t present = 0, read = 0, prose = 0;
    for (size_t row = 0; row < rows; row++)
        present += !isnan(cells[row]);
    struct sampler sampler = {min_size(present, MOST_GUESSED_ROWS), present};
    struct bytes hashes = {};
    bool ok = true;
    for (size_t row = 0; ok && row < rows; row++) {
        if (isnan(cells[row]) || !sampler_takes(&sampler, SAMPLE_KEY, row))
            continue;
        const char *text = table->text_of(table, column, cells[row], error);
        if (!(ok = text && text_terms(table, text, &hashes, error)))
            break;
        read++;
        prose += reads_as_prose(text, hash_count(&hashes));
        if (!outcomes->count || isnan(outcomes->values[row]))
            continue;
        const size_t count = min_size(hash_count(&hashes), MOST_GUESSED_TERMS);
        sample->texts[sample->rows++] =
            (struct sampled_text){row, hash_count(&sample->hashes), count};
        bytes_put(&sample->hashes, hashes.data, count * sizeof(uint32_t));
    }
    ok = ok && (!sample->hashes.failed || error_no_memory(error));
    *guess = (struct text_guess){.is_prose = ok && 2 * prose > read};
    random_order(random_key(0, RANDOM_PROBE), sample->order, sample->rows);
    /* An address says in many rare words what a postcode or coordinates say better. */
    const bool may_tell =
        guess->is_prose && !name_has_word(table->columns[column].name, " address addr street ");
    for (size_t i = 0; may_tell && !guess->tells && i < outcomes->count; i++)
        guess->tells = terms_predict(sample, outcomes->values + i * rows);
    bytes_clear(&hashes);
    bytes_clear(&sample->hashes);
    free(sample);
    return ok;
}
