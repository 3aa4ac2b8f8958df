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
    {0},
};

static const char hex_digits[] = "0123456789abcdef";

bool page_position(const struct page *page, void *position, size_t size, struct error *error)
{
    const char *cursor = page->cursor;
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

bool page_admits(struct page_draft *draft)
{
    draft->overflows = draft->room-- <= 0 || draft->out.size >= PAGE_BYTES;
    return !draft->overflows;
}

void page_end(struct bytes *out, const void *next, size_t size)
{
    const unsigned char *bytes = next;
    char cursor[PAGE_CURSOR_SIZE] = "";
    for (size_t i = 0; next && i < size; i++) {
        cursor[2 * i] = hex_digits[bytes[i] / 16];
        cursor[2 * i + 1] = hex_digits[bytes[i] % 16];
    }
    emit_array_end(out);
    emit_text(out, "next_cursor", next ? cursor : NULL);
    emit_object_end(out);
}
