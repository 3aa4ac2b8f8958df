#include "core/base/texts.h"

#include "core/base/numbers.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool texts_add(struct texts *texts, const char *format, ...)
{
    /* The capacity is the next power of two, so it needs no field. */
    if ((texts->count & (texts->count - 1)) == 0) {
        char **items =
            reallocarray(texts->items, texts->count ? 2 * texts->count : 1, sizeof *items);
        if (!items)
            return false;
        texts->items = items;
    }
    va_list arguments;
    va_start(arguments, format);
    bool added = vasprintf(&texts->items[texts->count], format, arguments) >= 0;
    va_end(arguments);
    texts->count += added;
    return added;
}

bool texts_extend(struct texts *texts, const struct texts *others)
{
    bool ok = true;
    for (size_t i = 0; ok && i < others->count; i++)
        ok = texts_add(texts, "%s", others->items[i]);
    return ok;
}

void texts_clear(struct texts *texts)
{
    for (size_t i = 0; i < texts->count; i++)
        free(texts->items[i]);
    free(texts->items);
    *texts = (struct texts){};
}

enum { MAX_SHOWN = 12, NAME_BYTES = 100, ENDING_BYTES = 40 };

void mention_add(struct mention *mention, const char *name)
{
    size_t room = sizeof mention->text - mention->length;
    mention->count++;
    if (mention->shown == MAX_SHOWN || room < NAME_BYTES + ENDING_BYTES)
        return;
    mention->length += (size_t)snprintf(mention->text + mention->length, room, "%s\"%.*s\"",
                                        mention->shown++ ? ", " : "", NAME_BYTES, name);
}

const char *mention_text(struct mention *mention)
{
    if (mention->count > mention->shown)
        snprintf(mention->text + mention->length, sizeof mention->text - mention->length,
                 " and %zu more", mention->count - mention->shown);
    return mention->text;
}

enum { MAX_LENGTH = 64 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, replacements and swaps of neighbours, whatever the case. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    unsigned char edits[MAX_LENGTH + 1][MAX_LENGTH + 1] = {{}};
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            size_t least = i + j;
            if (i > 0 && j > 0)
                least = min_size(min_size(edits[i - 1][j], edits[i][j - 1]) + 1,
                                 edits[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                least = min_size(least, edits[i - 2][j - 2] + 1U);
            edits[i][j] = (unsigned char)least;
        }
    }
    return edits[a_length][b_length];
}

void nearest_offer(struct nearest *nearest, const char *name)
{
    size_t typed_length = strnlen(nearest->typed, MAX_LENGTH);
    size_t name_length = strnlen(name, MAX_LENGTH);
    size_t distance = edit_distance(nearest->typed, typed_length, name, name_length);
    bool misspelt = distance <= divide_up(max_size(typed_length, name_length), 3);
    bool shortened = typed_length >= 3 && strcasestr(name, nearest->typed);
    bool lengthened = name_length >= 3 && strcasestr(nearest->typed, name);
    if ((misspelt || shortened || lengthened) && (!nearest->best || distance < nearest->distance)) {
        nearest->best = name;
        nearest->distance = distance;
    }
}
