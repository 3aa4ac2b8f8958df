#include "server/http/page.h"

#include "server/json/emit.h"

#include <glib.h>
#include <string.h>

const struct field page_fields[] = {
    {.name = "limit",
     .type = FIELD_INTEGER,
     .offset = offsetof(struct page, limit),
     .min = 1,
     .max = 10000,
     .fallback = 100,
     .help = "The most items to return. A page also ends once it has 32 MiB."},
    {.name = "cursor",
     .type = FIELD_TEXT,
     .offset = offsetof(struct page, cursor),
     .max = PAGE_CURSOR_SIZE,
     .optional = true,
     .help = "The next_cursor of the page before."},
    {},
};

static const char hex_digits[] = "0123456789abcdef";

static bool read_cursor(const char *cursor, void *position, size_t size, struct error *error)
{
    if (!cursor || !*cursor)
        return true;
    if (strlen(cursor) != 2 * size || cursor[strspn(cursor, hex_digits)])
        return error_at(error, "/cursor",
                        "cursor must be the next_cursor of an earlier page of this list");
    unsigned char *bytes = position;
    for (size_t i = 0; i < size; i++)
        bytes[i] =
            g_ascii_xdigit_value(cursor[2 * i]) * 16 + g_ascii_xdigit_value(cursor[2 * i + 1]);
    return true;
}

bool page_begin(struct page_writer *writer, const struct page *page, const char *name,
                void *position, size_t size, struct error *error)
{
    *writer = (struct page_writer){.room = page->limit, .position = position, .size = size};
    if (!read_cursor(page->cursor, position, size, error))
        return false;
    emit_object(&writer->out, nullptr);
    emit_array(&writer->out, name);
    return true;
}

bool page_admits(struct page_writer *writer, const void *position)
{
    writer->has_more = writer->room-- <= 0 || writer->out.size >= PAGE_BYTES;
    if (!writer->has_more)
        memcpy(writer->position, position, writer->size);
    return !writer->has_more;
}

struct bytes *page_end(struct page_writer *writer)
{
    const unsigned char *bytes = writer->position;
    char cursor[PAGE_CURSOR_SIZE] = "";
    for (size_t i = 0; i < writer->size; i++) {
        cursor[2 * i] = hex_digits[bytes[i] / 16];
        cursor[2 * i + 1] = hex_digits[bytes[i] % 16];
    }
    emit_array_end(&writer->out);
    emit_text(&writer->out, "next_cursor", writer->has_more ? cursor : nullptr);
    emit_object_end(&writer->out);
    return &writer->out;
}
