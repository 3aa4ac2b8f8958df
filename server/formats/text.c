#include "server/formats/text.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

/* The bytes of the space that `text` starts with, or 0. NULs pad fixed-width exports, and a stray
 * byte-order mark comes from joining files. */
static size_t space_at(const char *text, size_t size)
{
    if ((unsigned char)*text < 0x80)
        return *text == '\0' || g_ascii_isspace(*text);
    gunichar character = g_utf8_get_char_validated(text, (gssize)size);
    bool space = g_unichar_validate(character) &&
                 (g_unichar_isspace(character) || character == 0xfeff || character == 0x200b);
    return space ? (size_t)g_unichar_to_utf8(character, nullptr) : 0;
}

struct span span_trim(struct span span)
{
    for (size_t size; span.size && (size = space_at(span.text, span.size));)
        span = (struct span){span.text + size, span.size - size};
    while (span.size) {
        size_t size = 1;
        while (size < span.size && (span.text[span.size - size] & 0xc0) == 0x80)
            size++;
        if (space_at(span.text + span.size - size, size) != size)
            break;
        span.size -= size;
    }
    return span;
}

struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

bool span_equals(struct span span, struct span other)
{
    return span.size == other.size && (!span.size || !memcmp(span.text, other.text, span.size));
}

bool span_is(struct span span, const char *word)
{
    for (size_t i = 0; i < span.size; i++)
        if (!word[i] ||
            (span.text[i] != word[i] && g_ascii_tolower(span.text[i]) != g_ascii_tolower(word[i])))
            return false;
    return !word[span.size];
}

bool span_starts(struct span span, const char *prefix)
{
    size_t size = strlen(prefix);
    return span.size >= size && !memcmp(span.text, prefix, size);
}

bool span_is_ascii(struct span span)
{
    for (size_t i = 0; i < span.size; i++)
        if ((signed char)span.text[i] <= 0)
            return false;
    return true;
}

char *span_key(struct span span)
{
    span = span_trim(span);
    if (span_is_ascii(span) || !g_utf8_validate_len(span.text, span.size, nullptr)) {
        char *key = strndup(span.text, span.size);
        for (char *next = key; next && *next; next++)
            *next = g_ascii_tolower(*next);
        return key;
    }
    g_autofree char *folded = g_utf8_casefold(span.text, (gssize)span.size);
    g_autofree char *normal = g_utf8_normalize(folded, -1, G_NORMALIZE_NFKC);
    return strdup(normal);
}

char *column_key(const char *name)
{
    return span_key(span_of(name));
}

bool span_require_utf8(struct span span, size_t line, struct error *error)
{
    return g_utf8_validate_len(span.text, span.size, nullptr) ||
           error_set(error, ERROR_UNREADABLE, "not_utf8",
                     "line %zu is not UTF-8 text; save the file as UTF-8, or declare its encoding, "
                     "such as charset=windows-1252 or charset=utf-16",
                     line);
}
