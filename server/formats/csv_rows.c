#include "server/formats/csv_rows.h"

#include "core/base/bytes.h"
#include "core/base/numbers.h"

#include <csv.h>
#include <stdlib.h>
#include <string.h>

enum {
    OPTIONS = CSV_REPALL_NL | CSV_STRICT_FINI,
    NO_QUOTE = 0xff, /* a byte that UTF-8 never has */
    SHORT_CELL = 32,
    BLOCK_BYTES = 1000, /* by which libcsv's buffer grows */
};

struct splitter {
    struct csv_parser parser;
    const struct read_limits *limits;
    row_taker *take;
    void *context;
    struct error *error;
    enum flow flow;

    struct csv_row row; /* its cells have only sizes until it ends */
    size_t cell_capacity;
    struct bytes text;
    size_t line, skipped_lines;
    bool after_return;
};

static void stop_unless(struct splitter *splitter, bool ok)
{
    if (!ok)
        splitter->flow = FLOW_FAILED;
}

static bool require_cell_size(const struct splitter *splitter, size_t size)
{
    return size <= splitter->limits->cell_bytes ||
           error_set(splitter->error, ERROR_TOO_LARGE, "cell_too_large",
                     "line %zu has a cell of more than %zu bytes, the limit that --max-cell-bytes "
                     "sets; is a quote left open?",
                     splitter->line, splitter->limits->cell_bytes);
}

/* CR, LF and CR LF each end one line. */
static void count_line_end(struct splitter *splitter, char character)
{
    splitter->line += character == '\r' || (character == '\n' && !splitter->after_return);
    splitter->after_return = character == '\r';
}

static bool make_room(struct splitter *splitter, size_t size)
{
    struct csv_row *row = &splitter->row;
    /* One more cell than the limit may be the nothing after a trailing delimiter. */
    if (!require_cell_size(splitter, size) ||
        !require_column_count(row->count, splitter->limits, splitter->error))
        return false;
    if (row->count == splitter->cell_capacity) {
        struct span *cells = reallocarray(row->cells, 2 * row->count + 32, sizeof *cells);
        if (!cells)
            return error_no_memory(splitter->error);
        row->cells = cells;
        splitter->cell_capacity = 2 * row->count + 32;
    }
    if (!bytes_extend(&splitter->text, size + SHORT_CELL))
        return error_no_memory(splitter->error);
    splitter->text.size -= size + SHORT_CELL;
    return true;
}

static void end_cell(void *data, size_t size, void *context)
{
    struct splitter *splitter = context;
    struct bytes *text = &splitter->text;
    if (splitter->flow != FLOW_MORE)
        return;
    if (text->capacity - text->size < size + SHORT_CELL || size > splitter->limits->cell_bytes ||
        splitter->row.count == splitter->cell_capacity ||
        splitter->row.count > splitter->limits->columns) {
        stop_unless(splitter, make_room(splitter, size));
        if (splitter->flow != FLOW_MORE)
            return;
    }
    /* A fixed size copies faster, and both buffers have the room. */
    if (size <= SHORT_CELL)
        memcpy(text->data + text->size, data, SHORT_CELL);
    else
        memcpy(text->data + text->size, data, size);
    text->size += size;
    splitter->row.cells[splitter->row.count++].size = size;
}

static void count_quoted_lines(struct splitter *splitter)
{
    const struct bytes *text = &splitter->text;
    if (text->size &&
        (memchr(text->data, '\n', text->size) || memchr(text->data, '\r', text->size)))
        for (size_t i = 0; i < text->size; i++)
            count_line_end(splitter, (char)text->data[i]);
    if (splitter->row.count)
        splitter->after_return = false;
}

static bool may_be_space(char character)
{
    return (signed char)character <= ' ';
}

static void end_row(int terminator, void *context)
{
    struct splitter *splitter = context;
    struct csv_row *row = &splitter->row;
    if (splitter->flow != FLOW_MORE)
        return;
    const char *next = (const char *)splitter->text.data;
    row->text = (struct span){next, splitter->text.size};
    size_t filled = 0;
    for (size_t i = 0; i < row->count; i++) {
        struct span cell = {next, row->cells[i].size};
        next += cell.size;
        if (cell.size && (may_be_space(*cell.text) || may_be_space(next[-1])))
            cell = span_trim(cell);
        row->cells[i] = cell;
        filled += cell.size > 0;
    }
    row->filled = filled;
    if (filled)
        splitter->flow = splitter->take(splitter->context, row, splitter->error);
    row->empty_before = filled ? 0 : row->empty_before + row->count;
    count_quoted_lines(splitter);
    count_line_end(splitter, (char)terminator);
    row->count = splitter->text.size = 0;
    row->line = splitter->line;
}

