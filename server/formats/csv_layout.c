#include "server/formats/csv_layout.h"

#include "core/base/numbers.h"
#include "server/formats/cell.h"
#include "server/formats/dictionary.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

/* The delimiter */

enum { SAMPLE_BYTES = 1 << 18, FEWEST_ROWS = 8, HEADER_ROWS = 30 };

/* A comma is the likeliest to lie inside cells, so it loses a tie unless it gives far more. */
static const char delimiters[] = "\t;|,";

/* What the start of the file shows. */
struct file_start {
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

static enum read_status inspect_start(void *context, struct span piece, struct error *error)
{
    struct file_start *start = context;
    if (!start->skipped_lines && !require_no_other_format(piece, error))
        return READ_FAILED;
    struct span line = {piece.text, 0};
    while (line.size < piece.size && !strchr("\r\n", piece.text[line.size]))
        line.size++;
    /* UTF-16 has a NUL or a byte-order mark in its first two bytes. */
    bool has_nul = line.size < min_size(piece.size, 2) && !piece.text[line.size];
    if (has_nul || span_starts(piece, "\xff\xfe") || span_starts(piece, "\xfe\xff")) {
        span_require_utf8((struct span){piece.text, line.size + has_nul}, 1, error);
        return READ_FAILED;
    }
    if (line.size == 5 && span_is((struct span){line.text, 4}, "sep="))
        start->hint = line.text[4];
    for (size_t i = 0; delimiters[i]; i++)
        start->has[i] = start->skipped_lines || memchr(piece.text, delimiters[i], piece.size);
    return READ_STOP;
}

bool csv_row_is_remark(const struct csv_row *row, size_t width)
{
    struct span first = row->cells[0];
    if (span_starts(first, "```"))
        return row->count == 1;
    return span_starts(first, "#") && row->count != width &&
           (row->count == 1 || span_starts(first, "# "));
}

static void csv_sample_clear(struct csv_sample *sample)
{
    for (size_t i = 0; i < sample->count; i++)
        free(sample->rows[i]);
    *sample = (struct csv_sample){};
}

static enum read_status keep_row(void *context, const struct csv_row *row, struct error *error)
{
    struct csv_sample *sample = context;
    if (!(sample->rows[sample->count] = csv_row_copy(row))) {
        (void)error_no_memory(error);
        return READ_FAILED;
    }
    sample->count++;
    for (size_t i = 0; i < row->count; i++)
        sample->bytes += row->cells[i].size + 1;
    bool enough = sample->bytes > SAMPLE_BYTES && sample->count >= FEWEST_ROWS;
    return enough || sample->count == SAMPLE_ROWS ? READ_STOP : READ_MORE;
}

/* Sets the width, and returns the share of the rows that have it. One cell is a table's width only
 * if the first row has no more, since titles and remarks look the same. */
static double measure_width(struct csv_sample *sample)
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
    *error = (struct error){};
    sample->is_whole_file =
        csv_rows_read(file, sample->dialect, keep_row, sample, nullptr, error) == READ_MORE;
    double share = measure_width(sample);
    find_known_row(sample, names);
    if (sample->count > 1 && is_one_column_of_decimals(sample))
        return -1;
    /* A wrong delimiter trips over quotes, and the right one over a limit. */
    if (error->kind)
        share = error->kind == ERROR_TOO_LARGE && !sample->count ? 0.01 : share * 0.99;
    return (double)sample->known + share;
}

