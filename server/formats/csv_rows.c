#define ZLIB_CONST
#include "server/formats/csv_rows.h"

#include "core/base/bytes.h"
#include "core/base/numbers.h"

#include <csv.h>
#include <errno.h>
#include <iconv.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

/* From bytes to text */

enum { PIECE_BYTES = 1 << 16, GZIP_ONLY = 16 };

struct decoder {
    const struct text_file *file;
    text_callback *take;
    void *context;
    iconv_t converter;
    struct bytes waiting; /* for the converter, which may stop in mid-character */
    size_t converted;
    bool started;
};

static enum read_status status_of(bool ok)
{
    return ok ? READ_MORE : READ_FAILED;
}

static enum read_status deliver(struct decoder *decoder, struct span piece, struct error *error)
{
    if (!decoder->started && span_starts(piece, "\xef\xbb\xbf"))
        piece = (struct span){piece.text + 3, piece.size - 3};
    decoder->started |= piece.size > 0;
    return piece.size ? decoder->take(decoder->context, piece, error) : READ_MORE;
}

static bool wrong_charset(const struct decoder *decoder, struct error *error)
{
    return error_set(error, ERROR_UNREADABLE, "wrong_charset",
                     "byte %zu is not text in the declared charset %s", decoder->converted + 1,
                     decoder->file->charset);
}

static enum read_status convert(struct decoder *decoder, struct span piece, struct error *error)
{
    if (!decoder->file->charset)
        return deliver(decoder, piece, error);
    bytes_put(&decoder->waiting, piece.text, piece.size);
    if (decoder->waiting.failed)
        return status_of(error_no_memory(error));
    char *next = (char *)decoder->waiting.data;
    size_t left = decoder->waiting.size;
    enum read_status status = READ_MORE;
    int stop = E2BIG;
    while (status == READ_MORE && stop == E2BIG) {
        char text[PIECE_BYTES / 4], *out = text;
        size_t room = sizeof text;
        stop = iconv(decoder->converter, &next, &left, &out, &room) == (size_t)-1 ? errno : 0;
        status = deliver(decoder, (struct span){text, sizeof text - room}, error);
    }
    decoder->converted += decoder->waiting.size - left;
    memmove(decoder->waiting.data, next, left);
    decoder->waiting.size = left;
    return status == READ_MORE && stop == EILSEQ ? status_of(wrong_charset(decoder, error))
                                                 : status;
}

static enum read_status inflate_members(struct decoder *decoder, z_stream *stream,
                                        struct error *error)
{
    struct span bytes = decoder->file->bytes;
    const Bytef *end = (const Bytef *)bytes.text + bytes.size;
    stream->next_in = (const Bytef *)bytes.text;
    for (size_t total = 0;;) {
        char piece[PIECE_BYTES];
        stream->avail_in = (uInt)min_size((size_t)(end - stream->next_in), UINT_MAX);
        stream->next_out = (Bytef *)piece;
        stream->avail_out = sizeof piece;
        int result = inflate(stream, Z_NO_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END)
            return status_of(error_set(error, ERROR_UNREADABLE, "bad_gzip",
                                       "the gzip data is damaged: %s",
                                       stream->msg ? stream->msg : "it ends too early"));
        size_t size = sizeof piece - stream->avail_out;
        total += size;
        if (!require_inflated_size(total, decoder->file->limits, error))
            return READ_FAILED;
        enum read_status status = convert(decoder, (struct span){piece, size}, error);
        if (status != READ_MORE || (result == Z_STREAM_END && stream->next_in == end))
            return status;
        if (result == Z_STREAM_END)
            inflateReset(stream);
    }
}

static enum read_status unpack(struct decoder *decoder, struct error *error)
{
    struct span bytes = decoder->file->bytes;
    enum read_status status = READ_MORE;
    if (span_starts(bytes, "\x1f\x8b")) {
        z_stream stream = {};
        if (inflateInit2(&stream, GZIP_ONLY + MAX_WBITS) != Z_OK)
            return status_of(error_no_memory(error));
        status = inflate_members(decoder, &stream, error);
        inflateEnd(&stream);
        return status;
    }
    for (size_t at = 0; status == READ_MORE && at < bytes.size; at += PIECE_BYTES)
        status = convert(
            decoder, (struct span){bytes.text + at, min_size(PIECE_BYTES, bytes.size - at)}, error);
    return status;
}

