#include "server/formats/csv_layout.h"

#include "core/base/numbers.h"
#include "server/formats/dictionary.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TITLE_ROWS = 30, COMPARED_ROWS = 20, LONGEST_NAME = 1000 };

enum sort { SORT_EMPTY, SORT_MISSING, SORT_WORD, SORT_VALUE };

static struct span cell_in(const struct csv_row *row, size_t column)
{
    return column < row->count ? row->cells[column] : span_of("");
}

static struct cell read_in(const struct csv_row *row, size_t column)
{
    struct cell cell;
    cell_read(cell_in(row, column), &(struct spelling){0}, &(struct habits){0}, &cell);
    return cell;
}

static enum sort sort_in(const struct csv_row *row, size_t column)
{
    enum cell_kind kind = read_in(row, column).kind;
    if (kind == CELL_EMPTY)
        return SORT_EMPTY;
    return kind < CELL_WORD ? SORT_MISSING : kind == CELL_WORD ? SORT_WORD : SORT_VALUE;
}

/* What the column mostly holds below a row. */
static enum sort sort_below(const struct csv_sample *sample, size_t row, size_t column)
{
    size_t counts[SORT_VALUE + 1] = {0};
    for (size_t i = row + 1; i < min_size(sample->count, row + 1 + COMPARED_ROWS); i++)
        if (!csv_row_is_remark(sample->rows[i], sample->width))
            counts[sort_in(sample->rows[i], column)]++;
    if (!counts[SORT_WORD] && !counts[SORT_VALUE])
        return SORT_EMPTY;
    return counts[SORT_VALUE] >= counts[SORT_WORD] ? SORT_VALUE : SORT_WORD;
}

static bool has_no_values(const struct csv_row *row)
{
    for (size_t i = 0; i < row->count; i++)
        if (sort_in(row, i) == SORT_VALUE)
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

static bool is_hashed(const struct csv_row *row)
{
    return span_starts(row->cells[0], "# ");
}

/* A header has names alone, and more of them than any row above it has cells. The first may be
 * absent, above an index. Returns the count of rows if there is no such row. */
static size_t find_full_header(const struct csv_sample *sample)
{
    size_t fullest = 0, found = sample->count;
    for (size_t i = 0; i < sample->count; i++)
        if (sample->rows[i]->count <= sample->width && !is_hashed(sample->rows[i]))
            fullest = max_size(fullest, sample->rows[i]->filled);
    size_t most_above = 0;
    for (size_t i = 0; i < min_size(sample->count, MOST_TITLE_ROWS); i++) {
        const struct csv_row *row = sample->rows[i];
        if (is_hashed(row) || csv_row_is_remark(row, sample->width))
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
    bool lone_words = row->filled == 1 && sort_in(row, 0) == SORT_WORD;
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
        enum sort sort = sort_in(row, i);
        values += sort == SORT_VALUE;
        if (sort != SORT_WORD)
            continue;
        names_above_values += sort_below(sample, index, i) == SORT_VALUE;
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
        enum sort below = row->cells[i].size ? sort_below(sample, index, i) : SORT_EMPTY;
        units += below == SORT_VALUE && sort_in(row, i) == SORT_WORD;
        dashes += below == SORT_VALUE && span_is(row->cells[i], "-");
        texts += below == SORT_WORD && !span_is(row->cells[i], "-");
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
    struct dictionary taken = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < layout->width; i++) {
        struct span name = header ? cell_in(header, i) : span_of("");
        if (header && !i && is_hashed(header) && name.size > 2) /* as numpy.savetxt writes it */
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
    *layout = (struct csv_layout){0};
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