static void choose_delimiter(struct csv_sample *best, const struct text_file *file,
                             const struct file_start *start, struct name_test names,
                             struct error *error)
{
    struct csv_dialect dialect = best->dialect;
    double best_score = -1;
    for (size_t i = 0; delimiters[i]; i++) {
        /* The comma is always tried, for a file of one column. */
        bool is_comma = delimiters[i] == ',';
        if (!start->has[i] && !is_comma)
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

/* It has at least one row. Call csv_sample_clear even if this fails. */
static bool csv_sample_take(struct csv_sample *sample, const struct text_file *file,
                            const struct csv_options *options, struct name_test names,
                            struct error *error)
{
    struct file_start start = {.skipped_lines =
                                   options->skip_rows == UNSET ? 0 : (size_t)options->skip_rows};
    *sample = (struct csv_sample){.dialect = {.quote = '"', .skipped_lines = start.skipped_lines}};
    struct csv_dialect *dialect = &sample->dialect;
    if (decode_file(file, inspect_start, &start, error) == READ_FAILED)
        return false;
    if (start.hint) {
        dialect->delimiter = start.hint;
        dialect->skipped_lines = max_size(dialect->skipped_lines, 1);
    }
    if (!csv_options_characters(options, &dialect->delimiter, &dialect->quote, error))
        return false;
    if (dialect->delimiter)
        try_delimiter(sample, file, names, error);
    else
        choose_delimiter(sample, file, &start, names, error);
    return !error->kind &&
           (sample->count ||
            error_set(error, ERROR_INVALID, "empty_file",
                      "the file has no rows; with curl, send it as --data-binary @FILE"));
}

/* Titles, the header and the names */

enum { MOST_TITLE_ROWS = 30, COMPARED_ROWS = 20, LONGEST_NAME = 1000 };

enum cell_class { CLASS_EMPTY, CLASS_MISSING, CLASS_WORD, CLASS_VALUE };

static struct span cell_in(const struct csv_row *row, size_t column)
{
    return column < row->count ? row->cells[column] : span_of("");
}

static struct cell read_in(const struct csv_row *row, size_t column)
{
    struct cell cell;
    cell_read(cell_in(row, column), &(struct file_format){}, &(struct column_format){}, &cell);
    return cell;
}

static enum cell_class class_in(const struct csv_row *row, size_t column)
{
    enum cell_kind kind = read_in(row, column).kind;
    if (kind == CELL_EMPTY)
        return CLASS_EMPTY;
    return kind < CELL_WORD ? CLASS_MISSING : kind == CELL_WORD ? CLASS_WORD : CLASS_VALUE;
}

/* What the column mostly holds below a row. */
static enum cell_class class_below(const struct csv_sample *sample, size_t row, size_t column)
{
    size_t counts[CLASS_VALUE + 1] = {};
    for (size_t i = row + 1; i < min_size(sample->count, row + 1 + COMPARED_ROWS); i++)
        if (!csv_row_is_remark(sample->rows[i], sample->width))
            counts[class_in(sample->rows[i], column)]++;
    if (!counts[CLASS_WORD] && !counts[CLASS_VALUE])
        return CLASS_EMPTY;
    return counts[CLASS_VALUE] >= counts[CLASS_WORD] ? CLASS_VALUE : CLASS_WORD;
}

static bool has_no_values(const struct csv_row *row)
{
    for (size_t i = 0; i < row->count; i++)
        if (class_in(row, i) == CLASS_VALUE)
            return false;
    return true;
}

static size_t filled_width(const struct csv_row *row)
{
    size_t width = row->count;
    while (!row->cells[width - 1].size)
        width--;
    return width;
}

static bool starts_with_hash(const struct csv_row *row)
{
    return span_starts(row->cells[0], "# ");
}

/* A header has names alone, and more of them than any row above it has cells. The first may be
 * absent, above an index. Returns the count of rows if there is no such row. */
static size_t find_full_header(const struct csv_sample *sample)
{
    size_t fullest = 0, found = sample->count;
    for (size_t i = 0; i < sample->count; i++)
        if (sample->rows[i]->count <= sample->width && !starts_with_hash(sample->rows[i]))
            fullest = max_size(fullest, sample->rows[i]->filled);
    size_t most_above = 0;
    for (size_t i = 0; i < min_size(sample->count, MOST_TITLE_ROWS); i++) {
        const struct csv_row *row = sample->rows[i];
        if (starts_with_hash(row) || csv_row_is_remark(row, sample->width))
            continue;
        bool full = row->filled + !row->cells[0].size >= fullest;
        bool is_names = row->filled > most_above && has_no_values(row);
        if (full && is_names && row->filled < fullest && found == sample->count)
            found = i; /* unless it holds the groups of a fuller header below */
        else if (full)
            return is_names ? i : found;
        else if (found < sample->count ||
                 (row->filled > 2 && 2 * row->filled > fullest && !has_no_values(row)))
            break;
        most_above = max_size(most_above, row->filled);
    }
    return found;
}

static bool is_title(const struct csv_sample *sample, size_t index)
{
    const struct csv_row *row = sample->rows[index];
    bool lone_words = row->filled == 1 && class_in(row, 0) == CLASS_WORD;
    return csv_row_is_remark(row, sample->width) || (row->count == 1 && sample->width > 1) ||
           (lone_words && sample->width > 1 && index + 1 < sample->count &&
            sample->rows[index + 1]->line > row->line + 1) ||
           (lone_words && sample->width > 2 && !index);
}

static size_t find_first_row(const struct csv_sample *sample, const struct csv_options *options)
{
    if (options->skip_rows != UNSET)
        return 0;
    if (sample->known > 1 || (sample->known && has_no_values(sample->rows[sample->known_row])))
        return sample->known_row;
    size_t first = options->header ? find_full_header(sample) : sample->count;
    if (first < sample->count)
        return first;
    for (first = 0; first + 1 < sample->count && is_title(sample, first);)
        first++;
    return first;
}

/* Years, or the 0, 1, 2 that pandas writes for unnamed columns. */
static bool counts_upwards(const struct csv_row *row)
{
    size_t run = 0;
    double start = 0;
    for (size_t i = 0; i < row->count; i++) {
        struct cell cell = read_in(row, i);
        if (cell.kind < CELL_INTEGER)
            continue;
        start = run ? start : cell.value;
        if (cell.kind != CELL_INTEGER || cell.value != start + (double)run++)
            return false;
    }
    return (start >= 1900 && start < 2100 && run >= 2) || (start == 0 && run >= 3);
}

static bool recurs_below(const struct csv_sample *sample, size_t row, size_t column)
{
    struct span cell = cell_in(sample->rows[row], column);
    for (size_t i = row + 1; cell.size && i < sample->count; i++)
        if (span_equals(cell, cell_in(sample->rows[i], column)))
            return true;
    return false;
}

static bool has_fraction(const struct csv_row *row)
{
    for (size_t i = 0; i < row->count; i++) {
        struct cell cell = read_in(row, i);
        if (cell_is_number(cell.kind) && (cell.kind != CELL_INTEGER || cell.value < 0))
            return true;
    }
    return false;
}

static bool is_header(const struct csv_sample *sample, size_t index, bool has_known_names,
                      struct notes *notes)
{
    const struct csv_row *row = sample->rows[index];
    if (sample->known && sample->known_row == index && (sample->known > 1 || has_no_values(row)))
        return true;
    size_t names_above_values = 0, values = 0, recurring = 0;
    for (size_t i = 0; i < row->count; i++) {
        enum cell_class own = class_in(row, i);
        values += own == CLASS_VALUE;
        if (own != CLASS_WORD)
            continue;
        names_above_values += class_below(sample, index, i) == CLASS_VALUE;
        recurring += recurs_below(sample, index, i);
    }
    if (names_above_values && !values)
        return true;
    bool header = !values && 2 * recurring < row->filled && !has_known_names;
    if (values && index + 1 < sample->count) {
        const struct csv_row *next = sample->rows[index + 1];
        bool numbered = counts_upwards(row) && !counts_upwards(next) &&
                        (has_fraction(next) || read_in(row, row->count - 1).value >= 1900);
        header = numbered || (names_above_values && !recurring);
    }
    if (header)
        note(notes, "line %zu is read as the header; header=false overrides this", row->line);
    else
        note(notes, "line %zu is read as data, not as a header; header=true overrides this",
             row->line);
    return header;
}

/* Words above numbers, and nothing above texts. One word alone may rather be a stray cell. */
static bool is_units_row(const struct csv_sample *sample, size_t index)
{
    const struct csv_row *row = sample->rows[index];
    if (!has_no_values(row))
        return false;
    size_t units = 0, dashes = 0, texts = 0;
    for (size_t i = 0; i < row->count; i++) {
        enum cell_class below = row->cells[i].size ? class_below(sample, index, i) : CLASS_EMPTY;
        units += below == CLASS_VALUE && class_in(row, i) == CLASS_WORD;
        dashes += below == CLASS_VALUE && span_is(row->cells[i], "-");
        texts += below == CLASS_WORD && !span_is(row->cells[i], "-");
    }
    return !texts && units && units + dashes > (row->count == 1);
}

static bool add_name(struct csv_layout *layout, struct dictionary *taken, struct span name,
                     struct notes *notes)
{
    size_t number = layout->names.count + 1;
    g_autofree char *chosen =
        name.size ? g_strndup(name.text, name.size) : g_strdup_printf("c%zu", number);
    char *key = column_key(chosen);
    uint64_t other;
    while (key && dictionary_find(taken, span_of(key), &other)) {
        char *renamed = g_strdup_printf("%s_%zu", chosen, number);
        note(notes, "columns %zu and %zu are both called \"%.80s\", so the second is \"%.90s\"",
             (size_t)other, number, chosen, renamed);
        g_free(chosen);
        free(key);
        chosen = renamed;
        key = column_key(chosen);
    }
    bool ok = key && dictionary_add(taken, span_of(key), number) &&
              texts_add(&layout->names, "%s", chosen) && texts_add(&layout->keys, "%s", key);
    free(key);
    return ok;
}

static bool name_columns(struct csv_layout *layout, struct notes *notes, struct error *error)
{
    const struct csv_row *header = layout->header;
    struct dictionary taken = {};
    bool ok = true;
    for (size_t i = 0; ok && i < layout->width; i++) {
        struct span name = header ? cell_in(header, i) : span_of("");
        if (header && !i && starts_with_hash(header) &&
            name.size > 2) /* as numpy.savetxt writes it */
            name = span_trim((struct span){name.text + 2, name.size - 2});
        ok = (name.size <= LONGEST_NAME ||
              error_set(error, ERROR_INVALID, "name_too_long",
                        "the name of column %zu has more than %d bytes; is the header missing, or "
                        "were the line ends lost (curl -d drops them; use --data-binary)?",
                        i + 1, LONGEST_NAME)) &&
             (add_name(layout, &taken, name, notes) || error_no_memory(error));
    }
    dictionary_clear(&taken);
    return ok;
}

static bool require_utf8_above(const struct csv_sample *sample, size_t end, struct error *error)
{
    for (size_t i = 0; i < end; i++)
        for (size_t j = 0; j < sample->rows[i]->count; j++)
            if (!span_require_utf8(sample->rows[i]->cells[j], sample->rows[i]->line, error))
                return false;
    return true;
}

bool csv_layout_find(struct csv_layout *layout, const struct text_file *file,
                     const struct csv_options *options, struct name_test names, struct notes *notes,
                     struct error *error)
{
    *layout = (struct csv_layout){};
    const struct csv_sample *sample = &layout->sample;
    if (!csv_sample_take(&layout->sample, file, options, names, error))
        return false;
    size_t next = find_first_row(sample, options);
    const struct csv_row *top = sample->rows[next];
    if (next)
        note(notes,
             "the table starts at line %zu, and what is above is left out; `skip_rows` "
             "overrides this",
             top->line);
    if (options->header == UNSET ? is_header(sample, next, names.knows, notes) : options->header) {
        layout->header = sample->rows[next++];
        if (next < sample->count && options->units_row == UNSET && is_units_row(sample, next))
            note(notes, "line %zu is read as units and left out; units_row=false overrides this",
                 sample->rows[next++]->line);
        next += options->units_row == 1;
    }
    if (!require_utf8_above(sample, min_size(next, sample->count), error))
        return false;
    if (next >= sample->count)
        return error_set(error, ERROR_INVALID, "no_rows",
                         "the file has a header but no rows; with curl, send it as --data-binary "
                         "@FILE, since -d drops line ends");
    if (sample->count == 1 && options->header == UNSET && !names.knows &&
        !memchr(file->bytes.text, '\n', file->bytes.size))
        return error_set(
            error, ERROR_INVALID, "no_rows",
            "the file is one line; with curl, send it as --data-binary @FILE, since -d "
            "drops line ends. If it is one row of data, say header=false");
    layout->first_row = sample->rows[next];
    layout->dialect = sample->dialect;
    layout->dialect.skipped_lines = layout->first_row->line - 1;
    layout->width = top->count;
    layout->least_width = layout->header ? filled_width(top) : top->count;
    return require_column_count(filled_width(top), file->limits, error) &&
           name_columns(layout, notes, error);
}

void csv_layout_clear(struct csv_layout *layout)
{
    csv_sample_clear(&layout->sample);
    texts_clear(&layout->names);
    texts_clear(&layout->keys);
}