enum read_status decode_file(const struct text_file *file, text_callback *take, void *context,
                             struct error *error)
{
    struct decoder decoder = {.file = file, .take = take, .context = context};
    if (!file->charset)
        return unpack(&decoder, error);
    decoder.converter = iconv_open("UTF-8", file->charset);
    if (decoder.converter == (iconv_t)-1)
        return status_of(
            error_at(error, "/charset",
                     "there is no charset \"%s\"; use a name that iconv knows, such as "
                     "windows-1252, latin1, utf-16 or shift_jis",
                     file->charset));
    enum read_status status = unpack(&decoder, error);
    if (status == READ_MORE && decoder.waiting.size)
        status = status_of(wrong_charset(&decoder, error));
    iconv_close(decoder.converter);
    free(decoder.waiting.data);
    return status;
}

/* From text to rows */

enum {
    OPTIONS = CSV_REPALL_NL | CSV_STRICT_FINI,
    NO_QUOTE = 0xff, /* a byte that UTF-8 never has */
    SHORT_CELL = 32,
    BLOCK_BYTES = 1000, /* by which libcsv's buffer grows */
};

struct splitter {
    struct csv_parser parser;
    const struct read_limits *limits;
    row_callback *take;
    void *context;
    struct error *error;
    enum read_status status;

    struct csv_row row; /* its cells have only sizes until it ends */
    size_t cell_capacity;
    struct bytes text;
    size_t line, skipped_lines;
    bool after_return;
};

static void stop_unless(struct splitter *splitter, bool ok)
{
    if (!ok)
        splitter->status = READ_FAILED;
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
    if (splitter->status != READ_MORE)
        return;
    if (text->capacity - text->size < size + SHORT_CELL || size > splitter->limits->cell_bytes ||
        splitter->row.count == splitter->cell_capacity ||
        splitter->row.count > splitter->limits->columns) {
        stop_unless(splitter, make_room(splitter, size));
        if (splitter->status != READ_MORE)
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
    if (splitter->status != READ_MORE)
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
        splitter->status = splitter->take(splitter->context, row, splitter->error);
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

static enum read_status take_piece(void *context, struct span piece, struct error *error)
{
    struct splitter *splitter = context;
    size_t at = 0;
    for (; at < piece.size && splitter->line <= splitter->skipped_lines; at++) {
        count_line_end(splitter, piece.text[at]);
        splitter->row.line = splitter->line;
    }
    /* Strict parsing keeps a stray quote from swallowing rows. But a quote inside an unquoted
     * cell, as in 5" disk, is harmless, so that one byte is parsed leniently. */
    while (splitter->status == READ_MORE) {
        at += parse(splitter, piece.text + at, piece.size - at, CSV_STRICT);
        if (at == piece.size || splitter->status != READ_MORE)
            break;
        if (csv_error(&splitter->parser) != CSV_EPARSE)
            stop_unless(splitter, error_no_memory(error));
        else if (splitter->parser.quoted)
            stop_unless(splitter, bad_quote(splitter, "with more text after its closing quote"));
        else
            at += parse(splitter, piece.text + at, 1, 0);
    }
    /* Less one, for a closing quote that libcsv has yet to drop. */
    if (splitter->status == READ_MORE && splitter->parser.entry_pos)
        stop_unless(splitter, require_cell_size(splitter, splitter->parser.entry_pos - 1));
    return splitter->status;
}

enum read_status csv_rows_read(const struct text_file *file, struct csv_dialect dialect,
                               row_callback *take, void *context, size_t *empty_after,
                               struct error *error)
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
    splitter.status = decode_file(file, take_piece, &splitter, error);
    if (splitter.status == READ_MORE && csv_fini(&splitter.parser, end_cell, end_row, &splitter))
        stop_unless(&splitter, bad_quote(&splitter, "that is never closed"));
    if (empty_after)
        *empty_after = splitter.row.empty_before;
    csv_free(&splitter.parser);
    free(splitter.row.cells);
    free(splitter.text.data);
    return splitter.status;
}

/* The bytes that a copy takes. Another may follow it directly. */
static size_t csv_row_size(const struct csv_row *row)
{
    return round_up(sizeof *row + row->count * sizeof *row->cells + row->text.size,
                    alignof(struct csv_row));
}

static struct csv_row *csv_row_copy_to(const struct csv_row *row, void *room)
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
    return room ? csv_row_copy_to(row, room) : nullptr;
}

/* Splitting on a second thread */

enum {
    SMALL_FILE_BYTES = 256 << 10, /* is read before a thread would be of use */
    BUFFER_BYTES = 256 << 10,
    BUFFERS = 8,
};

