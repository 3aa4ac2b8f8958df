#include "server/formats/csv_sample.h"

#include "core/base/numbers.h"
#include "server/formats/number.h"

#include <stdlib.h>
#include <string.h>

enum { SAMPLE_BYTES = 1 << 18, FEWEST_ROWS = 8, HEADER_ROWS = 30 };

/* A comma is the likeliest to lie inside cells, so it loses a tie unless it gives far more. */
static const char delimiters[] = "\t;|,";

/* What the start of the file shows. */
struct glance {
    size_t skipped_lines;
    char hint; /* from Excel's first line, sep=; */
    bool has[sizeof delimiters];
};

static bool require_no_other_format(struct span start, struct error *error)
{
    static const struct {
        const char *start, *name;
    } formats[] = {
        {"PK\x03\x04", "a spreadsheet, npz or other zip file"},
        {"\xd0\xcf\x11\xe0", "a spreadsheet's own file"},
        {"PAR1\x15", "a Parquet file"},
        {"[{\"", "JSON"},
        {"{\"", "JSON"},
    };
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (span_starts(start, formats[i].start))
            return error_set(error, ERROR_UNREADABLE, "not_csv", "this is %s; save it as CSV",
                             formats[i].name);
    return true;
}

static enum flow take_glance(void *context, struct span piece, struct error *error)
{
    struct glance *glance = context;
    if (!glance->skipped_lines && !require_no_other_format(piece, error))
        return FLOW_FAILED;
    struct span line = {piece.text, 0};
    while (line.size < piece.size && !strchr("\r\n", piece.text[line.size]))
        line.size++;
    /* UTF-16 has a NUL or a byte-order mark in its first two bytes. */
    bool has_nul = line.size < min_size(piece.size, 2) && !piece.text[line.size];
    if (has_nul || span_starts(piece, "\xff\xfe") || span_starts(piece, "\xfe\xff")) {
        span_require_utf8((struct span){piece.text, line.size + has_nul}, 1, error);
        return FLOW_FAILED;
    }
    if (line.size == 5 && span_is((struct span){line.text, 4}, "sep="))
        glance->hint = line.text[4];
    for (size_t i = 0; delimiters[i]; i++)
        glance->has[i] = glance->skipped_lines || memchr(piece.text, delimiters[i], piece.size);
    return FLOW_ENOUGH;
}

bool csv_row_is_remark(const struct csv_row *row, size_t width)
{
    struct span first = row->cells[0];
    if (span_starts(first, "```"))
        return row->count == 1;
    return span_starts(first, "#") && row->count != width &&
           (row->count == 1 || span_starts(first, "# "));
}

static enum flow keep_row(void *context, const struct csv_row *row, struct error *error)
{
    struct csv_sample *sample = context;
    if (!(sample->rows[sample->count] = csv_row_copy(row))) {
        (void)error_no_memory(error);
        return FLOW_FAILED;
    }
    sample->count++;
    for (size_t i = 0; i < row->count; i++)
        sample->bytes += row->cells[i].size + 1;
    bool enough = sample->bytes > SAMPLE_BYTES && sample->count >= FEWEST_ROWS;
    return enough || sample->count == SAMPLE_ROWS ? FLOW_ENOUGH : FLOW_MORE;
}

/* Sets the width, and returns the share of the rows that have it. One cell is a table's width only
 * if the first row has no more, since titles and remarks look the same. */
static double measure(struct csv_sample *sample)
{
    size_t most = 0, first_width = sample->count ? sample->rows[0]->count : 1;
    sample->width = 1;
    for (size_t i = 0; i < sample->count && most < sample->count - i; i++) {
        size_t width = sample->rows[i]->count, same = 0;
        for (size_t j = i; j < sample->count; j++)
            same += sample->rows[j]->count == width && !csv_row_is_remark(sample->rows[j], 0);
        bool ends_the_sample = sample->rows[sample->count - 1]->count == width;
        if (width > 1 && same > most &&
            (first_width > 1 || 2 * same > sample->count - i || (ends_the_sample && same > 1))) {
            most = same;
            sample->width = width;
        }
    }
    return sample->count ? (double)most / (double)sample->count : 0;
}

