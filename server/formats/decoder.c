#define ZLIB_CONST
#include "server/formats/decoder.h"

#include "core/base/bytes.h"
#include "core/base/numbers.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { PIECE_BYTES = 1 << 16, GZIP_ONLY = 16 };

struct decoder {
    const struct text_file *file;
    piece_taker *take;
    void *context;
    iconv_t converter;
    struct bytes waiting; /* for the converter, which may stop in mid-character */
    size_t converted;
    bool started;
};

static enum flow flow_of(bool ok)
{
    return ok ? FLOW_MORE : FLOW_FAILED;
}

static enum flow deliver(struct decoder *decoder, struct span piece, struct error *error)
{
    if (!decoder->started && span_starts(piece, "\xef\xbb\xbf"))
        piece = (struct span){piece.text + 3, piece.size - 3};
    decoder->started |= piece.size > 0;
    return piece.size ? decoder->take(decoder->context, piece, error) : FLOW_MORE;
}

static bool wrong_charset(const struct decoder *decoder, struct error *error)
{
    return error_set(error, ERROR_UNREADABLE, "wrong_charset",
                     "byte %zu is not text in the declared charset %s", decoder->converted + 1,
                     decoder->file->charset);
}

static enum flow convert(struct decoder *decoder, struct span piece, struct error *error)
{
    if (!decoder->file->charset)
        return deliver(decoder, piece, error);
    bytes_put(&decoder->waiting, piece.text, piece.size);
    if (decoder->waiting.failed)
        return flow_of(error_no_memory(error));
    char *next = (char *)decoder->waiting.data;
    size_t left = decoder->waiting.size;
    enum flow flow = FLOW_MORE;
    int stop = E2BIG;
    while (flow == FLOW_MORE && stop == E2BIG) {
        char text[PIECE_BYTES / 4], *out = text;
        size_t room = sizeof text;
        stop = iconv(decoder->converter, &next, &left, &out, &room) == (size_t)-1 ? errno : 0;
        flow = deliver(decoder, (struct span){text, sizeof text - room}, error);
    }
    decoder->converted += decoder->waiting.size - left;
    memmove(decoder->waiting.data, next, left);
    decoder->waiting.size = left;
    return flow == FLOW_MORE && stop == EILSEQ ? flow_of(wrong_charset(decoder, error)) : flow;
}

static enum flow inflate_members(struct decoder *decoder, z_stream *stream, struct error *error)
{
    struct span bytes = decoder->file->bytes;
    const Bytef *end = (const Bytef *)bytes.text + bytes.size;
    stream->next_in = (const Bytef *)bytes.text;
    for (size_t total = 0;;) {
        char piece[PIECE_BYTES];
        stream->avail_in = (uInt)min_size((size_t)(end - stream->next_in), UINT_MAX);
        stream->next_out = (Bytef *)piece;
        stream->avail_out = sizeof piece;
        int status = inflate(stream, Z_NO_FLUSH);
        if (status != Z_OK && status != Z_STREAM_END)
            return flow_of(error_set(error, ERROR_UNREADABLE, "bad_gzip",
                                     "the gzip data is damaged: %s",
                                     stream->msg ? stream->msg : "it ends too early"));
        size_t size = sizeof piece - stream->avail_out;
        total += size;
        if (!require_inflated_size(total, decoder->file->limits, error))
            return FLOW_FAILED;
        enum flow flow = convert(decoder, (struct span){piece, size}, error);
        if (flow != FLOW_MORE || (status == Z_STREAM_END && stream->next_in == end))
            return flow;
        if (status == Z_STREAM_END)
            inflateReset(stream);
    }
}

static enum flow unpack(struct decoder *decoder, struct error *error)
{
    struct span bytes = decoder->file->bytes;
    enum flow flow = FLOW_MORE;
    if (span_starts(bytes, "\x1f\x8b")) {
        z_stream stream = {0};
        if (inflateInit2(&stream, GZIP_ONLY + MAX_WBITS) != Z_OK)
            return flow_of(error_no_memory(error));
        flow = inflate_members(decoder, &stream, error);
        inflateEnd(&stream);
        return flow;
    }
    for (size_t at = 0; flow == FLOW_MORE && at < bytes.size; at += PIECE_BYTES)
        flow = convert(
            decoder, (struct span){bytes.text + at, min_size(PIECE_BYTES, bytes.size - at)}, error);
    return flow;
}

enum flow decode_file(const struct text_file *file, piece_taker *take, void *context,
                      struct error *error)
{
    struct decoder decoder = {.file = file, .take = take, .context = context};
    if (!file->charset)
        return unpack(&decoder, error);
    decoder.converter = iconv_open("UTF-8", file->charset);
    if (decoder.converter == (iconv_t)-1)
        return flow_of(error_at(error, "/charset",
                                "there is no charset \"%s\"; use a name that iconv knows, such as "
                                "windows-1252, latin1, utf-16 or shift_jis",
                                file->charset));
    enum flow flow = unpack(&decoder, error);
    if (flow == FLOW_MORE && decoder.waiting.size)
        flow = flow_of(wrong_charset(&decoder, error));
    iconv_close(decoder.converter);
    free(decoder.waiting.data);
    return flow;
}