struct row_queue {
    const struct text_file *file;
    struct csv_dialect dialect;
    size_t *empty_after;
    enum read_status status; /* with `error`, how the splitting ended; read after the join */
    struct error error;
    struct bytes buffers[BUFFERS]; /* a ring; each holds copies of rows, end to end */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    size_t filled;  /* buffers so far; the splitter alone writes it, so reads it without the lock */
    size_t emptied; /* likewise, by the consumer */
    bool split_all, stopped;
};

/* Publishes the buffer that was being filled, and waits for the next to be free. */
static enum read_status publish_buffer(struct row_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->filled++;
    pthread_cond_signal(&queue->changed);
    while (queue->filled - queue->emptied == BUFFERS && !queue->stopped)
        pthread_cond_wait(&queue->changed, &queue->lock);
    enum read_status status = queue->stopped ? READ_STOP : READ_MORE;
    pthread_mutex_unlock(&queue->lock);
    return status;
}

static enum read_status enqueue_row(void *context, const struct csv_row *row, struct error *error)
{
    struct row_queue *queue = context;
    const size_t size = csv_row_size(row);
    struct bytes *buffer = &queue->buffers[queue->filled % BUFFERS];
    if (buffer->size > 0 && buffer->size + size > buffer->capacity) {
        if (publish_buffer(queue) != READ_MORE)
            return READ_STOP;
        buffer = &queue->buffers[queue->filled % BUFFERS];
    }
    /* Rows point into their buffer, so only an empty one may grow. */
    if (buffer->size == 0 && bytes_extend(buffer, max_size(size, BUFFER_BYTES)))
        buffer->size = 0;
    void *room = bytes_extend(buffer, size);
    if (!room)
        return status_of(error_no_memory(error));
    csv_row_copy_to(row, room);
    return READ_MORE;
}

static void *split_ahead(void *context)
{
    struct row_queue *queue = context;
    queue->status = csv_rows_read(queue->file, queue->dialect, enqueue_row, queue,
                                  queue->empty_after, &queue->error);
    pthread_mutex_lock(&queue->lock);
    queue->filled++;
    queue->split_all = true;
    pthread_cond_signal(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    return nullptr;
}

static enum read_status take_buffer(struct bytes *buffer, row_callback *take, void *context,
                                    struct error *error)
{
    /* A copy, since the buffer that is being written may share this one's cache line. */
    const struct bytes rows = *buffer;
    enum read_status status = READ_MORE;
    for (size_t at = 0; at < rows.size && status == READ_MORE;) {
        const struct csv_row *row = (const struct csv_row *)(rows.data + at);
        status = take(context, row, error);
        at += csv_row_size(row);
    }
    buffer->size = 0;
    return status;
}

static enum read_status take_all(struct row_queue *queue, row_callback *take, void *context,
                                 struct error *error)
{
    enum read_status status = READ_MORE;
    pthread_mutex_lock(&queue->lock);
    while (status == READ_MORE && (queue->emptied < queue->filled || !queue->split_all)) {
        if (queue->emptied == queue->filled) {
            pthread_cond_wait(&queue->changed, &queue->lock);
            continue;
        }
        pthread_mutex_unlock(&queue->lock);
        status = take_buffer(&queue->buffers[queue->emptied % BUFFERS], take, context, error);
        pthread_mutex_lock(&queue->lock);
        queue->emptied++;
        queue->stopped = status != READ_MORE;
        pthread_cond_signal(&queue->changed);
    }
    pthread_mutex_unlock(&queue->lock);
    return status;
}

enum read_status csv_rows_read_ahead(const struct text_file *file, struct csv_dialect dialect,
                                     row_callback *take, void *context, size_t *empty_after,
                                     struct error *error)
{
    struct row_queue queue = {file, dialect, empty_after, .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
    pthread_t splitter;
    if (file->bytes.size <= SMALL_FILE_BYTES ||
        pthread_create(&splitter, nullptr, split_ahead, &queue) != 0)
        return csv_rows_read(file, dialect, take, context, empty_after, error);
    enum read_status status = take_all(&queue, take, context, error);
    pthread_join(splitter, nullptr);
    /* A fault in splitting lies after every row that was queued, so it counts last. */
    if (status == READ_MORE) {
        status = queue.status;
        if (status == READ_FAILED)
            *error = queue.error;
    }
    for (size_t i = 0; i < BUFFERS; i++)
        free(queue.buffers[i].data);
    pthread_cond_destroy(&queue.changed);
    pthread_mutex_destroy(&queue.lock);
    return status;
}