static size_t parse(struct splitter *splitter, const char *text, size_t size, int strictness)
{
    csv_set_opts(&splitter->parser, (unsigned char)(OPTIONS | strictness));
    return csv_parse(&splitter->parser, text, size, end_cell, end_row, splitter);
}

static bool bad_quote(const struct splitter *splitter, const char *fault)
{
    return error_set(splitter->error, ERROR_UNREADABLE, "bad_quote",
                     "line %zu has a quoted cell %s; double each quote inside a quoted cell, or "
                     "pass quote=none if quotes are ordinary text",
                     splitter->line, fault);
}

static enum flow take_piece(void *context, struct span piece, struct error *error)
{
    struct splitter *splitter = context;
    size_t at = 0;
    for (; at < piece.size && splitter->line <= splitter->skipped_lines; at++) {
        count_line_end(splitter, piece.text[at]);
        splitter->row.line = splitter->line;
    }
    /* Strict parsing keeps a stray quote from swallowing rows. But a quote inside an unquoted
     * cell, as in 5" disk, is harmless, so that one byte is parsed leniently. */
    while (splitter->flow == FLOW_MORE) {
        at += parse(splitter, piece.text + at, piece.size - at, CSV_STRICT);
        if (at == piece.size || splitter->flow != FLOW_MORE)
            break;
        if (csv_error(&splitter->parser) != CSV_EPARSE)
            stop_unless(splitter, error_no_memory(error));
        else if (splitter->parser.quoted)
            stop_unless(splitter, bad_quote(splitter, "with more text after its closing quote"));
        else
            at += parse(splitter, piece.text + at, 1, 0);
    }
    /* Less one, for a closing quote that libcsv has yet to drop. */
    if (splitter->flow == FLOW_MORE && splitter->parser.entry_pos)
        stop_unless(splitter, require_cell_size(splitter, splitter->parser.entry_pos - 1));
    return splitter->flow;
}

enum flow csv_rows_read(const struct text_file *file, struct csv_dialect dialect, row_taker *take,
                        void *context, size_t *empty_after, struct error *error)
{
    struct splitter splitter = {.limits = file->limits,
                                .take = take,
                                .context = context,
                                .error = error,
                                .row.line = 1,
                                .line = 1,
                                .skipped_lines = dialect.skipped_lines};
    csv_init(&splitter.parser, OPTIONS);
    csv_set_delim(&splitter.parser, (unsigned char)dialect.delimiter);
    csv_set_quote(&splitter.parser, dialect.quote ? (unsigned char)dialect.quote : NO_QUOTE);
    csv_set_blk_size(&splitter.parser, BLOCK_BYTES);
    splitter.flow = decode_file(file, take_piece, &splitter, error);
    if (splitter.flow == FLOW_MORE && csv_fini(&splitter.parser, end_cell, end_row, &splitter))
        stop_unless(&splitter, bad_quote(&splitter, "that is never closed"));
    if (empty_after)
        *empty_after = splitter.row.empty_before;
    csv_free(&splitter.parser);
    free(splitter.row.cells);
    free(splitter.text.data);
    return splitter.flow;
}

size_t csv_row_size(const struct csv_row *row)
{
    return round_up(sizeof *row + row->count * sizeof *row->cells + row->text.size,
                    _Alignof(struct csv_row));
}

struct csv_row *csv_row_copy_to(const struct csv_row *row, void *room)
{
    struct csv_row *copy = room;
    *copy = *row;
    copy->cells = (struct span *)(copy + 1);
    copy->text.text = memcpy(copy->cells + row->count, row->text.text, row->text.size);
    for (size_t i = 0; i < row->count; i++)
        copy->cells[i] = (struct span){copy->text.text + (row->cells[i].text - row->text.text),
                                       row->cells[i].size};
    return copy;
}

struct csv_row *csv_row_copy(const struct csv_row *row)
{
    void *room = malloc(csv_row_size(row));
    return room ? csv_row_copy_to(row, room) : NULL;
}
