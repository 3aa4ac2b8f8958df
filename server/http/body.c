#include "server/http/body.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MAX_BUFFERED = 128 << 10, /* bounds what a connection can hold in memory */
    FORM_BUFFER_SIZE = 64 << 10,
};

struct body_reader {
    const struct route *route;
    const struct config *config;
    struct error *error;
    size_t received; /* a form's boundaries and headers included */
    size_t size;     /* of the body itself */
    char *type;
    struct bytes buffer; /* what is not yet in the file */
    int file;            /* -1 until it is needed */
    void *mapping;
    struct MHD_PostProcessor *form;
    bool has_part;
};

#define bad_form(error, ...) error_set(error, ERROR_UNREADABLE, "invalid_form", __VA_ARGS__)

static const char *header_of(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

size_t body_declared_size(struct MHD_Connection *connection)
{
    if (header_of(connection, MHD_HTTP_HEADER_TRANSFER_ENCODING))
        return SIZE_MAX;
    const char *length = header_of(connection, MHD_HTTP_HEADER_CONTENT_LENGTH);
    return length ? MIN(g_ascii_strtoull(length, nullptr, 10), SIZE_MAX - 1) : 0;
}

static enum MHD_Result count_framing(void *count, [[maybe_unused]] enum MHD_ValueKind kind,
                                     const char *name, [[maybe_unused]] const char *value)
{
    *(int *)count += g_ascii_strcasecmp(name, MHD_HTTP_HEADER_CONTENT_LENGTH) == 0 ||
                     g_ascii_strcasecmp(name, MHD_HTTP_HEADER_TRANSFER_ENCODING) == 0;
    return MHD_YES;
}

/* libmicrohttpd accepts two lengths, of which a proxy in front may have believed the other. */
bool body_check_framing(struct MHD_Connection *connection, struct error *error)
{
    int count = 0;
    MHD_get_connection_values(connection, MHD_HEADER_KIND, count_framing, &count);
    const char *encoding = header_of(connection, MHD_HTTP_HEADER_TRANSFER_ENCODING);
    if (count <= 1 && (!encoding || g_ascii_strcasecmp(encoding, "chunked") == 0))
        return true;
    return error_set(error, ERROR_UNREADABLE, "invalid_framing",
                     "send either one Content-Length or \"Transfer-Encoding: chunked\"");
}

static bool check_size(const struct body_reader *reader, size_t size)
{
    bool file = reader->route->body_kind == BODY_LARGE;
    int64_t limit = file ? reader->config->max_upload_bytes : reader->config->max_body_bytes;
    return size <= (size_t)limit ||
           error_set(reader->error, ERROR_TOO_LARGE, "body_too_large",
                     "the body may have at most %" PRId64 " bytes; the daemon's %s raises that",
                     limit, file ? "--max-upload-bytes" : "--max-body-bytes");
}

static bool fail_from_errno(struct error *error)
{
    if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)
        return error_set(error, ERROR_DISK_FULL, "disk_full",
                         "the data folder's disk has no room for this body; free some space");
    return error_set(error, ERROR_INTERNAL, "internal", "can't hold the body in a file: %m");
}

static bool flush(struct body_reader *reader)
{
    struct bytes *buffer = &reader->buffer;
    if (reader->file < 0) {
        g_autofree char *path =
            g_build_filename(reader->config->data_dir, "upload-XXXXXX", nullptr);
        if ((reader->file = mkostemp(path, O_CLOEXEC)) < 0)
            return fail_from_errno(reader->error);
        unlink(path);
    }
    for (size_t done = 0; done < buffer->size;) {
        ssize_t written = write(reader->file, buffer->data + done, buffer->size - done);
        if (written < 0)
            return fail_from_errno(reader->error);
        done += written;
    }
    buffer->size = 0;
    return true;
}

static bool append(struct body_reader *reader, const char *data, size_t size)
{
    if (reader->buffer.size + size > MAX_BUFFERED && !flush(reader))
        return false;
    bytes_put(&reader->buffer, data, size);
    reader->size += size;
    return !reader->buffer.failed || error_no_memory(reader->error);
}

static enum MHD_Result append_part(void *context, [[maybe_unused]] enum MHD_ValueKind kind,
                                   const char *name, [[maybe_unused]] const char *filename,
                                   const char *type, [[maybe_unused]] const char *encoding,
                                   const char *data, uint64_t offset, size_t size)
{
    struct body_reader *reader = context;
    if (g_strcmp0(name, "file") != 0) {
        (void)bad_form(reader->error,
                       "the form has a part named \"%s\"; send only one named \"file\", and put "
                       "options in the URL's query",
                       name ? name : "");
        return MHD_NO;
    }
    if (offset != reader->size) {
        (void)bad_form(reader->error, "the form has several files; send one at a time");
        return MHD_NO;
    }
    if (!reader->has_part) {
        reader->has_part = true;
        reader->type = g_strdup(type);
    }
    return append(reader, data, size) ? MHD_YES : MHD_NO;
}

