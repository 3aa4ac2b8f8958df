#include "server/base/escape.h"

#include <glib.h>
#include <stdio.h>
#include <string.h>

static bool is_plain(unsigned char c)
{
    return c >= ' ' && c < 0x80 && c != '"' && c != '\\';
}

/* Writes the character at `text`, which is not plain, and returns how many bytes it took. */
static size_t put_special(struct bytes *out, const char *text, size_t left)
{
    unsigned char first = (unsigned char)*text;
    if (first < 0x80) {
        char escape[8] = {'\\', first == '\n' ? 'n' : (char)first};
        if (first < ' ' && first != '\n')
            (void)snprintf(escape, sizeof escape, "\\u%04x", first);
        bytes_put(out, escape, strlen(escape));
        return 1;
    }
    if (!g_unichar_validate(g_utf8_get_char_validated(text, (gssize)left))) {
        bytes_put(out, "\uFFFD", strlen("\uFFFD"));
        return 1;
    }
    size_t size = (size_t)(g_utf8_next_char(text) - text);
    bytes_put(out, text, size);
    return size;
}

void escape_json(struct bytes *out, const char *text, size_t size)
{
    bytes_put(out, "\"", 1);
    for (const char *end = text + size; text < end;) {
        const char *run = text;
        while (text < end && is_plain((unsigned char)*text))
            text++;
        bytes_put(out, run, (size_t)(text - run));
        if (text < end)
            text += put_special(out, text, (size_t)(end - text));
    }
    bytes_put(out, "\"", 1);
}

char *escape_controls(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *line = g_string_new(nullptr);
    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        if (g_unichar_iscntrl(character))
            g_string_append_printf(line, "\\x%02x", character);
        else
            g_string_append_unichar(line, character);
    }
    return g_string_free(line, FALSE);
}