static void find_known_row(struct csv_sample *sample, struct name_test names)
{
    for (size_t i = 0; names.knows && i < min_size(sample->count, HEADER_ROWS); i++) {
        const struct csv_row *row = sample->rows[i];
        size_t known = 0;
        for (size_t j = 0; j < row->count; j++)
            known += names.knows(names.context, row->cells[j]);
        if (known > sample->known) {
            sample->known = known;
            sample->known_row = i;
        }
        if (known > 1 && 2 * known > row->filled)
            break;
    }
}

/* One name above rows such as 1,5 is one column with decimal commas. */
static bool is_one_column_of_decimals(const struct csv_sample *sample)
{
    bool is = sample->dialect.delimiter == ',' && sample->rows[0]->count == 1 &&
              sample->width == 2 && !csv_row_is_remark(sample->rows[0], 2) &&
              sample->rows[1]->line == sample->rows[0]->line + 1;
    for (size_t i = 1; is && i < sample->count; i++)
        for (size_t j = 0; is && j < sample->rows[i]->count; j++) {
            double value;
            enum cell_kind kind = number_read_plain(sample->rows[i]->cells[j], '.', &value);
            is = j < 2 && (kind == CELL_INTEGER || kind == CELL_PADDED);
        }
    return is;
}

/* Scores a delimiter by the known names that it gives, and then by how even the rows are. */
static double try_delimiter(struct csv_sample *sample, const struct text_file *file,
                            struct name_test names, struct error *error)
{
    *error = (struct error){0};
    sample->is_whole_file =
        csv_rows_read(file, sample->dialect, keep_row, sample, NULL, error) == FLOW_MORE;
    double share = measure(sample);
    find_known_row(sample, names);
    if (sample->count > 1 && is_one_column_of_decimals(sample))
        return -1;
    /* A wrong delimiter trips over quotes, and the right one over a limit. */
    if (error->kind)
        share = error->kind == ERROR_TOO_LARGE && !sample->count ? 0.01 : share * 0.99;
    return (double)sample->known + share;
}

static void choose_delimiter(struct csv_sample *best, const struct text_file *file,
                             const struct glance *glance, struct name_test names,
                             struct error *error)
{
    struct csv_dialect dialect = best->dialect;
    double best_score = -1;
    for (size_t i = 0; delimiters[i]; i++) {
        /* The comma is always tried, for a file of one column. */
        bool is_comma = delimiters[i] == ',';
        if (!glance->has[i] && !is_comma)
            continue;
        struct csv_sample sample = {.dialect = dialect};
        struct error failure;
        sample.dialect.delimiter = delimiters[i];
        double score = try_delimiter(&sample, file, names, &failure);
        if (score < 0) {
            csv_sample_clear(&sample);
            sample.dialect = dialect;
            sample.dialect.delimiter = ';';
            score = try_delimiter(&sample, file, names, &failure);
        }
        bool wins_ties = is_comma && (best->width == 1 || sample.width > 2 * best->width);
        if (score > best_score || (wins_ties && score == best_score)) {
            struct csv_sample worse = *best;
            *best = sample;
            sample = worse;
            best_score = score;
            *error = failure;
        }
        csv_sample_clear(&sample);
    }
}

bool csv_sample_take(struct csv_sample *sample, const struct text_file *file,
                     const struct csv_options *options, struct name_test names, struct error *error)
{
    struct glance glance = {.skipped_lines =
                                options->skip_rows == UNSET ? 0 : (size_t)options->skip_rows};
    *sample = (struct csv_sample){.dialect = {.quote = '"', .skipped_lines = glance.skipped_lines}};
    struct csv_dialect *dialect = &sample->dialect;
    if (decode_file(file, take_glance, &glance, error) == FLOW_FAILED)
        return false;
    if (glance.hint) {
        dialect->delimiter = glance.hint;
        dialect->skipped_lines = max_size(dialect->skipped_lines, 1);
    }
    if (!csv_options_characters(options, &dialect->delimiter, &dialect->quote, error))
        return false;
    if (dialect->delimiter)
        try_delimiter(sample, file, names, error);
    else
        choose_delimiter(sample, file, &glance, names, error);
    return !error->kind &&
           (sample->count ||
            error_set(error, ERROR_INVALID, "empty_file",
                      "the file has no rows; with curl, send it as --data-binary @FILE"));
}

void csv_sample_clear(struct csv_sample *sample)
{
    for (size_t i = 0; i < sample->count; i++)
        free(sample->rows[i]);
    *sample = (struct csv_sample){0};
}
