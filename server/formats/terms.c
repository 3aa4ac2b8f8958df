#include "server/formats/terms.h"

#include "core/data/table.h"
#include "server/formats/text.h"

#include <glib.h>
#include <zlib.h>

enum character_role { BETWEEN_WORDS, PART_OF_WORD, WHOLE_WORD };

/* Where no spaces show the words, each character is one, and pairs find the commonest real ones.
 * Emoji are wide too. */
static enum character_role role_of(gunichar character)
{
    if (character < 0x80)
        return g_ascii_isalnum(character) ? PART_OF_WORD : BETWEEN_WORDS;
    if (!g_unichar_isalnum(character) && !g_unichar_ismark(character))
        return g_unichar_type(character) == G_UNICODE_OTHER_SYMBOL ? WHOLE_WORD : BETWEEN_WORDS;
    const GUnicodeScript script = g_unichar_get_script(character);
    return g_unichar_iswide(character) || script == G_UNICODE_SCRIPT_THAI ||
                   script == G_UNICODE_SCRIPT_LAO || script == G_UNICODE_SCRIPT_KHMER ||
                   script == G_UNICODE_SCRIPT_MYANMAR
               ? WHOLE_WORD
               : PART_OF_WORD;
}

/* Steps over the next word. It is empty at the text's end. */
static struct span next_word(const char **text)
{
    const char *start = *text;
    while (*start && role_of(g_utf8_get_char(start)) == BETWEEN_WORDS)
        start = g_utf8_next_char(start);
    const char *end = start;
    if (role_of(g_utf8_get_char(end)) == WHOLE_WORD)
        end = g_utf8_next_char(end);
    else
        while (role_of(g_utf8_get_char(end)) == PART_OF_WORD)
            end = g_utf8_next_char(end);
    *text = end;
    return (struct span){start, (size_t)(end - start)};
}

/* CRC-32, which every language has at hand for an exported model. */
static uLong hash_on(uLong before, struct span span)
{
    return crc32_z(before, (const Bytef *)span.text, span.size);
}

static void put_hash(struct bytes *hashes, uLong crc)
{
    const uint32_t hash = crc % (1U << TERM_HASH_BITS);
    BYTES_PUT(hashes, hash);
}

void hash_terms(const char *text, struct bytes *hashes)
{
    const char *end = text;
    for (size_t characters = 0; *end; end++)
        if ((*end & 0xc0) != 0x80 && characters++ == MAX_TEXT_CHARACTERS)
            break;
    g_utf8_validate_len(text, (gsize)(end - text), &end);
    char *folded = span_key((struct span){text, (size_t)(end - text)});
    hashes->failed |= !folded;
    const char *rest = folded ? folded : "";
    bool is_first = true;
    uLong previous = 0;
    for (struct span word; (word = next_word(&rest)).size; is_first = false) {
        if (!is_first)
            put_hash(hashes, hash_on(hash_on(previous, span_of(" ")), word));
        put_hash(hashes, previous = hash_on(0, word));
    }
    free(folded);
}
