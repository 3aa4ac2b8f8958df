#include "core/base/nearest.h"

#include "core/base/numbers.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum { MAX_LENGTH = 64 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, replacements and swaps of neighbours, whatever the case. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    unsigned char edits[MAX_LENGTH + 1][MAX_LENGTH + 1] = {{0}};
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