static bool malformed_form(struct error *error)
{
    /* A refusal from append_part says more. */
    return !error->kind && bad_form(error, "the multipart form is malformed or cut short");
}

static bool read_headers(struct body_reader *reader, struct MHD_Connection *connection)
{
    static const char form_type[] = MHD_HTTP_POST_ENCODING_MULTIPART_FORMDATA;
    size_t declared = body_declared_size(connection);
    if (declared != SIZE_MAX && !check_size(reader, declared))
        return false;
    const char *type = header_of(connection, MHD_HTTP_HEADER_CONTENT_TYPE);
    if (reader->route->body_kind != BODY_LARGE || !type ||
        g_ascii_strncasecmp(type, form_type, strlen(form_type)) != 0) {
        reader->type = g_strdup(type);
        return true;
    }
    reader->form = MHD_create_post_processor(connection, FORM_BUFFER_SIZE, append_part, reader);
    return reader->form ||
           bad_form(reader->error, "the Content-Type of a multipart form must name its boundary");
}

struct body_reader *body_reader_new(struct MHD_Connection *connection, const struct route *route,
                                    const struct config *config, struct error *error)
{
    struct body_reader *reader = g_new(struct body_reader, 1);
    *reader = (struct body_reader){.route = route, .config = config, .error = error, .file = -1};
    if (read_headers(reader, connection))
        return reader;
    body_reader_free(reader);
    return nullptr;
}

bool body_reader_add(struct body_reader *reader, const char *data, size_t size)
{
    reader->received += size;
    if (!check_size(reader, reader->received))
        return false;
    if (!reader->form)
        return append(reader, data, size);
    return MHD_post_process(reader->form, data, size) == MHD_YES || malformed_form(reader->error);
}

static bool finish_form(struct body_reader *reader)
{
    if (MHD_destroy_post_processor(g_steal_pointer(&reader->form)) != MHD_YES)
        return malformed_form(reader->error);
    return reader->has_part || bad_form(reader->error, "the form has no part named \"file\"");
}

static bool map_file(struct body_reader *reader)
{
    void *mapping = mmap(nullptr, reader->size, PROT_READ, MAP_SHARED, reader->file, 0);
    if (mapping == MAP_FAILED)
        return error_no_memory(reader->error);
    reader->mapping = mapping;
    return true;
}

bool body_reader_finish(struct body_reader *reader, const char *method, struct body *body)
{
    if (reader->form && !finish_form(reader))
        return false;
    /* Many clients send {} with every POST. Anything more would be silently ignored. */
    if (reader->route->body_kind == BODY_NONE && reader->received > strlen("null"))
        return error_set(reader->error, ERROR_INVALID, "unexpected_body",
                         "%s %s takes no body; options go in the URL's query", method,
                         reader->route->path);
    if (reader->file >= 0 && !(flush(reader) && map_file(reader)))
        return false;
    const char *data = reader->mapping ? reader->mapping : reader->buffer.data;
    *body = (struct body){reader->size ? data : "", reader->size, reader->type};
    return true;
}

void body_reader_free(struct body_reader *reader)
{
    if (reader->form)
        MHD_destroy_post_processor(reader->form);
    if (reader->mapping)
        munmap(reader->mapping, reader->size);
    if (reader->file >= 0)
        close(reader->file);
    free(reader->buffer.data);
    g_free(reader->type);
    g_free(reader);
}

/* What jansson and malloc spend at most, with the room that tables need to double. */
enum { OBJECT_BYTES = 280, LIST_BYTES = 184, ITEM_BYTES = 56, MEMBER_BYTES = 96, TEXT_BYTES = 80 };

/* The place of the quote that ends the text which starts at `at`. */
static size_t end_of_text(const struct body *body, size_t at)
{
    while (++at < body->size && body->data[at] != '"')
        at += body->data[at] == '\\';
    return at;
}

size_t body_parsed_size(const struct body *body, int64_t depth)
{
    size_t largest = 0, size = 0;
    int64_t open = 0;
    for (size_t at = 0; at < body->size; at++) {
        char mark = body->data[at];
        if (mark == '"') {
            size_t end = end_of_text(body, at);
            size += TEXT_BYTES + 4 * (end - at);
            at = end;
        } else if (mark == '{' || mark == '[') {
            size += mark == '{' ? OBJECT_BYTES : LIST_BYTES;
            open++;
        } else if (mark == '}' || mark == ']') {
            open--;
        } else if (mark == ':') {
            size += MEMBER_BYTES;
        } else if (mark == ',') {
            largest = MAX(largest, size);
            size = open > depth ? size + ITEM_BYTES : 0;
        }
    }
    return MAX(largest, size);
}
